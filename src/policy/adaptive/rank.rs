//! The adaptive score in 16 bits, and its logarithm for a bucket at once.
//!
//! ```text
//! │ size, in octaves (4) │ class of reuses (3) │ stamp (9) │
//! ```
//!
//! A stamp is the end of the entry's lease, rounded up. It counts units of a few ticks, from [`PAST`] of them before
//! its scale's origin. An entry that is older than that has its age halved and its size doubled until it fits, which
//! leaves its score as it is now, and errs on the cold side later.

use super::{Adaptive, BURST, CLASSES, LEASE_KINDS, LEASED, ONE, lease_kind};
use crate::arch::{Lanes, OCTAVE, Vector};
use crate::policy::{Access, Tick};

const STAMP_BITS: i32 = 9;
const STAMP_MASK: u16 = (1 << STAMP_BITS) - 1;
const SIZE_SHIFT: i32 = 12;

/// The stamps' range is shared among the time before a scale was made, its life, and the longest lease.
const PAST: u32 = STAMP_MASK as u32 - LIFE - FUTURE;
const LIFE: u32 = 255;
const FUTURE: u32 = 48;

const LARGEST_SIZE: u32 = 15;

/// The size of an entry of the shard's mean charge.
const MEAN_SIZE: u32 = 7;

/// With longer units, an age that an entry can have would wrap round into the stamps' range.
const LONGEST_UNIT_SHIFT: u32 = 13;

/// For each count of an access word: its class, in its place in a rank, above its kind of lease.
const CLASS_AND_KIND: [u16; 256] = {
    let (mut table, mut count) = ([0; 256], 0);
    while count < 256 {
        table[count] = (CLASSES[count] as u16) << STAMP_BITS | lease_kind(count as u8) as u16;
        count += 1;
    }
    table
};
const KIND_MASK: u16 = LEASE_KINDS.next_power_of_two() as u16 - 1;

/// A scale's terms for adaptive ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AdaptiveScale {
    /// An access word of the tick at which stamp 0 begins.
    start: u32,
    /// The same, less each of the [leases](Adaptive::leases).
    leased_starts: [u32; KIND_MASK as usize + 1],
    /// A stamp's unit is 2^shift ticks: about two [`BURST`]s.
    shift: u32,
    /// The stamp of this moment.
    pub(crate) present: u32,
    /// The charge of size 0 as `f32` bits, or 0 if size plays no part.
    smallest: u32,
    /// The same stamp, and [`Adaptive::discounts`] at this moment, in every lane.
    lanes: [[u16; 8]; 3],
}

impl AdaptiveScale {
    pub(crate) const NONE: Self = Self {
        start: 0,
        leased_starts: [0; KIND_MASK as usize + 1],
        shift: 0,
        present: 0,
        smallest: 0,
        lanes: [[0; 8]; 3],
    };

    pub(crate) fn new(adaptive: &Adaptive, origin: Tick, mean_charge: u64) -> Self {
        // Half an octave less, so that sizes are rounded to the nearest.
        let smallest = (mean_charge.max(1) as f32).to_bits() - ((2 * MEAN_SIZE + 1) << 22);
        let shift = unit_shift(adaptive);
        let start = Access::new(origin - u64::from(PAST << shift), 0).0;
        Self {
            start,
            leased_starts: [start; KIND_MASK as usize + 1],
            shift,
            smallest: if adaptive.is_by_size() { smallest } else { 0 },
            ..Self::NONE
        }
    }

    /// For how many ticks from their origin these terms serve, where new ones would be `wanted`.
    pub(crate) fn life(&self, wanted: &Self) -> Tick {
        let has_size_drifted = self.smallest.abs_diff(wanted.smallest) >> 23 > 2;
        if has_size_drifted || self.shift > wanted.shift + 1 { 0 } else { u64::from(LIFE << self.shift) }
    }

    /// Whether its unit has become so long that it cannot wait for its review: no lease is shorter than a unit.
    pub(crate) fn is_far_too_coarse(&self, adaptive: &Adaptive) -> bool {
        self.shift > unit_shift(adaptive) + 2
    }

    pub(crate) fn follow(&mut self, adaptive: &Adaptive, now: Tick) {
        let discounts = adaptive.discounts.get();
        self.present = self.stamp(Access::new(now, 0), self.start);
        let unit = 1 << self.shift;
        for (kind, start) in self.leased_starts[..LEASE_KINDS].iter_mut().enumerate() {
            let lease = (adaptive.lease(kind) + unit - 1).min(u64::from(FUTURE << self.shift));
            // A change makes false candidates of entries that are ranked, so a lease may be up to half a unit too long.
            if !(lease..lease + unit / 2 + 1).contains(&u64::from(self.start.wrapping_sub(*start) >> 8)) {
                *start = self.start.wrapping_sub(Access::new(lease, 0).0);
            }
        }
        self.lanes = [self.present as u16, discounts as u16, (discounts >> 16) as u16].map(|value| [value; 8]);
    }

    #[inline(always)]
    fn stamp(&self, access: Access, start: u32) -> u32 {
        access.0.wrapping_sub(start) >> 8 >> self.shift
    }

    #[inline(always)]
    pub(crate) fn rank(&self, access: Access, charge: u64) -> u16 {
        let octaves = || (charge as i64 as f32).to_bits().saturating_sub(self.smallest) >> 23;
        let class_and_kind = CLASS_AND_KIND[usize::from(access.count())];
        let start = self.leased_starts[usize::from(class_and_kind & KIND_MASK)];
        let (mut stamp, mut size) =
            (self.stamp(access, start), if self.smallest == 0 { 0 } else { octaves().min(LARGEST_SIZE) });
        if stamp.wrapping_sub(1) >= self.present + FUTURE {
            (stamp, size) = self.fit(access, start, size);
        }
        (size << SIZE_SHIFT | stamp) as u16 | class_and_kind & !KIND_MASK
    }

    /// A stamp and size for an access whose lease ends before the first stamp, or after the last.
    #[cold]
    fn fit(&self, access: Access, start: u32, mut size: u32) -> (u32, u32) {
        let last = self.present + FUTURE;
        let until_last = access.age(u64::from(start >> 8) + u64::from((last + 1) << self.shift) - 1) as u32;
        let Some(mut age) = (until_last >> self.shift).checked_sub(FUTURE) else { return (last, size) };
        while age >= self.present {
            (age, size) = (age / 2, size + 1);
        }
        (self.present - age, size.min(LARGEST_SIZE))
    }

    #[inline(always)]
    pub(crate) fn has_lease_ended(&self, rank: u16) -> bool {
        u32::from(rank & STAMP_MASK) <= self.present
    }

    #[inline(always)]
    pub(crate) fn coldness(&self, ranks: Vector) -> Vector {
        let [present, for_any_reuse, for_each_class] = self.lanes.map(Vector::from_array);
        let overdue = present.sub(ranks.and(Vector::splat(STAMP_MASK)));
        // Below zero it wraps round, which keeps leases in the order of their ends.
        let (age, leased) = (overdue.and(Vector::splat(STAMP_MASK)), overdue.and(Vector::splat(LEASED)));
        let idle = age.add(age).add(Vector::splat(1)).log2().sub(leased);
        let size = ranks.shift_right::<SIZE_SHIFT>().mul(Vector::splat(OCTAVE));
        let class = ranks.shift_right::<STAMP_BITS>().and(Vector::splat(7));
        idle.add(size).sub(class.mul(for_each_class).add(for_any_reuse).unless_zero(class)).unless_zero(ranks)
    }
}

fn unit_shift(adaptive: &Adaptive) -> u32 {
    let unit = 2 * BURST * adaptive.stretch.get() / ONE;
    (unit * 3 / 2).ilog2().min(LONGEST_UNIT_SHIFT)
}

//! The adaptive score in 16 bits, and its logarithm for a bucket at once.
//!
//! ```text
//! │ size, in octaves (4) │ class of reuses (3) │ stamp (9) │
//! ```
//!
//! A stamp counts units of a few ticks, from [`HALF`] of them before its scale's origin. An entry
//! that is older than that has its age halved and its size doubled until it fits, which leaves its
//! score as it is now, and errs on the cold side later.

use super::{Adaptive, BURST, ONE, reuses};
use crate::arch::{Lanes, OCTAVE, Vector};
use crate::policy::{Access, Tick};

const STAMP_BITS: i32 = 9;
const SIZE_SHIFT: i32 = 12;
const HALF: u32 = 1 << (STAMP_BITS - 1);
const LARGEST_SIZE: u32 = 15;

/// The size of an entry of the shard's mean charge.
const MEAN_SIZE: u32 = 7;

/// With longer units, an age that an entry can have would wrap round into the stamps' range.
const LONGEST_UNIT_SHIFT: u32 = 13;

/// From class 1 up, each stands for this many octaves more reuses than the one before.
pub(super) const OCTAVES_PER_CLASS: f32 = 0.65;

/// The class for each count of an access word, in its place in a rank.
const CLASSES: [u16; 256] = {
    let (mut classes, mut count) = ([0; 256], 0);
    while count < 256 {
        let reuses = reuses(Access(count as u32)) as usize;
        classes[count] = [0, 1, 2, 3, 4, 5, 5, 5, 6, 6, 6, 6, 6, 7, 7, 7][reuses] << STAMP_BITS;
        count += 1;
    }
    classes
};

/// A scale's terms for adaptive ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AdaptiveScale {
    /// An access word of the tick at which stamp 0 begins.
    start: u32,
    /// A stamp's unit is 2^shift ticks: about two [`BURST`]s.
    shift: u32,
    /// The stamp of this moment.
    present: u32,
    /// The charge of size 0 as `f32` bits, or 0 if size plays no part.
    smallest: u32,
    /// The same stamp, and [`Adaptive::discounts`] at this moment, in every lane.
    lanes: [[u16; 8]; 3],
}

impl AdaptiveScale {
    pub(crate) const NONE: Self = Self { start: 0, shift: 0, present: 0, smallest: 0, lanes: [[0; 8]; 3] };

    pub(crate) fn new(adaptive: &Adaptive, origin: Tick, mean_charge: u64) -> Self {
        // Half an octave less, so that sizes are rounded to the nearest.
        let smallest = (mean_charge.max(1) as f32).to_bits() - ((2 * MEAN_SIZE + 1) << 22);
        let unit = 2 * BURST * adaptive.stretch.get() / ONE;
        let shift = (unit * 3 / 2).ilog2().min(LONGEST_UNIT_SHIFT);
        let start = Access::new(origin - u64::from(HALF << shift), 0).0;
        Self { start, shift, smallest: if adaptive.by_size.get() != 0 { smallest } else { 0 }, ..Self::NONE }
    }

    /// For how many ticks from their origin these terms serve, where new ones would be `wanted`.
    pub(crate) fn life(&self, wanted: &Self) -> Tick {
        let has_size_drifted = self.smallest.abs_diff(wanted.smallest) >> 23 > 2;
        if has_size_drifted || self.shift > wanted.shift + 1 { 0 } else { u64::from((HALF - 1) << self.shift) }
    }

    pub(crate) fn follow(&mut self, adaptive: &Adaptive, now: Tick) {
        let discounts = adaptive.discounts.get();
        self.present = self.stamp(Access::new(now, 0));
        self.lanes = [self.present as u16, discounts as u16, (discounts >> 16) as u16].map(|value| [value; 8]);
    }

    #[inline(always)]
    fn stamp(&self, access: Access) -> u32 {
        access.0.wrapping_sub(self.start) >> 8 >> self.shift
    }

    #[inline(always)]
    pub(crate) fn rank(&self, access: Access, charge: u64) -> u16 {
        let octaves = || (charge as i64 as f32).to_bits().saturating_sub(self.smallest) >> 23;
        let (mut stamp, mut size) =
            (self.stamp(access), if self.smallest == 0 { 0 } else { octaves().min(LARGEST_SIZE) });
        if stamp.wrapping_sub(1) >= self.present {
            (stamp, size) = self.fit(access, size);
        }
        (size << SIZE_SHIFT | stamp) as u16 | CLASSES[usize::from(access.count())]
    }

    /// A stamp and size for an access that is before the first stamp, or after this moment.
    #[cold]
    fn fit(&self, access: Access, mut size: u32) -> (u32, u32) {
        let end_of_present = u64::from(self.start >> 8) + u64::from((self.present + 1) << self.shift) - 1;
        let mut age = access.age(end_of_present) as u32 >> self.shift;
        while age >= self.present {
            (age, size) = (age / 2, size + 1);
        }
        (self.present - age, size.min(LARGEST_SIZE))
    }

    #[inline(always)]
    pub(crate) fn coldness(&self, ranks: Vector) -> Vector {
        let [present, for_any_reuse, for_each_class] = self.lanes.map(Vector::from_array);
        let age = present.sub(ranks).and(Vector::splat((1 << STAMP_BITS) - 1));
        let idle = age.add(age).add(Vector::splat(1)).log2();
        let size = ranks.shift_right::<SIZE_SHIFT>().mul(Vector::splat(OCTAVE));
        let class = ranks.shift_right::<STAMP_BITS>().and(Vector::splat(7));
        idle.add(size).sub(class.mul(for_each_class).add(for_any_reuse).unless_zero(class)).unless_zero(ranks)
    }
}

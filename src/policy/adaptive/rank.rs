//! The adaptive score in 16 bits, and its logarithm for a bucket at once.
//!
//! ```text
//! │ size, in octaves (4) │ class of reuses (3) │ stamp (9) │
//! ```
//!
//! A stamp counts units of a few ticks, from [`HALF`] of them before its scale's origin. An entry
//! that is older than that has its age halved and its size doubled until it fits, which leaves its
//! score as it is now, and errs on the cold side later.

use super::{Adaptive, BURST, MAX_REUSES, ONE, reuses};
use crate::arch::{Lanes, OCTAVE};
use crate::policy::{Facts, Tick};

const STAMP_BITS: i32 = 9;
const SIZE_SHIFT: i32 = 12;
const HALF: u64 = 1 << (STAMP_BITS - 1);
const LARGEST_SIZE: i32 = 15;

/// The size of an entry of the shard's mean charge.
const MEAN_SIZE: i32 = 7;

/// From class 1 up, each stands for [`OCTAVES_PER_CLASS`] more reuses than the one before.
const CLASS_OF_REUSES: [u16; MAX_REUSES as usize + 1] = [0, 1, 2, 3, 4, 5, 5, 5, 6, 6, 6, 6, 6, 7, 7, 7];
pub(super) const OCTAVES_PER_CLASS: f32 = 0.65;

/// What a scale measures in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    /// The charge of size 0 as `f32` bits, or 0 if size plays no part.
    smallest: u32,
    /// A stamp's unit is 2^shift ticks: about two [`BURST`]s.
    shift: u8,
}

impl Units {
    pub(crate) const NONE: Self = Self { smallest: 0, shift: 0 };

    pub(crate) fn new(adaptive: &Adaptive, mean_charge: u64) -> Self {
        // Half an octave less, so that sizes are rounded to the nearest.
        let smallest = (mean_charge.max(1) as f32).to_bits() - ((2 * MEAN_SIZE as u32 + 1) << 22);
        let unit = 2 * BURST * adaptive.stretch.get() / ONE;
        Self { smallest: if adaptive.by_size.get() != 0 { smallest } else { 0 }, shift: (unit * 3 / 2).ilog2() as u8 }
    }

    /// For how many ticks from its origin a scale in these units serves, where a new one would be in
    /// `wanted`.
    pub(crate) fn life(self, wanted: Self) -> Tick {
        let has_size_drifted = self.smallest.abs_diff(wanted.smallest) >> 23 > 2;
        if has_size_drifted || self.shift > wanted.shift + 1 { 0 } else { (HALF - 1) << self.shift }
    }

    #[inline(always)]
    fn stamp(self, now: Tick, origin: Tick) -> u64 {
        HALF + (now >> self.shift) - (origin >> self.shift)
    }
}

#[inline(always)]
pub(crate) fn rank(facts: Facts, now: Tick, origin: Tick, units: Units) -> u16 {
    let octaves = (facts.charge.to_bits() as i32 - units.smallest as i32) >> 23;
    let mut size = if units.smallest == 0 { 0 } else { octaves.max(0) };
    let (present, mut age) = (units.stamp(now, origin), (now >> units.shift) - (facts.access.tick(now) >> units.shift));
    while age >= present {
        (age, size) = (age / 2, size + 1);
    }
    let class = CLASS_OF_REUSES[usize::from(reuses(facts.access))];
    (size.min(LARGEST_SIZE) as u16) << SIZE_SHIFT | class << STAMP_BITS | (present - age) as u16
}

impl Adaptive {
    #[inline(always)]
    pub(in crate::policy) fn coldness<L: Lanes>(&self, ranks: L, now: Tick, origin: Tick, units: Units) -> L {
        let age = L::splat(units.stamp(now, origin) as u16).sub(ranks).and(L::splat((1 << STAMP_BITS) - 1));
        let idle = age.add(age).add(L::splat(1)).log2();
        let size = ranks.shift_right::<SIZE_SHIFT>().mul(L::splat(OCTAVE));
        let class = ranks.shift_right::<STAMP_BITS>().and(L::splat(7));
        let discounts = self.discounts.get();
        let (for_any_reuse, for_each_class) = (L::splat(discounts as u16), L::splat((discounts >> 16) as u16));
        idle.add(size).sub(class.mul(for_each_class).add(for_any_reuse).unless_zero(class))
    }
}

//! Sets of a bucket's slots, as vector comparisons give them.

use super::bucket::SLOTS;

const ALL: u32 = (1 << SLOTS) - 1;

/// A bit for each slot.
#[derive(Clone, Copy)]
pub(crate) struct Slots(u32);

impl Slots {
    /// Bits beyond the last slot are ignored.
    #[inline(always)]
    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(bits & ALL)
    }

    #[inline]
    pub(super) fn complement(self) -> Self {
        Self(self.0 ^ ALL)
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        // The first x86-64s had no instruction for this.
        const COUNTS: [u8; 1 << SLOTS] = {
            let (mut counts, mut bits) = ([0; 1 << SLOTS], 0);
            while bits < counts.len() {
                counts[bits] = bits.count_ones() as u8;
                bits += 1;
            }
            counts
        };
        COUNTS[(self.0 & ALL) as usize].into()
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        // SAFETY: no bit outside `ALL` is ever set.
        unsafe { std::hint::assert_unchecked(slot < SLOTS) };
        self.0 &= self.0 - 1;
        Some(slot)
    }
}

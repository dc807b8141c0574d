//! Sets of a bucket's slots, found by comparing all its tags at once.

use super::bucket::SLOTS;

const ALL: u32 = (1 << SLOTS) - 1;

/// A bit for each slot.
pub(super) struct Slots(u32);

impl Slots {
    /// The slots whose byte of `tags` is `tag`.
    #[inline(always)]
    pub(super) fn equal_to(tags: u64, tag: u8) -> Self {
        Self(equal_bytes(tags, tag) & ALL)
    }

    #[inline]
    pub(super) fn complement(self) -> Self {
        Self(self.0 ^ ALL)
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

/// It needs no constants in registers, which spares a lookup from saving any.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn equal_bytes(word: u64, byte: u8) -> u32 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_movemask_epi8, _mm_set1_epi8};
    // SAFETY: SSE2 is part of every x86-64, and none of these touches memory.
    unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_cvtsi64_si128(word as i64), _mm_set1_epi8(byte as i8))) as u32 }
}

#[cfg(not(target_arch = "x86_64"))]
use portable_equal_bytes as equal_bytes;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_equal_bytes(word: u64, byte: u8) -> u32 {
    const SEVEN_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let difference = word ^ u64::from_ne_bytes([byte; 8]);
    let high_bits = !(((difference & SEVEN_BITS) + SEVEN_BITS) | difference | SEVEN_BITS);
    // The product gathers them in its top byte.
    (high_bits.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_comparisons_find_exactly_the_equal_bytes() {
        for byte in 0..=u8::MAX {
            for (equal, flip) in (0..256).flat_map(|equal| [1, 0x80, 0xff].map(|flip| (equal, flip))) {
                let bytes = std::array::from_fn(|index| if equal >> index & 1 == 1 { byte } else { byte ^ flip });
                let word = u64::from_le_bytes(bytes);
                assert_eq!([equal_bytes(word, byte) & 0xff, portable_equal_bytes(word, byte)], [equal; 2]);
            }
        }
    }
}

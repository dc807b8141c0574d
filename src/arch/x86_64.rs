//! SSE2, which every x86-64 has. [`portable`](super::portable) says what each function does.

use super::{KEYS, Lanes};
use std::arch::x86_64::*;
use std::mem::transmute;

#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[inline(always)]
pub(crate) fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: it never faults, and processors without it take it for a no-op.
    unsafe { std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags)) }
}

/// It needs no constants in registers, which spares a lookup from saving any.
#[inline(always)]
pub(crate) fn equal_bytes(word: u64, byte: u8) -> u32 {
    // SAFETY: the target has SSE2.
    unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_cvtsi64_si128(word as i64), _mm_set1_epi8(byte as i8))) as u32 }
}

/// # Safety
/// `word` is aligned and readable.
#[inline(always)]
pub(super) unsafe fn peek_word(word: *const usize) -> usize {
    let bits;
    // SAFETY: the caller's guarantee. Unlike a Rust load, this may read padding.
    unsafe {
        std::arch::asm!("mov {}, [{}]", out(reg) bits, in(reg) word, options(nostack, readonly, preserves_flags))
    };
    bits
}

#[inline(always)]
pub(crate) fn lowest_key(keys: &[u32; KEYS]) -> u32 {
    // SAFETY: the target has SSE2.
    extreme_key(keys, |a, b| unsafe { _mm_min_ps(a, b) })
}

#[inline(always)]
pub(crate) fn highest_key(keys: &[u32; KEYS]) -> u32 {
    // SAFETY: the target has SSE2.
    extreme_key(keys, |a, b| unsafe { _mm_max_ps(a, b) })
}

#[inline(always)]
fn extreme_key(keys: &[u32; KEYS], pick: impl Fn(__m128, __m128) -> __m128) -> u32 {
    // SAFETY: the target has SSE2, and both types are 64 bytes of which any pattern is valid.
    unsafe {
        let [a, b, c, d] = transmute::<[u32; KEYS], [__m128; 4]>(*keys);
        let four = pick(pick(a, b), pick(c, d));
        let two = pick(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(pick(two, _mm_shuffle_ps::<1>(two, two))).to_bits()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Vector(__m128i);

impl Vector {
    #[inline(always)]
    pub(crate) fn from_array(lanes: [u16; 8]) -> Self {
        // SAFETY: both types are 16 bytes, of which any pattern is valid.
        Self(unsafe { transmute::<[u16; 8], __m128i>(lanes) })
    }

    #[inline(always)]
    #[cfg(test)]
    pub(crate) fn to_array(self) -> [u16; 8] {
        // SAFETY: as in `from_array`.
        unsafe { transmute::<__m128i, [u16; 8]>(self.0) }
    }

    #[inline(always)]
    pub(crate) fn highest(self) -> (u16, usize) {
        // SAFETY: the target has SSE2.
        unsafe {
            let four = _mm_max_epi16(self.0, _mm_shuffle_epi32::<0b01_00_11_10>(self.0));
            let two = _mm_max_epi16(four, _mm_shuffle_epi32::<0b10_11_00_01>(four));
            let one = _mm_max_epi16(two, _mm_shufflelo_epi16::<0b10_11_00_01>(two));
            let is_highest = _mm_movemask_epi8(_mm_cmpeq_epi16(self.0, _mm_shuffle_epi32::<0>(one)));
            (_mm_cvtsi128_si32(one) as u16, is_highest.trailing_zeros() as usize / 2 % 8)
        }
    }

    #[inline(always)]
    pub(crate) fn nonzero(self) -> u32 {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_cmpeq_epi16(self.0, _mm_setzero_si128())).bits() ^ 0xff }
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        // SAFETY: the target has SSE2.
        unsafe { _mm_movemask_epi8(_mm_packs_epi16(self.0, _mm_setzero_si128())) as u32 }
    }
}

impl Lanes for Vector {
    #[inline(always)]
    fn splat(value: u16) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_set1_epi16(value as i16)) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_add_epi16(self.0, other.0)) }
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_sub_epi16(self.0, other.0)) }
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_mullo_epi16(self.0, other.0)) }
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_and_si128(self.0, other.0)) }
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_srli_epi16::<BITS>(self.0)) }
    }

    #[inline(always)]
    fn unless_zero(self, test: Self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe { Self(_mm_andnot_si128(_mm_cmpeq_epi16(test.0, _mm_setzero_si128()), self.0)) }
    }

    #[inline(always)]
    fn log2(self) -> Self {
        // SAFETY: the target has SSE2.
        unsafe {
            let top_half = |wide| _mm_srli_epi32::<16>(_mm_castps_si128(_mm_cvtepi32_ps(wide)));
            let zero = _mm_setzero_si128();
            Self(_mm_packs_epi32(
                top_half(_mm_unpacklo_epi16(self.0, zero)),
                top_half(_mm_unpackhi_epi16(self.0, zero)),
            ))
        }
    }
}

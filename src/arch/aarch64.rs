//! NEON. [`portable`](super::portable) says what each function does.

pub(crate) use super::portable::equal_bytes;
use super::{KEYS, Lanes};
use std::arch::aarch64::*;
use std::arch::asm;
use std::mem::transmute;

#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags)) }
}

#[inline(always)]
pub(crate) fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags)) }
}

/// # Safety
/// `word` is aligned and readable.
#[inline(always)]
pub(super) unsafe fn peek_word(word: *const usize) -> usize {
    let bits;
    // SAFETY: the caller's guarantee. Unlike a Rust load, this may read padding.
    unsafe { asm!("ldr {}, [{}]", out(reg) bits, in(reg) word, options(nostack, readonly, preserves_flags)) };
    bits
}

#[inline(always)]
pub(crate) fn lowest_key(keys: &[u32; KEYS]) -> u32 {
    // SAFETY: the target has NEON, and both types are 64 bytes of which any pattern is valid.
    unsafe {
        let [a, b, c, d] = transmute::<[u32; KEYS], [uint32x4_t; 4]>(*keys);
        vminvq_u32(vminq_u32(vminq_u32(a, b), vminq_u32(c, d)))
    }
}

#[inline(always)]
pub(crate) fn highest_key(keys: &[u32; KEYS]) -> u32 {
    // SAFETY: as in `lowest_key`.
    unsafe {
        let [a, b, c, d] = transmute::<[u32; KEYS], [uint32x4_t; 4]>(*keys);
        vmaxvq_u32(vmaxq_u32(vmaxq_u32(a, b), vmaxq_u32(c, d)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Vector(uint16x8_t);

impl Vector {
    #[inline(always)]
    pub(crate) fn from_array(lanes: [u16; 8]) -> Self {
        // SAFETY: both types are 16 bytes, of which any pattern is valid.
        Self(unsafe { transmute::<[u16; 8], uint16x8_t>(lanes) })
    }

    #[inline(always)]
    #[cfg(test)]
    pub(crate) fn to_array(self) -> [u16; 8] {
        // SAFETY: as in `from_array`.
        unsafe { transmute::<uint16x8_t, [u16; 8]>(self.0) }
    }

    #[inline(always)]
    pub(crate) fn highest(self) -> (u16, usize) {
        // SAFETY: the target has NEON.
        unsafe {
            let highest = vmaxvq_u16(self.0);
            (highest, Self(vceqq_u16(self.0, vdupq_n_u16(highest))).bits().trailing_zeros() as usize % 8)
        }
    }

    #[inline(always)]
    pub(crate) fn nonzero(self) -> u32 {
        // SAFETY: the target has NEON.
        unsafe { Self(vtstq_u16(self.0, self.0)).bits() }
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        // SAFETY: the target has NEON.
        unsafe { vaddvq_u16(self.and(Self::from_array([1, 2, 4, 8, 16, 32, 64, 128])).0).into() }
    }
}

impl Lanes for Vector {
    #[inline(always)]
    fn splat(value: u16) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vdupq_n_u16(value)) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vaddq_u16(self.0, other.0)) }
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vsubq_u16(self.0, other.0)) }
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vmulq_u16(self.0, other.0)) }
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vandq_u16(self.0, other.0)) }
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vshrq_n_u16::<BITS>(self.0)) }
    }

    #[inline(always)]
    fn unless_zero(self, test: Self) -> Self {
        // SAFETY: the target has NEON.
        unsafe { Self(vandq_u16(vtstq_u16(test.0, test.0), self.0)) }
    }

    #[inline(always)]
    fn log2(self) -> Self {
        // SAFETY: the target has NEON.
        unsafe {
            let float = |wide| vreinterpretq_u16_f32(vcvtq_f32_u32(wide));
            Self(vuzp2q_u16(float(vmovl_u16(vget_low_u16(self.0))), float(vmovl_high_u16(self.0))))
        }
    }
}

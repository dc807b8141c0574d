//! Plain Rust for any processor, and the definition that the others are tested against.

use super::{KEYS, Lanes};

/// Asks for a cache line that will be needed soon. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {}

/// As [`prefetch`], for a line that will be written: another core's copy is taken, not shared.
#[inline(always)]
pub(crate) fn prefetch_for_write<T>(_address: *const T) {}

/// Some word, which may be the one that is there, to prefetch by.
///
/// # Safety
/// `word` is aligned and readable.
#[inline(always)]
pub(super) unsafe fn peek_word(_word: *const usize) -> usize {
    0
}

/// A bit for each byte of `word` that is `byte`, lowest first. Bits above the eighth mean nothing.
#[inline(always)]
pub(crate) fn equal_bytes(word: u64, byte: u8) -> u32 {
    const SEVEN_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let difference = word ^ u64::from_ne_bytes([byte; 8]);
    let high_bits = !(((difference & SEVEN_BITS) + SEVEN_BITS) | difference | SEVEN_BITS);
    // The product gathers them in its top byte.
    (high_bits.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
}

#[inline(always)]
pub(crate) fn lowest_key(keys: &[u32; KEYS]) -> u32 {
    keys.iter().copied().fold(u32::MAX, u32::min)
}

#[inline(always)]
pub(crate) fn highest_key(keys: &[u32; KEYS]) -> u32 {
    keys.iter().copied().fold(0, u32::max)
}

impl Lanes for u16 {
    #[inline(always)]
    fn splat(value: u16) -> Self {
        value
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self & other
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        self >> BITS
    }

    #[inline(always)]
    fn unless_zero(self, test: Self) -> Self {
        if test == 0 { 0 } else { self }
    }

    #[inline(always)]
    fn log2(self) -> Self {
        (f32::from(self).to_bits() >> 16) as u16
    }
}

/// Eight lanes.
#[derive(Clone, Copy)]
pub(crate) struct Vector([u16; 8]);

impl Vector {
    #[inline(always)]
    pub(crate) fn from_array(lanes: [u16; 8]) -> Self {
        Self(lanes)
    }

    #[inline(always)]
    #[cfg(test)]
    pub(crate) fn to_array(self) -> [u16; 8] {
        self.0
    }

    /// The highest value, and the first lane that has it. No lane may have its top bit set.
    #[inline(always)]
    pub(crate) fn highest(self) -> (u16, usize) {
        self.0.into_iter().zip(0..).fold((0, 0), |best, lane| if lane.0 > best.0 { lane } else { best })
    }

    /// A bit for each lane that is not zero, lowest first.
    #[inline(always)]
    pub(crate) fn nonzero(self) -> u32 {
        self.0.iter().rev().fold(0, |bits, &lane| bits << 1 | u32::from(lane != 0))
    }

    #[inline(always)]
    fn zip(self, other: Self, operation: impl Fn(u16, u16) -> u16) -> Self {
        Self(std::array::from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

impl Lanes for Vector {
    #[inline(always)]
    fn splat(value: u16) -> Self {
        Self([value; 8])
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, Lanes::add)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, Lanes::sub)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.zip(other, Lanes::mul)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.zip(other, Lanes::and)
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        Self(self.0.map(Lanes::shift_right::<BITS>))
    }

    #[inline(always)]
    fn unless_zero(self, test: Self) -> Self {
        self.zip(test, Lanes::unless_zero)
    }

    #[inline(always)]
    fn log2(self) -> Self {
        Self(self.0.map(Lanes::log2))
    }
}

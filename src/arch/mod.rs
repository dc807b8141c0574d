//! Instructions that differ between processors: prefetches, vectors, and clocks.
//!
//! Nothing here owns memory. `unsafe` says little more than that an instruction exists.

#![allow(unsafe_code)]

pub(crate) mod clocks;
#[cfg(all(target_arch = "aarch64", target_endian = "little", target_feature = "neon"))]
#[path = "aarch64.rs"]
mod native;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[path = "x86_64.rs"]
mod native;
#[allow(dead_code, reason = "where there is a native version, only its tests use all of this")]
mod portable;

pub(crate) use native::{Vector, equal_bytes, highest_key, lowest_key, prefetch, prefetch_for_write};
#[cfg(not(any(
    all(target_arch = "aarch64", target_endian = "little", target_feature = "neon"),
    all(target_arch = "x86_64", target_feature = "sse2")
)))]
use portable as native;

/// How many keys are searched at once.
pub(crate) const KEYS: usize = 16;

/// Starts fetching what a handle of a few words, such as an `Arc`, seems to point to.
#[inline(always)]
pub(crate) fn prefetch_pointees<T>(handle: &T) {
    /// Lengths are mostly below this, and addresses above.
    const LOWEST_ADDRESS: usize = 1 << 24;
    if std::mem::needs_drop::<T>() && align_of::<T>() >= align_of::<usize>() && size_of::<T>() <= 32 {
        for index in 0..size_of::<T>() / size_of::<usize>() {
            // SAFETY: the word is aligned, and inside the value.
            let word = unsafe { native::peek_word(std::ptr::from_ref(handle).cast::<usize>().add(index)) };
            if word >= LOWEST_ADDRESS {
                prefetch_for_write(std::ptr::without_provenance::<u8>(word));
            }
        }
    }
}

/// Wrapping arithmetic on every lane at once.
pub(crate) trait Lanes: Copy {
    fn splat(value: u16) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn shift_right<const BITS: i32>(self) -> Self;
    /// Zero in the lanes where `test` is zero.
    fn unless_zero(self, test: Self) -> Self;
    /// The top half of each lane as an `f32`: a logarithm, in which an octave is [`OCTAVE`].
    fn log2(self) -> Self;
}

pub(crate) const OCTAVE: u16 = 128;

/// The top byte of a *key*, whose other 24 bits are free. It makes the key a normal `f32`, since SSE2
/// can take the minimum of those and not of 32-bit integers.
pub(crate) const KEY_BIAS: u32 = 0x40 << 24;

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    fn each_operation<L: Lanes>(a: L, b: L, value: u16) -> [L; 9] {
        let shifted = [a.shift_right::<1>(), a.shift_right::<12>()];
        [L::splat(value), a.add(b), a.sub(b), a.mul(b), a.and(b), shifted[0], shifted[1], a.unless_zero(b), a.log2()]
    }

    #[test]
    fn vectors_agree_with_the_portable_ones_on_every_value() {
        let mut rng = SmallRng::seed_from_u64(1);
        for value in 0..=u16::MAX {
            let mut lanes = || std::array::from_fn(|_| [0, value, rng.random()][rng.random_range(0..3)]);
            let (a, b) = (lanes(), lanes());
            let (native, portable) = ([a, b].map(Vector::from_array), [a, b].map(portable::Vector::from_array));
            assert_eq!(
                each_operation(native[0], native[1], value).map(Vector::to_array),
                each_operation(portable[0], portable[1], value).map(portable::Vector::to_array),
                "{a:?} and {b:?}"
            );
            assert_eq!(native[0].nonzero(), portable[0].nonzero(), "{a:?}");
            let (native, portable) = (native[0].shift_right::<1>(), portable[0].shift_right::<1>());
            assert_eq!(native.highest(), portable.highest(), "{a:?}");
        }
    }

    #[test]
    fn the_extreme_keys_are_those_that_the_portable_search_finds() {
        let mut rng = SmallRng::seed_from_u64(2);
        for _ in 0..10_000 {
            let keys = [(); KEYS].map(|()| KEY_BIAS | rng.random::<u32>() >> 8);
            let expected = (portable::lowest_key(&keys), portable::highest_key(&keys));
            assert_eq!((lowest_key(&keys), highest_key(&keys)), expected, "{keys:?}");
        }
    }

    #[test]
    fn a_doubling_adds_an_octave() {
        assert!((1..1 << 15).all(|value: u16| (2 * value).log2() == value.log2() + OCTAVE));
    }

    #[test]
    fn both_comparisons_find_exactly_the_equal_bytes() {
        for byte in 0..=u8::MAX {
            for (equal, flip) in (0..256).flat_map(|equal| [1, 0x80, 0xff].map(|flip| (equal, flip))) {
                let bytes = std::array::from_fn(|index| if equal >> index & 1 == 1 { byte } else { byte ^ flip });
                let word = u64::from_le_bytes(bytes);
                assert_eq!([equal_bytes(word, byte) & 0xff, portable::equal_bytes(word, byte)], [equal; 2]);
            }
        }
    }
}

//! A short byte string, or a shared `T`, in eight bytes. It is the only module here that owns raw memory.
//!
//! The word is a little-endian number whose last byte says what the rest is:
//!
//! | Last byte | The word holds |
//! |---|---|
//! | `00` to `BF` | Eight bytes, this one included. All UTF-8 text ends so |
//! | `C0` to `D0` | The length of a box in bits 48 to 60, and its address below |
//! | `D8` to `DF` | Up to seven bytes, and their number |
//! | `E0` to `FF` | An `Arc`'s address, without its three low zeros |
//!
//! A box so has no header, and a value of 64 bytes takes 64.

#![allow(unsafe_code)]

use plimsoll::{HeapSize, Sizer};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

const LONGEST_BOX: usize = 4096;
const ADDRESS_BITS: u32 = 48;
const BOXED: u8 = 0xC0;
const SHORT: u8 = 0xD8;
const SHARED: u8 = 0xE0;

const _: () = assert!((BOXED as usize + (LONGEST_BOX >> 8)) < SHORT as usize);

/// It owns the box or the count of the `Arc` that it points to, whose provenance has been exposed.
pub(super) struct Word<T>([u8; 8], PhantomData<Arc<T>>);

pub(super) enum View<'a, T> {
    Bytes(&'a [u8]),
    Shared(&'a T),
}

enum Parts<T> {
    Inline(usize),
    Boxed(*mut u8, usize),
    Shared(*const T),
}

impl<T> Word<T> {
    /// Of an `Arc`'s address. A shorter one fits as it is.
    const LOW_ZEROS: u32 = if usize::BITS < 64 { 0 } else { 3 };

    /// How many of these bytes a word holds by itself.
    #[inline]
    pub(super) fn inline_len(bytes: &[u8]) -> usize {
        if bytes.get(7).is_some_and(|&last| last < BOXED) { 8 } else { bytes.len().min(7) }
    }

    /// `None` if they are over 4096, or the system's addresses over 48 bits.
    #[inline]
    pub(super) fn bytes(bytes: &[u8]) -> Option<Self> {
        if bytes.len() == Self::inline_len(bytes) {
            let mut word = [0, 0, 0, 0, 0, 0, 0, SHORT | bytes.len() as u8];
            match bytes.first_chunk() {
                Some(whole) => word = *whole,
                None => word[..bytes.len()].copy_from_slice(bytes),
            }
            return Some(Self(word, PhantomData));
        }
        let boxed = (bytes.len() <= LONGEST_BOX).then(|| Box::<[u8]>::from(bytes))?;
        if boxed.as_ptr().addr() as u64 >> ADDRESS_BITS != 0 {
            return None;
        }
        let address = Box::into_raw(boxed).expose_provenance() as u64;
        Some(Self::tagged(BOXED, (bytes.len() as u64) << ADDRESS_BITS | address))
    }

    pub(super) fn shared(contents: T) -> Self {
        const { assert!(usize::BITS < 64 || align_of::<T>() >= 8) };
        let address = Arc::into_raw(Arc::new(contents)).expose_provenance() as u64;
        Self::tagged(SHARED, address >> Self::LOW_ZEROS)
    }

    #[inline]
    fn tagged(tag: u8, bits: u64) -> Self {
        Self((u64::from(tag) << 56 | bits).to_le_bytes(), PhantomData)
    }

    #[inline(always)]
    fn parts(&self) -> Parts<T> {
        let bits = u64::from_le_bytes(self.0) & (u64::MAX >> 3);
        match self.0[7] {
            ..BOXED => Parts::Inline(8),
            BOXED..SHORT => {
                let address = (bits & ((1 << ADDRESS_BITS) - 1)) as usize;
                Parts::Boxed(ptr::with_exposed_provenance_mut(address), (bits >> ADDRESS_BITS) as usize)
            }
            last @ SHORT..SHARED => Parts::Inline(usize::from(last - SHORT)),
            SHARED.. => Parts::Shared(ptr::with_exposed_provenance((bits << Self::LOW_ZEROS) as usize)),
        }
    }

    #[inline(always)]
    pub(super) fn view(&self) -> View<'_, T> {
        match self.parts() {
            Parts::Inline(len) => View::Bytes(&self.0[..len]),
            // SAFETY: the word owns a box of these bytes, and nothing changes them.
            Parts::Boxed(start, len) => View::Bytes(unsafe { std::slice::from_raw_parts(start, len) }),
            // SAFETY: the word holds a count of the `Arc`.
            Parts::Shared(contents) => View::Shared(unsafe { &*contents }),
        }
    }

    /// All eight bytes, and how many of them it holds, if it has no allocation.
    #[inline(always)]
    pub(super) fn inline(&self) -> Option<([u8; 8], usize)> {
        if let Parts::Inline(len) = self.parts() { Some((self.0, len)) } else { None }
    }

    /// Reports its own allocation, and not what a `T` owns.
    #[inline]
    pub(super) fn report_allocation(&self, sizer: &mut Sizer) {
        match self.parts() {
            Parts::Inline(_) => {}
            Parts::Boxed(start, len) => {
                // SAFETY: these are the parts of a box, whose capacity is its length. The vector is only looked at,
                // and unlike a box it does not claim to be the only way to them.
                let bytes = ManuallyDrop::new(unsafe { Vec::from_raw_parts(start, len, len) });
                // It tells the address too, which defragmentation goes by.
                bytes.heap_size(sizer);
            }
            // An `Arc` keeps its two counts beside the contents.
            Parts::Shared(_) => sizer.allocation(size_of::<([usize; 2], T)>()),
        }
    }

    /// Another word for the same `T`, if it has one.
    pub(super) fn share(&self) -> Option<Self> {
        let Parts::Shared(contents) = self.parts() else { return None };
        // SAFETY: the word holds a count, so the `Arc` is alive. The new word owns the new count.
        unsafe { Arc::increment_strong_count(contents) };
        Some(Self(self.0, PhantomData))
    }
}

impl<T> Drop for Word<T> {
    #[inline]
    fn drop(&mut self) {
        match self.parts() {
            Parts::Inline(_) => {}
            Parts::Boxed(start, len) => {
                // An evicted value is cold, and the allocator hands it out next.
                prefetch(start);
                // SAFETY: `bytes` took this box apart, and this is the word's last use.
                drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(start, len)) });
            }
            // SAFETY: it is the word's own count, and this is its last use.
            Parts::Shared(contents) => drop(unsafe { Arc::from_raw(contents) }),
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch accesses nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_length_and_ending_read_back_and_take_only_their_size_class() {
        for len in (0..20).chain([64, 255, 256, 4095, LONGEST_BOX]) {
            for last in 0..=255 {
                let bytes: Vec<u8> = (0..len).map(|at| if at + 1 == len { last } else { at as u8 ^ 0xE5 }).collect();
                let (word, mut sizer) = (Word::<u64>::bytes(&bytes).unwrap(), Sizer::default());
                assert!(matches!(word.view(), View::Bytes(read) if read == bytes), "{len}, {last}");
                word.report_allocation(&mut sizer);
                let is_inline = len < 8 || len == 8 && last < 0xC0;
                assert_eq!(sizer.bytes(), if is_inline { 0 } else { Sizer::of(&bytes.into_boxed_slice()).bytes() });
            }
        }
        assert!(Word::<u64>::bytes(&[0; LONGEST_BOX + 1]).is_none());
    }

    #[test]
    fn shared_contents_are_dropped_with_their_last_word() {
        let witness = Arc::new(());
        let first = Word::shared(witness.clone());
        let second = first.share().unwrap();
        drop(first);
        assert!(matches!(second.view(), View::Shared(held) if Arc::strong_count(held) == 2));
        drop(second);
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}

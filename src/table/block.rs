//! A cache-line-aligned array whose length rides in the low bits of its pointer, so that one
//! atomic load gives a reader both.

use crate::heap::size_class;
use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::marker::PhantomData;
use std::ptr::NonNull;

const ALIGN: usize = 64;

/// A length from the series 2, 3, 4, 6, 8, 12, …, all of which suit jemalloc's size classes.
///
/// The length is 2, or 3 with [`THREE`], times 2^(30 - the other bits). So a lookup finds its item
/// with one shift, by the low bits of the pointer that it has just loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size(u8);

const THREE: u8 = 32;

impl Size {
    pub(super) const SMALLEST: Self = Self(30);

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        // A load is cheaper than the arithmetic.
        const LENGTHS: [u32; ALIGN] = {
            let (mut lengths, mut shift) = ([0; ALIGN], 0);
            while shift <= 30 {
                lengths[shift] = 2 << (30 - shift);
                lengths[shift + THREE as usize] = 3 << (30 - shift);
                shift += 1;
            }
            lengths
        };
        LENGTHS[usize::from(self.0) % ALIGN] as usize
    }

    pub(super) fn next(self) -> Self {
        assert!(self.0 != THREE, "a table segment has reached its largest size");
        Self(if self.0 & THREE == 0 { self.0 + THREE } else { self.0 - THREE - 1 })
    }

    /// The first size of at least `len`.
    pub(super) fn at_least(len: usize) -> Self {
        let mut size = Self::SMALLEST;
        while size.len() < len {
            size = size.next();
        }
        size
    }
}

/// A borrowed block, valid for `'a`. [`Block::allocate`] and [`Block::free`] manage its memory.
pub(super) struct Block<'a, T> {
    tagged: NonNull<u8>,
    _items: PhantomData<&'a [T]>,
}

impl<T> Clone for Block<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Block<'_, T> {}

impl<'a, T> Block<'a, T> {
    fn layout(size: Size) -> Layout {
        Layout::array::<T>(size.len())
            .and_then(|layout| layout.align_to(ALIGN))
            .expect("sizes are far below isize::MAX")
    }

    /// What a block of this size takes from the allocator.
    pub(super) fn bytes(size: Size) -> u64 {
        size_class(Self::layout(size).pad_to_align().size())
    }

    pub(super) fn allocate(size: Size, mut item: impl FnMut(usize) -> T) -> Self {
        let layout = Self::layout(size);
        // SAFETY: there are at least two items, and buckets and pointers are not zero-sized.
        let start = NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        for index in 0..size.len() {
            // SAFETY: the index is inside the allocation, which is aligned for `T`.
            unsafe { start.cast::<T>().add(index).write(item(index)) };
        }
        Self { tagged: start.map_addr(|address| address | usize::from(size.0)), _items: PhantomData }
    }

    /// # Safety
    /// `tagged` is null or came from [`raw`](Self::raw), and the block is not freed during `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw(tagged: *mut u8) -> Option<Self> {
        NonNull::new(tagged).map(|tagged| Self { tagged, _items: PhantomData })
    }

    #[inline(always)]
    pub(super) fn raw(self) -> *mut u8 {
        self.tagged.as_ptr()
    }

    #[inline(always)]
    pub(super) fn size(self) -> Size {
        Size((self.tagged.addr().get() % ALIGN) as u8)
    }

    #[inline(always)]
    fn start(self) -> *mut T {
        self.raw().map_addr(|address| address & !(ALIGN - 1)).cast()
    }

    #[inline(always)]
    pub(super) fn items(self) -> &'a [T] {
        // SAFETY: `allocate` wrote this many items, and they live for `'a`.
        unsafe { std::slice::from_raw_parts(self.start(), self.size().len()) }
    }

    /// The item at the fraction `position / 2^32` of the way along, and its index.
    #[inline(always)]
    pub(super) fn at_fraction(self, position: u32) -> (usize, &'a T) {
        let (quarter, size) = (position >> 2, self.size().0);
        let scaled = std::hint::select_unpredictable(size & THREE == 0, quarter * 2, quarter * 3);
        let index = scaled.wrapping_shr(size.into()) as usize;
        // SAFETY: this is `quarter / 2^30`, a fraction below one, of the length.
        (index, unsafe { &*self.start().add(index) })
    }

    /// As [`at_fraction`](Self::at_fraction) for a length that is a power of two, and quicker.
    #[inline(always)]
    pub(super) fn at_top_bits(self, position: u32) -> (usize, &'a T) {
        let index = (position >> 1).wrapping_shr(self.size().0.into()) as usize;
        // SAFETY: this is a fraction below one of the length without `THREE`, which is no greater.
        (index, unsafe { &*self.start().add(index) })
    }

    /// Frees the array. Items are atomics, which need no drop.
    ///
    /// # Safety
    /// Nobody uses the block again.
    pub(super) unsafe fn free(self) {
        // SAFETY: this is the pointer and layout of `allocate`.
        unsafe { dealloc(self.start().cast(), Self::layout(self.size())) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_span_each_length_exactly() {
        let mut size = Size::SMALLEST;
        for len in [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128] {
            let block = Block::allocate(size, |index| index);
            assert_eq!(block.items().len(), len);
            assert_eq!([0, 1 << 31, u32::MAX].map(|position| *block.at_fraction(position).1), [0, len / 2, len - 1]);
            assert_eq!(*block.at_top_bits(u32::MAX).1, (1 << len.ilog2()) - 1);
            // SAFETY: this is its last use.
            unsafe { block.free() };
            size = size.next();
        }
    }
}

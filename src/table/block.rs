//! A cache-line-aligned array whose length rides in the low bits of its pointer, so that one
//! atomic load gives a reader both.

use crate::heap::{Sizer, size_class};
use std::alloc::{Layout, alloc, handle_alloc_error};
use std::marker::PhantomData;
use std::ptr::NonNull;

const ALIGN: usize = 64;

/// What a block can hold. It is not zero-sized, and needs no drop.
pub(super) trait Item {
    /// The length that each value of the pointer's low bits stands for. None is zero.
    const LENGTHS: &'static [u32; ALIGN];

    #[cfg(plimsoll_loom)]
    fn mark_freed(&mut self);
}

/// A borrowed block, valid for `'a`. [`Block::allocate`] and [`Block::free`] manage its memory.
pub(super) struct Block<'a, T> {
    tagged: NonNull<u8>,
    _items: PhantomData<(&'a (), *const T)>,
}

impl<T> Clone for Block<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Block<'_, T> {}

impl<'a, T: Item + 'a> Block<'a, T> {
    /// Padded, so that the tagged pointer lies inside the allocation, where a leak checker looks for it.
    fn layout(len: usize) -> Layout {
        let layout = Layout::array::<T>(len).and_then(|layout| layout.align_to(ALIGN));
        layout.expect("lengths are far below isize::MAX").pad_to_align()
    }

    /// What a block of this length takes from the allocator.
    pub(super) fn bytes(len: usize) -> u64 {
        size_class(Self::layout(len).size())
    }

    /// `len` is one of [`Item::LENGTHS`]. The block is leaked until it is freed.
    pub(super) fn allocate(len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        // The last: a directory's code 0 is a shift that no length can match.
        let code = T::LENGTHS.iter().rposition(|&known| known as usize == len).expect("the length is a listed one");
        let layout = Self::layout(len);
        // SAFETY: neither the length nor an item's size is zero.
        let start = NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        for index in 0..len {
            // SAFETY: the index is inside the allocation, which is aligned for `T`.
            unsafe { start.cast::<T>().add(index).write(item(index)) };
        }
        Self { tagged: start.map_addr(|address| address | code), _items: PhantomData }
    }

    /// # Safety
    /// `tagged` is null or came from [`raw`](Self::raw), and the block is not freed during `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw(tagged: *mut u8) -> Option<Self> {
        NonNull::new(tagged).map(|tagged| Self { tagged, _items: PhantomData })
    }

    /// # Safety
    /// The caller takes the block over: nobody else frees it.
    pub(super) unsafe fn into_owned(self) -> Block<'static, T> {
        Block { tagged: self.tagged, _items: PhantomData }
    }

    #[inline(always)]
    pub(super) fn raw(self) -> *mut u8 {
        self.tagged.as_ptr()
    }

    pub(super) fn report_allocation(self, sizer: &mut Sizer) {
        // SAFETY: `allocate` made it, and it lives for `'a`.
        unsafe { sizer.allocation_at(self.start(), Self::layout(self.len()).size()) };
    }

    /// The index of its length in [`Item::LENGTHS`].
    #[inline(always)]
    pub(super) fn length_code(self) -> usize {
        self.tagged.addr().get() % ALIGN
    }

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        T::LENGTHS[self.length_code()] as usize
    }

    #[inline(always)]
    fn start(self) -> *mut T {
        self.raw().map_addr(|address| address & !(ALIGN - 1)).cast()
    }

    #[inline(always)]
    pub(super) fn items(self) -> &'a [T] {
        // SAFETY: `allocate` wrote this many items, and they live for `'a`.
        unsafe { std::slice::from_raw_parts(self.start(), self.len()) }
    }

    /// The item at the fraction `position / 2^32` of the way along, and its index.
    #[inline(always)]
    pub(super) fn at_fraction(self, position: u32) -> (usize, &'a T) {
        let index = (position as usize * self.len()) >> 32;
        // SAFETY: this is a fraction below one of the length.
        (index, unsafe { self.items().get_unchecked(index) })
    }

    /// # Safety
    /// Nobody uses the block again.
    pub(super) unsafe fn free(self) {
        #[cfg(not(plimsoll_loom))]
        // SAFETY: this is the pointer and layout of `allocate`.
        unsafe {
            std::alloc::dealloc(self.start().cast(), Self::layout(self.len()))
        };
        // A model keeps the memory, so that it can tell a use after this.
        #[cfg(plimsoll_loom)]
        // SAFETY: the index is inside the allocation, and the caller has the only use of it.
        (0..self.len()).for_each(|index| unsafe { &mut *self.start().add(index) }.mark_freed());
    }
}

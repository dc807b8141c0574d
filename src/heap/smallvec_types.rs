//! `HeapSize` for the `smallvec` crate.

use super::{HeapSize, Sizer};
use smallvec::{Array, SmallVec};

impl<A: Array<Item: HeapSize>> HeapSize for SmallVec<A> {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        if self.spilled() {
            // SAFETY: once it has spilled, the address is the buffer's.
            unsafe { sizer.allocation_at(self.as_ptr(), self.capacity() * size_of::<A::Item>()) };
        }
        sizer.items(self);
    }
}

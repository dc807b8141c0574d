//! `HeapSize` for the `bytes` crate.

use super::{HeapSize, Sizer};
use bytes::{Bytes, BytesMut};

/// Charged its length and a reference count, which the first clone allocates if it is not there yet.
///
/// `Bytes` does not reveal its buffer. Spare capacity, and the rest of a buffer that this is a
/// slice of, are not charged: store [`Bytes::copy_from_slice`] of such a value.
impl HeapSize for Bytes {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.shared_buffer(self.len());
    }
}

/// Charged its capacity. Parts that were split off or advanced past are not charged.
impl HeapSize for BytesMut {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.allocation(self.capacity());
    }
}

//! A long string, which replies borrow rather than copy.

use plimsoll::{HeapSize, Sizer};
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

struct Contents {
    bytes: Vec<u8>,
    /// Whether only loans keep it. That decides who is charged for it, and orders nothing.
    is_orphan: AtomicBool,
}

pub(crate) struct LongString(Arc<Contents>);

/// Part of a string as it was when it was lent.
pub(crate) struct Loan {
    contents: Arc<Contents>,
    range: Range<usize>,
}

impl LongString {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Contents { bytes, is_orphan: AtomicBool::new(false) }))
    }

    pub(super) fn lend(&self, range: Range<usize>) -> Loan {
        Loan { contents: self.0.clone(), range }
    }

    /// While it is on loan, it is copied first.
    pub(crate) fn make_mut(&mut self) -> &mut Vec<u8> {
        if Arc::get_mut(&mut self.0).is_none() {
            *self = self.clone();
        }
        &mut Arc::get_mut(&mut self.0).expect("nothing has borrowed the copy").bytes
    }
}

impl Clone for LongString {
    fn clone(&self) -> Self {
        Self::new(self.to_vec())
    }
}

impl Drop for LongString {
    fn drop(&mut self) {
        self.0.is_orphan.store(true, Relaxed);
    }
}

impl Deref for LongString {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl HeapSize for LongString {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.allocation(size_of::<([usize; 2], Contents)>());
        self.0.bytes.heap_size(sizer);
    }
}

impl Loan {
    /// Its share of the memory of a string that its key no longer has.
    pub(crate) fn orphaned_bytes(&self) -> usize {
        let Contents { bytes, is_orphan } = &*self.contents;
        if is_orphan.load(Relaxed) { bytes.capacity() / Arc::strong_count(&self.contents) } else { 0 }
    }

    pub(crate) fn advance(&mut self, count: usize) {
        self.range.start += count;
    }
}

impl Deref for Loan {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.contents.bytes[self.range.clone()]
    }
}

//! A long string, which replies borrow rather than copy.

use plimsoll::{ExemptMemory, HeapSize, Sizer};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

struct Contents {
    bytes: Vec<u8>,
    /// Set once only loans keep it. It is then clients' memory.
    orphaned: OnceLock<ExemptMemory>,
}

pub(crate) struct LongString(Arc<Contents>);

/// Part of a string as it was when it was lent.
pub(crate) struct Loan {
    contents: Arc<Contents>,
    range: Range<usize>,
}

impl LongString {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Contents { bytes, orphaned: OnceLock::new() }))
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
        if Arc::strong_count(&self.0) > 1 {
            let mut exempt = ExemptMemory::default();
            exempt.set(self.0.bytes.capacity() as u64);
            _ = self.0.orphaned.set(exempt);
        }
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
        self.contents.orphaned.get().map_or(0, |exempt| exempt.bytes() as usize / Arc::strong_count(&self.contents))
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

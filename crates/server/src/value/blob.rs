//! A byte string that needs no allocation when it is short.

use plimsoll::{HeapSize, Sizer};
use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

const INLINE: usize = 22;

#[derive(Clone, Debug)]
pub(crate) enum Blob {
    Inline(u8, [u8; INLINE]),
    Heap(Box<[u8]>),
}

const _: () = assert!(size_of::<Blob>() == 24);

impl From<&[u8]> for Blob {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE {
            return Self::Heap(bytes.into());
        }
        let mut inline = [0; INLINE];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Self::Heap(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Blob {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Blob {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl HeapSize for Blob {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        if let Self::Heap(bytes) = self {
            bytes.heap_size(sizer);
        }
    }
}

/// A running total of what a collection's elements own, so that weighing it takes constant time.
#[derive(Clone, Copy, Default)]
pub(super) struct Owned {
    bytes: u64,
    allocations: u64,
}

impl Owned {
    pub(super) fn add(&mut self, item: &impl HeapSize) {
        let size = Sizer::of(item);
        self.bytes += size.bytes();
        self.allocations += size.allocations();
    }

    pub(super) fn subtract(&mut self, item: &impl HeapSize) {
        let size = Sizer::of(item);
        self.bytes -= size.bytes();
        self.allocations -= size.allocations();
    }
}

impl HeapSize for Owned {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(self.bytes, self.allocations);
    }
}

/// Reports `count` allocations of `bytes` each.
pub(super) fn report_many(sizer: &mut Sizer, bytes: usize, count: usize) {
    let mut one = Sizer::default();
    one.allocation(bytes);
    sizer.total(one.bytes() * count as u64, count as u64);
}

//! What stands in for jemalloc when its feature is off: plain rounding, and no statistics.

use super::AllocatorStats;
use std::ptr::NonNull;

pub(crate) fn is_jemalloc() -> bool {
    false
}

#[inline]
pub(crate) fn size_class(bytes: usize) -> u64 {
    super::plain_size_class(bytes)
}

pub(crate) fn stats() -> Option<AllocatorStats> {
    None
}

pub(crate) fn freed_by(work: impl FnOnce()) -> Option<u64> {
    work();
    None
}

pub(crate) fn flush_thread_cache() {}

pub(crate) fn decay() {}

pub(crate) fn purge() {}

pub(crate) fn measure_gaps() -> Option<u64> {
    None
}

pub(crate) fn typical_gap(_bytes: u64) -> u64 {
    0
}

/// # Safety
/// It has no conditions here.
pub(crate) unsafe fn gap_at(_within: NonNull<u8>, _bytes: u64) -> u64 {
    0
}

pub(crate) struct Uncached(());

impl Uncached {
    pub(crate) fn begin() -> Option<Self> {
        None
    }

    /// # Safety
    /// It has no conditions here.
    pub(crate) unsafe fn allocate_beside(&self, _start: NonNull<u8>, _bytes: u64) {}
}

//! What stands in for jemalloc when its feature is off: plain rounding, and no statistics.

use super::AllocatorStats;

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

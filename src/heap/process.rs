//! The whole process's memory, for reports.

use super::{AllocatorStats, allocator, resident};
use crate::sync::PerProcess;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The process's memory in bytes: what the kernel counts, what jemalloc has handed out, and what
/// lies between. A figure that the system or the allocator does not give is 0.
///
/// The rest of `resident` is stacks, static data and other allocators' memory. Pages that have never been written are
/// not resident, so the parts can also come to more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcessMemory {
    /// Anonymous resident memory, which [`max_resident_memory`](crate::BudgetBuilder::max_resident_memory) limits.
    pub resident: u64,
    /// jemalloc's `stats.allocated`, which [`max_process_memory`](crate::BudgetBuilder::max_process_memory) limits.
    pub allocated: u64,
    /// The part of `allocated` that is free, and waits in threads' caches.
    pub thread_caches: u64,
    /// The unallocated parts of pages that are in use.
    pub fragmentation: u64,
    /// Free pages that jemalloc has yet to return.
    pub dirty: u64,
    /// jemalloc's own records.
    pub metadata: u64,
}

/// Measuring takes a lock of jemalloc's for 12 µs or far more, and `stats` may be called in a loop.
const LONGEST_REUSE: Duration = Duration::from_millis(100);

fn last() -> MutexGuard<'static, Option<(Instant, ProcessMemory)>> {
    static LAST: PerProcess<Mutex<Option<(Instant, ProcessMemory)>>> = PerProcess::new();
    LAST.get().lock().unwrap_or_else(PoisonError::into_inner)
}

impl ProcessMemory {
    pub(crate) fn recent() -> Self {
        let mut last = last();
        let recent = last.filter(|(taken, _)| taken.elapsed() < LONGEST_REUSE);
        last.insert(recent.unwrap_or_else(|| (Instant::now(), Self::beside(allocator::stats())))).1
    }

    /// Makes the next figures new ones.
    pub(crate) fn forget() {
        *last() = None;
    }

    /// With the kernel's figure as it is now.
    pub(crate) fn beside(heap: Option<AllocatorStats>) -> Self {
        let heap = heap.unwrap_or_default();
        Self {
            resident: resident().unwrap_or(0),
            allocated: heap.allocated,
            thread_caches: heap.thread_caches,
            fragmentation: heap.active.saturating_sub(heap.allocated),
            dirty: heap.dirty,
            metadata: heap.metadata,
        }
    }
}

//! Keeping jemalloc's thread caches small when there are too many writers to afford them.
//!
//! A thread's cache fills with the entries that it frees, and with spare regions of each size that it
//! allocates. Only that thread can empty it, and nobody knows which write will be its last. So in a crowd
//! each writer empties its cache every few kilobytes. Nothing about the thread is changed for good.

use super::{Core, tally};
use crate::settings::Setting;
use std::sync::LazyLock;

/// About what a thread's cache can hold after writes of mixed sizes.
const FULL_CACHE: u64 = 1 << 20;

/// Together they may take this part of a limit.
const LIMIT_PER_SHARE: u64 = 8;

/// `max_memory` does not count them, so under it alone this many threads are never a crowd.
const THREADS_PER_CORE: u64 = 4;
const FEWEST_THREADS: u64 = 16;

/// About how much an emptied cache gains for each byte written, since it refills in batches.
const CACHED_PER_WRITTEN: u64 = 16;

/// A thread is young until it has written this much, so that its youth costs at most 2,048 emptyings.
const YOUTH: u64 = 8 << 20;

pub(crate) fn core_count() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

impl Core {
    /// How much a thread may write between emptyings, if there is a crowd.
    pub(super) fn bytes_between_flushes(&self) -> Option<u64> {
        let process = self.process_limit()?.min(self.resident_limit().unwrap_or(u64::MAX)) / LIMIT_PER_SHARE;
        let usual = (core_count() as u64 * THREADS_PER_CORE).max(FEWEST_THREADS) * FULL_CACHE;
        let share = (self.state.settings.get(Setting::MaxMemory) / LIMIT_PER_SHARE).max(usual).min(process);
        allowance(share, tally::writer_count(), tally::total_written()).map(|cached| cached / CACHED_PER_WRITTEN)
    }
}

/// What the cache of a thread that has `written` so much may hold, if `writers` are a crowd.
///
/// A thread that falls idle keeps what it was allowed, however the crowd grows. Equal parts, a k-th for the k-th to
/// arrive, would add up without bound. So a young thread's part falls with the square of the crowd.
fn allowance(share: u64, writers: u64, written: u64) -> Option<u64> {
    (writers > 1 && writers * FULL_CACHE > share).then(|| {
        let equal_part = share / writers;
        if written < YOUTH { equal_part * equal_part / FULL_CACHE } else { equal_part }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARE: u64 = 16 << 20;

    #[test]
    fn threads_that_join_a_crowd_and_fall_idle_are_allowed_one_share_between_them() {
        let allowed: u64 = (1..=4096).filter_map(|writers| allowance(SHARE, writers, YOUTH - 1)).sum();
        assert!((SHARE / 2..=SHARE).contains(&allowed), "{allowed}");
    }

    #[test]
    fn threads_that_go_on_writing_have_equal_parts() {
        assert_eq!(allowance(SHARE, 16, YOUTH), None);
        assert_eq!(allowance(SHARE, 64, YOUTH), Some(SHARE / 64));
    }
}

//! Giving freed memory back to the operating system. jemalloc does that only while it is being
//! called, so an idle process would keep the pages of a cache that has emptied.

use crate::heap::{AllocatorStats, allocator};
use std::time::{Duration, Instant};

/// A fall of this much is worth asking for.
const NOTABLE_FALL: u64 = 256 << 10;

/// jemalloc's default decay time, and a margin.
const DECAY_TIME: Duration = Duration::from_secs(12);

/// A fall by a quarter that lasts this long is not churn, and its pages all go back at once.
const PURGE_DELAY: Duration = Duration::from_secs(1);

/// Churn leaves free pages too, with no fall in use. They go at the pace that jemalloc is set to.
pub(super) fn decay_idle_pages(heap: &AllocatorStats) {
    if heap.dirty >= NOTABLE_FALL {
        allocator::decay();
    }
}

#[derive(Default)]
pub(super) struct PageReturn {
    /// The most that was held since the last notable fall, and since the last purge.
    high: u64,
    high_since_purge: u64,
    peak: u64,
    fell_at: Option<Instant>,
    low_since: Option<Instant>,
}

impl PageReturn {
    /// Takes the bytes held now and the most ever held. Says whether it wants to be called again.
    pub(super) fn observe(&mut self, held: u64, peak: u64) -> bool {
        // A new peak between two calls has been held too.
        let seen = if std::mem::replace(&mut self.peak, peak) < peak { peak.max(held) } else { held };
        self.high = self.high.max(seen);
        self.high_since_purge = self.high_since_purge.max(seen);
        if self.high - held >= NOTABLE_FALL {
            (self.high, self.fell_at) = (held, Some(Instant::now()));
        }
        let is_low = self.high_since_purge - held >= NOTABLE_FALL.max(self.high_since_purge / 4);
        self.low_since = is_low.then(|| self.low_since.unwrap_or_else(Instant::now));
        self.fell_at = self.fell_at.filter(|at| at.elapsed() < DECAY_TIME);

        if self.low_since.is_some_and(|since| since.elapsed() >= PURGE_DELAY) {
            (self.high_since_purge, self.low_since) = (held, None);
            allocator::flush_thread_cache();
            allocator::purge();
        } else if self.fell_at.is_some() {
            allocator::flush_thread_cache();
            allocator::decay();
        }
        self.fell_at.is_some()
    }
}

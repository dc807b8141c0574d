//! A cache's counters and levels.

use crate::budget::{Budget, Refusals, RejectReason};
use crate::forecast::Forecaster;
use crate::heap::ProcessMemory;
use crate::shard::{Member, ShardStats, Store, Stored};
use crate::sync::{Mutex, RelaxedU64};

/// A cache's statistics, from [`Cache::stats`](crate::Cache::stats).
///
/// Counters run from the cache's creation, or from [`reset_stats`](crate::Cache::reset_stats).
/// The fields are gathered one by one, so under concurrent writes they may disagree slightly.
#[derive(Clone, Copy, Debug, Default, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Lookups that found a value.
    pub hits: u64,
    /// Lookups that did not.
    pub misses: u64,
    /// Entries now, including any that have expired and are not yet removed.
    pub entries: u64,
    /// Those of them that can expire.
    pub entries_with_ttl: u64,
    /// Entries evicted to make room.
    pub evicted: u64,
    /// The bytes that they were charged.
    pub evicted_bytes: u64,
    /// Entries removed because they had expired.
    pub expired: u64,
    /// Writes that were refused.
    pub rejected: u64,
    /// The bytes charged to this cache now: entries, tables and the cache itself.
    pub used_memory: u64,
    /// The bytes that have left the cache and are yet to be freed.
    pub lazyfree_pending_bytes: u64,
    /// Values that a worker has dropped for being big, cleared or of unknown size.
    pub lazyfreed: u64,
    /// Loaders that were started.
    pub loads: u64,
    /// Loaders that failed, panicked or were cancelled.
    pub load_failures: u64,
    /// Those of the `loads` that were [refreshes](crate::CacheBuilder::refresh_after).
    pub refreshes: u64,
    /// Refreshes whose loader failed, panicked or was cancelled, or whose value was refused.
    pub refresh_failures: u64,
    /// Panics caught in destructors and hooks, where there is no caller to pass them to.
    pub panics: u64,
    /// Entries moved off sparse pages.
    pub moved: u64,
    /// Those of the `evicted` entries that went for keeping sparse pages resident.
    pub evicted_for_fragmentation: u64,
    /// The whole process's memory, up to 100 ms ago or since the last [`settle`](crate::Cache::settle). It is not
    /// the cache's own, so `==` ignores it.
    pub process: ProcessMemory,
}

impl PartialEq for Stats {
    fn eq(&self, other: &Self) -> bool {
        let levels = |it: &Self| (it.entries, it.entries_with_ttl, it.used_memory, it.lazyfree_pending_bytes);
        let (mut ours, mut theirs) = (*self, *other);
        levels(self) == levels(other) && ours.counters() == theirs.counters()
    }
}

impl Stats {
    /// Hits as a share of lookups, from 0 to 1. It is 0 before the first lookup.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }

    /// What was counted after `earlier`. Levels, such as `entries`, are those of `self`.
    ///
    /// ```
    /// let cache = plimsoll::Cache::with_max_entries(100);
    /// cache.get(&1);
    /// let earlier = cache.stats();
    /// cache.insert(1, "one")?;
    /// cache.get(&1);
    /// assert_eq!(cache.stats().since(&earlier).hit_ratio(), 1.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let (mut added, mut earlier) = (*self, *earlier);
        added.counters().into_iter().zip(earlier.counters()).for_each(|(now, then)| *now = now.saturating_sub(*then));
        added
    }

    fn counters(&mut self) -> [&mut u64; 14] {
        [
            &mut self.hits,
            &mut self.misses,
            &mut self.evicted,
            &mut self.evicted_bytes,
            &mut self.expired,
            &mut self.rejected,
            &mut self.lazyfreed,
            &mut self.loads,
            &mut self.load_failures,
            &mut self.refreshes,
            &mut self.refresh_failures,
            &mut self.panics,
            &mut self.moved,
            &mut self.evicted_for_fragmentation,
        ]
    }
}

/// The counters that no shard or thread keeps.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) rejected: Refusals,
    pub(crate) loads: RelaxedU64,
    pub(crate) load_failures: RelaxedU64,
    pub(crate) refreshes: RelaxedU64,
    pub(crate) refresh_failures: RelaxedU64,
    /// A reset is a subtraction, since only their owners may write most counters.
    at_reset: Mutex<Stats>,
    refusals_at_reset: Refusals,
}

impl Counters {
    pub(crate) fn stats<K: Stored, V: Stored>(&self, store: &Store<K, V>) -> Stats {
        let at_reset = *self.at_reset.lock();
        self.totals(store).since(&at_reset)
    }

    pub(crate) fn reset<K: Stored, V: Stored>(&self, store: &Store<K, V>, budget: &Budget) {
        *self.at_reset.lock() = self.totals(store);
        for reason in RejectReason::ALL {
            self.refusals_at_reset.of(reason).set(self.total_refusals(budget, reason));
        }
        store.reclaimer().stats.audit.reset();
        _ = budget.core().with_forecaster(Forecaster::reset_stats);
    }

    /// The reasons that the cache or its budget's `make_room` have given, and how often.
    pub(super) fn refusals(&self, budget: &Budget) -> impl Iterator<Item = (RejectReason, u64)> {
        let count =
            |reason| self.total_refusals(budget, reason).saturating_sub(self.refusals_at_reset.of(reason).get());
        RejectReason::ALL.map(|reason| (reason, count(reason))).into_iter().filter(|&(_, count)| count != 0)
    }

    fn total_refusals(&self, budget: &Budget, reason: RejectReason) -> u64 {
        self.rejected.of(reason).get() + budget.core().refusals.of(reason).get()
    }

    pub(crate) fn totals<K: Stored, V: Stored>(&self, store: &Store<K, V>) -> Stats {
        let sum = |gauge: fn(&ShardStats) -> &RelaxedU64| {
            store.shard_stats().iter().map(|shard| gauge(shard).get()).sum::<u64>()
        };
        let ((hits, misses), stats) = (store.hits_and_misses(), &store.reclaimer().stats);
        Stats {
            hits,
            misses,
            entries: store.len(),
            entries_with_ttl: sum(|shard| &shard.volatile_entries),
            evicted: sum(|shard| &shard.evicted),
            evicted_bytes: sum(|shard| &shard.evicted_bytes),
            expired: sum(|shard| &shard.expired) + stats.expired.get(),
            rejected: RejectReason::ALL.into_iter().map(|reason| self.rejected.of(reason).get()).sum(),
            used_memory: store.used_memory(),
            lazyfree_pending_bytes: store.pending_bytes(),
            lazyfreed: stats.lazy_freed.get(),
            loads: self.loads.get(),
            load_failures: self.load_failures.get(),
            refreshes: self.refreshes.get(),
            refresh_failures: self.refresh_failures.get(),
            panics: stats.panics.get(),
            moved: store.compactor.moved.get(),
            evicted_for_fragmentation: store.compactor.evicted.get(),
            process: ProcessMemory::default(),
        }
    }
}

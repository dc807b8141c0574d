//! Publishing a cache's statistics through the `metrics` facade.
//!
//! The maintenance thread keeps the time, and a worker does the publishing, since a recorder may be slow.

use super::{Counters, Stats};
use crate::budget::{Alarm, Budget, Core, Maintenance};
use crate::heap::ProcessMemory;
use crate::lazyfree::Job;
use crate::settings::{ConfigError, Setting, UNLIMITED};
use crate::shard::{Store, Stored};
use crossbeam_utils::CachePadded;
use metrics::{Label, Unit, counter, describe_counter, describe_gauge, gauge};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// A name, its unit, its description and where its value is.
type Metric<T> = (&'static str, Unit, &'static str, fn(&T) -> u64);

const COUNTERS: [Metric<Stats>; 12] = [
    ("plimsoll_hits_total", Unit::Count, "Lookups that found a value", |stats| stats.hits),
    ("plimsoll_misses_total", Unit::Count, "Lookups that found none", |stats| stats.misses),
    ("plimsoll_evicted_total", Unit::Count, "Entries evicted", |stats| stats.evicted),
    ("plimsoll_evicted_bytes_total", Unit::Bytes, "Bytes evicted", |stats| stats.evicted_bytes),
    ("plimsoll_expired_total", Unit::Count, "Entries expired", |stats| stats.expired),
    ("plimsoll_rejected_total", Unit::Count, "Writes refused", |stats| stats.rejected),
    ("plimsoll_lazyfreed_total", Unit::Count, "Values dropped by the worker", |stats| stats.lazyfreed),
    ("plimsoll_loads_total", Unit::Count, "Loaders started", |stats| stats.loads),
    ("plimsoll_load_failures_total", Unit::Count, "Loaders that gave no value", |stats| stats.load_failures),
    ("plimsoll_panics_total", Unit::Count, "Panics caught in destructors and hooks", |stats| stats.panics),
    ("plimsoll_moved_total", Unit::Count, "Entries moved off sparse pages", |stats| stats.moved),
    ("plimsoll_evicted_for_fragmentation_total", Unit::Count, "Entries evicted from sparse pages", |stats| {
        stats.evicted_for_fragmentation
    }),
];

const GAUGES: [Metric<Levels>; 12] = [
    ("plimsoll_entries", Unit::Count, "Entries held", |now| now.stats.entries),
    ("plimsoll_entries_with_ttl", Unit::Count, "Entries that can expire", |now| now.stats.entries_with_ttl),
    ("plimsoll_used_memory_bytes", Unit::Bytes, "Bytes charged", |now| now.stats.used_memory),
    ("plimsoll_lazyfree_pending_bytes", Unit::Bytes, "Bytes yet to be freed", |now| now.stats.lazyfree_pending_bytes),
    ("plimsoll_max_memory_bytes", Unit::Bytes, "The budget's limit, or 0 for none", |now| now.max_memory),
    ("plimsoll_max_resident_memory_bytes", Unit::Bytes, "The limit on resident memory", |now| now.max_resident),
    ("plimsoll_process_resident_bytes", Unit::Bytes, "Anonymous resident memory", |now| now.stats.process.resident),
    ("plimsoll_process_allocated_bytes", Unit::Bytes, "Bytes allocated", |now| now.stats.process.allocated),
    ("plimsoll_process_thread_caches_bytes", Unit::Bytes, "Bytes in thread caches", |now| {
        now.stats.process.thread_caches
    }),
    ("plimsoll_process_fragmentation_bytes", Unit::Bytes, "Gaps in pages in use", |now| {
        now.stats.process.fragmentation
    }),
    ("plimsoll_process_dirty_bytes", Unit::Bytes, "Free pages not yet returned", |now| now.stats.process.dirty),
    ("plimsoll_process_metadata_bytes", Unit::Bytes, "The allocator's records", |now| now.stats.process.metadata),
];

#[derive(Default)]
struct Levels {
    stats: Stats,
    max_memory: u64,
    max_resident: u64,
}

/// Belongs to the cache's handles, and stops its timer when they go.
pub(crate) struct Exporter<K: Stored, V: Stored> {
    /// `None` once it is abandoned.
    source: Option<Arc<Source<K, V>>>,
}

struct Timer {
    maintenance: Arc<Maintenance>,
    period: Duration,
    alarm: Option<Alarm>,
}

/// No handle to the cache, so the timer keeps no entry alive.
struct Source<K: Stored, V: Stored> {
    store: Arc<Store<K, V>>,
    core: Weak<Core>,
    counters: Arc<CachePadded<Counters>>,
    name: Arc<str>,
    /// The totals last published. Counters are published as increments from these, so that they
    /// go on rising through `reset_stats` and when a cache is rebuilt under its old name.
    published: Mutex<Option<Stats>>,
    /// Locked throughout a timed publication, so that none comes after the last.
    timer: Mutex<Option<Timer>>,
}

impl<K: Stored, V: Stored> Exporter<K, V> {
    /// Publishes every `period`, if there is one and the clock is not manual.
    pub(crate) fn new(
        store: &Arc<Store<K, V>>,
        budget: &Budget,
        counters: &Arc<CachePadded<Counters>>,
        name: Option<&str>,
        period: Option<Duration>,
    ) -> Result<Self, ConfigError> {
        if period == Some(Duration::ZERO) {
            return Err(ConfigError::new("export_metrics", "the period must be above zero"));
        }
        let name = name.unwrap_or("unnamed").into();
        let (store, counters, published) = (store.clone(), counters.clone(), Mutex::default());
        let source = Arc::new(Source {
            store,
            core: Arc::downgrade(budget.core()),
            counters,
            name,
            published,
            timer: Mutex::default(),
        });
        if let Some(period) = period.filter(|_| !source.store.budget.clock.is_manual()) {
            let mut timer = source.timer();
            let timer = timer.insert(Timer { maintenance: budget.core().maintenance.clone(), period, alarm: None });
            (source.set_alarm(timer))
                .map_err(|error| ConfigError::new("export_metrics", format!("its timer could not start: {error}")))?;
        }
        Ok(Self { source: Some(source) })
    }

    pub(crate) fn publish(&self) {
        self.source.iter().for_each(|source| source.publish());
    }

    /// Makes the drop touch nothing.
    pub(crate) fn abandon(&mut self) {
        std::mem::forget(self.source.take());
    }
}

impl<K: Stored, V: Stored> Drop for Exporter<K, V> {
    fn drop(&mut self) {
        let Some(source) = &self.source else { return };
        let had_timer = source.timer().take().is_some();
        // A recorder repeats a gauge's last value for ever, and this cache now holds nothing.
        if had_timer || source.published.lock().unwrap_or_else(PoisonError::into_inner).is_some() {
            source.store.reclaimer().stats.shield(|| source.publish_with(|_| Levels::default()));
        }
    }
}

impl<K: Stored, V: Stored> Job for Source<K, V> {
    fn run(self: Arc<Self>) {
        if let Some(timer) = &mut *self.timer() {
            self.store.reclaimer().stats.shield(|| self.publish());
            // The thread that rang is still there, so this cannot fail.
            let _ = self.set_alarm(timer);
        }
    }
}

impl<K: Stored, V: Stored> Source<K, V> {
    fn timer(&self) -> MutexGuard<'_, Option<Timer>> {
        self.timer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_alarm(self: &Arc<Self>, timer: &mut Timer) -> std::io::Result<()> {
        let (source, workers) = (self.clone(), self.store.budget.workers.clone());
        let ring = move || workers.send(source).unwrap_or_else(Job::run);
        timer.alarm = Some(timer.maintenance.set_alarm(timer.period, Box::new(ring))?);
        Ok(())
    }

    fn publish(&self) {
        let limit = self.store.budget.settings.get(Setting::MaxMemory);
        let (max_memory, process) = (if limit == UNLIMITED { 0 } else { limit.max(1) }, ProcessMemory::recent());
        let max_resident = self.core.upgrade().and_then(|core| core.resident_limit()).unwrap_or(0);
        self.publish_with(|stats| Levels { stats: Stats { process, ..stats }, max_memory, max_resident });
    }

    /// Registers every metric afresh, so that a recorder may be installed after the cache is built.
    fn publish_with(&self, levels: impl FnOnce(Stats) -> Levels) {
        let mut published = self.published.lock().unwrap_or_else(PoisonError::into_inner);
        let totals = self.counters.totals(&self.store);
        let (added, levels) = (totals.since(&published.replace(totals).unwrap_or_default()), levels(totals));
        let labels = || vec![Label::new("cache", self.name.clone())];
        for (name, unit, description, value) in COUNTERS {
            describe_counter!(name, unit, description);
            counter!(name, labels()).increment(value(&added));
        }
        for (name, unit, description, value) in GAUGES {
            describe_gauge!(name, unit, description);
            gauge!(name, labels()).set(value(&levels) as f64);
        }
    }
}

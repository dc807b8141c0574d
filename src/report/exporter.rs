//! Publishing a cache's statistics through the `metrics` facade.
//!
//! The timer has a thread of its own. The maintenance thread sleeps while a cache is empty, and a
//! slow recorder must not hold up expiry.

use super::{Counters, Stats};
use crate::lazyfree::caller;
use crate::settings::{ConfigError, Setting, UNLIMITED};
use crate::shard::{Store, Stored};
use crossbeam_utils::CachePadded;
use metrics::{Label, Unit, counter, describe_counter, describe_gauge, gauge};
use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// A name, its unit, its description and where its value is.
type Metric<T> = (&'static str, Unit, &'static str, fn(&T) -> u64);

const COUNTERS: [Metric<Stats>; 10] = [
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
];

const GAUGES: [Metric<Levels>; 5] = [
    ("plimsoll_entries", Unit::Count, "Entries held", |now| now.stats.entries),
    ("plimsoll_entries_with_ttl", Unit::Count, "Entries that can expire", |now| now.stats.entries_with_ttl),
    ("plimsoll_used_memory_bytes", Unit::Bytes, "Bytes charged", |now| now.stats.used_memory),
    ("plimsoll_lazyfree_pending_bytes", Unit::Bytes, "Bytes yet to be freed", |now| now.stats.lazyfree_pending_bytes),
    ("plimsoll_max_memory_bytes", Unit::Bytes, "The budget's limit, or 0 for none", |now| now.max_memory),
];

#[derive(Default)]
struct Levels {
    stats: Stats,
    max_memory: u64,
}

/// Belongs to the cache's handles, and stops its timer when they go.
pub(crate) struct Exporter<K: Stored, V: Stored> {
    source: Arc<Source<K, V>>,
    timer: Option<Timer>,
}

/// Dropping the sender ends the thread.
type Timer = (Sender<Infallible>, JoinHandle<()>);

/// No handle to the cache, so the timer keeps no entry alive.
struct Source<K: Stored, V: Stored> {
    store: Arc<Store<K, V>>,
    counters: Arc<CachePadded<Counters>>,
    name: Arc<str>,
    /// The totals last published. Counters are published as increments from these, so that they
    /// go on rising through `reset_stats` and when a cache is rebuilt under its old name.
    published: Mutex<Option<Stats>>,
}

impl<K: Stored, V: Stored> Exporter<K, V> {
    /// Publishes every `period`, if there is one and the clock is not manual.
    pub(crate) fn new(
        store: &Arc<Store<K, V>>,
        counters: &Arc<CachePadded<Counters>>,
        name: Option<&str>,
        period: Option<Duration>,
    ) -> Result<Self, ConfigError> {
        if period == Some(Duration::ZERO) {
            return Err(ConfigError::new("export_metrics", "the period must be above zero"));
        }
        let name = name.unwrap_or("unnamed").into();
        let source =
            Arc::new(Source { store: store.clone(), counters: counters.clone(), name, published: Mutex::default() });
        let timer =
            period.filter(|_| !store.budget.clock.is_manual()).map(|period| Self::start(source.clone(), period));
        Ok(Self { source, timer: timer.transpose()? })
    }

    fn start(source: Arc<Source<K, V>>, period: Duration) -> Result<Timer, ConfigError> {
        let (sender, receiver) = mpsc::channel();
        let run = move || {
            while receiver.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                source.store.reclaimer().stats.shield(|| source.publish());
            }
        };
        let thread =
            (thread::Builder::new().name("plimsoll-metric".to_owned()).spawn(|| caller::in_background(run)))
                .map_err(|error| ConfigError::new("export_metrics", format!("its thread could not start: {error}")))?;
        Ok((sender, thread))
    }

    pub(crate) fn publish(&self) {
        self.source.publish();
    }
}

impl<K: Stored, V: Stored> Drop for Exporter<K, V> {
    fn drop(&mut self) {
        let has_timer = self.timer.is_some();
        if let Some((sender, thread)) = self.timer.take() {
            drop(sender);
            if !caller::is_serving() {
                // The thread shields the recorder, so there is no panic to pass on.
                let _ = thread.join();
            }
        }
        // A recorder repeats a gauge's last value for ever, and this cache now holds nothing.
        let source = &self.source;
        if has_timer || source.published.lock().unwrap_or_else(PoisonError::into_inner).is_some() {
            source.store.reclaimer().stats.shield(|| source.publish_with(|_| Levels::default()));
        }
    }
}

impl<K: Stored, V: Stored> Source<K, V> {
    fn publish(&self) {
        let limit = self.store.budget.settings.get(Setting::MaxMemory);
        self.publish_with(|stats| Levels { stats, max_memory: if limit == UNLIMITED { 0 } else { limit.max(1) } });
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

//! The metrics' names, descriptions and values, for the facade and for Prometheus text alike.

use super::Stats;
use crate::budget::Core;
use crate::forecast::Forecast;
use crate::heap::ProcessMemory;
use crate::settings::{Setting, UNLIMITED};
use crate::shard::{Store, Stored};

/// The label that every metric has, and its value for a cache with no name.
pub(super) const LABEL: &str = "cache";
pub(super) const UNNAMED: &str = "unnamed";

/// A name, its description and where its value is. The name of a size has `_bytes` in it. Prometheus text has the
/// description as it is, so it holds no backslash or line break.
pub(super) type Metric<T, V = u64> = (&'static str, &'static str, fn(&T) -> V);

pub(super) const COUNTERS: [Metric<Stats>; 14] = [
    ("plimsoll_hits_total", "Lookups that found a value", |stats| stats.hits),
    ("plimsoll_misses_total", "Lookups that found none", |stats| stats.misses),
    ("plimsoll_evicted_total", "Entries evicted", |stats| stats.evicted),
    ("plimsoll_evicted_bytes_total", "Bytes evicted", |stats| stats.evicted_bytes),
    ("plimsoll_expired_total", "Entries expired", |stats| stats.expired),
    ("plimsoll_rejected_total", "Writes refused", |stats| stats.rejected),
    ("plimsoll_lazyfreed_total", "Values dropped by the worker", |stats| stats.lazyfreed),
    ("plimsoll_loads_total", "Loaders started", |stats| stats.loads),
    ("plimsoll_load_failures_total", "Loaders that gave no value", |stats| stats.load_failures),
    ("plimsoll_refreshes_total", "Loads that were refreshes", |stats| stats.refreshes),
    ("plimsoll_refresh_failures_total", "Refreshes that failed or were refused", |stats| stats.refresh_failures),
    ("plimsoll_panics_total", "Panics caught in destructors and hooks", |stats| stats.panics),
    ("plimsoll_moved_total", "Entries moved off sparse pages", |stats| stats.moved),
    ("plimsoll_evicted_for_fragmentation_total", "Entries evicted from sparse pages", |stats| {
        stats.evicted_for_fragmentation
    }),
];

pub(super) const GAUGES: [Metric<Levels>; 12] = [
    ("plimsoll_entries", "Entries held", |now| now.stats.entries),
    ("plimsoll_entries_with_ttl", "Entries that can expire", |now| now.stats.entries_with_ttl),
    ("plimsoll_used_memory_bytes", "Bytes charged", |now| now.stats.used_memory),
    ("plimsoll_lazyfree_pending_bytes", "Bytes yet to be freed", |now| now.stats.lazyfree_pending_bytes),
    ("plimsoll_max_memory_bytes", "The budget's limit, or 0 for none", |now| now.max_memory),
    ("plimsoll_max_resident_memory_bytes", "The limit on resident memory", |now| now.max_resident),
    ("plimsoll_process_resident_bytes", "Anonymous resident memory", |now| now.stats.process.resident),
    ("plimsoll_process_allocated_bytes", "Bytes allocated", |now| now.stats.process.allocated),
    ("plimsoll_process_thread_caches_bytes", "Bytes in thread caches", |now| now.stats.process.thread_caches),
    ("plimsoll_process_fragmentation_bytes", "Gaps in pages in use", |now| now.stats.process.fragmentation),
    ("plimsoll_process_dirty_bytes", "Free pages not yet returned", |now| now.stats.process.dirty),
    ("plimsoll_process_metadata_bytes", "The allocator's records", |now| now.stats.process.metadata),
];

/// Gauges that exist only while there is a forecast.
pub(super) const FORECASTS: [Metric<Forecast, f64>; 3] = [
    ("plimsoll_forecast_hit_ratio", "The hit ratio over the time that the forecast covers", |it| it.hit_ratio),
    ("plimsoll_forecast_hit_ratio_half", "What it would be with half the limit", |it| it.half),
    ("plimsoll_forecast_hit_ratio_double", "What it would be with twice the limit", |it| it.double),
];

/// What one cache's metrics are read from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Levels {
    pub(super) stats: Stats,
    max_memory: u64,
    max_resident: u64,
    pub(super) forecast: Option<Forecast>,
}

impl Levels {
    /// The limits, the forecast and the process's memory.
    pub(crate) fn around<K: Stored, V: Stored>(store: &Store<K, V>, core: Option<&Core>) -> Self {
        let limit = store.budget.settings.get(Setting::MaxMemory);
        Self {
            stats: Stats { process: ProcessMemory::recent(), ..Stats::default() },
            max_memory: if limit == UNLIMITED { 0 } else { limit.max(1) },
            max_resident: core.and_then(Core::resident_limit).unwrap_or(0),
            forecast: core.and_then(|core| core.forecast().ok()),
        }
    }

    /// Adds the cache's own figures.
    pub(crate) fn with(self, totals: Stats) -> Self {
        Self { stats: Stats { process: self.stats.process, ..totals }, ..self }
    }
}

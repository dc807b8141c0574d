//! Observing and tuning a running cache.

use super::Cache;
use crate::budget::Budget;
use crate::forecast::{Forecast, NoForecast};
use crate::heap::{ProcessMemory, return_pages};
use crate::report::{Finding, Info, Levels, PrometheusText, Stats, examine};
use crate::settings::{ConfigError, Policy};

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Cache<K, V, S> {
    /// The name that the cache was built with.
    pub fn name(&self) -> Option<&str> {
        self.inner.name.as_deref()
    }

    /// The budget that holds this cache's limits and settings. The setters here act on it, and so
    /// on every cache that shares it.
    pub fn budget(&self) -> &Budget {
        &self.inner.budget
    }

    /// The counters and levels of this cache.
    pub fn stats(&self) -> Stats {
        let process = ProcessMemory::recent();
        Stats { process, ..self.inner.counters.stats(&self.inner.store) }
    }

    /// Starts the counters again from zero, those that the [`doctor`](Self::doctor) reads and the budget's
    /// [`forecast`](Self::forecast) included. Metrics go on rising.
    pub fn reset_stats(&self) {
        self.inner.counters.reset(&self.inner.store, self.budget());
    }

    /// The statistics, limits and allocator figures that Redis's `INFO` would give.
    pub fn info(&self) -> Info {
        Info::gather(
            self.inner.counters.stats(&self.inner.store),
            self.inner.store.reclaimer().stats.lazy_pending.get(),
            self.budget(),
        )
    }

    /// Hands the current [`stats`](Self::stats) to the program's `metrics` recorder, as counters and
    /// gauges named `plimsoll_*` whose `cache` label is this cache's name, or `unnamed`.
    ///
    /// The recorder may be for version 0.24 or 0.25 of `metrics`.
    /// [`export_metrics`](crate::CacheBuilder::export_metrics) does this on a timer.
    #[cfg(feature = "metrics")]
    pub fn publish_metrics(&self) {
        self.inner.exporter.publish();
    }

    /// Looks for trouble in the cache, its settings and the process. A healthy cache has no findings.
    ///
    /// It reads counters and looks at no entry, so its cost does not grow with the cache. Findings
    /// about past events last until [`reset_stats`](Self::reset_stats).
    ///
    /// ```
    /// let cache = plimsoll::Cache::<u64, String>::builder().max_memory(64 << 20).build()?;
    /// for finding in cache.doctor() {
    ///     eprintln!("cache: {finding}");
    /// }
    /// # Ok::<(), plimsoll::ConfigError>(())
    /// ```
    pub fn doctor(&self) -> Vec<Finding> {
        examine(&self.inner.store, &self.inner.counters, self.budget())
    }

    /// What the hit ratio would be with more or less memory, or under another policy. It must be
    /// [turned on](crate::CacheBuilder::forecast).
    ///
    /// It covers all the caches of the budget, since [`reset_stats`](Self::reset_stats) or the last change of a limit or
    /// policy. What happened an hour ago counts for half.
    ///
    /// ```
    /// let cache = plimsoll::Cache::builder().max_entries(1_000).forecast(true).build()?;
    /// for key in (0..50_000_u64).map(|request| request % 1_500) {
    ///     cache.get_or_insert_with(&key, || key);
    /// }
    /// let forecast = cache.forecast()?;
    /// assert!(forecast.hit_ratio < 0.7 && forecast.double > 0.9);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it is off, `max_memory` is too low for it, or it has had too few requests to go by.
    pub fn forecast(&self) -> Result<Forecast, NoForecast> {
        self.budget().core().forecast()
    }

    /// Gives memory back to the operating system now, as Redis's `MEMORY PURGE` does.
    ///
    /// It blocks to [`settle`](Self::settle) the budget, and then has jemalloc or glibc's `malloc` return
    /// every free page of the process. On another allocator it only settles. On jemalloc, maintenance
    /// does the same by itself within seconds of a large fall.
    pub fn release_memory(&self) {
        self.settle();
        return_pages();
        ProcessMemory::forget();
    }

    /// Finishes the budget's maintenance: removes expired entries, evicts down to the limits, defragments, and
    /// waits for pending frees and listeners.
    ///
    /// It is for tests and for manual clocks; a running cache needs no such call. It waits for
    /// other threads' [`read`](Self::read) closures too. Inside one, or in a listener or a
    /// destructor, it does what it can without waiting.
    pub fn settle(&self) {
        self.inner.budget.core().settle();
        ProcessMemory::forget();
    }

    /// See [`Budget::set_max_memory`].
    pub fn set_max_memory(&self, bytes: Option<u64>) {
        self.budget().set_max_memory(bytes);
    }

    /// See [`Budget::policy`].
    pub fn policy(&self) -> Policy {
        self.budget().policy()
    }

    /// See [`Budget::set_policy`].
    pub fn set_policy(&self, policy: Policy) {
        self.budget().set_policy(policy);
    }

    /// Changes a setting, by Redis's name and in Redis's units.
    ///
    /// ```
    /// let cache = plimsoll::Cache::<u64, u64>::builder().build()?;
    /// cache.config_set("maxmemory", "100mb")?;
    /// assert_eq!(cache.config_get("maxmemory").as_deref(), Some("104857600"));
    /// # Ok::<(), plimsoll::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// If the name is unknown or the value is not accepted. Nothing changes then.
    pub fn config_set(&self, name: &str, value: &str) -> Result<(), ConfigError> {
        self.budget().config_set(name, value)
    }

    /// See [`Budget::config_get`].
    pub fn config_get(&self, name: &str) -> Option<String> {
        self.budget().config_get(name)
    }

    /// Makes this cache follow a primary, as a Redis replica does, or stop following it.
    ///
    /// A replica ignores its limits, unless `replica-ignore-maxmemory` is `no`. It hides expired
    /// entries but keeps them until a write removes them or moves their deadline. Feed it from the
    /// primary's [`on_change`](crate::CacheBuilder::on_change).
    pub fn set_replica(&self, is_replica: bool) {
        self.inner.store.set_replica(is_replica);
        self.inner.budget.core().wake();
    }
}

impl PrometheusText {
    /// Adds a cache as it is now. Its `cache` label is its name, or `unnamed`.
    ///
    /// A scrape cannot have a series twice, so a label that is taken gets `#2`, `#3` and so on at its end.
    pub fn with<K: Send + Sync + 'static, V: Send + Sync + 'static, S>(mut self, cache: &Cache<K, V, S>) -> Self {
        let (store, counters) = (&cache.inner.store, &cache.inner.counters);
        self.add(cache.name(), Levels::around(store, Some(cache.budget().core())).with(counters.totals(store)));
        self
    }
}

#[cfg(plimsoll_loom)]
impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Cache<K, V, S> {
    /// A step of compaction that finds every entry sparse. Like a worker, it holds no handle. It gives the panics caught.
    pub fn mover(&self) -> impl FnOnce() -> u64 + use<K, V, S> {
        use crate::shard::{Member, Step};
        let store = self.inner.store.clone();
        move || {
            let is_sparse = &mut |_| true;
            let step = Step {
                start: 0,
                count: usize::MAX,
                largest_move: u64::MAX,
                may_evict: false,
                allocator: None,
                is_sparse,
            };
            Member::compact(&*store, 0, step);
            store.reclaimer().stats.panics.get()
        }
    }
}

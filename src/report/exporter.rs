//! Publishing a cache's statistics through the `metrics` facade.
//!
//! The maintenance thread keeps the time, and a worker does the publishing, since a recorder may be slow.

use super::metric::{COUNTERS, FORECASTS, GAUGES, LABEL, Levels, UNNAMED};
use super::{Counters, Stats};
use crate::budget::{Alarm, Budget, Core, Maintenance};
use crate::lazyfree::Job;
use crate::settings::ConfigError;
use crate::shard::{Store, Stored};
use crate::sync::RelaxedU64;
use crossbeam_utils::CachePadded;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// Each version of the facade has a recorder of its own, and the program's may be in either.
macro_rules! publish_through {
    ($($facade:ident),* => $cache:expr, $added:expr, $levels:expr, $has_forecasts:expr) => {$({
        use $facade::{Label, Unit, counter, describe_counter, describe_gauge, gauge};
        let labels = || vec![Label::new(LABEL, $cache.clone())];
        let unit = |name: &str| if name.contains("_bytes") { Unit::Bytes } else { Unit::Count };
        for (name, description, value) in COUNTERS {
            describe_counter!(name, unit(name), description);
            counter!(name, labels()).increment(value($added));
        }
        for (name, description, value) in GAUGES {
            describe_gauge!(name, unit(name), description);
            gauge!(name, labels()).set(value($levels) as f64);
        }
        // A recorder cannot forget a gauge, so one that has no value any more is not a number.
        for (name, description, value) in FORECASTS.iter().filter(|_| $has_forecasts) {
            describe_gauge!(*name, *description);
            gauge!(*name, labels()).set($levels.forecast.as_ref().map_or(f64::NAN, value));
        }
    })*};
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
    has_had_forecast: RelaxedU64,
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
        let name = name.unwrap_or(UNNAMED).into();
        let (store, counters, published) = (store.clone(), counters.clone(), Mutex::default());
        let source = Arc::new(Source {
            store,
            core: Arc::downgrade(budget.core()),
            counters,
            name,
            published,
            has_had_forecast: RelaxedU64::default(),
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
        let surroundings = Levels::around(&self.store, self.core.upgrade().as_deref());
        self.publish_with(|totals| surroundings.with(totals));
    }

    /// Registers every metric afresh, so that a recorder may be installed after the cache is built.
    fn publish_with(&self, levels: impl FnOnce(Stats) -> Levels) {
        let mut published = self.published.lock().unwrap_or_else(PoisonError::into_inner);
        let totals = self.counters.totals(&self.store);
        let (added, levels) = (totals.since(&published.replace(totals).unwrap_or_default()), levels(totals));
        self.has_had_forecast.raise_to(levels.forecast.is_some().into());
        publish_through!(metrics_0_24, metrics_0_25 => self.name, &added, &levels, self.has_had_forecast.get() != 0);
    }
}

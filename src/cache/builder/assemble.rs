//! Checking a builder's settings, and making the cache.

use super::{CacheBuilder, HasherSource, Options};
use crate::budget::{Budget, core_count};
use crate::cache::flights::Flights;
use crate::cache::hasher::random_seed;
use crate::cache::timers::Lifetimes;
use crate::cache::weigher::Weigher;
use crate::cache::{Cache, Inner};
use crate::clock::nanos;
use crate::lazyfree::Callbacks;
use crate::settings::{ConfigError, Setting};
use crate::shard::{MAX_SHARDS, Store, StoreOptions, Timers};
use std::sync::Arc;

/// With several shards for each core, two writers seldom want the same one.
const SHARDS_PER_CORE: usize = 8;

/// A small cache gets fewer shards, so that each has a fair sample to evict from, and their fixed
/// cost stays under a hundredth of the limit.
const FEWEST_ENTRIES_PER_SHARD: u64 = 256;
const FEWEST_BYTES_PER_SHARD: u64 = 128 << 10;

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> CacheBuilder<K, V, S> {
    /// Builds the cache.
    ///
    /// # Errors
    /// If a setting is out of range, needs jemalloc, or belongs to a shared budget.
    pub fn build(self) -> Result<Cache<K, V, S>, ConfigError> {
        let options = self.rest;
        options.check()?;
        let budget = match (options.shared_budget, options.own_budget.first_given()) {
            (Some(_), Some(name)) => {
                return Err(ConfigError::new(name, "the cache shares a budget, which owns this setting: set it there"));
            }
            (Some(budget), None) => budget,
            (None, _) => options.own_budget.with(Setting::ActiveDefrag, options.copier.is_some().into()).build()?,
        };
        let affordable = if options.fits_shards_to_limits { affordable_shards(&budget) } else { MAX_SHARDS };
        let shards = options.shards.unwrap_or_else(|| core_count() * SHARDS_PER_CORE);
        let store_options = StoreOptions {
            shards: shards.min(affordable).min(MAX_SHARDS).next_power_of_two(),
            seed: options.seed.unwrap_or_else(random_seed),
            time_to_idle: options.time_to_idle,
            is_unweighed: matches!(options.weigher, Weigher::Unweighed),
            callbacks: Callbacks {
                listener: options.on_removal,
                is_awaited: options.loads_after_removal,
                context: options.context,
            },
            pinned_if: options.pinned_if,
            key_lock: options.key_lock,
            on_change: options.on_change,
            measure: options.weigher.measure(),
            copier: options.copier,
        };
        let store = Arc::new(Store::new(budget.core().state.clone(), store_options));
        let counters = Arc::default();
        #[cfg(feature = "metrics")]
        let exporter =
            crate::report::Exporter::new(&store, &budget, &counters, options.name.as_deref(), options.metrics_period)?;
        budget.core().join(store.clone(), store.fixed_bytes());
        let lifetimes = Lifetimes {
            time_to_live: options.time_to_live,
            expire_after: options.expire_after,
            refresh_after: options.refresh_after.map(nanos),
            jitter: (options.ttl_jitter * f64::from(u32::MAX)) as u32,
            timers: match (options.refresh_after, options.time_to_idle) {
                (None, None) => Timers::None,
                (None, Some(_)) => Timers::Idle,
                (Some(_), _) => Timers::All,
            },
        };
        let inner = Inner {
            flights: Flights::new(store.shard_count()),
            store,
            hasher: match self.hasher {
                HasherSource::Given(hasher) => hasher,
                HasherSource::FromSeed(make) => make(options.seed),
            },
            weigher: options.weigher,
            lifetimes,
            name: options.name,
            counters,
            #[cfg(feature = "metrics")]
            exporter,
            budget,
        };
        Ok(Cache { inner: Arc::new(inner) })
    }
}

impl<K, V> Options<K, V> {
    fn check(&self) -> Result<(), ConfigError> {
        let is_blind = matches!(self.weigher, Weigher::Unweighed) && std::mem::needs_drop::<(K, V)>();
        let (name, problem) = match () {
            () if self.shards == Some(0) => ("shards", format!("0 is not a number between 1 and {MAX_SHARDS}")),
            () if !(0.0..=1.0).contains(&self.ttl_jitter) => {
                ("ttl_jitter", format!("{} is not a share between 0 and 1", self.ttl_jitter))
            }
            () if self.loads_after_removal && self.on_removal.is_none() => {
                ("load_after_removal", "there is no listener to wait for: set `on_removal`".into())
            }
            () if is_blind && self.own_budget.has(Setting::MaxMemory) => (
                Setting::MaxMemory.name(),
                "the cache cannot tell what its values own: start it with `builder` or `builder_with_weigher`".into(),
            ),
            () => return Ok(()),
        };
        Err(ConfigError::new(name, problem))
    }
}

fn affordable_shards(budget: &Budget) -> usize {
    let settings = &budget.core().state.settings;
    let affordable = (settings.get(Setting::MaxEntries) / FEWEST_ENTRIES_PER_SHARD)
        .min(settings.get(Setting::MaxMemory) / FEWEST_BYTES_PER_SHARD);
    1 << affordable.max(1).ilog2()
}

//! A cache's settings.

mod assemble;

use super::timers::ExpireAfter;
use super::weigher::Weigher;
use super::{Cache, DefaultHashBuilder};
use crate::budget::{Budget, BudgetBuilder};
use crate::clock::Clock;
use crate::heap::HeapSize;
use crate::lazyfree::Context;
use crate::settings::Policy;
use crate::shard::{Change, ChangeHook, Copier, KeyLock, PinnedIf, RemovalCause, RemovalListener};
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

/// The settings of a [`Cache`], from [`Cache::builder`].
#[must_use]
pub struct CacheBuilder<K, V, S = DefaultHashBuilder> {
    hasher: HasherSource<S>,
    rest: Options<K, V>,
}

enum HasherSource<S> {
    Given(S),
    FromSeed(fn(Option<u64>) -> S),
}

struct Options<K, V> {
    weigher: Weigher<K, V>,
    own_budget: BudgetBuilder,
    shared_budget: Option<Budget>,
    shards: Option<usize>,
    fits_shards_to_limits: bool,
    seed: Option<u64>,
    name: Option<String>,
    #[cfg(feature = "metrics")]
    metrics_period: Option<Duration>,
    time_to_live: Option<Duration>,
    time_to_idle: Option<Duration>,
    expire_after: Option<ExpireAfter<K, V>>,
    refresh_after: Option<Duration>,
    ttl_jitter: f64,
    pinned_if: Option<PinnedIf<K, V>>,
    key_lock: Option<KeyLock<K>>,
    on_removal: Option<RemovalListener<K, V>>,
    loads_after_removal: bool,
    context: Option<Context>,
    on_change: Option<ChangeHook<K, V>>,
    copier: Option<Copier<K, V>>,
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static> Cache<K, V> {
    /// Starts a cache that charges keys and values what their [`HeapSize`] reports. Both must implement it.
    pub fn builder() -> CacheBuilder<K, V>
    where
        // This is `K: HeapSize, V: HeapSize`. Given those, rustc drops our advice and suggests `&Cache::builder()`.
        CacheBuilder<K, V>: Default,
    {
        CacheBuilder::default()
    }

    /// Starts a cache for types without [`HeapSize`]. `weigher` gives the heap bytes that a key
    /// and value own; the cache adds its own overhead, but no rounding.
    pub fn builder_with_weigher(weigher: impl Fn(&K, &V) -> u64 + Send + Sync + 'static) -> CacheBuilder<K, V> {
        CacheBuilder::new(Weigher::Custom(Arc::new(weigher)))
    }

    /// Starts a cache of at most `entries` entries, of any types.
    ///
    /// It cannot tell what values own, so it charges only its own overhead, and has a worker drop every value in
    /// case it is big. If they can own anything, [`max_memory`](CacheBuilder::max_memory) is an error.
    ///
    /// ```
    /// struct Token(String);
    ///
    /// let ttl = std::time::Duration::from_secs(60);
    /// let tokens = plimsoll::Cache::builder_with_max_entries(1000).time_to_live(ttl).build()?;
    /// tokens.insert(1, Token("secret".into()))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn builder_with_max_entries(entries: u64) -> CacheBuilder<K, V> {
        CacheBuilder::new(Weigher::Unweighed).max_entries(entries)
    }

    /// The cache of [`builder_with_max_entries`](Self::builder_with_max_entries), with no other setting.
    pub fn with_max_entries(entries: u64) -> Self {
        Self::builder_with_max_entries(entries).build().expect("every entry limit is valid")
    }
}

/// The same as [`Cache::builder`].
impl<K: HeapSize, V: HeapSize> Default for CacheBuilder<K, V> {
    fn default() -> Self {
        Self::new(Weigher::heap_size())
    }
}

impl<K, V> CacheBuilder<K, V> {
    fn new(weigher: Weigher<K, V>) -> Self {
        let rest = Options {
            weigher,
            own_budget: Budget::builder(),
            shared_budget: None,
            shards: None,
            fits_shards_to_limits: true,
            seed: None,
            name: None,
            #[cfg(feature = "metrics")]
            metrics_period: None,
            time_to_live: None,
            time_to_idle: None,
            expire_after: None,
            refresh_after: None,
            ttl_jitter: 0.0,
            pinned_if: None,
            key_lock: None,
            on_removal: None,
            loads_after_removal: false,
            context: None,
            on_change: None,
            copier: None,
        };
        Self { hasher: HasherSource::FromSeed(DefaultHashBuilder::new), rest }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> CacheBuilder<K, V, S> {
    /// Limits the bytes of entries, tables and the cache itself. Zero holds nothing.
    pub fn max_memory(self, bytes: u64) -> Self {
        self.own_budget(|budget| budget.max_memory(bytes))
    }

    /// Limits the process's anonymous resident memory: see [`BudgetBuilder::max_resident_memory`].
    pub fn max_resident_memory(self, bytes: u64) -> Self {
        self.own_budget(|budget| budget.max_resident_memory(bytes))
    }

    /// Limits the bytes that the process has allocated: see [`BudgetBuilder::max_process_memory`].
    pub fn max_process_memory(self, bytes: u64) -> Self {
        self.own_budget(|budget| budget.max_process_memory(bytes))
    }

    /// Limits the number of entries, exactly. Zero holds nothing.
    pub fn max_entries(self, entries: u64) -> Self {
        self.own_budget(|budget| budget.max_entries(entries))
    }

    /// Chooses what to evict.
    pub fn policy(self, policy: Policy) -> Self {
        self.own_budget(|budget| budget.policy(policy))
    }

    /// How many entries are examined for each victim, from 1 to 64. The default is 5.
    pub fn samples(self, samples: usize) -> Self {
        self.own_budget(|budget| budget.samples(samples))
    }

    /// See [`BudgetBuilder::forecast`].
    pub fn forecast(self, is_on: bool) -> Self {
        self.own_budget(|budget| budget.forecast(is_on))
    }

    /// Uses this clock in place of the system's.
    pub fn clock(self, clock: Clock) -> Self {
        self.own_budget(|budget| budget.clock(clock))
    }

    /// Shares a budget with other caches. The limits, policy, samples, forecast and clock are then the
    /// budget's, and setting one of them here too is an error.
    pub fn budget(mut self, budget: &Budget) -> Self {
        self.rest.shared_budget = Some(budget.clone());
        self
    }

    /// The number of shards, rounded up to a power of two and capped at 256. The default follows
    /// the core count, and is lower for small limits.
    pub fn shards(mut self, shards: usize) -> Self {
        (self.rest.shards, self.rest.fits_shards_to_limits) = (Some(shards), false);
        self
    }

    /// As [`shards`](Self::shards), but lower for small limits, as the default is. Unlike the default, it is the same
    /// on every machine.
    pub fn shards_up_to(mut self, shards: usize) -> Self {
        (self.rest.shards, self.rest.fits_shards_to_limits) = (Some(shards), true);
        self
    }

    /// Fixes the default hasher and every random choice. With [`shards`](Self::shards) and a
    /// manual clock, a single-threaded run is then reproducible.
    pub fn seed(mut self, seed: u64) -> Self {
        self.rest.seed = Some(seed);
        self
    }

    /// Names the cache, for `Debug` and for metrics.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.rest.name = Some(name.into());
        self
    }

    /// Calls [`publish_metrics`](Cache::publish_metrics) every `period`, from a worker thread, until
    /// the last handle goes. Under a manual clock it does nothing. A period of zero is an error.
    #[cfg(feature = "metrics")]
    pub fn export_metrics(mut self, period: Duration) -> Self {
        self.rest.metrics_period = Some(period);
        self
    }

    /// The TTL of a write that gives none.
    pub fn time_to_live(mut self, ttl: Duration) -> Self {
        self.rest.time_to_live = Some(ttl);
        self
    }

    /// Expires an entry that is neither read nor written for this long, whatever its TTL.
    pub fn time_to_idle(mut self, idle: Duration) -> Self {
        self.rest.time_to_idle = Some(idle);
        self
    }

    /// Lets an entry choose the TTL of a write that gives none. `None` leaves it to
    /// [`time_to_live`](Self::time_to_live), and zero stores nothing.
    pub fn expire_after(mut self, ttl: impl Fn(&K, &V) -> Option<Duration> + Send + Sync + 'static) -> Self {
        self.rest.expire_after = Some(Box::new(ttl));
        self
    }

    /// Takes up to this share, from 0 to 1, off each write's TTL and off [`refresh_after`](Self::refresh_after), so that
    /// keys which are loaded together do not expire together. The share differs from key to key.
    ///
    /// No TTL is made longer, and `expires_at`, `expire` and idle times stay exact.
    pub fn ttl_jitter(mut self, share: f64) -> Self {
        self.rest.ttl_jitter = share;
        self
    }

    /// Has a [loading call](Cache::load) reload a value that was written this long ago, while other callers get the
    /// old one at once. With [`get_with_refresh`](Cache::get_with_refresh) no caller waits for it.
    ///
    /// The new value gets the cache's TTL afresh, or keeps the old deadline if the cache gives none.
    ///
    /// If the reload fails, the old value is served until it expires. The first retry comes after a sixteenth of `age`,
    /// but within 10 ms to a second, and that doubles up to 64 times as long. Each entry takes up to 32 more bytes.
    pub fn refresh_after(mut self, age: Duration) -> Self {
        self.rest.refresh_after = Some(age);
        self
    }

    /// Keeps an entry from eviction while `is_pinned` says so. It still counts towards the limits, and still
    /// expires. A write that finds too little else to evict is refused as [`Pinned`](crate::RejectReason::Pinned).
    ///
    /// `is_pinned` is asked of each victim, under a shard's lock, so it must be quick, and must not write to this cache or
    /// to another on the same budget. Reads take no lock, so one may get a value just after it was found unpinned.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// let files = plimsoll::Cache::<u32, Arc<String>>::builder()
    ///     .max_entries(2)
    ///     .pinned_if(|_, file| Arc::strong_count(file) > 1)
    ///     .build()?;
    /// let _in_use = files.get_or_insert_with(&0, Arc::default);
    /// (1..100).try_for_each(|key| files.insert(key, Arc::default()))?;
    /// assert!(files.contains_key(&0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pinned_if(mut self, is_pinned: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.rest.pinned_if = Some(Box::new(is_pinned));
        self
    }

    /// Has the cache take the program's own lock on a key before it evicts that key, or removes it as expired. Whoever
    /// holds the lock can then make several calls with no entry vanishing in between; [`Clock::freeze`] keeps them
    /// from expiring too.
    ///
    /// `try_locked` tries the key's lock, and if it gets it, calls the removal that it is given. Otherwise the entry
    /// stays for now. It runs under a shard's lock, so it must not wait, nor write to this cache or to another on the
    /// same budget. A write that finds only locked victims waits for up to a second, and is refused as
    /// [`Backlog`](crate::RejectReason::Backlog); [`make_room`](Budget::make_room) leaves the excess for later.
    ///
    /// A call on a key, such as `insert` or `remove`, does not take that key's lock: its caller should. Nor does a
    /// refresh when it stores its value. An entry that one thread has seen expired stays live for another whose time is
    /// frozen earlier.
    ///
    /// ```
    /// use std::sync::{Arc, Mutex};
    ///
    /// let locks = Arc::new([(); 16].map(Mutex::new));
    /// let shared = locks.clone();
    /// let cache = plimsoll::Cache::<usize, u64>::builder()
    ///     .max_entries(2)
    ///     .key_lock(move |key, remove| {
    ///         if let Ok(_held) = shared[key % 16].try_lock() {
    ///             remove();
    ///         }
    ///     })
    ///     .build()?;
    /// let _held = locks[0].lock().unwrap();
    /// (0..10).try_for_each(|key| cache.insert(key, 0))?;
    /// assert!(cache.contains_key(&0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn key_lock(mut self, try_locked: impl Fn(&K, &mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        self.rest.key_lock = Some(Box::new(try_locked));
        self
    }

    /// Calls `listener` once for each entry that is evicted, expired, replaced, removed or cleared,
    /// in order for each key.
    ///
    /// It runs on a worker thread, within about one maintenance cycle, and may call the cache:
    /// hold it by a [`WeakCache`](crate::WeakCache). Entries that are still there when the last
    /// handle goes are dropped without a call.
    pub fn on_removal(mut self, listener: impl Fn(&K, &V, RemovalCause) + Send + Sync + 'static) -> Self {
        self.rest.on_removal = Some(Box::new(listener));
        self
    }

    /// Has a key's next load wait until the [listener](Self::on_removal) has heard of its removal, for a loader that makes
    /// what the listener releases. A `compute_async` waits likewise. With no listener it is an error.
    ///
    /// The wait has no limit, so hold no lock across a load that the listener needs. A load does not wait if a listener
    /// or a destructor makes it, or waits for it. A value that is replaced, as by a refresh, is heard of after its
    /// successor was made: release nothing for [`Replaced`](RemovalCause::Replaced) that the two share.
    pub fn load_after_removal(mut self) -> Self {
        self.rest.loads_after_removal = true;
        self
    }

    /// Runs the listener, the `on_change` hook and the destructors of removed entries inside `enter`, on whichever thread
    /// they run. It sets up what they need, such as an async runtime, and calls the work that it is given.
    ///
    /// ```
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// let handle = runtime.handle().clone();
    /// let cache = plimsoll::Cache::<u64, u64>::builder()
    ///     .on_removal(|&key, _, _| drop(tokio::spawn(async move { println!("{key} has gone") })))
    ///     .callback_context(move |work| {
    ///         let _entered = handle.enter();
    ///         work();
    ///     })
    ///     .build()?;
    /// # cache.insert(1, 1)?;
    /// # cache.clear();
    /// # cache.settle();
    /// # assert_eq!(cache.stats().panics, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn callback_context(mut self, enter: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        self.rest.context = Some(Box::new(enter));
        self
    }

    /// Calls `hook` for every [`Change`], losing none, in commit order for each key.
    ///
    /// It runs inside the write, so it must be quick, and must not write to this cache or to
    /// another on the same budget.
    pub fn on_change(mut self, hook: impl Fn(Change<'_, K, V>) + Send + Sync + 'static) -> Self {
        self.rest.on_change = Some(Box::new(hook));
        self
    }

    /// Lets the cache defragment, by moving entries off sparse pages. `copy` gives an equal key and value in
    /// new allocations, or `None` to leave the entry where it is.
    ///
    /// It turns `activedefrag` on, which needs [`Jemalloc`](crate#jemalloc). A shared budget owns that
    /// setting, so there turn it on yourself. A move keeps the TTL and the rank, and no hook hears of it.
    ///
    /// `copy` runs on a worker thread under a shard's lock, as a closure of [`update`](Cache::update) would. A
    /// change that is made to the old value in any other way is lost. Cloning an `Arc` moves nothing:
    /// copy what is in it. Entries that are pinned, are over 4 MiB or expire within a second are not moved.
    ///
    /// ```no_run
    /// use std::sync::Arc;
    ///
    /// let cache = plimsoll::Cache::<String, Arc<[u8]>>::builder()
    ///     .defragment_with(|key, value| Some((key.clone(), Arc::from(&value[..]))))
    ///     .build()?;
    /// # Ok::<(), plimsoll::ConfigError>(())
    /// ```
    pub fn defragment_with(mut self, copy: impl Fn(&K, &V) -> Option<(K, V)> + Send + Sync + 'static) -> Self
    where
        K: Eq,
    {
        let weigher = self.rest.weigher.clone();
        self.rest.copier = Some(Box::new(move |old_key, old_value| {
            let (key, value) = copy(old_key, old_value)?;
            assert!(key == *old_key, "plimsoll: `defragment_with` must give back an equal key");
            let weight = weigher.weigh(&key, &value);
            Some((key, value, weight))
        }));
        self
    }

    /// Hashes keys with `hasher`.
    pub fn hasher<T: BuildHasher>(self, hasher: T) -> CacheBuilder<K, V, T> {
        CacheBuilder { hasher: HasherSource::Given(hasher), rest: self.rest }
    }

    fn own_budget(mut self, set: impl FnOnce(BudgetBuilder) -> BudgetBuilder) -> Self {
        self.rest.own_budget = set(self.rest.own_budget);
        self
    }
}

impl<K, V, S> fmt::Debug for CacheBuilder<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").field("name", &self.rest.name).finish_non_exhaustive()
    }
}

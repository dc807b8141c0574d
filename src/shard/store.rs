//! One cache's shards, with what they share.

use super::census::Census;
use super::compact::Compactor;
use super::{Change, ChangeHook, Copier, KeyLock, LockedShard, Measure, PinnedIf, ShardStats, State};
use crate::activity::Activity;
use crate::budget_state::BudgetState;
use crate::clock::{Deadline, Horizon, IDLE_ONLY, nanos};
use crate::heap::size_class;
use crate::lazyfree::{Callbacks, Reclaimer, Route, caller};
use crate::policy::scramble;
use crate::settings::Setting;
use crate::sync::{Mutex, RelaxedU64};
use crate::table::{EntryRef, KeyHash, NewEntry, RemovalCause, RemovalListener, Retired, Stored, Tables};
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// Eight hash bits choose the shard.
pub(crate) const MAX_SHARDS: usize = 256;

pub(crate) struct StoreOptions<K, V> {
    pub(crate) shards: usize,
    pub(crate) seed: u64,
    pub(crate) time_to_idle: Option<Duration>,
    /// Whether nothing tells how much a value owns.
    pub(crate) is_unweighed: bool,
    pub(crate) callbacks: Callbacks<RemovalListener<K, V>>,
    pub(crate) pinned_if: Option<PinnedIf<K, V>>,
    pub(crate) key_lock: Option<KeyLock<K>>,
    pub(crate) on_change: Option<ChangeHook<K, V>>,
    pub(crate) measure: Option<Measure<K, V>>,
    pub(crate) copier: Option<Copier<K, V>>,
}

pub(crate) struct Store<K: Stored, V: Stored> {
    pub(super) shards: Tables<K, V, State>,
    pub(super) stats: Box<[ShardStats]>,
    pub(crate) budget: Arc<BudgetState>,
    /// The budget's, one load nearer.
    pub(super) activity: Arc<Activity>,
    /// The forecast's threshold, likewise. It is 0 while that is off.
    pub(super) followed_below: RelaxedU64,
    /// Tells its keys from those of the budget's other caches.
    pub(super) number: u8,
    pub(crate) seed: u64,
    /// In nanoseconds.
    pub(crate) time_to_idle: Option<u64>,
    pub(crate) horizon: Horizon,
    /// How often the wall clock had been set when every shard last heard of that.
    pub(super) clock_settings_seen: RelaxedU64,
    pub(super) pinned_if: Option<PinnedIf<K, V>>,
    pub(super) key_lock: Option<KeyLock<K>>,
    /// The shard at which the next search for unpinned entries starts.
    pub(super) search_start: RelaxedU64,
    is_unweighed: bool,
    is_replica: RelaxedU64,
    seeds_drawn: RelaxedU64,
    pub(super) on_change: Option<ChangeHook<K, V>>,
    /// Held during each visit by maintenance, so that a hook which is stuck keeps only one of our threads.
    pub(super) maintenance_turn: Mutex<()>,
    /// Padded, since writers store to it and readers load its neighbours.
    pub(crate) census: CachePadded<Census>,
    pub(crate) compactor: CachePadded<Compactor<K, V>>,
}

impl<K: Stored, V: Stored> Store<K, V> {
    pub(crate) fn new(budget: Arc<BudgetState>, options: StoreOptions<K, V>) -> Self {
        let StoreOptions {
            shards,
            seed,
            time_to_idle,
            is_unweighed,
            callbacks,
            pinned_if,
            key_lock,
            on_change,
            measure,
            copier,
        } = options;
        let reclaimer =
            Arc::new(Reclaimer::new(budget.ledger.clone(), budget.workers.clone(), budget.activity.clone(), callbacks));
        let horizon = Horizon::new();
        if time_to_idle.is_some() || budget.clock.is_manual() {
            horizon.close();
        }
        Self {
            shards: Tables::new(reclaimer, (0..shards).map(|index| State::new(index, shards, seed))),
            stats: (0..shards).map(|_| ShardStats::new()).collect(),
            horizon,
            clock_settings_seen: RelaxedU64::new(budget.clock.times_set()),
            pinned_if,
            key_lock,
            search_start: RelaxedU64::default(),
            activity: budget.activity.clone(),
            followed_below: RelaxedU64::default(),
            number: budget.tap.next_cache_number(),
            budget,
            // Reads add their count to it, so neighbouring seeds would give the same numbers.
            seed: scramble(seed),
            time_to_idle: time_to_idle.map(nanos),
            is_unweighed: is_unweighed && std::mem::needs_drop::<(K, V)>(),
            is_replica: RelaxedU64::default(),
            seeds_drawn: RelaxedU64::default(),
            on_change,
            maintenance_turn: Mutex::default(),
            census: CachePadded::default(),
            compactor: CachePadded::new(Compactor::new(measure, copier)),
        }
    }

    /// What the store takes while it is empty.
    pub(crate) fn fixed_bytes(&self) -> u64 {
        let allocations = [
            size_of::<Self>(),
            size_of_val(&**self.reclaimer()),
            size_of_val(&*self.shards),
            size_of_val(&*self.stats),
        ];
        allocations.into_iter().map(size_class).sum()
    }

    /// Shards are read one by one, so a sum can count room twice as it moves. The ledger cannot.
    pub(crate) fn len(&self) -> u64 {
        self.stats.iter().map(|shard| shard.entries.get()).sum::<u64>().min(self.budget.ledger.live().entries)
    }

    /// Capped by the ledger, as in [`len`](Self::len).
    pub(crate) fn used_memory(&self) -> u64 {
        let data: u64 = self.stats.iter().map(|shard| shard.bytes.get()).sum();
        (self.fixed_bytes() + data).min(self.budget.ledger.live().bytes)
    }

    #[inline(always)]
    pub(crate) fn shard_count(&self) -> usize {
        self.shards.len()
    }

    #[inline(always)]
    pub(crate) fn index_of(&self, hash: KeyHash) -> usize {
        self.shards.index_of(hash)
    }

    #[inline]
    pub(crate) fn is_replica(&self) -> bool {
        self.is_replica.get() != 0
    }

    pub(crate) fn is_unweighed(&self) -> bool {
        self.is_unweighed
    }

    /// A seed that differs from call to call, and is the same from run to run.
    pub(crate) fn next_seed(&self) -> u64 {
        self.seed.rotate_left(16) ^ self.seeds_drawn.add(1)
    }

    #[inline(always)]
    pub(crate) fn reclaimer(&self) -> &Arc<Reclaimer<Retired<K, V>>> {
        &self.shards.reclaimer
    }

    pub(crate) fn set_replica(&self, is_replica: bool) {
        self.is_replica.set(is_replica.into());
    }

    /// Starts fetching the key's bucket and lock, to overlap that with weighing and allocating.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, hash: KeyHash) {
        let stats = &self.stats[self.index_of(hash)];
        if stats.upcoming.prefetch() {
            crate::arch::prefetch_for_write(stats);
            self.shards.of(hash).prefetch_state(State::WRITTEN_BYTES);
        }
        self.shards.prefetch_for_write(hash);
    }

    /// # Panics
    /// If this thread is in a closure or hook that runs under a lock of the same budget.
    #[inline(always)]
    pub(crate) fn lock(&self, index: usize) -> LockedShard<'_, K, V> {
        self.refuse_reentry();
        let (stats, table) = (&self.stats[index], self.shards[index].lock());
        self.activity.note_write();
        LockedShard { store: self, stats, table, is_unbalanced: false }
    }

    /// Locks a key's shard, whether or not the key is claimed.
    #[inline(always)]
    pub(crate) fn lock_home(&self, hash: KeyHash) -> LockedShard<'_, K, V> {
        self.lock(self.index_of(hash))
    }

    #[inline(always)]
    pub(super) fn refuse_reentry(&self) {
        assert!(
            !caller::holds_lock_of(self.budget.id()),
            "plimsoll: a `compute` or `update` closure, or an `on_change` hook, must not write to its own cache or to another on the same budget"
        );
    }

    /// Runs users' code under a shard lock.
    pub(crate) fn under_lock<R>(&self, run: impl FnOnce() -> R) -> R {
        caller::locked(self.budget.id(), run)
    }

    #[inline(always)]
    pub(super) fn announce<'a>(&self, change: impl FnOnce() -> Change<'a, K, V>) {
        if let Some(hook) = &self.on_change {
            self.call_hook(hook, change());
        }
    }

    #[cold]
    #[inline(never)]
    fn call_hook(&self, hook: &ChangeHook<K, V>, change: Change<'_, K, V>) {
        let reclaimer = self.reclaimer();
        self.under_lock(|| reclaimer.in_context(|| reclaimer.stats.shield(|| hook(change))));
    }

    pub(super) fn put_of<'a>(&self, entry: EntryRef<'a, K, V>, deadline: Deadline) -> Change<'a, K, V> {
        Change::Put { key: entry.key(), value: entry.value(), expires_at: self.wall_deadline(deadline) }
    }

    pub(crate) fn wall_deadline(&self, deadline: Deadline) -> Option<SystemTime> {
        (deadline < IDLE_ONLY).then(|| self.budget.clock.to_wall(deadline))
    }

    /// The route of an item of `values` values that goes for this cause.
    #[inline(always)]
    pub(super) fn route(&self, cause: RemovalCause, is_big: bool, values: u64) -> Route {
        Route::of(is_big, self.is_unweighed, values, || {
            self.budget.settings.is_on(match cause {
                RemovalCause::Evicted => Setting::LazyEviction,
                RemovalCause::Expired => Setting::LazyExpire,
                RemovalCause::Replaced => Setting::LazyServerDel,
                RemovalCause::Removed => Setting::LazyUserDel,
                RemovalCause::Cleared => Setting::LazyUserFlush,
            })
        })
    }

    /// Whether an entry that was never stored would go to a worker if it had been replaced.
    pub(crate) fn is_for_worker(&self, entry: &NewEntry<K, V>) -> bool {
        matches!(self.route(RemovalCause::Replaced, entry.borrow().is_big(), 1), Route::Lazy(_) | Route::Unweighed)
    }

    pub(crate) fn hand_to_worker(&self, entry: NewEntry<K, V>) {
        let charge = entry.borrow().charge();
        self.reclaimer().discard(entry.into(), charge);
    }
}

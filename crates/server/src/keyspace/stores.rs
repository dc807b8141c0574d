//! The numbered databases: one cache each, on one budget.

use super::capture::Capture;
use super::hasher::KeyHasher;
use super::locks::{Locks, Stripes};
use super::overdue::Overdue;
use super::snapshot::{Heading, Snapshot, Snapshots};
use super::store::{Store, unix_millis};
use crate::audience::Audience;
use crate::config::Events;
use crate::journal::{Journal, Loss};
use crate::value::{Key, Value};
use plimsoll::{Budget, Cache, Change, Clock, RemovalCause};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// Under a smaller limit a database has one shard, since each costs nearly a kilobyte.
const SHARDED_FROM: u64 = 1 << 20;
const MOST_SHARDS_OF_FIRST: usize = 32;
const MOST_SHARDS_OF_OTHERS: usize = 4;

/// More than an entry and the smallest table that could hold it.
const ENTRY_ALLOWANCE: u64 = 1024;

pub(crate) struct Keyspace {
    pub(crate) budget: Budget,
    pub(crate) locks: Arc<Locks>,
    pub(crate) overdue: Arc<Overdue>,
    pub(crate) audience: Arc<Audience>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) clock: Clock,
    /// Each is built on its first write.
    pub(super) stores: Box<[OnceLock<Store>]>,
    /// Whether it held enough to be worth prefetching, when that was last reviewed. It orders nothing.
    pub(super) prefetches: AtomicBool,
    /// For stores yet to be built. It changes only while nobody else could build one.
    is_replica: AtomicBool,
}

impl Keyspace {
    pub(crate) fn new(budget: Budget, clock: Clock, journal: Arc<Journal>, databases: usize) -> Self {
        let stores = (0..databases).map(|_| OnceLock::new()).collect();
        let keyspace = Self {
            budget,
            locks: Arc::default(),
            overdue: Arc::default(),
            audience: Arc::default(),
            snapshots: Arc::new(Snapshots::new(journal.clone())),
            journal,
            clock,
            stores,
            prefetches: AtomicBool::new(false),
            is_replica: AtomicBool::new(false),
        };
        if databases != 0 {
            keyspace.store(0);
        }
        keyspace
    }

    pub(crate) fn len(&self) -> usize {
        self.stores().map(|(_, store)| store.len()).sum()
    }

    pub(crate) fn databases(&self) -> usize {
        self.stores.len()
    }

    /// The databases that have been written to.
    pub(crate) fn stores(&self) -> impl Iterator<Item = (usize, &Store)> {
        self.stores.iter().enumerate().filter_map(|(index, store)| Some((index, store.get()?)))
    }

    #[inline]
    pub(super) fn store(&self, index: usize) -> &Store {
        self.stores[index].get_or_init(|| {
            let most = match self.budget.max_memory() {
                Some(..SHARDED_FROM) => 1,
                _ if index == 0 => MOST_SHARDS_OF_FIRST,
                _ => MOST_SHARDS_OF_OTHERS,
            };
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let builder = Cache::builder().budget(&self.budget).shards((cores * 2).next_power_of_two().min(most));
            // Objects change only inside `update`, so a copy loses nothing.
            let builder = builder.defragment_with(|key: &Key, value: &Value| Some((key.clone(), value.duplicate())));
            let (locks, overdue, audience) = (self.locks.clone(), self.overdue.clone(), self.audience.clone());
            let (journal, snapshots) = (self.journal.clone(), self.snapshots.clone());
            let builder = builder.key_lock(move |key, remove| {
                key.with_bytes(|key| {
                    let mut remove = || {
                        snapshots.preserve(index, key);
                        remove();
                    };
                    if !locks.unless_held(key, &mut remove) {
                        overdue.add(index, key);
                    }
                });
            });
            let builder = builder.on_change(move |change| announce_loss(&journal, &audience, index, change));
            let store = builder.hasher(KeyHasher::random()).build().expect("the shard count is valid");
            store.set_replica(self.is_replica.load(Relaxed));
            store
        })
    }

    /// The caller has passed the gate, so no script runs.
    pub(crate) fn expire_overdue(&self) {
        for (index, key) in self.overdue.take().into_iter().filter(|_| !self.is_replica.load(Relaxed)) {
            self.locks.holding(self.locks.stripe_of(&key), true, || self.remove_if_expired(index, &key));
        }
    }

    /// The caller holds the key's stripe exclusively.
    pub(crate) fn remove_if_expired(&self, db: usize, key: &[u8]) {
        let Some(store) = self.stores[db].get().filter(|store| !store.contains_key(key)) else { return };
        self.snapshots.preserve(db, key);
        if !self.is_replica.load(Relaxed) {
            // An entry that has expired goes as such, whatever call finds it.
            store.remove(key);
        } else if self.clock.ignore_deadlines(|| store.remove(key)) {
            self.journal.record_loss(db, key, Loss::Expired);
        }
    }

    /// Runs `work` at an instant at which no key changes. The caller has closed the gate, and holds no stripe.
    pub(crate) fn paused<R>(&self, work: impl FnOnce() -> R) -> R {
        self.locks.holding(Stripes::MAX, false, work)
    }

    /// Begins a snapshot, of the instant at which `heading` runs. The caller is as for [`paused`](Self::paused).
    pub(crate) fn snapshot(&self, heading: impl FnOnce() -> Heading) -> Snapshot {
        self.paused(|| {
            let stores = self.stores().filter(|(_, store)| !store.is_empty());
            let captures = stores.map(|(db, store)| Capture::new(db, store.clone(), self.clock.clone())).collect();
            Snapshot::new(self.snapshots.clone(), captures, heading(), self.now())
        })
    }

    /// A replica removes no key for its deadline, and evicts only if it is told to.
    pub(crate) fn set_replica(&self, is_replica: bool) {
        self.is_replica.store(is_replica, Relaxed);
        self.stores().for_each(|(_, store)| store.set_replica(is_replica));
    }

    /// Makes way for another dataset. Nobody else uses the keys meanwhile, and no snapshot is under way.
    pub(crate) fn discard(&self) {
        self.stores().for_each(|(_, store)| store.clear());
        self.locks.raise_all_alarms();
        self.audience.tracking.invalidate_all();
        self.stores().take(1).for_each(|(_, store)| store.settle());
    }

    /// The most that one key could own if all others were evicted.
    #[inline]
    pub(super) fn capacity(&self, process_limit: u64) -> u64 {
        let limit = self.budget.max_memory().unwrap_or(u64::MAX).min(process_limit);
        limit.saturating_sub(self.budget.fixed_memory() + ENTRY_ALLOWANCE)
    }

    /// Unix milliseconds, on the scale of the caches' deadlines.
    pub(crate) fn now(&self) -> i64 {
        unix_millis(self.clock.now())
    }
}

/// Tells of a key that went by no command. Commands announce their own changes.
#[inline]
fn announce_loss(journal: &Journal, audience: &Audience, db: usize, change: Change<'_, Key, Value>) {
    let (loss, class, event, key) = match change {
        Change::Remove { key, cause: RemovalCause::Expired, .. } => (Loss::Expired, Events::EXPIRED, "expired", key),
        Change::Remove { key, cause: RemovalCause::Evicted, .. } => (Loss::Evicted, Events::EVICTED, "evicted", key),
        _ => return,
    };
    key.with_bytes(|key| {
        if journal.is_active() {
            journal.record_loss(db, key, loss);
        }
        if audience.tracking.is_in_use() {
            audience.tracking.invalidate(key, 0);
        }
        audience.notify(class, event, db, key);
    });
}

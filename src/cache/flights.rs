//! A cache's flights. Only one that is *current* may store its value; the others are stale, or are `compute_async`s that
//! wait their turn. A key has at most one current load or refresh, and one current `compute_async`, to which that gives way.
//!
//! A flight is made current, made stale and stored under its key's shard lock. So a write either
//! comes before a flight's last look at the table, or finds the flight and makes it stale.

use super::flight::{Flight, Landing, Purpose};
use crate::shard::KeyHash;
use crate::sync::{AtomicU64, MultiMap, Ordering, RelaxedU64};
use crossbeam_utils::CachePadded;
use equivalent::Equivalent;
use std::sync::{Arc, OnceLock};

/// After this many flights at once in one shard, the map is shrunk as they end.
const BURST: u64 = 64;

/// It is shrunk each time the flights fall by this factor. A busy cache may never get down to none.
const EBB: u64 = 8;

pub(super) struct Flights<K, V> {
    /// Made by the first flight, so that other caches pay one load for each write.
    registry: OnceLock<Registry<K, V>>,
    /// Flights of an earlier generation are stale.
    generation: AtomicU64,
    shards: usize,
}

struct Registry<K, V> {
    /// Oldest first.
    by_hash: MultiMap<KeyHash, Arc<Flight<K, V>>>,
    /// The flights of each shard. A count rises before its flight is made current, and is read under the same lock.
    counts: Box<[CachePadded<RelaxedU64>]>,
    /// The most flights in one shard that the map may still have room for, or 0 if that is few.
    /// Shards race to set it, which only moves the moment of a shrink.
    peak: RelaxedU64,
    /// Whether there has ever been a `compute_async`. It is set and read as the counts are.
    has_computes: RelaxedU64,
}

impl<K, V> Registry<K, V> {
    #[inline]
    fn count_of(&self, hash: KeyHash) -> &RelaxedU64 {
        &self.counts[hash.shard(self.counts.len() - 1)]
    }

    fn add(&self, flights: &mut Vec<Arc<Flight<K, V>>>, flight: Flight<K, V>) -> Arc<Flight<K, V>> {
        let (count, flight) = (self.count_of(flight.hash).add(1), Arc::new(flight));
        flights.push(flight.clone());
        if count >= BURST && count > self.peak.get() {
            self.peak.set(count);
        }
        flight
    }
}

pub(super) enum Role<K, V> {
    Leader(Arc<Flight<K, V>>),
    /// The caller's key comes back, to be dropped outside the lock.
    Waiter(Arc<Flight<K, V>>, K),
}

impl<K, V> Flights<K, V> {
    pub(super) fn new(shards: usize) -> Self {
        Self { registry: OnceLock::new(), generation: AtomicU64::new(0), shards }
    }

    fn registry(&self) -> &Registry<K, V> {
        self.registry.get_or_init(|| Registry {
            by_hash: MultiMap::new(),
            counts: (0..self.shards).map(|_| CachePadded::default()).collect(),
            peak: RelaxedU64::default(),
            has_computes: RelaxedU64::default(),
        })
    }

    /// Joins a current flight of the key if `joins` takes it, or else starts one in its place. The caller holds the
    /// shard's lock.
    pub(super) fn board(
        &self,
        hash: KeyHash,
        key: K,
        purpose: Purpose,
        joins: impl FnOnce(&Flight<K, V>) -> bool,
    ) -> Role<K, V>
    where
        K: Eq,
    {
        let registry = self.registry();
        registry.by_hash.with(hash, |flights| {
            match flights.iter().find(|flight| self.is_current(flight) && flight.key == key) {
                Some(flight) if joins(flight) => return Role::Waiter(flight.clone(), key),
                Some(flight) => flight.make_stale(),
                None => {}
            }
            Role::Leader(registry.add(flights, Flight::new(hash, key, purpose, Some(self.generation()))))
        })
    }

    /// Puts a `compute_async` at the end of its key's line.
    pub(super) fn enqueue(&self, hash: KeyHash, key: K) -> Arc<Flight<K, V>> {
        let registry = self.registry();
        registry.has_computes.publish(1);
        registry.by_hash.with(hash, |flights| registry.add(flights, Flight::new(hash, key, Purpose::Compute, None)))
    }

    /// The `compute_async` just before this one in its line.
    pub(super) fn ahead_of(&self, flight: &Arc<Flight<K, V>>) -> Option<Arc<Flight<K, V>>>
    where
        K: Eq,
    {
        self.registry().by_hash.with(flight.hash, |flights| {
            let place = flights.iter().position(|other| Arc::ptr_eq(other, flight))?;
            flights[..place].iter().rfind(|other| other.purpose == Purpose::Compute && other.key == flight.key).cloned()
        })
    }

    /// Gives the first of a line its turn. The caller holds the shard's lock.
    pub(super) fn make_current(&self, flight: &Flight<K, V>, has_old_value: bool) {
        flight.make_current(self.generation(), has_old_value);
    }

    /// Whether a flight may store its value now. The caller holds the shard's lock.
    pub(super) fn may_store(&self, flight: &Flight<K, V>) -> bool
    where
        K: Eq,
    {
        let mut gives_way = false;
        if flight.purpose != Purpose::Compute && self.registry().has_computes.get() != 0 {
            self.with_current(flight.hash, &flight.key, |other| gives_way |= other.purpose == Purpose::Compute);
        }
        self.is_current(flight) && !gives_way
    }

    /// Makes the key's load or refresh stale, for its `compute_async`. The caller holds the shard's lock.
    pub(super) fn invalidate_load(&self, compute: &Flight<K, V>)
    where
        K: Eq,
    {
        self.with_current(compute.hash, &compute.key, |flight| {
            if flight.purpose != Purpose::Compute {
                flight.make_stale();
            }
        });
    }

    /// Takes a flight off the list, and wakes its waiters. `landing` is called only if there may be some.
    pub(super) fn land(&self, flight: &Arc<Flight<K, V>>, landing: impl FnOnce() -> Landing<V>) {
        self.deregister(flight);
        // Waiters took their references under the map's lock, which `deregister` has just held.
        if Arc::strong_count(flight) > 1 {
            flight.land(landing());
        }
    }

    /// It does nothing a second time.
    fn deregister(&self, flight: &Arc<Flight<K, V>>) {
        let registry = self.registry();
        let take = |flights: &mut Vec<_>| Some(flights.remove(flights.iter().position(|it| Arc::ptr_eq(it, flight))?));
        if registry.by_hash.with(flight.hash, take).is_none() {
            return;
        }
        flight.make_stale();
        registry.count_of(flight.hash).sub(1);
        let ebb = registry.peak.get() / EBB;
        if ebb != 0 && registry.counts.iter().all(|count| count.get() <= ebb) {
            registry.peak.set(if ebb < EBB { 0 } else { ebb });
            registry.by_hash.shrink();
        }
    }

    /// Whether no write has overtaken the flight. The answer stands while the caller holds the shard's lock.
    pub(super) fn is_current(&self, flight: &Flight<K, V>) -> bool {
        flight.is_of_generation(self.generation())
    }

    /// All that were current when the caller last held their shards' locks, and are still.
    pub(super) fn current(&self) -> Vec<Arc<Flight<K, V>>> {
        let mut flights = self.registry.get().map_or_else(Vec::new, |registry| registry.by_hash.items());
        flights.retain(|flight| self.is_current(flight));
        flights
    }

    /// Makes the key's flights stale. The caller holds the shard's lock.
    #[inline]
    pub(super) fn invalidate<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) {
        self.with_current(hash, key, Flight::make_stale);
    }

    /// Tells the key's flights that its deadline has changed. The caller holds the shard's lock.
    #[inline]
    pub(super) fn note_retimed<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) {
        self.with_current(hash, key, Flight::note_retimed);
    }

    #[inline]
    fn with_current<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q, mut visit: impl FnMut(&Flight<K, V>)) {
        if let Some(registry) = self.registry.get()
            && registry.count_of(hash).get() != 0
        {
            registry.by_hash.with(hash, |flights| {
                flights
                    .iter()
                    .filter(|it| self.is_current(it) && key.equivalent(&it.key))
                    .for_each(|flight| visit(flight));
            });
        }
    }

    /// Makes every flight stale. The caller holds every shard's lock.
    pub(super) fn invalidate_all(&self) {
        // Relaxed: the shards' locks order this with the load in `generation`.
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    fn generation(&self) -> u64 {
        // Relaxed: see `invalidate_all`.
        self.generation.load(Ordering::Relaxed)
    }
}

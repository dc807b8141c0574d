//! The loads in flight: at most one current load for each key, and those who wait for it.
//!
//! A flight is registered, made stale and stored under its key's shard lock. So a write either
//! comes before a load's last look at the table, or finds the load and makes it stale.

use crate::budget::Rejected;
use crate::shard::KeyHash;
use crate::sync::{AtomicBool, AtomicU64, MultiMap, Mutex, Ordering, RelaxedU64, thread};
use crossbeam_utils::CachePadded;
use equivalent::Equivalent;
use std::any::Any;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

/// After this many loads at once in one shard, the map is shrunk as they end.
const BURST: u64 = 64;

/// It is shrunk each time the loads fall by this factor. A busy cache may never get down to none.
const EBB: u64 = 8;

pub(super) type SharedError = Arc<dyn Any + Send + Sync>;

/// How a flight ended.
#[derive(Clone)]
pub(super) enum Landing<V> {
    Loaded(Arc<V>, Option<Rejected>),
    Failed(SharedError),
    /// Nothing to share: a waiter takes over.
    Abandoned,
}

pub(super) struct Flight<K, V> {
    key: K,
    generation: u64,
    is_stale: AtomicBool,
    /// The thread of a leader that blocks.
    leader: Option<thread::ThreadId>,
    waiters: Mutex<Waiters<V>>,
}

struct Waiters<V> {
    landing: Option<Landing<V>>,
    wakers: Vec<Option<Waker>>,
    /// Indices of `wakers` whose waiters were cancelled.
    vacant: Vec<usize>,
}

pub(super) struct Flights<K, V> {
    /// Made by the first load, so that other caches pay one load for each write.
    registry: OnceLock<Registry<K, V>>,
    /// Flights of an earlier generation are stale.
    generation: AtomicU64,
}

struct Registry<K, V> {
    by_hash: MultiMap<KeyHash, Arc<Flight<K, V>>>,
    /// The flights of each shard. A count rises under its shard's lock, which is where it is read.
    counts: Box<[CachePadded<RelaxedU64>]>,
    /// The most flights in one shard that the map may still have room for, or 0 if that is few.
    /// Shards race to set it, which only moves the moment of a shrink.
    peak: RelaxedU64,
}

impl<K, V> Registry<K, V> {
    #[inline]
    fn count_of(&self, hash: KeyHash) -> &RelaxedU64 {
        &self.counts[hash.shard(self.counts.len() - 1)]
    }
}

pub(super) enum Role<K, V> {
    Leader(Arc<Flight<K, V>>),
    /// The caller's key comes back, to be dropped outside the lock.
    Waiter(Arc<Flight<K, V>>, K),
}

impl<K, V> Flights<K, V> {
    pub(super) fn new() -> Self {
        Self { registry: OnceLock::new(), generation: AtomicU64::new(0) }
    }

    /// Joins the key's current flight, or starts one. The caller holds the shard's lock.
    pub(super) fn board(&self, hash: KeyHash, key: K, shards: usize, blocks: bool) -> Role<K, V>
    where
        K: Eq,
    {
        let registry = self.registry.get_or_init(|| Registry {
            by_hash: MultiMap::new(),
            counts: (0..shards).map(|_| CachePadded::default()).collect(),
            peak: RelaxedU64::default(),
        });
        registry.by_hash.with(hash, |flights| {
            if let Some(flight) = flights.iter().find(|flight| self.is_current(flight) && flight.key == key) {
                return Role::Waiter(flight.clone(), key);
            }
            let flight = Arc::new(Flight {
                key,
                generation: self.generation(),
                is_stale: AtomicBool::new(false),
                leader: blocks.then(|| thread::current().id()),
                waiters: Mutex::new(Waiters { landing: None, wakers: Vec::new(), vacant: Vec::new() }),
            });
            flights.push(flight.clone());
            let count = registry.count_of(hash).add(1);
            if count >= BURST && count > registry.peak.get() {
                registry.peak.set(count);
            }
            Role::Leader(flight)
        })
    }

    /// Takes a flight off the list. Nobody joins it afterwards.
    pub(super) fn deregister(&self, hash: KeyHash, flight: &Arc<Flight<K, V>>) {
        let Some(registry) = self.registry.get() else { return };
        registry.by_hash.with(hash, |flights| flights.retain(|other| !Arc::ptr_eq(other, flight)));
        registry.count_of(hash).sub(1);
        let ebb = registry.peak.get() / EBB;
        if ebb != 0 && registry.counts.iter().all(|count| count.get() <= ebb) {
            registry.peak.set(if ebb < EBB { 0 } else { ebb });
            registry.by_hash.shrink();
        }
    }

    /// Whether no write has overtaken the flight. The caller holds the shard's lock.
    pub(super) fn is_current(&self, flight: &Flight<K, V>) -> bool {
        // Relaxed: the shard's lock orders this with the store in `invalidate`.
        !flight.is_stale.load(Ordering::Relaxed) && flight.generation == self.generation()
    }

    /// Makes the key's flights stale. The caller holds the shard's lock.
    #[inline]
    pub(super) fn invalidate<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) {
        if let Some(registry) = self.registry.get()
            && registry.count_of(hash).get() != 0
        {
            registry.by_hash.with(hash, |flights| {
                for flight in flights.iter().filter(|flight| key.equivalent(&flight.key)) {
                    // Relaxed: the shard's lock orders this with the load in `is_current`.
                    flight.is_stale.store(true, Ordering::Relaxed);
                }
            });
        }
    }

    /// Makes every flight stale, as of when the caller next holds each shard's lock.
    pub(super) fn invalidate_all(&self) {
        // Relaxed: the shards' locks order this with the load in `generation`.
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    fn generation(&self) -> u64 {
        // Relaxed: see `invalidate_all`.
        self.generation.load(Ordering::Relaxed)
    }
}

impl<K, V> Flight<K, V> {
    pub(super) fn is_led_by_this_thread(&self) -> bool {
        self.leader.is_some_and(|leader| leader == thread::current().id())
    }

    /// Wakes the waiters, if it has not landed before.
    pub(super) fn land(&self, landing: Landing<V>) {
        let mut waiters = self.waiters.lock();
        if waiters.landing.is_none() {
            waiters.landing = Some(landing);
            let wakers = std::mem::take(&mut waiters.wakers);
            drop(waiters);
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }

    pub(super) fn landing(&self) -> Wait<'_, K, V> {
        Wait { flight: self, index: None }
    }
}

pub(super) struct Wait<'a, K, V> {
    flight: &'a Flight<K, V>,
    index: Option<usize>,
}

impl<K, V> Future for Wait<'_, K, V>
where
    V: Clone,
{
    type Output = Landing<V>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Landing<V>> {
        let waker = context.waker().clone();
        let mut waiters = self.flight.waiters.lock();
        if let Some(landing) = waiters.landing.clone() {
            self.index = None;
            return Poll::Ready(landing);
        }
        let index = *self.index.get_or_insert_with(|| {
            waiters.vacant.pop().unwrap_or_else(|| {
                waiters.wakers.push(None);
                waiters.wakers.len() - 1
            })
        });
        let _replaced = waiters.wakers[index].replace(waker);
        drop(waiters);
        Poll::Pending
    }
}

impl<K, V> Drop for Wait<'_, K, V> {
    fn drop(&mut self) {
        let Some(index) = self.index else { return };
        let mut waiters = self.flight.waiters.lock();
        if waiters.landing.is_none() {
            let _waker = waiters.wakers[index].take();
            waiters.vacant.push(index);
            drop(waiters);
        }
    }
}

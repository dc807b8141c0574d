//! Each cache behind one statically dispatched interface, called as its documentation suggests.
//! Every peer hashes with foldhash, and every call takes its own guard or lock.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;

use foldhash::fast::RandomState;
use plimsoll::{Cache, CacheBuilder, Policy};
use quick_cache::Weighter;

use super::Workload;
use super::keys::Key;
use super::values::{Buffer, Value, real_bytes};

/// A byte limit that is enforced on every insert but leaves `max_entries` the one that binds.
const BYTES_PER_ENTRY: u64 = 128;
/// Long enough that nothing expires during a run.
pub const TTL: Duration = Duration::from_secs(24 * 3600);

pub trait Store<K: Key, V = u64>: Sync {
    fn get(&self, key: &K::Query) -> Option<V>;
    /// Inserts or overwrites.
    fn insert(&self, key: K, value: V);
    /// Finishes the upkeep that filling left behind, so that it is not timed.
    fn settle(&self) {}
}

/// A builder with both limits set, for `capacity` entries.
pub fn sized_builder<K: Key, V: Value>(capacity: u64) -> CacheBuilder<K, V> {
    Cache::builder().max_entries(capacity).max_memory(capacity * (BYTES_PER_ENTRY + K::HEAP_BYTES))
}

pub struct Plimsoll<K: Key, V: Value> {
    cache: Cache<K, V>,
    with_ttl: bool,
}

pub fn plimsoll<K: Key, V: Value>(
    workload: Workload,
    policy: Option<Policy>,
    with_ttl: bool,
    forecasts: bool,
) -> Plimsoll<K, V> {
    let mut builder = match workload.byte_limit() {
        Some(bytes) => Cache::builder().max_memory(bytes),
        None => sized_builder(workload.capacity() as u64),
    };
    if workload.has_ttl() {
        builder = builder.time_to_live(TTL);
    }
    if let Some(policy) = policy {
        builder = builder.policy(policy);
    }
    let cache = builder.forecast(forecasts).build().expect("valid settings");
    Plimsoll { cache, with_ttl }
}

impl<K: Key, V: Value> Store<K, V> for Plimsoll<K, V> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<V> {
        self.cache.get(key)
    }

    #[inline]
    fn insert(&self, key: K, value: V) {
        let outcome =
            if self.with_ttl { self.cache.insert_with_ttl(key, value, TTL) } else { self.cache.insert(key, value) };
        // A refusal is cheaper than an insert, and must not pass for one.
        outcome.expect("the insert is admitted");
    }

    fn settle(&self) {
        self.cache.settle();
    }
}

pub fn quick_cache<K: Key>(capacity: usize) -> quick_cache::sync::Cache<K, u64> {
    quick_cache::sync::Cache::new(capacity)
}

#[derive(Clone)]
pub struct ByRealBytes;

impl Weighter<String, Buffer> for ByRealBytes {
    #[inline]
    fn weight(&self, key: &String, value: &Buffer) -> u64 {
        real_bytes(key, value)
    }
}

pub fn weighing_quick_cache(entries: usize, bytes: u64) -> quick_cache::sync::Cache<String, Buffer, ByRealBytes> {
    quick_cache::sync::Cache::with_weighter(entries, bytes, ByRealBytes)
}

impl<K: Key, V: Value, W: Weighter<K, V> + Clone + Send + Sync> Store<K, V> for quick_cache::sync::Cache<K, V, W> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<V> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: K, value: V) {
        self.insert(key, value);
    }
}

pub fn moka<K: Key>(capacity: usize, with_ttl: bool) -> moka::sync::Cache<K, u64, RandomState> {
    let builder = moka::sync::Cache::builder().max_capacity(capacity as u64);
    if with_ttl { builder.time_to_live(TTL) } else { builder }.build_with_hasher(RandomState::default())
}

pub fn weighing_moka(bytes: u64) -> moka::sync::Cache<String, Buffer, RandomState> {
    moka::sync::Cache::builder()
        .max_capacity(bytes)
        .weigher(|key: &String, value| real_bytes(key, value) as u32)
        .build_with_hasher(RandomState::default())
}

impl<K: Key, V: Value> Store<K, V> for moka::sync::Cache<K, V, RandomState> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<V> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: K, value: V) {
        self.insert(key, value);
    }

    fn settle(&self) {
        self.run_pending_tasks();
    }
}

/// scc rounds the capacity up to a power of two, and evicts from any bucket that fills.
pub fn scc<K: Key>(capacity: usize) -> scc::HashCache<K, u64, RandomState> {
    scc::HashCache::with_capacity_and_hasher(capacity, capacity, RandomState::default())
}

impl<K: Key> Store<K> for scc::HashCache<K, u64, RandomState> {
    /// `read_sync` would not count as a use of the entry.
    #[inline]
    fn get(&self, key: &K::Query) -> Option<u64> {
        self.get_sync(key).map(|entry| *entry.get())
    }

    /// `put_sync` would not overwrite.
    #[inline]
    fn insert(&self, key: K, value: u64) {
        self.entry_sync(key).put_entry(value);
    }
}

pub fn dashmap<K: Key>(capacity: usize) -> dashmap::DashMap<K, u64, RandomState> {
    dashmap::DashMap::with_capacity_and_hasher(capacity, RandomState::default())
}

impl<K: Key> Store<K> for dashmap::DashMap<K, u64, RandomState> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<u64> {
        self.get(key).map(|value| *value)
    }

    #[inline]
    fn insert(&self, key: K, value: u64) {
        self.insert(key, value);
    }
}

pub fn papaya<K: Key>(capacity: usize) -> papaya::HashMap<K, u64, RandomState> {
    papaya::HashMap::with_capacity_and_hasher(capacity, RandomState::default())
}

impl<K: Key> Store<K> for papaya::HashMap<K, u64, RandomState> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<u64> {
        self.pin().get(key).copied()
    }

    #[inline]
    fn insert(&self, key: K, value: u64) {
        self.pin().insert(key, value);
    }
}

pub fn mutex_lru<K: Key>(capacity: usize) -> Mutex<lru::LruCache<K, u64, RandomState>> {
    let capacity = NonZeroUsize::new(capacity).expect("every workload has room for an entry");
    Mutex::new(lru::LruCache::with_hasher(capacity, RandomState::default()))
}

impl<K: Key> Store<K> for Mutex<lru::LruCache<K, u64, RandomState>> {
    #[inline]
    fn get(&self, key: &K::Query) -> Option<u64> {
        self.lock().expect("not poisoned").get(key).copied()
    }

    #[inline]
    fn insert(&self, key: K, value: u64) {
        self.lock().expect("not poisoned").put(key, value);
    }
}

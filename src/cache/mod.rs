//! The public handle. Each file adds one family of its methods.

mod batch;
mod builder;
mod compute;
mod compute_async;
mod cycles;
mod extend;
mod flight;
mod flights;
mod hasher;
mod iter;
mod leader;
mod load;
mod operate;
mod options;
mod pending;
mod read;
mod refresh;
mod retain;
mod timers;
mod to_key;
mod ttl;
mod weigher;
mod write;

use crate::budget::Budget;
use crate::report::Counters;
use crate::shard::{KeyHash, Store};
pub use builder::CacheBuilder;
pub use compute::Op;
pub use hasher::{DefaultHashBuilder, DefaultHasher};
pub use iter::Iter;
pub use load::Loaded;
pub use options::{InsertOptions, Written};
pub use read::EntryInfo;
pub use refresh::Refresh;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};
pub use to_key::ToKey;
pub use ttl::Ttl;

/// A concurrent cache. Clones are handles to the same entries, and the last one drops them.
///
/// Reads take no lock, and operations on one key are linearizable. The same type serves
/// synchronous and asynchronous callers.
///
/// Dropping the last handle waits for the values to be dropped and the listener to hear of earlier
/// removals. After a second with no progress it returns, and leaves the rest to a worker thread.
///
/// ```
/// use plimsoll::Cache;
///
/// let cache: Cache<String, Vec<u8>> = Cache::builder().max_memory(64 << 20).build()?;
/// cache.insert("logo".to_owned(), vec![0; 4096])?;
/// assert_eq!(cache.read("logo", Vec::len), Some(4096));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cache<K: Send + Sync + 'static, V: Send + Sync + 'static, S = DefaultHashBuilder> {
    inner: Arc<Inner<K, V, S>>,
}

/// Only users' handles count towards this. Our threads hold the store.
struct Inner<K: Send + Sync + 'static, V: Send + Sync + 'static, S> {
    store: Arc<Store<K, V>>,
    hasher: S,
    weigher: weigher::Weigher<K, V>,
    lifetimes: timers::Lifetimes<K, V>,
    name: Option<String>,
    flights: flights::Flights<K, V>,
    counters: Arc<crossbeam_utils::CachePadded<Counters>>,
    #[cfg(feature = "metrics")]
    exporter: crate::report::Exporter<K, V>,
    budget: Budget,
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Drop for Inner<K, V, S> {
    fn drop(&mut self) {
        if self.budget.is_inherited() {
            #[cfg(feature = "metrics")]
            self.exporter.abandon();
            return;
        }
        self.store.close();
        self.budget.core().leave(&*self.store, self.store.fixed_bytes());
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Inner<K, V, S> {
    #[inline(always)]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> KeyHash {
        KeyHash::new(self.hasher.hash_one(key))
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Cache<K, V, S> {
    /// A handle that does not keep the cache alive, for hooks and background tasks.
    pub fn downgrade(&self) -> WeakCache<K, V, S> {
        WeakCache { inner: Arc::downgrade(&self.inner) }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Clone for Cache<K, V, S> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone() }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> fmt::Debug for Cache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("name", &self.name())
            .field("len", &self.len())
            .field("budget", self.budget())
            .finish_non_exhaustive()
    }
}

// A panic in users' code leaves the cache consistent.
impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> std::panic::UnwindSafe for Cache<K, V, S> {}
impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> std::panic::RefUnwindSafe for Cache<K, V, S> {}

/// A handle that does not keep its [`Cache`] alive, from [`Cache::downgrade`].
pub struct WeakCache<K: Send + Sync + 'static, V: Send + Sync + 'static, S = DefaultHashBuilder> {
    inner: Weak<Inner<K, V, S>>,
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> WeakCache<K, V, S> {
    /// The cache, if some handle still holds it.
    pub fn upgrade(&self) -> Option<Cache<K, V, S>> {
        self.inner.upgrade().map(|inner| Cache { inner })
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Clone for WeakCache<K, V, S> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone() }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> fmt::Debug for WeakCache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakCache").finish_non_exhaustive()
    }
}

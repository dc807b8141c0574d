//! Inserting and removing.

use super::pending::Source;
use super::{Cache, Inner, InsertOptions, Written};
use crate::budget::{Manner, Rejected};
use crate::clock::nanos;
use crate::shard::{KeyHash, RemovalCause};
use equivalent::Equivalent;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// Stores a value, with the cache's TTL if it has one, evicting others to make room.
    ///
    /// If values are being removed faster than they are freed, it helps to free them, or waits. It gives
    /// up after a second in which none is freed.
    ///
    /// # Errors
    /// If there is no room and none can be made. Nothing is evicted then. The key's old value is
    /// removed if the policy could have evicted it, and kept otherwise.
    pub fn insert(&self, key: K, value: V) -> Result<(), Rejected> {
        self.inner.insert(key, value, InsertOptions::default(), Manner::Block).map(drop)
    }

    /// As [`insert`](Self::insert), but it does not wait for removed values to be freed.
    ///
    /// ```
    /// let cache = plimsoll::Cache::with_max_entries(100);
    /// cache.try_insert("logo", vec![0_u8; 4096])?;
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    ///
    /// # Errors
    /// As for `insert`, and [`Backlog`](crate::RejectReason::Backlog) where that would wait. If that is
    /// because a [`compute`](Self::compute) of the key is waiting, the key is left to it.
    pub fn try_insert(&self, key: K, value: V) -> Result<(), Rejected> {
        self.inner.insert(key, value, InsertOptions::default(), Manner::Refuse).map(drop)
    }

    /// [`insert`](Self::insert) for any executor. Where that would block, this awaits. If the future is
    /// dropped before it is ready, the value is not stored.
    ///
    /// ```
    /// # pollster::block_on(async {
    /// let cache = plimsoll::Cache::with_max_entries(100);
    /// cache.insert_async("logo", vec![0_u8; 4096]).await?;
    /// # Ok::<(), plimsoll::Rejected>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As for `insert`.
    pub async fn insert_async(&self, key: K, value: V) -> Result<(), Rejected> {
        let (inner, hash) = (&*self.inner, self.inner.hash(&key));
        inner.store.prefetch_for_write(hash);
        let write = inner.begin(Source::Insert, hash, key, value, InsertOptions::default());
        inner.write(&mut { write }, Manner::Suspend).await.map(drop)
    }

    /// Stores a value that expires after `ttl`. Zero stores nothing, and removes the old value.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert).
    pub fn insert_with_ttl(&self, key: K, value: V, ttl: Duration) -> Result<(), Rejected> {
        self.insert_with_options(key, value, InsertOptions::default().ttl(ttl)).map(drop)
    }

    /// Stores a value under the given conditions, and says what happened.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert).
    pub fn insert_with_options(&self, key: K, value: V, options: InsertOptions) -> Result<Written, Rejected> {
        self.inner.insert(key, value, options, Manner::Block)
    }

    /// Gives an entry the [idle time](crate::EntryInfo::idle) or [frequency](crate::EntryInfo::frequency) that it had in
    /// another cache, so that it keeps its place in the order of eviction. Says whether the key had a value.
    ///
    /// No deadline moves, not even that of [`time_to_idle`](crate::CacheBuilder::time_to_idle), and no hook hears of it.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let cache = plimsoll::Cache::with_max_entries(100);
    /// cache.insert("logo", 1)?;
    /// cache.set_rank("logo", Some(Duration::from_secs(3600)), None);
    /// assert!(cache.inspect("logo").unwrap().idle > Duration::from_secs(3500));
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    pub fn set_rank<Q>(&self, key: &Q, idle: Option<Duration>, frequency: Option<u8>) -> bool
    where
        Q: Hash + Equivalent<K> + ?Sized,
    {
        let (hash, budget) = (self.inner.hash(key), &self.inner.store.budget);
        let tick = idle.map(|idle| budget.lru_clock.tick_before(nanos(idle), budget.clock.nanos()));
        let mut shard = self.inner.store.lock_key(hash);
        shard
            .find(hash, key)
            .filter(|found| found.is_live)
            .map(|found| shard.set_access(found, tick, frequency))
            .is_some()
    }

    /// Removes a key, and says whether it had a value. A big value is dropped in the background.
    pub fn remove<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        self.inner.remove(self.inner.hash(key), key, || ()).is_some()
    }

    /// Removes a key, and returns its value. That is a clone, since readers may hold the original.
    pub fn take<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<V>
    where
        V: Clone,
    {
        let (inner, hash) = (&*self.inner, self.inner.hash(key));
        // Under the lock we find the very entry that goes, and our pin keeps it for the clone.
        let hit = inner.remove(hash, key, || inner.store.find(hash, key))??;
        Some(hit.entry().value().clone())
    }

    /// Removes every entry at once, in time proportional to the number of shards. The values are
    /// dropped in the background.
    pub fn clear(&self) {
        self.inner.store.clear(|| self.inner.flights.invalidate_all());
        self.inner.store.budget.recalibrate();
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Inner<K, V, S> {
    /// Removes a key. If it has a live entry, `before` runs first, under the lock.
    fn remove<Q: Equivalent<K> + ?Sized, R>(&self, hash: KeyHash, key: &Q, before: impl FnOnce() -> R) -> Option<R> {
        let mut shard = self.store.lock_key(hash);
        self.flights.invalidate(hash, key);
        self.store.tell_removal(hash);
        let found = shard.find(hash, key)?;
        let result = found.is_live.then(before);
        shard.remove(found, RemovalCause::Removed);
        result
    }
}

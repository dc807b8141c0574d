//! Inserting and removing.

use super::{Cache, Inner, InsertOptions, Written};
use crate::budget::Rejected;
use crate::lazyfree::caller;
use crate::shard::{KeyHash, RemovalCause};
use crate::sync::Backoff;
use equivalent::Equivalent;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// Stores a value, with the cache's TTL if it has one, evicting others to make room.
    ///
    /// If removed values are waiting to be freed faster than they can be, it waits for that, for
    /// at most a second.
    ///
    /// # Errors
    /// If there is no room and none can be made. Nothing is evicted then. The key's old value is
    /// removed if the policy could have evicted it, and kept otherwise.
    pub fn insert(&self, key: K, value: V) -> Result<(), Rejected> {
        self.inner.insert(key, value, InsertOptions::default()).map(drop)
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
        self.inner.insert(key, value, options)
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
        let view = inner.store.view(inner.store.index_of(hash));
        // Under the lock our view shows the very entry that goes, and keeps it for the clone.
        caller::reading(|| {
            inner.remove(hash, key, || view.find(hash, key)).flatten().map(|entry| entry.value().clone())
        })
    }

    /// Removes the entries for which `keep` says no. It runs under no lock, and may miss entries
    /// that are written meanwhile. Keep it short, as for [`read`](Self::read).
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let store = &*self.inner.store;
        self.inner.flights.invalidate_all();
        for shard in 0..store.shard_count() {
            // A load that passed its check before that has stored its value once we have had the lock.
            drop(store.lock(shard));
            let mut next = Some(0);
            while let Some(start) = next {
                let view = store.view(shard);
                let (mut entries, after) = view.page(start, usize::MAX);
                next = after;
                caller::reading(|| {
                    entries.retain(|&entry| store.is_live(entry) && !keep(entry.key(), entry.value()));
                    let mut backoff = Backoff::default();
                    while !entries.is_empty() {
                        let mut shard = store.lock(shard);
                        entries.retain(|&entry| !shard.remove_seen(entry));
                        drop(shard);
                        if !entries.is_empty() {
                            backoff.pause();
                        }
                    }
                });
            }
        }
        // A load that began meanwhile may still be offering a value that `keep` has refused.
        self.inner.flights.invalidate_all();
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
        let mut shard = self.store.lock_key(hash, false);
        self.flights.invalidate(hash, key);
        let found = shard.find(hash, key)?;
        let result = found.is_live.then(before);
        shard.remove(found, RemovalCause::Removed);
        result
    }
}

//! Claims: exclusive use of a key by a writer that has had to give up the shard lock.
//!
//! `compute` runs its closure once, under the lock. If storing the result needs room from other
//! shards, it claims the key first. Writes to that hash then wait, and eviction spares its entry.

use super::{LockedShard, Store};
use crate::sync::Backoff;
use crate::table::{KeyHash, Stored};

pub(super) struct ClaimedKey {
    hash: KeyHash,
    /// The address of the key's entry, or 0.
    pub(super) entry: usize,
    /// `clear` does not wait for a claim. The claimed write counts as having come just before it.
    pub(super) was_cleared: bool,
}

/// Ends the claim when dropped, which takes the shard lock.
pub(crate) struct Claim<'a, K: Stored, V: Stored> {
    store: &'a Store<K, V>,
    hash: KeyHash,
}

impl<'a, K: Stored, V: Stored> LockedShard<'a, K, V> {
    pub(crate) fn claim(&mut self, hash: KeyHash, entry: usize) -> Claim<'a, K, V> {
        self.table.owner_mut().claims.push(ClaimedKey { hash, entry, was_cleared: false });
        Claim { store: self.store, hash }
    }

    #[inline]
    pub(super) fn is_claimed(&self, hash: KeyHash) -> bool {
        self.table.owner().claims.iter().any(|held| held.hash == hash)
    }

    #[inline]
    pub(super) fn is_entry_claimed(&self, address: usize) -> bool {
        self.table.owner().claims.iter().any(|held| held.entry == address)
    }
}

impl<'a, K: Stored, V: Stored> Claim<'a, K, V> {
    /// Takes the lock again, unless the cache has been cleared meanwhile.
    pub(crate) fn resume(&self) -> Option<LockedShard<'a, K, V>> {
        let writer = self.store.lock(self.store.index_of(self.hash));
        let stands = writer.table.owner().claims.iter().any(|held| held.hash == self.hash && !held.was_cleared);
        stands.then_some(writer)
    }
}

impl<K: Stored, V: Stored> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        let mut writer = self.store.lock(self.store.index_of(self.hash));
        writer.table.owner_mut().claims.retain(|held| held.hash != self.hash);
    }
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Locks the key's shard, once nobody has a claim on the key.
    #[inline(always)]
    pub(crate) fn write(&self, hash: KeyHash) -> LockedShard<'_, K, V> {
        loop {
            let writer = self.lock(self.index_of(hash));
            if !writer.is_claimed(hash) {
                return writer;
            }
            drop(writer);
            self.await_release(hash);
        }
    }

    #[cold]
    fn await_release(&self, hash: KeyHash) {
        let mut backoff = Backoff::default();
        while self.lock(self.index_of(hash)).is_claimed(hash) {
            backoff.pause();
        }
    }
}

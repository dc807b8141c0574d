//! Claims: exclusive use of a key by a writer that has had to give up the shard lock.
//!
//! `compute` runs its closure once, under the lock. If storing the result needs room from other
//! shards, it claims the key first. Writes to that hash then wait, and eviction spares its entry.

use super::{LockedShard, Replaced, Store};
use crate::lazyfree::caller;
use crate::sync::Backoff;
use crate::table::{KeyHash, NewEntry, Stored};

/// The keys that are claimed in one shard.
#[derive(Default)]
pub(super) struct Claims(Vec<ClaimedKey>);

struct ClaimedKey {
    hash: KeyHash,
    /// The address of the key's entry, or 0.
    entry: usize,
    /// `clear` does not wait for a claim. The claimed write counts as having come just before it.
    was_cleared: bool,
}

impl Claims {
    #[cold]
    fn has_key(&self, hash: KeyHash) -> bool {
        self.0.iter().any(|claimed| claimed.hash == hash)
    }

    #[inline]
    pub(super) fn has_entry(&self, address: usize) -> bool {
        self.0.iter().any(|claimed| claimed.entry == address)
    }

    pub(super) fn mark_cleared(&mut self) {
        self.0.iter_mut().for_each(|claimed| claimed.was_cleared = true);
    }
}

/// Ends the claim when dropped, which takes the shard lock. Until then its thread runs no destructor.
pub(crate) struct Claim<'a, K: Stored, V: Stored> {
    store: &'a Store<K, V>,
    hash: KeyHash,
    offloading: Option<caller::Offloading>,
}

impl<'a, K: Stored, V: Stored> LockedShard<'a, K, V> {
    pub(crate) fn claim(&mut self, hash: KeyHash, old: Option<Replaced>) -> Claim<'a, K, V> {
        let entry = old.map_or(0, |old| old.address);
        self.table.owner_mut().claims.0.push(ClaimedKey { hash, entry, was_cleared: false });
        Claim { store: self.store, hash, offloading: Some(caller::Offloading::begin()) }
    }

    #[inline(always)]
    pub(crate) fn is_claimed(&self, hash: KeyHash) -> bool {
        let claims = &self.table.owner().claims;
        !claims.0.is_empty() && claims.has_key(hash)
    }

    /// Whether the cache has been cleared since this key was claimed.
    pub(crate) fn was_cleared_under_claim(&self, hash: KeyHash) -> bool {
        self.table.owner().claims.0.iter().any(|claimed| claimed.hash == hash && claimed.was_cleared)
    }
}

impl<'a, K: Stored, V: Stored> Claim<'a, K, V> {
    /// Ends a claim that did not stand. Its entry counts as stored and then cleared.
    pub(crate) fn yield_to_clear(self, entry: NewEntry<K, V>) {
        self.lock().retire_cleared(entry);
    }

    fn lock(&self) -> LockedShard<'a, K, V> {
        self.store.lock_home(self.hash)
    }
}

impl<K: Stored, V: Stored> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        self.offloading = None;
        self.lock().table.owner_mut().claims.0.retain(|claimed| claimed.hash != self.hash);
    }
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Locks the key's shard, once nobody has a claim on the key.
    #[inline(always)]
    pub(crate) fn lock_key(&self, hash: KeyHash) -> LockedShard<'_, K, V> {
        let shard = self.lock_home(hash);
        if shard.table.owner().claims.0.is_empty() {
            return shard;
        }
        drop(shard);
        self.lock_once_unclaimed(hash)
    }

    #[cold]
    fn lock_once_unclaimed(&self, hash: KeyHash) -> LockedShard<'_, K, V> {
        let mut backoff = Backoff::default();
        loop {
            let shard = self.lock_home(hash);
            if !shard.is_claimed(hash) {
                return shard;
            }
            drop(shard);
            backoff.pause();
        }
    }
}

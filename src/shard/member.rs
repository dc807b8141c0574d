//! A store as its budget sees it, whatever its key and value types.

use super::{Evictions, Search, ShardStats, Spared, Step, Stepped, Store, Sweep, Visitor};
use crate::clock::Nanos;
use crate::lazyfree::{FreeStats, Job};
use crate::ledger::{CacheBacklog, Reservation, Usage};
use crate::policy::Score;
use crate::settings::Setting;
use crate::table::Stored;
use crate::tap::{KeyId, Outline};
use std::sync::Arc;

/// Each call takes at most one shard lock at a time, and passes over a shard that its visitor may not wait for.
pub(crate) trait Member: Send + Sync {
    /// One for each shard.
    fn shard_stats(&self) -> &[ShardStats];

    fn backlog(&self) -> &CacheBacklog;

    /// Its backlog, and what is spared for its readers.
    fn pending_bytes(&self) -> u64;

    /// Whether it waits for a primary to remove expired entries.
    fn is_replica(&self) -> bool;

    /// Whether it neither evicts nor refuses.
    fn ignores_limit(&self) -> bool;

    /// Whether evicting or removing an entry runs users' code there and then.
    fn has_hook(&self) -> bool;

    /// Whether its entries can be pinned.
    fn has_pinning(&self) -> bool;

    /// Whether users' code can keep an entry from eviction, and let it go unannounced.
    fn may_withhold(&self) -> bool;

    /// Takes what it could evict from what `search` lacks, and says whether it did not give up. `keep` is told of each shard
    /// with pinned entries, and of what they keep beyond eviction.
    fn search_unpinned(&self, visitor: Visitor, search: &mut Search, keep: &mut dyn FnMut(usize, Usage)) -> bool;

    /// Notes the time afresh, and any setting of the wall clock.
    fn follow_clock(&self, visitor: Visitor, times_set: u64);

    /// Whether a guest could lock a shard just now.
    fn is_open_to_guests(&self, shard: usize) -> bool;

    /// Evicts up to `limit` of a shard's entries that score at least `floor`.
    fn evict(
        &self,
        shard: (usize, Visitor),
        floor: Score,
        limit: usize,
        room: &mut Reservation<'_>,
        spared: Spared,
    ) -> Evictions;

    /// Removes the expired entries of a shard's next due segment, if it has one.
    fn sweep(&self, shard: (usize, Visitor), now: Nanos, room: &mut Reservation<'_>) -> Option<Sweep>;

    /// Caps the ages of a shard's next segment, and says whether that was its last.
    fn cap_ages(&self, shard: (usize, Visitor)) -> bool;

    /// Whether it has been told how to copy its pairs.
    fn can_move(&self) -> bool;

    /// Takes a step of compaction, on a worker. `None` if the shard cannot be worked on just now.
    fn compact(&self, shard: usize, step: Step<'_>) -> Option<Stepped>;

    /// Gives the shards' credit back to the ledger, and says whether that was every shard's.
    fn release_credit(&self, visitor: Visitor) -> bool;

    /// Moves retired items a step towards being freed. Says whether there may have been any.
    fn collect(&self, visitor: Visitor) -> bool;

    /// Frees a batch in the workers' stead, and says whether it did.
    fn help(&self) -> bool;

    /// Waits until what has been retired so far is freed.
    fn finish_frees(&self);

    /// Since it was made.
    fn hits_and_misses(&self) -> (u64, u64);

    /// Tells the forecast from now on of the keys whose hashes are below this.
    fn follow_keys_below(&self, threshold: u64);

    /// Gives the entries that are followed. It takes no lock, and runs none of users' code.
    fn outline_followed(&self, each: &mut dyn FnMut(KeyId, Outline));

    /// Makes each thread's next read note its use of the budget.
    fn alert_readers(&self);

    /// Drops a reference. The last one drops users' hooks, so a worker gets that.
    fn release(self: Arc<Self>);
}

impl<K: Stored, V: Stored> Member for Store<K, V> {
    #[inline]
    fn shard_stats(&self) -> &[ShardStats] {
        &self.stats
    }

    #[inline]
    fn backlog(&self) -> &CacheBacklog {
        &self.reclaimer().backlog
    }

    fn pending_bytes(&self) -> u64 {
        self.reclaimer().pending_bytes()
    }

    fn is_replica(&self) -> bool {
        Store::is_replica(self)
    }

    #[inline]
    fn ignores_limit(&self) -> bool {
        Store::is_replica(self) && self.budget.settings.is_on(Setting::ReplicaIgnoresLimit)
    }

    fn has_hook(&self) -> bool {
        self.on_change.is_some() || self.may_withhold()
    }

    fn has_pinning(&self) -> bool {
        self.pinned_if.is_some()
    }

    fn may_withhold(&self) -> bool {
        self.has_pinning() || self.key_lock.is_some()
    }

    fn search_unpinned(&self, visitor: Visitor, search: &mut Search, keep: &mut dyn FnMut(usize, Usage)) -> bool {
        Store::search_unpinned(self, visitor, search, keep)
    }

    fn follow_clock(&self, visitor: Visitor, times_set: u64) {
        Store::follow_clock(self, visitor, times_set);
    }

    fn is_open_to_guests(&self, shard: usize) -> bool {
        self.visit(shard, Visitor::Guest, |_| ()).is_some()
    }

    fn evict(
        &self,
        (index, visitor): (usize, Visitor),
        floor: Score,
        limit: usize,
        room: &mut Reservation<'_>,
        spared: Spared,
    ) -> Evictions {
        let evictions = self.visit(index, visitor, |shard| shard.evict_down_to(floor, limit, room, spared));
        evictions.unwrap_or(Evictions { count: 0, is_barren: true })
    }

    fn sweep(&self, (index, visitor): (usize, Visitor), now: Nanos, room: &mut Reservation<'_>) -> Option<Sweep> {
        self.visit(index, visitor, |shard| shard.sweep(now, room))?
    }

    fn cap_ages(&self, (index, visitor): (usize, Visitor)) -> bool {
        self.visit(index, visitor, |shard| shard.cap_ages()) == Some(true)
    }

    fn can_move(&self) -> bool {
        self.compactor.can_move()
    }

    fn compact(&self, shard: usize, step: Step<'_>) -> Option<Stepped> {
        Store::compact(self, shard, Step { may_evict: step.may_evict && !self.ignores_limit(), ..step })
    }

    fn release_credit(&self, visitor: Visitor) -> bool {
        let release = |index| self.visit(index, visitor, |shard| self.budget.ledger.release(shard.withdraw_credit()));
        (0..self.shard_count()).filter_map(release).count() == self.shard_count()
    }

    fn collect(&self, visitor: Visitor) -> bool {
        Store::collect(self, visitor)
    }

    fn help(&self) -> bool {
        self.reclaimer().help()
    }

    fn finish_frees(&self) {
        Store::finish_frees(self);
    }

    fn hits_and_misses(&self) -> (u64, u64) {
        self.reclaimer()
            .grace
            .slots()
            .fold((0, 0), |(hits, misses), slot| (hits + slot.hits.get(), misses + slot.misses.get()))
    }

    fn follow_keys_below(&self, threshold: u64) {
        self.followed_below.publish(threshold);
    }

    fn outline_followed(&self, each: &mut dyn FnMut(KeyId, Outline)) {
        Store::outline_followed(self, each);
    }

    fn alert_readers(&self) {
        self.reclaimer().grace.alert_readers();
    }

    fn release(self: Arc<Self>) {
        let has_closures = |store: &Self| store.has_hook() || store.reclaimer().has_closures() || store.can_move();
        if let Some(store) = Arc::into_inner(self).filter(has_closures) {
            let refused = store.budget.workers.clone().send(Arc::new(store));
            FreeStats::default().shield(|| drop(refused));
        }
    }
}

/// The job is to drop it.
impl<K: Stored, V: Stored> Job for Store<K, V> {
    fn run(self: Arc<Self>) {}
}

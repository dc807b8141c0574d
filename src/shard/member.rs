//! A store as its budget sees it, whatever its key and value types.

use super::{Evictions, ShardStats, Spared, Store, Sweep};
use crate::clock::Nanos;
use crate::ledger::Reservation;
use crate::policy::Score;
use crate::settings::Setting;
use crate::table::Stored;

/// Each call takes at most one shard lock at a time.
pub(crate) trait Member: Send + Sync {
    /// One for each shard.
    fn shard_stats(&self) -> &[ShardStats];

    /// Whether it waits for a primary to remove expired entries.
    fn is_replica(&self) -> bool;

    /// Whether it neither evicts nor refuses.
    fn ignores_limit(&self) -> bool;

    /// Evicts up to `limit` of a shard's entries that score at least `floor`.
    fn evict(&self, shard: usize, floor: Score, limit: usize, room: &mut Reservation<'_>, spared: Spared) -> Evictions;

    /// Removes the expired entries of a shard's next due segment, if it has one.
    fn sweep(&self, shard: usize, now: Nanos, room: &mut Reservation<'_>) -> Option<Sweep>;

    /// Caps the ages of a shard's next segment, and says whether that was its last.
    fn cap_ages(&self, shard: usize) -> bool;

    /// Gives every shard's credit back to the ledger.
    fn release_credit(&self);

    /// Moves retired items a step towards being freed. Says whether there were any.
    fn collect(&self) -> bool;

    /// Waits until what has been retired so far is freed.
    fn finish_frees(&self);

    /// Returns a test of whether the readers that are inside now have all left.
    fn watch_readers(&self) -> Box<dyn Fn() -> bool + '_>;

    /// Returns a test of whether the frees that are under way now have all finished.
    fn watch_frees(&self) -> Box<dyn Fn() -> bool + '_>;
}

impl<K: Stored, V: Stored> Member for Store<K, V> {
    #[inline]
    fn shard_stats(&self) -> &[ShardStats] {
        &self.stats
    }

    fn is_replica(&self) -> bool {
        Store::is_replica(self)
    }

    #[inline]
    fn ignores_limit(&self) -> bool {
        Store::is_replica(self) && self.budget.settings.is_on(Setting::ReplicaIgnoresLimit)
    }

    fn evict(&self, shard: usize, floor: Score, limit: usize, room: &mut Reservation<'_>, spared: Spared) -> Evictions {
        self.lock(shard).evict_down_to(floor, limit, room, spared)
    }

    fn sweep(&self, shard: usize, now: Nanos, room: &mut Reservation<'_>) -> Option<Sweep> {
        self.lock(shard).sweep(now, room)
    }

    fn cap_ages(&self, shard: usize) -> bool {
        self.lock(shard).cap_ages()
    }

    fn release_credit(&self) {
        for index in 0..self.shard_count() {
            let mut shard = self.lock(index);
            self.budget.ledger.release(shard.withdraw_credit());
        }
    }

    fn collect(&self) -> bool {
        Store::collect(self)
    }

    fn finish_frees(&self) {
        Store::finish_frees(self);
    }

    fn watch_readers(&self) -> Box<dyn Fn() -> bool + '_> {
        let grace = &self.reclaimer().grace;
        let ticket = grace.seal();
        Box::new(move || grace.poll(ticket, true))
    }

    fn watch_frees(&self) -> Box<dyn Fn() -> bool + '_> {
        Box::new(self.reclaimer().stats.checkpoint())
    }
}

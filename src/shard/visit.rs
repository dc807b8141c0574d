//! Locking a shard on the budget's business, in a way that keeps one cache's users' code from holding up
//! another cache, or maintenance.

use super::{LockedShard, Store};
use crate::lazyfree::caller;
use crate::sync::{Backoff, thread};
use crate::table::{KeyHash, Stored};
use std::time::Duration;

/// Far longer than we ourselves ever hold a lock.
const PATIENCE: Duration = Duration::from_millis(if cfg!(plimsoll_loom) { 4 } else { 1 });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visitor {
    /// A call on this cache, or on its whole budget. It waits for the lock.
    Owner,
    /// A write to another cache. It passes over a shard that stays locked, and runs no destructor.
    Guest,
    /// As a guest, but it counts as no use of the budget, and only one at a time runs the cache's hook.
    Maintenance,
    /// The last handle. It passes over a shard that stays locked, since a hook may be waiting for its thread.
    Closer,
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Runs `work` on a locked shard, unless the visitor passes over it.
    #[inline]
    pub(super) fn visit<R>(
        &self,
        index: usize,
        visitor: Visitor,
        work: impl FnOnce(&mut LockedShard<'_, K, V>) -> R,
    ) -> Option<R> {
        let _offloading = matches!(visitor, Visitor::Guest | Visitor::Maintenance).then(caller::Offloading::begin);
        let _turn = if visitor == Visitor::Maintenance { Some(self.maintenance_turn.try_lock()?) } else { None };
        let mut shard = if visitor == Visitor::Owner { self.lock(index) } else { self.lock_unless_held_up(index)? };
        if visitor == Visitor::Guest {
            self.activity.note_write();
        }
        Some(work(&mut shard))
    }

    /// Locks a key's shard for work that can be left undone, unless that would panic or take long.
    pub(crate) fn try_lock_home(&self, hash: KeyHash) -> Option<LockedShard<'_, K, V>> {
        (!caller::holds_lock_of(self.budget.id())).then(|| self.lock_unless_held_up(self.index_of(hash)))?
    }

    /// After one visitor has waited in vain, others try only once, until one succeeds.
    fn lock_unless_held_up(&self, index: usize) -> Option<LockedShard<'_, K, V>> {
        self.refuse_reentry();
        let (stats, mut backoff) = (&self.stats[index], Backoff::default());
        loop {
            if let Some(table) = self.shards[index].try_lock() {
                stats.is_held_up.publish(0);
                return Some(LockedShard { store: self, stats, table, is_unbalanced: false });
            }
            if stats.is_held_up.get() != 0 || backoff.has_lasted(PATIENCE) {
                stats.is_held_up.publish(1);
                return None;
            }
            thread::yield_now();
        }
    }
}

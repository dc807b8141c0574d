//! Emptying a store, and seeing what has left it through to being freed.

use super::{Change, LockedShard, Store, Visitor};
use crate::clock::DEAD;
use crate::lazyfree::{FreeStats, Job, Route, caller};
use crate::sync::Backoff;
use crate::table::{RemovalCause, Stored};
use std::sync::Arc;
use std::time::Duration;

/// The last handle waits this long for frees that make no progress. They may be waiting for its thread.
const LONGEST_CLOSE: Duration = Duration::from_secs(1);

/// The job of closing a store whose lock the last handle could not get.
struct Closing<K: Stored, V: Stored>(Arc<Store<K, V>>);

impl<K: Stored, V: Stored> Job for Closing<K, V> {
    fn run(self: Arc<Self>) {
        while !self.0.empty_for_good(Visitor::Owner) {}
    }
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Empties every shard in one step. `while_locked` runs when no write is in progress.
    pub(crate) fn clear(&self, while_locked: impl FnOnce()) {
        let mut shards: Vec<_> = (0..self.shard_count()).map(|index| self.lock(index)).collect();
        while_locked();
        // On a replica nothing expires until its primary says so.
        let now = if self.is_replica() { DEAD } else { self.budget.clock.nanos() };
        for shard in &mut shards {
            // Always by a worker unless a setting forbids it: only a walk could tell if a value is big.
            let route = self.route(RemovalCause::Cleared, true, shard.table.len() as u64);
            shard.clear(Some(now), route);
        }
        self.census.clear();
        self.tell_clear();
        self.announce(|| Change::Clear);
        // Nothing may be dropped while any of the locks is held, so free in a second pass.
        shards.iter_mut().for_each(|shard| shard.table.keep_on_unlock());
        drop(shards);
        self.collect(Visitor::Owner);
    }

    /// Moves every shard's retired items a step towards being freed. Says whether there may have been any.
    pub(super) fn collect(&self, visitor: Visitor) -> bool {
        let has_any = |index| self.visit(index, visitor, |shard| shard.table.flush_on_unlock()) != Some(false);
        (0..self.shard_count()).fold(false, |any, index| has_any(index) | any) | self.reclaimer().collect_spared()
    }

    /// Drops every entry, when the last handle has gone. The listener hears of none of them.
    pub(crate) fn close(self: &Arc<Self>) {
        self.tell_clear();
        let (reclaimer, workers, mut backoff) = (self.reclaimer(), &self.budget.workers, Backoff::default());
        let mut pause = || {
            backoff.note_progress(reclaimer.backlog.moves());
            backoff.pause_within(LONGEST_CLOSE)
        };
        while !self.empty_for_good(Visitor::Closer) {
            if !pause() {
                FreeStats::default().shield(|| drop(workers.send(Arc::new(Closing(self.clone())))));
                return workers.note_given_up();
            }
        }
        // Any other reference is a worker's, which would otherwise be left to drop the listener.
        let has_worker = || Arc::strong_count(reclaimer) > self.shard_count() + 1;
        let checkpoint = reclaimer.checkpoint();
        while !caller::is_serving() && (!reclaimer.has_passed(&checkpoint) || has_worker()) {
            if !pause() {
                return workers.note_given_up();
            }
        }
    }

    /// Says whether it has reached every shard, and left nothing in any.
    fn empty_for_good(&self, visitor: Visitor) -> bool {
        if !self.compactor.stop(visitor == Visitor::Owner) {
            return false;
        }
        self.reclaimer().grace.close();
        let clear = |shard: &mut LockedShard<'_, K, V>| {
            if shard.table.len() != 0 {
                // Maintenance is to return the pages.
                self.activity.note_write();
            }
            shard.clear(None, Route::Eager);
        };
        // Nobody can wait for one of these locks while holding another, so this is safe anywhere.
        caller::unlocked(|| {
            let reached = (0..self.shard_count()).filter_map(|index| self.visit(index, visitor, clear)).count();
            reached == self.shard_count() && !self.collect(visitor)
        })
    }

    /// Waits until what has been retired so far is freed, if this thread may wait.
    pub(super) fn finish_frees(&self) {
        let (reclaimer, mut backoff) = (self.reclaimer(), Backoff::default());
        // A clone runs under a pin with no mark on its thread.
        if !caller::may_wait() || reclaimer.grace.is_pinned_by_this_thread() {
            self.collect(Visitor::Owner);
            return;
        }
        for index in 0..self.shard_count() {
            self.lock(index).table.flush_on_unlock();
            let ticket = reclaimer.grace.seal();
            loop {
                let mut shard = self.lock(index);
                if !shard.table.has_batch_before(ticket) {
                    break;
                }
                shard.table.flush_on_unlock();
                drop(shard);
                if !reclaimer.grace.poll(ticket, true).is_ripe(ticket) {
                    backoff.pause();
                }
            }
        }
        // A batch may leave something for a reader, which then comes round again as a batch.
        let (ticket, mut checkpoint) = (reclaimer.grace.seal(), reclaimer.checkpoint());
        while !reclaimer.has_passed(&checkpoint) {
            backoff.pause();
        }
        while reclaimer.has_spared_before(ticket) && reclaimer.collect_spared() && reclaimer.has_spared_before(ticket) {
            backoff.pause();
        }
        checkpoint = reclaimer.checkpoint();
        while !reclaimer.has_passed(&checkpoint) {
            backoff.pause();
        }
    }
}

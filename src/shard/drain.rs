//! Emptying a store, and seeing what has left it through to being freed.

use super::{Change, Store, Visitor};
use crate::clock::DEAD;
use crate::lazyfree::{Route, caller};
use crate::sync::Backoff;
use crate::table::{RemovalCause, Stored};
use std::sync::Arc;
use std::time::Duration;

/// The last handle waits this long for frees that make no progress. They may be waiting for its thread.
const LONGEST_CLOSE: Duration = Duration::from_secs(1);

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
    pub(crate) fn close(&self) {
        let (reclaimer, mut backoff) = (self.reclaimer(), Backoff::default());
        let mut pause = || {
            backoff.note_progress(reclaimer.stats.steps.get());
            backoff.pause_within(LONGEST_CLOSE)
        };
        // Nobody can wait for one of these locks while holding another, so this is safe anywhere.
        caller::unlocked(|| {
            (0..self.shard_count()).for_each(|index| self.lock(index).clear(None, Route::Eager));
            // With no handle there are no readers, so this ends promptly.
            while self.collect(Visitor::Owner) && pause() {}
        });
        if caller::is_serving() {
            return;
        }
        // Any other reference is a worker's, which would otherwise be left to drop the listener.
        let has_worker = || Arc::strong_count(reclaimer) > self.shard_count() + 1;
        let mut checkpoint = reclaimer.checkpoint();
        loop {
            if reclaimer.has_passed(&checkpoint) && !has_worker() {
                if !reclaimer.collect_spared() && !has_worker() {
                    return;
                }
                checkpoint = reclaimer.checkpoint();
            }
            if !pause() {
                return;
            }
        }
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

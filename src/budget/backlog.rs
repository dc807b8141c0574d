//! Waiting for the backlog of frees, and helping it along. A write answers only for its own cache's part.

use super::roster::Roster;
use super::wait::{Manner, Wait};
use super::{Core, RejectReason};
use crate::lazyfree::caller;
use crate::ledger::{CacheBacklog, Permit};
use crate::shard::Member;
use crate::sync::Stopwatch;
use std::time::Duration;

/// What a write allows for a worker that it has started.
const THREAD_START: Duration = Duration::from_millis(50);

impl Core {
    /// Waits until `ready` gives something; that is told whether the write has priority. It gives `None`
    /// if only other caches' frees are in the way.
    ///
    /// After one caller has waited in vain, others give up at once until the backlog moves.
    pub(super) async fn await_backlog<T>(
        &self,
        roster: &Roster<'_>,
        wait: &mut Wait<'_>,
        mut ready: impl FnMut(bool) -> Option<T>,
    ) -> Result<Option<T>, RejectReason> {
        let (ledger, mut has_reinforced) = (&self.state.ledger, false);
        let ours = || roster.own_members().map(Member::backlog);
        let is_others_doing = || roster.has_others() && !ours().any(CacheBacklog::is_lagging);
        loop {
            if let Some(result) = ready(wait.has_priority()) {
                return Ok(Some(result));
            }
            let wait_for_others = is_others_doing().then(Stopwatch::start);
            if wait_for_others.is_some() {
                if ledger.backlog.is_held_up() || wait.manner == Manner::Refuse {
                    return Ok(None);
                }
                roster.collect();
            } else {
                roster.own_members().for_each(|member| _ = member.collect(roster.visitor_of(member)));
            }
            if let Some(result) = ready(wait.has_priority()) {
                return Ok(Some(result));
            }
            if wait.helps() && roster.own_members().any(Member::help) {
                continue;
            }
            if !is_others_doing() {
                let is_stalled = ours().any(CacheBacklog::is_stalled)
                    && ours().all(|backlog| backlog.is_stalled() || backlog.bytes() == 0);
                let (patience, proves_stall) = wait.patience_with_frees(is_stalled);
                // A listener or destructor that writes to another cache may be keeping that cache's worker.
                has_reinforced |= caller::is_serving() && self.state.workers.reinforce();
                let patience =
                    if has_reinforced && wait.manner != Manner::Refuse { patience.max(THREAD_START) } else { patience };
                // A caller that may not wait is kept no longer by progress.
                if proves_stall {
                    wait.seek_priority();
                    wait.backoff.note_progress(ours().map(CacheBacklog::moves).sum());
                }
                if wait.backoff.has_lasted(patience) {
                    ours().filter(|_| proves_stall).for_each(CacheBacklog::mark_stalled);
                    return Err(RejectReason::Backlog);
                }
            }
            wait.pause().await;
            if let Some(round) = wait_for_others {
                ledger.backlog.note_wait_for_others(round.elapsed());
            }
        }
    }

    /// A place in the backlog for a big value that was not stored, after a wait if there is a `wait`.
    pub(crate) async fn await_permit(
        &self,
        own: &dyn Member,
        bytes: u64,
        wait: Option<&mut Wait<'_>>,
    ) -> Option<Permit<'_>> {
        let permit = || self.state.ledger.backlog_permit(bytes, bytes);
        match wait {
            Some(wait) => self.await_backlog(&self.roster_with(own), wait, |_| permit()).await.ok().flatten(),
            None => permit(),
        }
    }
}

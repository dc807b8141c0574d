//! What a writer does for its budget every few kilobytes, once its write is stored and it holds no lock.
//!
//! At full speed a cache turns over within one maintenance cycle, so writers must themselves notice
//! that the process is growing, and slow that down.

use super::wait::Manner;
use super::{Core, tally};
use crate::heap::allocator;
use crate::lazyfree::caller;
use crate::shard::Member;
use std::sync::Arc;

/// The bytes that a thread writes between check-ins. Its stride is shorter near the resident limit, and in a crowd.
const LONGEST_STRIDE: u64 = 64 << 10;
const STRIDE_NEAR_LIMIT: u64 = 8 << 10;
const SHORTEST_STRIDE: u64 = 4 << 10;

impl Core {
    /// For a writer whose tally has run out, or whose admission made `ticks`.
    pub(crate) async fn check_in(self: &Arc<Self>, ticks: u64, own: &dyn Member, manner: Manner) {
        let (state, allocated, resident) = (&self.state, &self.governor.allocated, &self.governor.resident);
        let admitted = if ticks == 0 { 0 } else { state.lru_clock.bytes_in(ticks) };
        let written = tally::renew(|| self.start_stride()).unwrap_or(0);
        let may_wait = manner != Manner::Refuse && caller::may_wait();
        self.uncharged.observe(state.ledger.live().bytes);

        if ticks != 0 {
            allocated.ceiling.admit(admitted);
            if allocated.ceiling.is_due(0) {
                self.govern_allocated(0);
                self.wake_if_over();
            }
            state.recalibrate();
            self.cap_ages_if_due(own);
        }
        resident.ceiling.admit(admitted + written);
        if resident.ceiling.is_due(0) {
            self.govern_resident_if_still_due(may_wait);
            self.wake_if_over();
        }
        if !self.is_near_resident_limit() {
            return;
        }
        // Exchanging entries of one size for another takes new pages, so a cut cannot wait for maintenance.
        if resident.ceiling.is_cutting() && state.ledger.is_over_limit() && state.ledger.backlog_is_short() {
            self.shed(&self.roster_with(own));
        }
        if let Some(owed) = self.compaction.charge_writer(written, resident.latest.get()).filter(|_| may_wait) {
            let mut wait = self.wait(manner, None);
            while self.compaction.is_short_of(owed) && !wait.has_waited_longest() {
                wait.pause().await;
            }
        }
    }

    /// Empties this thread's cache if it is one of a crowd, and says how far it may then go.
    fn start_stride(&self) -> u64 {
        let in_crowd = self.bytes_between_flushes().inspect(|_| allocator::flush_thread_cache());
        let longest = if self.is_near_resident_limit() { STRIDE_NEAR_LIMIT } else { LONGEST_STRIDE };
        in_crowd.unwrap_or(longest).clamp(SHORTEST_STRIDE, longest)
    }
}

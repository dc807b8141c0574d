//! What a writer does for its budget every few kilobytes, once its write is stored and it holds no lock.
//!
//! At full speed a cache turns over within one maintenance cycle, so writers must themselves notice
//! that the process is growing, and slow that down.

use super::relief::Owed;
use super::wait::Manner;
use super::{Core, forecasting, tally};
use crate::heap::allocator;
use crate::lazyfree::caller;
use crate::shard::Member;
use std::sync::Arc;

/// The bytes that a thread writes between check-ins. Its stride is shorter near the resident limit, and in a crowd.
const LONGEST_STRIDE: u64 = 64 << 10;
const STRIDE_NEAR_LIMIT: u64 = 8 << 10;
const SHORTEST_STRIDE: u64 = 4 << 10;

/// What a writer is to wait for, if it may.
#[derive(Clone, Copy)]
pub(crate) struct Delay {
    /// A reading that another thread has begun. It may be returning pages, or have been preempted.
    for_reading: bool,
    for_relief: Option<Owed>,
}

impl Core {
    /// For a writer whose tally has run out, or whose admission made `ticks`.
    pub(crate) fn check_in(self: &Arc<Self>, ticks: u64, own: &dyn Member) -> Option<Delay> {
        let (state, allocated, resident) = (&self.state, &self.governor.allocated, &self.governor.resident);
        let admitted = if ticks == 0 { 0 } else { state.lru_clock.bytes_in(ticks) };
        let written = tally::renew(|written| self.start_stride(written)).unwrap_or(0);
        self.uncharged.observe(state.ledger.live().bytes);
        self.feed_forecast(forecasting::BATCH, || state.clock.nanos());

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
        let mut delay = Delay { for_reading: !self.take_reading_if_due(), for_relief: None };
        if self.is_near_resident_limit() {
            // Exchanging entries of one size for another takes new pages, so a cut cannot wait for maintenance.
            if resident.ceiling.is_cutting() && state.ledger.is_over_limit() && state.ledger.backlog_is_short() {
                self.shed(&self.roster_with(own));
            }
            delay.for_relief = self.compaction.charge_writer(written, resident.latest.get());
        }
        (delay.for_reading || delay.for_relief.is_some()).then_some(delay)
    }

    pub(crate) async fn wait_out(self: &Arc<Self>, mut delay: Delay, manner: Manner) {
        let mut wait = self.wait(manner, None);
        while manner != Manner::Refuse && caller::may_wait() && !wait.has_waited_longest() {
            delay.for_reading = delay.for_reading && !self.take_reading_if_due();
            if !delay.for_reading && !delay.for_relief.is_some_and(|owed| self.is_short_of(owed)) {
                break;
            }
            wait.pause_among(tally::writer_count()).await;
        }
    }

    /// Says whether none is due any more.
    fn take_reading_if_due(self: &Arc<Self>) -> bool {
        if !self.governor.resident.ceiling.is_due(0) {
            return true;
        }
        let is_taken = self.try_govern_resident(0);
        if is_taken {
            self.wake_if_over();
        }
        is_taken
    }

    /// Empties this thread's cache if it is one of a crowd, and says how far it may then go.
    fn start_stride(&self, written: u64) -> u64 {
        let in_crowd = self.bytes_between_flushes();
        if in_crowd.is_some_and(|between| tally::is_flush_due(written, between)) {
            allocator::flush_thread_cache();
        }
        let longest = if self.is_near_resident_limit() { STRIDE_NEAR_LIMIT } else { LONGEST_STRIDE };
        in_crowd.unwrap_or(longest).clamp(SHORTEST_STRIDE, longest)
    }
}

//! Waiting for the backlog of frees.

use super::roster::Roster;
use super::{Core, RejectReason};
use crate::lazyfree::caller;
use crate::ledger::Permit;
use crate::shard::Member;
use crate::sync::Backoff;
use std::time::Duration;

/// The longest that an insert waits for the backlog.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What a caller that may not wait allows for readers and writers that are just passing.
const BRIEF_WAIT: Duration = Duration::from_micros(200);

impl Core {
    /// Helps the backlog along until `ready` gives something. After one caller has waited in vain,
    /// others give up at once until the backlog moves.
    pub(super) fn await_backlog<T>(
        &self,
        roster: &Roster<'_>,
        backoff: &mut Backoff,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T, RejectReason> {
        let backlog = &self.state.ledger.backlog;
        loop {
            if let Some(result) = ready() {
                return Ok(result);
            }
            let waiting = backlog.bytes();
            roster.collect();
            if let Some(result) = ready() {
                return Ok(result);
            }
            let may_wait = caller::may_wait() && !backlog.is_stalled();
            if backlog.bytes() >= waiting && !backoff.pause_within(if may_wait { LONGEST_WAIT } else { BRIEF_WAIT }) {
                if may_wait {
                    backlog.mark_stalled();
                }
                return Err(RejectReason::Backlog);
            }
            if backlog.bytes() < waiting && backoff.has_lasted(LONGEST_WAIT) {
                return Err(RejectReason::Backlog);
            }
        }
    }

    /// Waits for the backlog to have a place for a big value that was not stored.
    pub(crate) fn await_permit(&self, own: &dyn Member, bytes: u64, may_wait: bool) -> Option<Permit<'_>> {
        let permit = || self.state.ledger.backlog_permit(bytes, bytes);
        if may_wait {
            self.await_backlog(&self.roster_with(own), &mut Backoff::default(), permit).ok()
        } else {
            permit()
        }
    }
}

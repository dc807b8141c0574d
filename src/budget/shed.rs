//! Bringing a budget that is over its limits back within them.

use super::pinned::Unpinned;
use super::roster::Roster;
use super::{Core, Manner, RejectReason};
use crate::ledger::Usage;
use crate::settings::Scope;
use crate::shard::{Spared, Visitor};
use crate::sync::block_on;

/// A budget over its limit sheds at most this much at a step.
const SHED_STEP: Usage = Usage { bytes: 128 << 10, entries: 1024 };

impl Core {
    /// Takes one bounded step towards the limits. Says whether it freed anything.
    pub(super) fn shed(&self, roster: &Roster<'_>) -> bool {
        let ledger = &self.state.ledger;
        self.recall_advances(roster, ledger.excess());
        let (excess, mut room) = (ledger.excess(), ledger.reservation());
        room.want(Usage { bytes: excess.bytes.min(SHED_STEP.bytes), entries: excess.entries.min(SHED_STEP.entries) });
        self.reclaim_expired(roster, &mut room, self.state.settings.scope() != Scope::AllKeys);
        if !self.evict(roster, None, &mut room, Spared { replaced: 0, claimed: true }) {
            self.recall_leftovers(roster);
        }
        room.held() != Usage::ZERO
    }
}

#[inline]
pub(super) fn make_room(core: &Core) -> Result<(), RejectReason> {
    let ledger = &core.state.ledger;
    if !ledger.is_over_limit() && ledger.backlog_is_short() { Ok(()) } else { evict_excess(core) }
}

#[cold]
fn evict_excess(core: &Core) -> Result<(), RejectReason> {
    let (state, roster) = (&core.state, core.roster(Visitor::Owner));
    let ledger = &state.ledger;
    block_on(
        core.await_backlog(&roster, &mut core.wait(Manner::Block, None), |_| ledger.backlog_admits(0, 0).then_some(())),
    )?;
    // Only the excess that we found, or busy writers could keep us here.
    let mut steps = 1 + ledger.excess().bytes / SHED_STEP.bytes + ledger.excess().entries / SHED_STEP.entries;
    while steps != 0 && ledger.is_over_limit() {
        if core.shed(&roster) {
            steps -= 1;
            continue;
        }
        // Other threads may hold room that they have freed and not yet released.
        let bound = roster.shards().filter(|shard| !shard.member.ignores_limit());
        let kept = core.beyond_eviction(bound.map(|shard| (shard, state.settings.scope())));
        if !kept.fits_in(ledger.limit()) {
            return Err(core.reason_for(kept.fits_in(core.own_limits())));
        }
        return match roster.has_pinning().then(|| core.find_unpinned(&roster, None, ledger.excess(), None)) {
            None | Some(Unpinned::Enough) => Ok(()),
            Some(Unpinned::Counted { kept: pinned, .. }) if (kept + pinned).fits_in(ledger.limit()) => Ok(()),
            Some(_) => Err(RejectReason::Pinned),
        };
    }
    Ok(())
}

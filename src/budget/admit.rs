//! Admitting a write that its shard could not settle alone: one that needs a wait, a permit, or
//! room from other shards.

use super::roster::{Roster, ShardRef};
use super::wait::LONGEST_WAIT;
use super::{Core, RejectReason};
use crate::ledger::{Permit, Reservation, Usage};
use crate::settings::Setting;
use crate::shard::{Member, Replaced, Spared};
use crate::sync::Backoff;

impl Core {
    /// With no lock held: refuses what cannot succeed, waits for the backlog, and evicts until `room`
    /// has what it wants. The entry is charged `charge`, and goes to shard `index` of `own`.
    ///
    /// The permit, if it needs one, is to be kept until it is stored.
    #[cold]
    pub(crate) fn admit(
        &self,
        own: &dyn Member,
        index: usize,
        charge: u64,
        replaces: Option<Replaced>,
        room: &mut Reservation<'_>,
        backoff: &mut Backoff,
    ) -> Result<Option<Permit<'_>>, RejectReason> {
        let (ledger, roster, home) = (&self.state.ledger, self.roster_with(own), ShardRef::new(own, index));
        let (needs_permit, displaced) = (ledger.needs_permit(charge), replaces.map_or(0, |old| old.charge));
        self.recall_advances(room.shortfall());

        let limited_by_process = self.governor.ceiling() < self.state.settings.get(Setting::MaxMemory);
        if needs_permit && limited_by_process && room.shortfall().bytes != 0 {
            // The last reading may have counted this very value as the host's.
            self.govern(charge);
        }
        self.check_feasible(&roster, home, charge, replaces, room)?;

        let admits = || ledger.backlog_admits(charge, displaced);
        if needs_permit && !admits() && room.shortfall() != Usage::ZERO {
            self.await_prompt_frees(&roster, backoff)?;
        } else {
            self.await_backlog(&roster, backoff, || admits().then_some(()))?;
        }

        let mut spared = Spared { replaced: replaces.map_or(0, |old| old.address), claimed: true };
        while !room.is_met() {
            // The room that we saw before may have been advanced since.
            self.recall_advances(room.shortfall());
            self.reclaim_expired(&roster, room, false);
            if self.evict(&roster, Some(home), room, spared) {
                break;
            }
            // Other writers hold the rest. Let go, so that one of us can take all it needs.
            room.release();
            self.recall_leftovers(&roster);
            self.check_feasible(&roster, home, charge, replaces, room)?;
            if !backoff.pause_within(LONGEST_WAIT) {
                return Err(RejectReason::Backlog);
            }
            if !std::mem::take(&mut spared.claimed) {
                // What the table needs may have changed as it emptied.
                break;
            }
        }

        // The reservation has put its need into the live bytes. The rest of the charge is the
        // displaced value's, which is about to join the backlog.
        let permit = || ledger.backlog_permit(displaced.min(charge), displaced);
        needs_permit.then(|| self.await_backlog(&roster, backoff, permit)).transpose()
    }

    /// For a value that can enter only when its victims have been freed: nobody is evicted until it
    /// is seen that they can be.
    fn await_prompt_frees(&self, roster: &Roster<'_>, backoff: &mut Backoff) -> Result<(), RejectReason> {
        let ledger = &self.state.ledger;
        let mut watches: Vec<_> = roster.members().map(Member::watch_readers).collect();
        if !ledger.backlog_is_short() {
            // The victims would queue behind these.
            watches.extend(roster.members().map(Member::watch_frees));
        }
        let is_clear = || ledger.backlog_admits(0, 0) && watches.iter().all(|left| left());
        self.await_backlog(roster, backoff, || is_clear().then_some(()))
    }

    /// Comes before any eviction, so that there is none while shards hold room ahead of need.
    pub(super) fn recall_advances(&self, shortfall: Usage) {
        if self.state.ledger.must_recall(shortfall) {
            self.recall_credit();
        }
    }

    /// For when there is nothing left to evict.
    pub(super) fn recall_leftovers(&self, roster: &Roster<'_>) {
        if roster.shards().any(|shard| shard.stats.credit_bytes.get() != 0) {
            self.recall_credit();
        }
    }

    /// The roster is taken inside the recall, so a cache that is not in it has yet to be advanced anything.
    fn recall_credit(&self) {
        self.state.ledger.recall(|| self.roster().members().for_each(Member::release_credit));
    }
}

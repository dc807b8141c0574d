//! Admitting a write that its shard could not settle alone: one that needs a wait, a permit, or
//! room from other shards.

use super::roster::{Roster, ShardRef};
use super::wait::{Manner, Wait};
use super::{Core, RejectReason};
use crate::ledger::{Permit, Reservation, Usage};
use crate::settings::Setting;
use crate::shard::{Member, Replaced, Spared};

impl Core {
    #[inline]
    pub(crate) fn wait<'a>(&'a self, manner: Manner, own: Option<&'a dyn Member>) -> Wait<'a> {
        Wait::new(manner, &self.maintenance, own.map(Member::backlog))
    }

    /// With no lock held: refuses what cannot succeed, waits for the backlog, and evicts until `room`
    /// has what it wants. The entry is charged `charge`, and goes to shard `index` of `own`.
    ///
    /// The permit, if it needs one, is to be kept until it is stored.
    pub(crate) async fn admit(
        &self,
        own: &dyn Member,
        index: usize,
        charge: u64,
        replaces: Option<Replaced>,
        room: &mut Reservation<'_>,
        wait: &mut Wait<'_>,
    ) -> Result<Option<Permit<'_>>, RejectReason> {
        let (ledger, roster, home) = (&self.state.ledger, self.roster_with(own), ShardRef::new(own, index));
        let (needs_permit, displaced) = (ledger.needs_permit(charge), replaces.map_or(0, |old| old.charge));
        self.recall_advances(&roster, room.shortfall());

        let limited_by_process = self.governor.ceiling() < self.state.settings.get(Setting::MaxMemory);
        if needs_permit && limited_by_process && room.shortfall().bytes != 0 {
            // The last reading may have counted this very value as the host's.
            self.govern(charge);
        } else if needs_permit && self.governor.resident.ceiling.is_due(charge) {
            // It may be more than there is room for, though the limit was far off.
            while !self.try_govern_resident(charge) && wait.manner != Manner::Refuse {
                wait.pause().await;
            }
        }
        self.check_feasible(&roster, home, charge, replaces, room)?;

        // A value whose victims would not fit in the backlog can enter only when they have been freed.
        // Nobody is evicted for it until it is seen that they can be.
        let (backlog, more) = (own.backlog(), charge.saturating_sub(room.held().bytes));
        let (moves, frees_them_itself) = (backlog.moves(), needs_permit && wait.helps() && !backlog.has_listener());
        let is_moving = || ledger.backlog_is_short() || !backlog.is_lagging() || backlog.moves() != moves;
        let may_evict =
            || room.shortfall() != Usage::ZERO && backlog.admits(0, 0) && (frees_them_itself || is_moving());
        let ready = |has_priority: bool| {
            let has_place = || backlog.admits(more, displaced) || needs_permit && may_evict();
            ((has_priority || !backlog.is_spoken_for()) && has_place()).then_some(())
        };
        let waited = self.await_backlog(&roster, wait, ready).await?;

        // Rather than evict in vain, wait for another cache's lock if the room is behind that.
        while needs_permit && roster.has_others() && self.is_locked_away(&roster, room.shortfall()) {
            if wait.backoff.has_lasted(wait.patience_with_writers()) {
                return Err(RejectReason::Backlog);
            }
            wait.pause().await;
        }

        let must_evict = room.shortfall() != Usage::ZERO;
        let mut spared = Spared { replaced: replaces.map_or(0, |old| old.address), claimed: true };
        if waited.is_none() && ledger.has_max_memory() {
            // What lagging caches have yet to free fills the free room, and evicting from them would free
            // nothing. So the entry takes the place of others, as far as there are any.
            room.without_free_room(|room| self.evict(&roster, Some(home), room, spared));
        }
        while !room.is_met() {
            // The room that we saw before may have been advanced since.
            self.recall_advances(&roster, room.shortfall());
            self.reclaim_expired(&roster, room, false);
            if self.evict(&roster, Some(home), room, spared) {
                break;
            }
            // Other writers hold the rest. Let go, so that one of us can take all it needs.
            room.release();
            self.recall_leftovers(&roster);
            self.check_feasible(&roster, home, charge, replaces, room)?;
            wait.backoff.note_progress(roster.members().map(|member| member.backlog().moves()).sum());
            if wait.backoff.has_lasted(wait.patience_with_writers()) {
                return Err(RejectReason::Backlog);
            }
            wait.pause().await;
            if !std::mem::take(&mut spared.claimed) {
                // What the table needs may have changed as it emptied.
                break;
            }
        }
        if !needs_permit || waited.is_none() {
            return Ok(None);
        }

        // The reservation has put its need into the live bytes. The rest of the charge is the
        // displaced value's, which is about to join the backlog.
        let permit = || ledger.backlog_permit(displaced.min(charge), displaced);
        match wait.manner {
            // It cannot wait for its victims to be freed, and a refusal now would have cost them.
            Manner::Refuse if must_evict => Ok(permit()),
            _ => self.await_backlog(&roster, wait, |_| permit()).await,
        }
    }

    /// Comes before any eviction, so that there is none while shards hold room ahead of need.
    pub(super) fn recall_advances(&self, roster: &Roster<'_>, shortfall: Usage) {
        if self.state.ledger.must_recall(shortfall) {
            self.recall_credit(roster);
        }
    }

    /// For when there is nothing left to evict.
    pub(super) fn recall_leftovers(&self, roster: &Roster<'_>) {
        if roster.shards().any(|shard| shard.stats.credit_bytes.get() != 0) {
            self.recall_credit(roster);
        }
    }

    /// The members are listed inside the recall, so a cache that is not among them has yet to be advanced anything.
    fn recall_credit(&self, roster: &Roster<'_>) {
        self.state.ledger.recall(|| {
            let members = self.members();
            members.caches.iter().fold(true, |all, member| member.release_credit(roster.visitor_of(&**member)) & all)
        });
    }
}

//! Knowing beforehand whether eviction could make room, so that a refusal costs nothing else.

use super::pinned::Unpinned;
use super::roster::{Roster, ShardRef};
use super::{Core, RejectReason};
use crate::ledger::{Reservation, Usage};
use crate::settings::Scope;
use crate::shard::{Replaced, Visitor, smallest_table_bytes};

impl Core {
    /// Refuses an entry of `charge` that no amount of eviction could make room for.
    pub(super) fn check_feasible(
        &self,
        roster: &Roster<'_>,
        home: ShardRef<'_>,
        charge: u64,
        replaces: Option<Replaced>,
        room: &mut Reservation<'_>,
    ) -> Result<(), RejectReason> {
        let state = &self.state;
        let max = self.own_limits();
        let alone = Usage::entry(charge + smallest_table_bytes() + state.fixed_bytes.get());
        if !alone.fits_in(max) {
            return Err(RejectReason::TooLarge);
        }
        let scope = state.settings.scope();
        let scope_of = |shard: &ShardRef<'_>| if shard.member.ignores_limit() { Scope::Nothing } else { scope };
        let growth = room.need().bytes.saturating_sub(charge);
        // What the ledger would hold with the entry stored and everything possible evicted.
        let least_beside = |pinned: Usage, keeps_home: bool| {
            let kept = pinned + self.beyond_eviction(roster.shards().map(|shard| (shard, scope_of(&shard))));
            let keeps_table = keeps_home || home.stats.beyond_eviction(scope).entries != 0;
            let table = if keeps_table { growth } else { smallest_table_bytes() };
            let replaced = replaces.filter(|old| !scope.covers(old.is_volatile));
            (kept + Usage::entry(charge + table)).beyond(replaced.map_or(Usage::ZERO, |old| Usage::entry(old.charge)))
        };
        let least = || least_beside(Usage::ZERO, false);
        // The first few shards nearly always have enough, which spares us a look at them all.
        let is_amply_stocked = |room: &Reservation<'_>| {
            let after = state.ledger.live() + Usage::entry(charge + growth + smallest_table_bytes());
            let mut lacking = after.beyond(room.held()).beyond(state.ledger.limit());
            let others = roster.shards_from(self.chooser.coldest.get() as usize).map(|(_, shard)| shard);
            std::iter::once(home).chain(others.filter(|shard| !shard.is(&home))).any(|shard| {
                lacking = lacking.beyond(shard.stats.usage().beyond(shard.stats.beyond_eviction(scope_of(&shard))));
                lacking == Usage::ZERO
            })
        };
        let is_feasible = |room: &Reservation<'_>| {
            let limit = state.ledger.limit();
            let is_plain = alone.fits_in(limit) && (room.shortfall() == Usage::ZERO || is_amply_stocked(room));
            is_plain || least().fits_in(limit)
        };
        if !is_feasible(room) {
            self.reclaim_expired(roster, room, true);
            if !is_feasible(room) && least().fits_in(max) {
                self.govern(charge);
            }
            if !is_feasible(room) {
                return Err(self.reason_for(least().fits_in(max)));
            }
        }
        if !roster.has_pinning() || room.shortfall() == Usage::ZERO {
            return Ok(());
        }
        let has_room = match self.find_unpinned(roster, Some(home), room.shortfall(), replaces) {
            Unpinned::Enough => true,
            Unpinned::Counted { kept, keeps_home } => least_beside(kept, keeps_home).fits_in(state.ledger.limit()),
            Unpinned::NoneInSight => {
                self.reclaim_expired(roster, room, true);
                room.is_met()
            }
        };
        if has_room { Ok(()) } else { Err(RejectReason::Pinned) }
    }

    /// Whether a shortfall can be met only from other caches' shards that stay locked.
    pub(super) fn is_locked_away(&self, roster: &Roster<'_>, mut lacking: Usage) -> bool {
        let (scope, mut has_met_a_lock) = (self.state.settings.scope(), false);
        let own = roster
            .own_members()
            .flat_map(|own| (0..own.shard_stats().len()).map(move |index| ShardRef::new(own, index)));
        let others = roster.shards_from(self.chooser.coldest.get() as usize).map(|(_, shard)| shard);
        for shard in own.chain(others.filter(|shard| roster.visitor_of(shard.member) == Visitor::Guest)) {
            let evictable = shard.stats.usage().beyond(shard.stats.beyond_eviction(scope));
            if lacking == Usage::ZERO {
                break;
            }
            if evictable == Usage::ZERO || shard.member.ignores_limit() {
                continue;
            }
            if roster.visitor_of(shard.member) == Visitor::Owner || shard.member.is_open_to_guests(shard.index) {
                lacking = lacking.beyond(evictable);
            } else {
                has_met_a_lock = true;
            }
        }
        has_met_a_lock && lacking != Usage::ZERO
    }

    pub(super) fn reason_for(&self, is_within_own_limits: bool) -> RejectReason {
        match self.state.settings.scope() {
            _ if is_within_own_limits => RejectReason::ProcessLimit,
            Scope::Nothing => RejectReason::NoEviction,
            Scope::Volatile => RejectReason::NoVolatileKeys,
            Scope::AllKeys => RejectReason::TooLarge,
        }
    }

    /// What the ledger would hold if all were evicted that can be, in each shard by its own scope.
    pub(super) fn beyond_eviction<'a>(&self, shards: impl Iterator<Item = (ShardRef<'a>, Scope)>) -> Usage {
        let fixed = Usage::bytes(self.state.fixed_bytes.get());
        shards.fold(fixed, |sum, (shard, scope)| sum + shard.stats.beyond_eviction(scope))
    }
}

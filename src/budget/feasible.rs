//! Knowing beforehand whether eviction could make room, so that a refusal costs nothing else.

use super::roster::{Roster, ShardRef};
use super::{Core, RejectReason, Request};
use crate::ledger::Usage;
use crate::settings::Scope;
use crate::shard::Demand;
use crate::table::smallest_table_bytes;

impl Core {
    /// Refuses a request that no amount of eviction could meet.
    pub(super) fn check_feasible(
        &self,
        roster: &Roster<'_>,
        home: ShardRef<'_>,
        request: &Request,
        demand: &mut Demand<'_, '_>,
    ) -> Result<(), RejectReason> {
        let state = &self.state;
        let max = self.own_limits();
        let alone = Usage::entry(request.charge + smallest_table_bytes() + state.fixed_bytes.get());
        if !alone.fits_in(max) {
            return Err(RejectReason::TooLarge);
        }
        let scope = state.settings.scope();
        // What the ledger would hold with the entry stored and everything possible evicted.
        let least = || {
            let scope_of = |shard: &ShardRef<'_>| if shard.member.ignores_limit() { Scope::Nothing } else { scope };
            let kept = self.beyond_eviction(roster.shards().map(|shard| (shard, scope_of(&shard))));
            let table =
                if home.stats.beyond_eviction(scope).entries == 0 { smallest_table_bytes() } else { request.growth };
            let replaced = request.replaces.filter(|old| !scope.covers(old.is_volatile()));
            (kept + Usage::entry(request.charge + table))
                .beyond(replaced.map_or(Usage::ZERO, |old| Usage::entry(old.charge)))
        };
        let is_feasible = |demand: &Demand<'_, '_>| {
            let limit = state.ledger.limit();
            let fits_now = alone.fits_in(limit) && demand.room.shortfall(demand.need) == Usage::ZERO;
            fits_now || least().fits_in(limit)
        };
        if is_feasible(demand) {
            return Ok(());
        }
        self.reclaim_expired(roster, demand, true);
        if !is_feasible(demand) && least().fits_in(max) {
            self.govern(request.charge);
        }
        if is_feasible(demand) { Ok(()) } else { Err(self.reason_for(least().fits_in(max))) }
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

//! Admission: getting a new entry its room in the ledger and its leave from the backlog.
//!
//! Most inserts are settled under their own shard's lock. The rest unlock, prepare, and try again.

use super::roster::ShardRef;
use super::victim::Outcome;
use super::wait::LONGEST_WAIT;
use super::{Core, RejectReason};
use crate::ledger::{Permit, Reservation, Usage};
use crate::settings::Setting;
use crate::shard::{Demand, Found, LockedShard, Member};
use crate::sync::Backoff;
use crate::table::Stored;

/// What storing one entry takes, as seen under its shard's lock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) shard: usize,
    pub(crate) charge: u64,
    /// The bytes by which the table must grow.
    pub(crate) growth: u64,
    pub(crate) replaces: Option<Found>,
}

impl Request {
    #[inline]
    fn need(&self) -> Usage {
        Usage::entry(self.charge + self.growth)
            .beyond(self.replaces.map_or(Usage::ZERO, |old| Usage::entry(old.charge)))
    }

    #[inline]
    fn demand<'r, 'a>(&self, room: &'r mut Reservation<'a>) -> Demand<'r, 'a> {
        Demand { room, need: self.need(), spare: self.replaces.map_or(0, |old| old.address), is_desperate: false }
    }
}

/// One insert's progress towards being admitted.
pub(crate) struct Admission<'a> {
    core: &'a Core,
    pub(crate) room: Reservation<'a>,
    /// Present once the slow path has been taken.
    prepared: Option<Prepared<'a>>,
}

struct Prepared<'a> {
    is_home_cold: Option<bool>,
    _hold: Option<Permit<'a>>,
    backoff: Backoff,
}

impl<'a> Admission<'a> {
    #[inline]
    pub(crate) fn new(core: &'a Core) -> Self {
        Self { core, room: core.state.ledger.reservation(), prepared: None }
    }

    #[inline]
    pub(crate) fn overdraw(&mut self, request: &Request) {
        self.room.overdraw(request.need());
    }

    /// Reserves the room if that takes no waiting and no other shard.
    #[inline(always)]
    pub(crate) fn try_locked<K: Stored, V: Stored>(
        &mut self,
        writer: &mut LockedShard<'_, K, V>,
        request: &Request,
    ) -> bool {
        let ledger = &self.core.state.ledger;
        if let Some(prepared) = &mut self.prepared {
            if let Some(is_home_cold) = prepared.is_home_cold.take() {
                writer.set_trusted(is_home_cold);
            }
            return self.room.cover(request.need());
        }
        let passes = ledger.lets_through(request.charge);
        let mut demand = request.demand(&mut self.room);
        passes && (demand.is_met() || writer.evict_on_trust(&mut demand))
    }

    /// With no lock held: refuses what cannot succeed, waits for the backlog, and evicts.
    #[cold]
    pub(crate) fn prepare(&mut self, own: &dyn Member, request: &Request) -> Result<(), RejectReason> {
        let (core, ledger) = (self.core, &self.core.state.ledger);
        let roster = core.roster_with(own);
        let home = ShardRef::new(own, request.shard);
        let mut backoff = self.prepared.take().map(|earlier| earlier.backoff).unwrap_or_default();
        let mut demand = request.demand(&mut self.room);
        let (charge, displaced) = (request.charge, request.replaces.map_or(0, |old| old.charge));
        let needs_permit = ledger.needs_permit(charge);

        let limited_by_process = core.governor.ceiling() < core.state.settings.get(Setting::MaxMemory);
        if needs_permit && limited_by_process && demand.room.shortfall(demand.need).bytes != 0 {
            // The last reading may have counted this very value as the host's.
            core.govern(charge);
        }
        core.check_feasible(&roster, home, request, &mut demand)?;

        let admits = || ledger.backlog_admits(charge, displaced);
        if needs_permit && !admits() && demand.room.shortfall(demand.need) != Usage::ZERO {
            // It can enter only when its victims have been freed. Evict nobody unless that can happen.
            let mut watches: Vec<_> = roster.members().map(Member::watch_readers).collect();
            if !ledger.backlog_is_short() {
                // The victims would queue behind these.
                watches.extend(roster.members().map(Member::watch_frees));
            }
            core.await_backlog(&roster, &mut backoff, || {
                (ledger.backlog_admits(0, 0) && watches.iter().all(|left| left())).then_some(())
            })?;
        } else {
            core.await_backlog(&roster, &mut backoff, || admits().then_some(()))?;
        }

        let mut is_home_cold = None;
        while !demand.is_met() {
            core.reclaim_expired(&roster, &mut demand, false);
            if demand.is_met() {
                break;
            }
            match core.evict(&roster, Some(home), &mut demand) {
                Outcome::Met { is_home_cold: is_cold } => is_home_cold = Some(is_cold),
                Outcome::Exhausted => {
                    // Other writers hold the rest. Let go, so that one of us can take all it needs.
                    demand.room.release();
                    core.check_feasible(&roster, home, request, &mut demand)?;
                    if !backoff.pause_within(LONGEST_WAIT) {
                        return Err(RejectReason::Backlog);
                    }
                    if std::mem::replace(&mut demand.is_desperate, true) {
                        // What the table needs may have changed as it emptied.
                        break;
                    }
                }
            }
        }

        // The reservation has put `need` into the live bytes. The rest of the charge is the
        // displaced value's, which is about to join the backlog.
        let hold = needs_permit
            .then(|| {
                core.await_backlog(&roster, &mut backoff, || ledger.backlog_permit(displaced.min(charge), displaced))
            })
            .transpose()?;
        self.prepared = Some(Prepared { is_home_cold, _hold: hold, backoff });
        Ok(())
    }
}

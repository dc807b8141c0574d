//! Admission: getting a new entry its room in the ledger and its leave from the backlog.
//!
//! Most inserts are settled under their own shard's lock. The rest unlock, prepare, and try again.

use super::roster::{Roster, Seat};
use super::victim::Outcome;
use super::{Core, RejectReason};
use crate::lazyfree::caller;
use crate::ledger::{Hold, Reservation, Usage};
use crate::settings::{Scope, Setting};
use crate::shard::{Demand, Found, Member, Writer};
use crate::sync::Patience;
use crate::table::{Stored, smallest_table_bytes};
use std::time::Duration;

/// The longest that an insert waits for the backlog.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What a caller that may not wait allows for readers and writers that are just passing.
const BRIEF_WAIT: Duration = Duration::from_micros(200);

/// A budget over its limit sheds at most this much at a step.
const SHED_STEP: Usage = Usage { bytes: 128 << 10, entries: 1024 };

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
    _hold: Option<Hold<'a>>,
    patience: Patience,
}

impl<'a> Admission<'a> {
    #[inline]
    pub(crate) fn new(core: &'a Core) -> Self {
        Self { core, room: core.context.ledger.reservation(), prepared: None }
    }

    #[inline]
    pub(crate) fn overdraw(&mut self, request: &Request) {
        self.room.overdraw(request.need());
    }

    /// Reserves the room if that takes no waiting and no other shard.
    #[inline(always)]
    pub(crate) fn try_locked<K: Stored, V: Stored>(
        &mut self,
        writer: &mut Writer<'_, K, V>,
        request: &Request,
    ) -> bool {
        let ledger = &self.core.context.ledger;
        if let Some(prepared) = &mut self.prepared {
            if let Some(is_home_cold) = prepared.is_home_cold.take() {
                writer.set_trusted(is_home_cold);
            }
            return self.room.cover(request.need());
        }
        let passes = !ledger.is_large(request.charge)
            && Usage::entry(request.charge).fits_in(ledger.limit())
            && (ledger.backlog_is_short() || ledger.backlog_admits(request.charge, 0));
        let mut demand = request.demand(&mut self.room);
        passes && (demand.is_met() || writer.evict_on_trust(&mut demand))
    }

    /// With no lock held: refuses what cannot succeed, waits for the backlog, and evicts.
    #[cold]
    pub(crate) fn prepare(&mut self, own: &dyn Member, request: &Request) -> Result<(), RejectReason> {
        let (core, ledger) = (self.core, &self.core.context.ledger);
        let roster = core.roster_with(own);
        let home = Seat::new(own, request.shard);
        let mut patience = self.prepared.take().map(|earlier| earlier.patience).unwrap_or_default();
        let mut demand = request.demand(&mut self.room);
        let (charge, displaced) = (request.charge, request.replaces.map_or(0, |old| old.charge));
        let is_large = ledger.is_large(charge);

        let limited_by_process = core.governor.ceiling() < core.context.settings.get(Setting::MaxMemory);
        if is_large && limited_by_process && demand.room.shortfall(demand.need).bytes != 0 {
            // The last reading may have counted this very value as the host's.
            core.govern(charge);
        }
        core.check_feasible(&roster, home, request, &mut demand)?;

        let admits = || ledger.backlog_admits(charge, displaced);
        if is_large && !admits() && demand.room.shortfall(demand.need) != Usage::ZERO {
            // It can enter only when its victims have been freed. Evict nobody unless that can happen.
            let mut watches: Vec<_> = roster.members().map(Member::watch_readers).collect();
            if !ledger.backlog_is_short() {
                // The victims would queue behind these.
                watches.extend(roster.members().map(Member::watch_frees));
            }
            core.await_backlog(&roster, &mut patience, || {
                (ledger.backlog_admits(0, 0) && watches.iter().all(|left| left())).then_some(())
            })?;
        } else {
            core.await_backlog(&roster, &mut patience, || admits().then_some(()))?;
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
                    if !patience.pause_within(LONGEST_WAIT) {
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
        let hold = is_large
            .then(|| {
                core.await_backlog(&roster, &mut patience, || ledger.hold_backlog(displaced.min(charge), displaced))
            })
            .transpose()?;
        self.prepared = Some(Prepared { is_home_cold, _hold: hold, patience });
        Ok(())
    }
}

impl Core {
    /// Refuses a request that no amount of eviction could meet.
    fn check_feasible(
        &self,
        roster: &Roster<'_>,
        home: Seat<'_>,
        request: &Request,
        demand: &mut Demand<'_, '_>,
    ) -> Result<(), RejectReason> {
        let context = &self.context;
        let max = Usage {
            bytes: context.settings.get(Setting::MaxMemory),
            entries: context.settings.get(Setting::MaxEntries),
        };
        let alone = Usage::entry(request.charge + smallest_table_bytes() + context.fixed_bytes.get());
        if !alone.fits_in(max) {
            return Err(RejectReason::TooLarge);
        }
        let scope = context.settings.scope();
        // What the ledger would hold with the entry stored and everything possible evicted.
        let least = || {
            let kept = roster.seats().map(|seat| {
                seat.gauges.beyond_eviction(if seat.member.ignores_limit() { Scope::Nothing } else { scope })
            });
            let kept = kept.fold(Usage::bytes(context.fixed_bytes.get()), |sum, kept| sum + kept);
            let table =
                if home.gauges.beyond_eviction(scope).entries == 0 { smallest_table_bytes() } else { request.growth };
            let replaced = request.replaces.filter(|old| !scope.covers(old.is_volatile()));
            (kept + Usage::entry(request.charge + table))
                .beyond(replaced.map_or(Usage::ZERO, |old| Usage::entry(old.charge)))
        };
        let is_feasible = |demand: &Demand<'_, '_>| {
            let limit = context.ledger.limit();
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

    fn reason_for(&self, is_within_own_limits: bool) -> RejectReason {
        match self.context.settings.scope() {
            _ if is_within_own_limits => RejectReason::ProcessLimit,
            Scope::Nothing => RejectReason::NoEviction,
            Scope::Volatile => RejectReason::NoVolatileKeys,
            Scope::AllKeys => RejectReason::TooLarge,
        }
    }

    /// Helps the backlog along until `ready` gives something. After one caller has waited in vain,
    /// others give up at once until the backlog moves.
    fn await_backlog<T>(
        &self,
        roster: &Roster<'_>,
        patience: &mut Patience,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T, RejectReason> {
        let backlog = &self.context.ledger.backlog;
        loop {
            if let Some(result) = ready() {
                return Ok(result);
            }
            let waiting = backlog.bytes();
            roster.collect();
            if let Some(result) = ready() {
                return Ok(result);
            }
            let may_wait = caller::is_free() && !backlog.is_stalled();
            if backlog.bytes() >= waiting && !patience.pause_within(if may_wait { LONGEST_WAIT } else { BRIEF_WAIT }) {
                if may_wait {
                    backlog.mark_stalled();
                }
                return Err(RejectReason::Backlog);
            }
            if backlog.bytes() < waiting && patience.has_lasted(LONGEST_WAIT) {
                return Err(RejectReason::Backlog);
            }
        }
    }

    /// Waits for the backlog to have a place for a big value that was not stored.
    pub(crate) fn await_place(&self, own: &dyn Member, bytes: u64, may_wait: bool) -> Option<Hold<'_>> {
        let hold = || self.context.ledger.hold_backlog(bytes, bytes);
        if may_wait { self.await_backlog(&self.roster_with(own), &mut Patience::default(), hold).ok() } else { hold() }
    }

    /// Takes one bounded step towards the limits. Says whether it freed anything.
    pub(super) fn shed(&self, roster: &Roster<'_>) -> bool {
        let excess = self.context.ledger.excess();
        let need = Usage { bytes: excess.bytes.min(SHED_STEP.bytes), entries: excess.entries.min(SHED_STEP.entries) };
        let mut room = self.context.ledger.reservation();
        let mut demand = Demand { room: &mut room, need, spare: 0, is_desperate: false };
        self.reclaim_expired(roster, &mut demand, self.context.settings.scope() != Scope::AllKeys);
        self.evict(roster, None, &mut demand);
        room.held() != Usage::ZERO
    }
}

#[inline]
pub(super) fn make_room(core: &Core) -> Result<(), RejectReason> {
    let ledger = &core.context.ledger;
    if ledger.excess() == Usage::ZERO && ledger.backlog_is_short() { Ok(()) } else { evict_excess(core) }
}

#[cold]
fn evict_excess(core: &Core) -> Result<(), RejectReason> {
    let (context, roster) = (&core.context, core.roster());
    let ledger = &context.ledger;
    let mut patience = Patience::default();
    core.await_backlog(&roster, &mut patience, || ledger.backlog_admits(0, 0).then_some(()))?;
    // Only the excess that we found, or busy writers could keep us here.
    let mut steps = 1 + ledger.excess().bytes / SHED_STEP.bytes + ledger.excess().entries / SHED_STEP.entries;
    while steps != 0 && ledger.excess() != Usage::ZERO {
        if core.shed(&roster) {
            steps -= 1;
            continue;
        }
        // Other threads may hold room that they have freed and not yet released.
        let kept = roster
            .seats()
            .filter(|seat| !seat.member.ignores_limit())
            .map(|seat| seat.gauges.beyond_eviction(context.settings.scope()));
        let kept = kept.fold(Usage::bytes(context.fixed_bytes.get()), |sum, kept| sum + kept);
        if kept.fits_in(ledger.limit()) {
            break;
        }
        let max = Usage {
            bytes: context.settings.get(Setting::MaxMemory),
            entries: context.settings.get(Setting::MaxEntries),
        };
        return Err(core.reason_for(kept.fits_in(max)));
    }
    Ok(())
}

//! Removing expired entries across a budget: in the background, and ahead of eviction.

use super::Core;
use super::roster::{Roster, Seat};
use crate::clock::Nanos;
use crate::settings::Setting;
use crate::shard::{Demand, Sweep};
use crate::sync::{Gauge, thread};
use crate::table::NEVER;
use std::time::{Duration, Instant};

/// A sweep is worth its cost if it finds one expired entry in this many.
const FAIR_YIELD: usize = 16;

/// Writers may make this many poor sweeps, and then go without for a pause: under steady expiry
/// nearly every segment has one entry due, and they would sweep a whole one for each insert.
const POOR_SWEEPS: u64 = 32;
const PAUSE: Nanos = 20_000_000;

#[derive(Default)]
pub(super) struct Rationing {
    poor_sweeps: Gauge,
    resume_at: Gauge,
    /// The shard that the background cycle goes on from.
    next_seat: Gauge,
}

fn may_expire(seat: &Seat<'_>) -> bool {
    !seat.member.is_replica()
}

impl Core {
    /// Meets what it can of a demand from expired entries. With `instead_of_refusing` it looks
    /// whatever the hints and rations say.
    pub(super) fn reclaim_expired(&self, roster: &Roster<'_>, demand: &mut Demand<'_, '_>, instead_of_refusing: bool) {
        let (context, rationing) = (&self.context, &self.rationing);
        if !instead_of_refusing && context.next_due.get() == NEVER {
            return;
        }
        let now = context.clock.nanos();
        if !instead_of_refusing && now < rationing.resume_at.get() {
            return context.next_due.raise_to(rationing.resume_at.get());
        }
        let mut empty_sweeps = 0;
        for seat in roster.seats().filter(may_expire) {
            while seat.gauges.earliest.get() <= now {
                if demand.is_met() || empty_sweeps > POOR_SWEEPS {
                    return;
                }
                let Some(sweep) = seat.member.sweep(seat.index, now, demand.room) else { break };
                empty_sweeps += u64::from(sweep.expired == 0);
                if !instead_of_refusing
                    && sweep.expired * FAIR_YIELD < sweep.visited
                    && rationing.poor_sweeps.add(1) >= POOR_SWEEPS
                {
                    rationing.poor_sweeps.set(0);
                    rationing.resume_at.set(now + PAUSE);
                    return context.next_due.set(now + PAUSE);
                }
            }
        }
        self.refresh_next_due(roster);
    }

    fn refresh_next_due(&self, roster: &Roster<'_>) {
        let earliest = roster.seats().filter(may_expire).map(|seat| seat.gauges.earliest.get()).min();
        self.context.next_due.publish(earliest.unwrap_or(NEVER));
    }

    /// Redis's active cycle. `period` is the time between cycles, or `None` to finish the job.
    ///
    /// It may take a quarter of the period while it finds many expired entries, and a tenth of that
    /// otherwise. `active-expire-effort` raises the first and lowers what counts as many.
    pub(super) fn expire_due(&self, roster: &Roster<'_>, period: Option<Duration>) {
        let context = &self.context;
        let effort = context.settings.get(Setting::ExpireEffort) as u32 - 1;
        let (now, started) = (context.clock.nanos(), Instant::now());
        let mut total = Sweep::default();
        let is_out_of_time = |total: Sweep| {
            let finds_many = total.expired * 100 > total.visited * (10 - effort as usize);
            period.is_some_and(|period| {
                started.elapsed() > period * (25 + 2 * effort) / if finds_many { 100 } else { 1000 }
            })
        };
        // One segment from each shard in turn, so that no writer waits for long.
        let mut found_any = true;
        while std::mem::take(&mut found_any) {
            for (number, seat) in roster.seats_from(self.rationing.next_seat.get() as usize) {
                if seat.gauges.earliest.get() > now || !may_expire(&seat) {
                    continue;
                }
                if total.visited != 0 && is_out_of_time(total) {
                    return self.rationing.next_seat.set(number as u64);
                }
                if let Some(sweep) = seat.member.sweep(seat.index, now, &mut context.ledger.reservation()) {
                    total = Sweep { visited: total.visited + sweep.visited, expired: total.expired + sweep.expired };
                    found_any = true;
                }
            }
            if found_any {
                thread::yield_now();
            }
        }
        self.refresh_next_due(roster);
    }
}

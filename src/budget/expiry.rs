//! Removing expired entries across a budget: in the background, and ahead of eviction.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::clock::{NEVER, Nanos};
use crate::settings::Setting;
use crate::shard::{Demand, Sweep};
use crate::sync::{RelaxedU64, thread};
use std::time::{Duration, Instant};

/// A sweep is worth its cost if it finds one expired entry in this many.
const FAIR_YIELD: usize = 16;

/// Writers may make this many poor sweeps, and then go without for a pause: under steady expiry
/// nearly every segment has one entry due, and they would sweep a whole one for each insert.
const POOR_SWEEPS: u64 = 32;
const PAUSE: Nanos = 20_000_000;

#[derive(Default)]
pub(super) struct Rationing {
    poor_sweeps: RelaxedU64,
    resume_at: RelaxedU64,
    /// The shard that the background cycle goes on from.
    next_shard: RelaxedU64,
}

fn may_expire(shard: &ShardRef<'_>) -> bool {
    !shard.member.is_replica()
}

impl Core {
    /// Meets what it can of a demand from expired entries. With `instead_of_refusing` it looks
    /// whatever the hints and rations say.
    pub(super) fn reclaim_expired(&self, roster: &Roster<'_>, demand: &mut Demand<'_, '_>, instead_of_refusing: bool) {
        let (state, rationing) = (&self.state, &self.rationing);
        if !instead_of_refusing && state.next_due.get() == NEVER {
            return;
        }
        let now = state.clock.nanos();
        if !instead_of_refusing && now < rationing.resume_at.get() {
            return state.next_due.raise_to(rationing.resume_at.get());
        }
        let mut empty_sweeps = 0;
        for shard in roster.shards().filter(may_expire) {
            while shard.stats.earliest.get() <= now {
                if demand.is_met() || empty_sweeps > POOR_SWEEPS {
                    return;
                }
                let Some(sweep) = shard.member.sweep(shard.index, now, demand.room) else { break };
                empty_sweeps += u64::from(sweep.expired == 0);
                if !instead_of_refusing
                    && sweep.expired * FAIR_YIELD < sweep.visited
                    && rationing.poor_sweeps.add(1) >= POOR_SWEEPS
                {
                    rationing.poor_sweeps.set(0);
                    rationing.resume_at.set(now + PAUSE);
                    return state.next_due.set(now + PAUSE);
                }
            }
        }
        self.refresh_next_due(roster);
    }

    fn refresh_next_due(&self, roster: &Roster<'_>) {
        let earliest = roster.shards().filter(may_expire).map(|shard| shard.stats.earliest.get()).min();
        self.state.next_due.publish(earliest.unwrap_or(NEVER));
    }

    /// Redis's active cycle. `period` is the time between cycles, or `None` to finish the job.
    ///
    /// It may take a quarter of the period while it finds many expired entries, and a tenth of that
    /// otherwise. `active-expire-effort` raises the first and lowers what counts as many.
    pub(super) fn expire_due(&self, roster: &Roster<'_>, period: Option<Duration>) {
        let state = &self.state;
        let effort = state.settings.get(Setting::ExpireEffort) as u32 - 1;
        let (now, started) = (state.clock.nanos(), Instant::now());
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
            for (number, shard) in roster.shards_from(self.rationing.next_shard.get() as usize) {
                if shard.stats.earliest.get() > now || !may_expire(&shard) {
                    continue;
                }
                if total.visited != 0 && is_out_of_time(total) {
                    return self.rationing.next_shard.set(number as u64);
                }
                if let Some(sweep) = shard.member.sweep(shard.index, now, &mut state.ledger.reservation()) {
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

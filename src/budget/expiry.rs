//! Removing expired entries across a budget: in the background, and ahead of eviction.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::clock::{NEVER, Nanos};
use crate::ledger::Reservation;
use crate::settings::Setting;
use crate::shard::Sweep;
use crate::sync::{RelaxedU64, thread};
use std::time::{Duration, Instant};

/// A sweep is worth its cost if it finds one expired entry in this many.
const FAIR_YIELD: usize = 16;

/// Writers may make this many poor sweeps, and then go without for a pause: under steady expiry
/// nearly every segment has one entry due, and they would sweep a whole one for each insert.
const POOR_SWEEPS: u64 = 32;
const PAUSE: Nanos = 20_000_000;

/// Looking at this many shards costs about as much as a poor sweep, and counts as one.
const SHARDS_PER_POOR_SWEEP: usize = 300;

#[derive(Default)]
pub(super) struct Rationing {
    poor_sweeps: RelaxedU64,
    resume_at: RelaxedU64,
    /// The shard that writers go on from.
    last_swept: RelaxedU64,
    /// The shard that the background cycle goes on from.
    next_shard: RelaxedU64,
}

fn may_expire(shard: &ShardRef<'_>) -> bool {
    !shard.member.is_replica()
}

impl Core {
    /// Gets what it can of `room` from expired entries. With `instead_of_refusing` it looks whatever
    /// the hints and rations say.
    pub(super) fn reclaim_expired(&self, roster: &Roster<'_>, room: &mut Reservation<'_>, instead_of_refusing: bool) {
        let (state, rationing) = (&self.state, &self.rationing);
        if !instead_of_refusing && state.next_due.get() == NEVER {
            return;
        }
        let now = state.clock.nanos();
        if !instead_of_refusing && now < state.next_due.get().max(rationing.resume_at.get()) {
            return state.next_due.raise_to(rationing.resume_at.get());
        }
        let is_ration_spent = || {
            let is_spent = !instead_of_refusing && rationing.poor_sweeps.add(1) >= POOR_SWEEPS;
            if is_spent {
                rationing.poor_sweeps.set(0);
                rationing.resume_at.set(now + PAUSE);
                state.next_due.set(now + PAUSE);
            }
            is_spent
        };
        let mut empty_sweeps = 0;
        for ((number, shard), seen) in roster.shards_from(rationing.last_swept.get() as usize).zip(1usize..) {
            while shard.stats.earliest.get() <= now && may_expire(&shard) {
                rationing.last_swept.publish(number as u64);
                if room.is_met() || empty_sweeps > POOR_SWEEPS {
                    return;
                }
                let Some(sweep) = shard.member.sweep(roster.visit_to(shard), now, room) else { break };
                empty_sweeps += u64::from(sweep.expired == 0);
                if sweep.expired * FAIR_YIELD < sweep.visited && is_ration_spent() {
                    return;
                }
            }
            if seen.is_multiple_of(SHARDS_PER_POOR_SWEEP) && is_ration_spent() {
                return rationing.last_swept.set(number as u64);
            }
        }
        self.refresh_next_due(roster);
    }

    pub(super) fn refresh_next_due(&self, roster: &Roster<'_>) -> Nanos {
        let earliest =
            roster.shards().filter(may_expire).map(|shard| shard.stats.earliest.get()).min().unwrap_or(NEVER);
        self.state.next_due.publish(earliest);
        earliest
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
                if let Some(sweep) = shard.member.sweep(roster.visit_to(shard), now, &mut state.ledger.reservation()) {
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

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;
    use crate::{Cache, Clock};

    /// While anything seems due, every evicting insert in the budget takes the slow path.
    #[test]
    fn nothing_is_due_after_a_sweep_of_shards_that_nobody_writes() {
        let clock = Clock::manual();
        let cache = Cache::builder().clock(clock.clone()).build().unwrap();
        (0..10_000u64).for_each(|key| cache.insert(key, key).unwrap());
        (0..100).for_each(|key| cache.insert_with_ttl(key, key, Duration::from_secs(1)).unwrap());
        clock.advance(Duration::from_secs(1));
        cache.settle();
        assert_eq!((cache.len(), cache.budget().core().state.next_due.get()), (9_900, NEVER));
    }
}

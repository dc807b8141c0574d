//! One round of a budget's maintenance, by the timer or by `settle`.

use super::governor::Reading;
use super::page_return::PageReturn;
use super::roster::Roster;
use super::{Core, allocated, forecasting};
use crate::clock::NEVER;
use crate::lazyfree::caller;
use crate::settings::Setting;
use crate::shard::{Member, Visitor};
use std::time::{Duration, Instant};

/// How soon a budget that is over its limit has another turn, and how long a turn may take.
const URGENT_GAP: Duration = Duration::from_micros(500);
const URGENT_TURN: Duration = Duration::from_millis(4);

/// `settle` gives up on listeners that keep making more work after this many rounds.
const SETTLE_ROUNDS: usize = 256;

/// Likewise on other threads that keep opening gaps.
const DEFRAGMENTING_ROUNDS: usize = 8;

/// A far deadline is approached in steps of this.
const LONGEST_REST: Duration = Duration::from_secs(3600);

/// What lasts from one cycle to the next. It is never locked while a shard is visited.
#[derive(Default)]
pub(super) struct Routine {
    last_expiry: Option<Instant>,
    pages: PageReturn,
    /// The backlog's moves at the last urgent turn, and the gap that followed it.
    last_urgent: (u64, Duration),
}

/// When a budget needs its next cycle.
#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    After(Duration),
    /// When it is used, an entry is due or the process nears its limit.
    Rest {
        until_expiry: Option<Duration>,
    },
    /// When it is used.
    RestEmpty,
}

impl Core {
    pub(super) fn period(&self) -> Duration {
        Duration::from_secs(1) / self.state.settings.get(Setting::Hz) as u32
    }

    /// A reading comes with the budget's live bytes just before it.
    pub(super) fn maintain(&self, roster: &Roster<'_>, reading: Option<(u64, Reading)>) -> Next {
        let (state, ledger, period) = (&self.state, &self.state.ledger, self.period());
        let was_used = state.activity.doze();
        roster.members().for_each(Member::alert_readers);

        state.observe_time(state.clock.nanos(), None);
        state.recalibrate();
        self.follow_clock(roster);
        self.cap_ages(roster);
        reading.inspect(|&(live, reading)| self.steer(live, reading));
        self.uncharged.observe(ledger.live().bytes);
        let last_expiry = self.routine.lock().last_expiry.filter(|last| last.elapsed() < period / 10 * 9);
        let last_expiry = last_expiry.unwrap_or_else(|| {
            let now = *self.routine.lock().last_expiry.insert(Instant::now());
            self.expire_due(roster, Some(period));
            reading
                .and_then(|(_, reading)| reading.allocated)
                .inspect(|it| self.defragment(roster, it.heap, Some(period)));
            now
        });
        let is_urgent = self.shed_for_a_turn(roster);
        let had_garbage = roster.collect();
        let is_forecast_busy = self.feed_forecast(1, || state.clock.nanos()) >= forecasting::BATCH;

        let waiting: u64 = roster.members().map(Member::pending_bytes).sum();
        let is_returning_pages = self.routine.lock().pages.observe(ledger.live().bytes + waiting, ledger.peak_bytes());
        let until_next = period.saturating_sub(last_expiry.elapsed()).max(URGENT_GAP);
        let is_empty = ledger.live().entries == 0;
        let is_pressed = reading.is_some_and(|(_, reading)| reading.is_near(self.process_limits()))
            || self.compaction.is_under_way();
        // Nothing says when a pinned or locked entry is let go.
        let awaits_release = ledger.is_over_limit() && roster.members().any(Member::may_withhold);
        let is_busy =
            was_used || awaits_release || had_garbage || waiting != 0 || is_returning_pages || is_pressed && !is_empty;
        if is_urgent || is_busy || !state.activity.rest(is_empty) {
            let gap = if is_forecast_busy { until_next.min(forecasting::BUSY_GAP) } else { until_next };
            return Next::After(if is_urgent { self.urgent_gap(roster).min(gap) } else { gap });
        }
        if is_empty {
            return Next::RestEmpty;
        }
        let due = Some(self.refresh_next_due(roster)).filter(|&due| due != NEVER);
        let until =
            |due: u64| Duration::from_nanos(due.saturating_sub(state.clock.nanos())).clamp(until_next, LONGEST_REST);
        Next::Rest { until_expiry: due.map(until) }
    }

    fn follow_clock(&self, roster: &Roster<'_>) {
        let times_set = self.state.clock.times_set();
        roster.members().for_each(|member| member.follow_clock(roster.visitor_of(member), times_set));
    }

    /// It doubles while nothing is freed, so that a stuck listener does not keep us spinning.
    fn urgent_gap(&self, roster: &Roster<'_>) -> Duration {
        let moves = roster.members().map(|member| member.backlog().moves()).sum();
        let (last_moves, gap) = &mut self.routine.lock().last_urgent;
        let has_moved = std::mem::replace(last_moves, moves) != moves;
        *gap = if has_moved { URGENT_GAP } else { (2 * *gap).clamp(URGENT_GAP, Duration::from_secs(1)) };
        *gap
    }

    /// Says whether the budget needs another turn soon.
    fn shed_for_a_turn(&self, roster: &Roster<'_>) -> bool {
        let (ledger, started, mut has_shed) = (&self.state.ledger, Instant::now(), false);
        while ledger.is_over_limit() {
            // Shedding pauses for the backlog, or writers would have to wait for what it evicts.
            if !ledger.backlog_is_short() || started.elapsed() > URGENT_TURN {
                return true;
            }
            if !self.shed(roster) {
                break;
            }
            has_shed = true;
        }
        // The governor must measure the effect, and may cut again.
        has_shed
    }

    /// Does all the maintenance that is due, and waits for frees and listeners.
    pub(crate) fn settle(&self) {
        let (state, roster) = (&self.state, self.roster(Visitor::Owner));
        let ledger = &state.ledger;
        state.observe_time(state.clock.nanos(), None);
        state.lru_clock.tick();
        self.follow_clock(&roster);
        self.cap_ages(&roster);
        self.expire_due(&roster, None);
        self.feed_forecast(1, || state.clock.nanos());
        // A listener's own writes leave more to do, but so would other threads' for ever.
        let mut quiet_rounds_left = 3;
        self.compaction.reset();
        for round in 0..SETTLE_ROUNDS {
            roster.members().for_each(|member| member.finish_frees());
            if caller::may_wait() {
                crate::heap::allocator::flush_thread_cache();
            }
            let orders = self.compaction.orders_made();
            self.govern_allocated(0);
            self.governor.resident.lose_patience();
            self.govern_resident_now();
            if state.settings.is_on(Setting::ActiveDefrag) && round < DEFRAGMENTING_ROUNDS {
                allocated::measure().inspect(|reading| self.defragment(&roster, reading.heap, None));
            }
            let mut has_worked = self.compaction.finish() && self.compaction.orders_made() != orders;
            while ledger.is_over_limit() && self.shed(&roster) {
                has_worked = true;
            }
            if !has_worked {
                quiet_rounds_left -= 1;
                if quiet_rounds_left == 0 || !roster.collect() && ledger.backlog.bytes() == 0 {
                    break;
                }
            }
        }
        roster.members().for_each(|member| member.finish_frees());
        state.recalibrate();
        self.uncharged.observe(ledger.live().bytes);
    }
}

#[cfg(plimsoll_loom)]
impl super::Budget {
    /// Runs a cycle as the maintenance thread would. Says whether it asked for no other until the next use.
    pub fn run_cycle(&self) -> bool {
        let next = self.core().maintain(&self.core().roster(Visitor::Maintenance), None);
        matches!(next, Next::RestEmpty | Next::Rest { until_expiry: None })
    }

    /// Whether it rests still, so that no use has woken maintenance.
    pub fn is_resting(&self) -> bool {
        self.core().state.activity.is_resting()
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;
    use crate::{Cache, Clock};

    #[test]
    fn a_budget_rests_after_a_cycle_with_no_use_and_until_an_entry_is_due() {
        let cache = Cache::builder().clock(Clock::manual()).build().unwrap();
        let core = cache.budget().core();
        let rest = || match core.maintain(&core.roster(Visitor::Maintenance), None) {
            Next::After(_) => None,
            Next::Rest { until_expiry } => Some(until_expiry),
            Next::RestEmpty => Some(Some(Duration::MAX)),
        };
        assert_eq!([rest(), rest()], [None, Some(Some(Duration::MAX))]);
        cache.insert(0_u64, 0_u64).unwrap();
        assert_eq!([rest(), rest()], [None, Some(None)]);
        cache.get(&0);
        assert_eq!([rest(), rest()], [None, Some(None)]);
        cache.expire(&0, Duration::from_secs(60));
        assert_eq!([rest(), rest()], [None, Some(Some(Duration::from_secs(60)))]);
    }
}

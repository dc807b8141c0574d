//! One round of a budget's maintenance, by the timer or by `settle`.

use super::Core;
use super::page_return::PageReturn;
use crate::lazyfree::caller;
use crate::settings::Setting;
use std::time::{Duration, Instant};

/// How soon a budget that is over its limit has another turn, and how long a turn may take.
const URGENT_GAP: Duration = Duration::from_micros(500);
const URGENT_TURN: Duration = Duration::from_millis(4);

/// `settle` gives up on listeners that keep making more work after this many rounds.
const SETTLE_ROUNDS: usize = 256;

#[derive(Default)]
pub(super) struct Routine {
    last_expiry: Option<Instant>,
    pages: PageReturn,
}

impl Core {
    /// Returns the time until the next round, or `None` if there is nothing to do until a write.
    /// `reading` is the governor's, which budgets share: our live bytes, and the process's.
    pub(super) fn maintain(&self, reading: Option<(u64, u64)>) -> Option<Duration> {
        let (state, roster) = (&self.state, self.roster());
        let ledger = &state.ledger;
        let period = Duration::from_secs(1) / state.settings.get(Setting::Hz) as u32;
        let mut routine = self.routine.lock();

        state.clock.renew_horizon();
        state.observe_time(state.clock.nanos(), None);
        state.recalibrate();
        self.cap_ages(&roster);
        if let Some((live, allocated)) = reading {
            self.steer(live, allocated);
        }
        if routine.last_expiry.is_none_or(|last| last.elapsed() >= period / 10 * 9) {
            routine.last_expiry = Some(Instant::now());
            self.expire_due(&roster, Some(period));
        }

        // Shedding pauses for the backlog, or writers would have to wait for what it evicts.
        let (started, mut is_urgent) = (Instant::now(), false);
        while ledger.is_over_limit() {
            if !ledger.backlog_is_short() || started.elapsed() > URGENT_TURN {
                is_urgent = !ledger.backlog.is_stalled();
                break;
            }
            if !self.shed(&roster) {
                break;
            }
            // The governor must measure the effect, and may cut again.
            is_urgent = true;
        }
        let had_garbage = roster.collect();
        if ledger.backlog.bytes() == 0 {
            ledger.backlog.mark_moved();
        }

        let is_returning_pages =
            routine.pages.observe(ledger.live().bytes + ledger.backlog.bytes(), ledger.peak_bytes());
        let is_idle = ledger.live().entries == 0 && ledger.backlog.bytes() == 0 && !had_garbage && !is_returning_pages;
        let until_expiry = period.saturating_sub(routine.last_expiry.map_or(period, |last| last.elapsed()));
        if is_urgent { Some(URGENT_GAP) } else { (!is_idle).then_some(until_expiry.max(URGENT_GAP)) }
    }

    /// Does all the maintenance that is due, and waits for frees and listeners.
    pub(crate) fn settle(&self) {
        let (state, roster) = (&self.state, self.roster());
        let ledger = &state.ledger;
        state.observe_time(state.clock.nanos(), None);
        state.lru_clock.tick();
        self.cap_ages(&roster);
        self.expire_due(&roster, None);
        // A listener's own writes leave more to do, but so would other threads' for ever.
        let mut quiet_rounds_left = 3;
        for _ in 0..SETTLE_ROUNDS {
            roster.members().for_each(|member| member.finish_frees());
            if caller::may_wait() {
                crate::heap::allocator::flush_thread_cache();
            }
            self.govern(0);
            let mut has_shed = false;
            while ledger.is_over_limit() && self.shed(&roster) {
                has_shed = true;
            }
            if !has_shed {
                quiet_rounds_left -= 1;
                if quiet_rounds_left == 0 || !roster.collect() && ledger.backlog.bytes() == 0 {
                    break;
                }
            }
        }
        roster.members().for_each(|member| member.finish_frees());
        state.recalibrate();
    }
}

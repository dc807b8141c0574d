//! *Relief*: a [pass](super::pass) of compaction for the resident limit. It runs flat out, it evicts what it cannot
//! move, and writers keep pace with it.

use super::Core;
use super::ceiling::share;
use super::compaction::{Compaction, Order, Purpose};
use super::pass::{Brief, FULL, LARGEST_MOVE, Outcome};
use crate::heap::allocator;
use crate::settings::{Scope, Setting};
use std::time::{Duration, Instant};

/// It goes for an eighth of the limit, at fills up to three quarters. Where gaps are only a guess, it goes up to
/// a half, and only once the budget has lost a quarter of the most that it held.
const WANTED: f64 = 1.0 / 8.0;
const LOWEST_THRESHOLD: usize = FULL / 4;
const HIGHEST_THRESHOLD: usize = FULL * 3 / 4;
const HIGHEST_GUESSED_THRESHOLD: usize = FULL / 2;
const SQUEEZED: f64 = 0.75;

/// It does nothing for less than a tenth of the live bytes. Ordinary churn leaves as much, and would bring it back.
const LIVE_PER_LEAST_GAIN: u64 = 10;
const LIMIT_PER_LEAST_GAIN: u64 = 1024;

/// Meanwhile writers may take the process up to this share of the limit, and always by the second.
const HIGHEST: f64 = 0.99;
const LEAST_HEADROOM: f64 = 0.02;

/// Past their headroom they slow down further, by up to this factor.
const HIGHEST_PRICE: f64 = 4.0;

/// In a shared budget, a step that takes this long may be in another cache's code, and writers stop waiting for it.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_millis(10);

/// Relief that gained nothing rests until this part of the limit has been written, or a second has passed. Both
/// double with each pass in a row that was in vain. Cuts open new gaps, so losing the same part ends a rest too.
const LIMIT_PER_REST: u64 = 32;
const FEWEST_BYTES_PER_REST: u64 = 64 << 10;
const REST: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 7;

/// Writers may raise the `resident` bytes of the start by `headroom`, evenly over the pass.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    limit: u64,
    resident: u64,
    headroom: u64,
    /// The share of the pass that the last of them had to wait for.
    owed: f64,
}

/// How far one pass is to get before a writer goes on.
#[derive(Clone, Copy)]
pub(super) struct Owed {
    order: u64,
    progress: f64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Rest {
    /// Reaching any of these three ends it.
    time: Option<Instant>,
    written: u64,
    live: u64,
    doublings: u32,
}

impl Compaction {
    /// Counts bytes that were written near the limit. If the process is ahead of relief, it gives what
    /// the writer is to wait for.
    ///
    /// Each writer then pays for its own bytes and no more, so that a rise which is the host program's
    /// doing slows writers and does not stop them.
    pub(super) fn charge_writer(&self, bytes: u64, resident: u64) -> Option<Owed> {
        self.written.add(bytes);
        let mut state = self.is_relieving().then(|| self.state())?;
        let order = state.orders_made;
        let Order { purpose: Purpose::Relief(pace), pass, .. } = state.order.as_mut()? else { return None };
        let used = resident.saturating_sub(pace.resident) as f64 / pace.headroom as f64;
        (used > pass.progress()).then(|| {
            let price = used.powi(2).clamp(1.0, HIGHEST_PRICE);
            pace.owed = pace.owed.max(pass.progress()) + price * bytes as f64 / pace.headroom as f64;
            Owed { order, progress: pace.owed }
        })
    }
}

impl Core {
    pub(super) fn is_short_of(&self, owed: Owed) -> bool {
        let state = self.compaction.state();
        let is_held_up = |order: &Order| {
            order.is_stalled() || self.state.ledger.is_shared() && order.last_step.elapsed() >= PATIENCE_WITH_OTHERS
        };
        state.orders_made == owed.order
            && state.order.as_ref().is_some_and(|order| order.pass.progress() < owed.progress && !is_held_up(order))
    }

    /// Orders relief, unless it is under way or resting. Says whether it can be counted on.
    pub(super) fn relieve(&self, resident: u64, limit: u64) -> bool {
        let (compaction, settings, ledger) = (&self.compaction, &self.state.settings, &self.state.ledger);
        let (mut state, least_headroom) = (compaction.state(), share(limit, LEAST_HEADROOM).max(1));
        if let Some(order @ Order { purpose: Purpose::Relief(pace), .. }) = &state.order {
            return !order.is_stalled() && resident <= pace.resident + pace.headroom + least_headroom;
        }
        let (live, rest, is_guess) = (ledger.live(), state.rest, !allocator::is_jemalloc());
        let is_resting = rest.time.is_some_and(|end| Instant::now() < end)
            && compaction.written.get() < rest.written
            && live.bytes > rest.live;
        let brief = Brief {
            may_move: settings.is_on(Setting::ActiveDefrag),
            may_evict: settings.scope() != Scope::Nothing,
            thresholds: LOWEST_THRESHOLD..=if is_guess { HIGHEST_GUESSED_THRESHOLD } else { HIGHEST_THRESHOLD },
            wanted: resident.saturating_sub(limit) + share(limit, WANTED),
            least: (live.bytes / LIVE_PER_LEAST_GAIN).max(limit / LIMIT_PER_LEAST_GAIN),
            largest_move: LARGEST_MOVE.min(share(limit, LEAST_HEADROOM) / 2),
            heap_to_map: is_guess.then_some(resident),
        };
        if is_guess && live.bytes > share(ledger.peak_bytes(), SQUEEZED) {
            state.rest = Rest::default();
            return false;
        }
        if is_resting
            || live.entries == 0
            || live.bytes < limit / LIMIT_PER_LEAST_GAIN
            || !(brief.may_move || brief.may_evict)
        {
            return false;
        }
        let headroom = share(limit, HIGHEST).saturating_sub(resident).max(least_headroom);
        compaction.place(&mut state, Some((Purpose::Relief(Pace { limit, resident, headroom, owed: 0.0 }), brief)));
        self.carry_out(&mut state)
    }

    pub(super) fn rest_after(&self, last: Rest, pace: Pace, outcome: Outcome) -> Rest {
        let doublings = match outcome {
            // There may be more to gain at a higher threshold.
            Outcome::ClosedGaps => return Rest::default(),
            Outcome::NotWorthIt => last.doublings,
            Outcome::InVain => (last.doublings + 1).min(MOST_DOUBLINGS),
        };
        let part = (pace.limit / LIMIT_PER_REST).max(FEWEST_BYTES_PER_REST);
        Rest {
            time: Some(Instant::now() + REST * (1 << doublings)),
            written: self.compaction.written.get() + (part << doublings),
            live: self.state.ledger.live().bytes.saturating_sub(part),
            doublings,
        }
    }
}

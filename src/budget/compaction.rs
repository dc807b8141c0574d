//! When a budget has a [pass](super::pass) of compaction, and the worker's job that runs it.
//!
//! A pass has one of two purposes. *Relief* is for the resident limit: it runs flat out, evicts what it cannot move,
//! and writers keep pace with it. [*Defragmentation*](super::defrag) only moves, within a share of the processor.
//!
//! No loom model orders a pass, so this uses std directly.

use super::Core;
use super::ceiling::share;
use super::pass::{Brief, FULL, Pass};
use crate::heap::allocator::{self, Uncached};
use crate::lazyfree::{Job, caller};
use crate::settings::{Scope, Setting};
use crate::shard::{Member, Visitor};
use crate::sync::{Backoff, RelaxedU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The job makes way for others this often.
const TURN: Duration = Duration::from_millis(1);

/// A pass that takes no step for this long is in users' code, or waits for frees that are. Nobody counts on it then.
const STALL: Duration = Duration::from_millis(250);

/// Relief evicts at fills up to three quarters, for an eighth of the limit. It does nothing for less than
/// a twenty-fourth of the live bytes, since ordinary churn leaves as much and would bring it back.
const RELIEF_THRESHOLDS: std::ops::RangeInclusive<usize> = FULL / 4..=FULL * 3 / 4;
const WANTED: f64 = 1.0 / 8.0;
const LIVE_PER_LEAST_GAIN: u64 = 24;
const LIMIT_PER_LEAST_GAIN: u64 = 1024;

/// During relief, writers may take the process up to this share of the limit, and always by the second.
const HIGHEST_DURING_RELIEF: f64 = 1.01;
const LEAST_HEADROOM: f64 = 0.02;

/// Relief is not tried again before this part of the limit has been written, or a second has passed.
/// Both double with each pass in a row that closes no gaps.
const LIMIT_PER_REST: u64 = 32;
const REST: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 7;

#[derive(Default)]
pub(super) struct Compaction {
    /// It is never held while a pass takes a step.
    state: Mutex<State>,
    /// The bytes written near the resident limit.
    written: RelaxedU64,
    /// Whether the order is for relief. Written under the lock.
    is_relieving: RelaxedU64,
}

#[derive(Default)]
struct State {
    order: Option<Order>,
    orders_made: u64,
    has_job: bool,
    /// The time, and the count of bytes written, either of which ends the rest after relief.
    rest: Option<(Instant, u64)>,
    fruitless: u32,
}

#[derive(Clone)]
struct Order {
    purpose: Purpose,
    brief: Brief,
    /// `None` until it has been planned.
    pass: Option<Pass>,
    last_step: Instant,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// The resident and written bytes at its start, and by how much writers may raise either.
    Relief {
        limit: u64,
        resident: u64,
        written: u64,
        headroom: u64,
    },
    Defragmentation {
        time_left: Duration,
    },
}

impl Order {
    fn is_stalled(&self) -> bool {
        self.last_step.elapsed() >= STALL
    }

    fn has_time(&self) -> bool {
        !matches!(self.purpose, Purpose::Defragmentation { time_left: Duration::ZERO })
    }
}

impl State {
    fn place(&mut self, purpose: Purpose, brief: Brief) {
        self.order = Some(Order { purpose, brief, pass: None, last_step: Instant::now() });
        self.orders_made += 1;
    }
}

impl Compaction {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_relieving(&self) -> bool {
        self.is_relieving.get() != 0
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.state().order.is_some()
    }

    pub(super) fn count_written(&self, bytes: u64) {
        self.written.add(bytes);
    }

    /// Whether writers are ahead of relief. They are not while they leave resident memory as it was, nor while
    /// they have written too little to explain its rise.
    pub(super) fn holds_back(&self, resident_now: u64) -> bool {
        let is_ahead = |order: &Order| {
            let Purpose::Relief { resident, written, headroom, .. } = order.purpose else { return false };
            let earned = share(headroom, 0.25 + 0.75 * order.pass.as_ref().map_or(0.0, Pass::progress));
            resident_now > resident + earned && self.written.get() > written + earned && !order.is_stalled()
        };
        self.is_relieving() && self.state().order.as_ref().is_some_and(is_ahead)
    }

    /// Calls off any pass, and lets the next begin at once.
    pub(super) fn reset(&self) {
        let mut state = self.state();
        (state.order, state.rest, state.fruitless) = (None, None, 0);
        state.orders_made += 1;
        self.is_relieving.set(0);
    }

    /// Waits for the pass, unless it stalls. Says whether one ended.
    pub(super) fn finish(&self) -> bool {
        let (mut backoff, number) = (Backoff::default(), self.state().orders_made);
        let is_running = || {
            let state = self.state();
            state.orders_made == number && state.order.as_ref().is_some_and(|order| !order.is_stalled())
        };
        let was_running = caller::may_wait() && is_running();
        while was_running && is_running() {
            backoff.pause();
        }
        was_running
    }
}

impl Core {
    /// Orders relief, unless it is under way or resting. Says whether it can be counted on.
    pub(super) fn relieve(&self, resident_now: u64, limit: u64) -> bool {
        let (compaction, settings) = (&self.compaction, &self.state.settings);
        let (mut state, written) = (compaction.state(), compaction.written.get());
        if let Some(order @ Order { purpose: Purpose::Relief { resident, headroom, .. }, .. }) = &state.order {
            return !order.is_stalled() && resident_now <= resident + headroom + share(limit, LEAST_HEADROOM);
        }
        let live = self.state.ledger.live();
        let brief = Brief {
            may_move: settings.is_on(Setting::ActiveDefrag),
            may_evict: settings.scope() != Scope::Nothing,
            thresholds: RELIEF_THRESHOLDS,
            wanted: resident_now.saturating_sub(limit) + share(limit, WANTED),
            least: (live.bytes / LIVE_PER_LEAST_GAIN).max(limit / LIMIT_PER_LEAST_GAIN),
        };
        let is_resting = state.rest.is_some_and(|(until, up_to)| Instant::now() < until && written < up_to);
        if is_resting || live.entries == 0 || !(brief.may_move || brief.may_evict) || !allocator::is_jemalloc() {
            return false;
        }
        let headroom =
            share(limit, HIGHEST_DURING_RELIEF).saturating_sub(resident_now).max(share(limit, LEAST_HEADROOM));
        state.place(Purpose::Relief { limit, resident: resident_now, written, headroom }, brief);
        compaction.is_relieving.set(1);
        self.send_job(&mut state)
    }

    /// Lets defragmentation run for `time` more. With a brief, it begins if it is not under way.
    pub(super) fn defragment_for(&self, time: Duration, brief: Option<Brief>) {
        let (mut state, purpose) = (self.compaction.state(), Purpose::Defragmentation { time_left: time });
        let has_job = state.has_job;
        match (&mut state.order, brief) {
            (Some(Order { purpose: Purpose::Relief { .. }, .. }), _) | (None, None) => return,
            (Some(order), _) if has_job => order.purpose = purpose,
            (Some(order), _) => (order.purpose, order.last_step) = (purpose, Instant::now()),
            (None, Some(brief)) => state.place(purpose, brief),
        }
        self.send_job(&mut state);
    }

    /// If the system refuses a thread, the order is dropped.
    fn send_job(&self, state: &mut State) -> bool {
        let send = |core| self.state.workers.send(Arc::new(Turn(core))).is_ok();
        state.has_job = state.has_job || self.this.upgrade().is_some_and(send);
        if !state.has_job {
            state.order = None;
            self.compaction.is_relieving.set(0);
        }
        state.has_job
    }

    /// Plans the pass or takes it further. Says whether there is more to do.
    fn take_turn(&self, order: &mut Order, seed: u64, time: Duration) -> bool {
        let (Some(allocator), roster, started) = (Uncached::begin(), self.roster(Visitor::Guest), Instant::now())
        else {
            return false;
        };
        let Some(pass) = &mut order.pass else {
            order.pass = Pass::plan(order.brief.clone(), &roster, &allocator, seed);
            order.last_step = Instant::now();
            return order.pass.is_some();
        };
        // What this thread frees goes straight back to its slab.
        let free_a_batch = || roster.members().any(Member::help);
        while !pass.is_over(&roster) && started.elapsed() < time {
            if self.state.ledger.backlog_is_short() {
                pass.step(&roster, &allocator);
                order.last_step = Instant::now();
            } else if !free_a_batch() {
                std::thread::sleep(TURN / 4);
                break;
            }
        }
        if pass.is_over(&roster) {
            roster.collect();
        }
        while started.elapsed() < 4 * time && free_a_batch() {}
        !pass.is_over(&roster) && !order.is_stalled()
    }

    fn conclude(&self, order: &Order) -> impl FnOnce(&mut State) {
        let is_complete = order.pass.as_ref().is_none_or(|pass| !pass.has_skipped) && !order.is_stalled();
        let has_closed_gaps = order.pass.as_ref().map(Pass::has_closed_gaps);
        if has_closed_gaps.is_some() {
            crate::heap::return_pages();
        }
        if matches!(order.purpose, Purpose::Defragmentation { .. }) && is_complete {
            self.defrag.note_outcome(has_closed_gaps, self.state.ledger.live().bytes);
        }
        move |state| {
            if let Purpose::Relief { limit, .. } = order.purpose {
                state.fruitless =
                    has_closed_gaps.map_or(state.fruitless, |has| if has { 0 } else { state.fruitless + 1 });
                let (times, written) = (1 << state.fruitless.min(MOST_DOUBLINGS), self.compaction.written.get());
                let rest = (Instant::now() + REST * times, written + limit / LIMIT_PER_REST * u64::from(times));
                // After a success there may be more to gain at a higher threshold.
                state.rest = (has_closed_gaps != Some(true)).then_some(rest);
            }
            state.order = None;
            self.compaction.is_relieving.set(0);
        }
    }
}

/// A budget has one at most, waiting or running.
struct Turn(Arc<Core>);

impl Job for Turn {
    fn run(self: Arc<Self>) {
        let (core, compaction, started) = (&self.0, &self.0.compaction, Instant::now());
        let mut state = compaction.state();
        let mut has_relieved = false;
        if let (Some(mut order), number) = (state.order.clone(), state.orders_made) {
            drop(state);
            let time =
                if let Purpose::Defragmentation { time_left } = order.purpose { time_left.min(TURN) } else { TURN };
            let conclusion = (!core.take_turn(&mut order, number, time)).then(|| core.conclude(&order));
            state = compaction.state();
            let is_current = state.orders_made == number;
            match (conclusion, &mut state.order) {
                _ if !is_current => {}
                (Some(conclude), _) => {
                    has_relieved = compaction.is_relieving();
                    conclude(&mut state);
                }
                (None, Some(placed)) => {
                    (placed.pass, placed.last_step) = (order.pass.clone(), order.last_step);
                    if let Purpose::Defragmentation { time_left } = &mut placed.purpose {
                        *time_left = time_left.saturating_sub(started.elapsed());
                    }
                }
                (None, None) => {}
            }
        }
        state.has_job = false;
        if state.order.as_ref().is_some_and(Order::has_time) {
            core.send_job(&mut state);
        }
        drop(state);
        if has_relieved {
            core.govern_resident_now();
            core.wake_if_over();
        }
    }
}

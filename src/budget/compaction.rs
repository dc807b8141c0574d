//! A budget's order for a [pass](super::pass) of compaction, and the worker's job that carries it out.
//!
//! A pass is for [relief](super::relief) or for [defragmentation](super::defrag), and the first displaces the second.
//! No loom model orders one, so this uses std directly.

use super::Core;
use super::pass::{Brief, Outcome, Pass};
use super::relief::{Pace, Rest};
use crate::heap::allocator::Uncached;
use crate::heap::return_pages;
use crate::lazyfree::{Job, caller};
use crate::shard::{Member, Visitor};
use crate::sync::{Backoff, RelaxedU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The job makes way for others this often.
const TURN: Duration = Duration::from_millis(1);

/// A pass that takes no step for this long is in users' code, or waits for frees that are. Nobody counts on it then.
const STALL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Compaction {
    /// It is never held while a pass takes a step.
    state: Mutex<State>,
    /// The bytes written near the resident limit.
    pub(super) written: RelaxedU64,
    /// Whether the order is for relief. Written under the lock.
    is_relieving: RelaxedU64,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) order: Option<Order>,
    /// Tells the job whether the order that it has worked on still stands.
    pub(super) orders_made: u64,
    has_job: bool,
    pub(super) rest: Rest,
}

#[derive(Clone)]
pub(super) struct Order {
    pub(super) purpose: Purpose,
    pub(super) pass: Pass,
    pub(super) last_step: Instant,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Relief(Pace),
    Defragmentation { time_left: Duration },
}

impl Order {
    pub(super) fn is_stalled(&self) -> bool {
        self.last_step.elapsed() >= STALL
    }

    fn time_for_a_turn(&self) -> Duration {
        if let Purpose::Defragmentation { time_left } = self.purpose { time_left.min(TURN) } else { TURN }
    }
}

impl Compaction {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_relieving(&self) -> bool {
        self.is_relieving.get() != 0
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.state().order.is_some()
    }

    /// Replaces the order.
    pub(super) fn place(&self, state: &mut State, order: Option<(Purpose, Brief)>) {
        state.orders_made += 1;
        self.is_relieving.set(matches!(order, Some((Purpose::Relief(_), _))).into());
        let seed = state.orders_made;
        state.order =
            order.map(|(purpose, brief)| Order { purpose, pass: Pass::new(brief, seed), last_step: Instant::now() });
    }

    /// Calls off any pass, and lets the next begin at once.
    pub(super) fn reset(&self) {
        let mut state = self.state();
        self.place(&mut state, None);
        state.rest = Rest::default();
    }

    pub(super) fn orders_made(&self) -> u64 {
        self.state().orders_made
    }

    /// Waits for the pass, if there is one and this thread may wait. Says whether it has ended.
    pub(super) fn finish(&self) -> bool {
        let (mut backoff, number) = (Backoff::default(), self.orders_made());
        loop {
            let state = self.state();
            let Some(order) = state.order.as_ref().filter(|_| state.orders_made == number) else { return true };
            if order.is_stalled() || !caller::may_wait() {
                return false;
            }
            drop(state);
            backoff.pause();
        }
    }
}

impl Core {
    /// Has a worker take up the order. If the system refuses us a thread, the order is dropped.
    pub(super) fn carry_out(&self, state: &mut State) -> bool {
        if !state.has_job {
            state.order.iter_mut().for_each(|order| order.last_step = Instant::now());
            self.send_turn(state);
        }
        state.has_job
    }

    fn send_turn(&self, state: &mut State) {
        state.has_job = self.this.upgrade().is_some_and(|core| self.state.workers.send(Arc::new(Turn(core))).is_ok());
        if !state.has_job {
            self.compaction.place(state, None);
        }
    }

    /// Takes a pass further. It has an outcome when it is over, or has stalled.
    fn take_turn(&self, order: &mut Order) -> Option<Outcome> {
        let (allocator, roster, started) = (Uncached::begin(), self.roster(Visitor::Guest), Instant::now());
        // Rather than leave them to a thread whose cache would hand the same regions out again.
        let free_a_batch = || roster.members().any(Member::help);
        while !order.pass.is_over() && started.elapsed() < order.time_for_a_turn() {
            let ledger = &self.state.ledger;
            let lagging =
                order.pass.next_member(&roster).filter(|it| !ledger.backlog_is_short() && it.backlog().is_lagging());
            if lagging.is_none() {
                order.pass.step(&roster, allocator.as_ref());
                order.last_step = Instant::now();
            } else if ledger.is_shared() && lagging.is_some_and(|member| member.backlog().has_listener()) {
                // Its listener must not keep the pass from the other caches.
                order.pass.skip_shard();
            } else if !free_a_batch() {
                roster.collect();
                std::thread::sleep(TURN / 10);
                break;
            }
        }
        if order.pass.is_over() {
            roster.collect();
        }
        let freeing = Instant::now();
        while freeing.elapsed() < TURN && free_a_batch() {}
        let outcome = (order.pass.is_over() || order.is_stalled()).then(|| order.pass.outcome())?;
        if outcome != Outcome::NotWorthIt && matches!(order.purpose, Purpose::Defragmentation { .. }) {
            return_pages();
        }
        Some(outcome)
    }
}

/// A budget has one at most, waiting or running.
struct Turn(Arc<Core>);

impl Job for Turn {
    fn run(self: Arc<Self>) {
        let (core, compaction, started) = (&self.0, &self.0.compaction, Instant::now());
        let state = compaction.state();
        let (mut worked, number) = (state.order.clone(), state.orders_made);
        drop(state);
        let outcome = worked.as_mut().and_then(|order| core.take_turn(order));

        let (mut state, mut relief) = (compaction.state(), None);
        match (worked.filter(|_| state.orders_made == number), outcome, &mut state.order) {
            (Some(Order { purpose: Purpose::Relief(pace), .. }), Some(outcome), _) => {
                state.rest = core.rest_after(state.rest, pace, outcome);
                compaction.place(&mut state, None);
                relief = Some(outcome);
            }
            (Some(order), Some(outcome), _) => {
                if order.pass.is_over() && !order.pass.has_skipped {
                    core.defrag.note_outcome(outcome, core.state.ledger.live().bytes);
                }
                compaction.place(&mut state, None);
            }
            (Some(Order { pass, last_step, .. }), None, Some(placed)) => {
                (placed.pass, placed.last_step) = (pass, last_step);
                if let Purpose::Defragmentation { time_left } = &mut placed.purpose {
                    *time_left = time_left.saturating_sub(started.elapsed());
                }
            }
            _ => {}
        }
        state.has_job = false;
        if state.order.as_ref().is_some_and(|order| !order.time_for_a_turn().is_zero()) {
            core.send_turn(&mut state);
        }
        drop(state);
        match relief {
            // Many budgets may find this at once, and maintenance returns pages once for them all.
            Some(Outcome::NotWorthIt) => core.governor.resident.ask_for_bare_reading(),
            Some(_) => core.govern_resident_now(),
            None => return,
        }
        core.wake();
    }
}

//! Finding the wait that would close a cycle of loads, in any caches.
//!
//! Each thread knows the flights whose closures it is inside. A wait made there holds those flights up until its
//! own has landed, which is recorded for the whole process. Other waits record nothing.

use crate::budget::Manner;
use crate::sync::{PerProcess, RelaxedU64, const_thread_local};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlightId(u64);

impl FlightId {
    pub(super) fn new() -> Self {
        static MADE: RelaxedU64 = RelaxedU64::new(0);
        Self(MADE.add(1))
    }
}

const_thread_local! {
    static INSIDE: RefCell<Vec<(FlightId, Manner)>> = RefCell::new(Vec::new());
}

/// For each flight, those that wait for it, once for each wait.
fn held_up() -> MutexGuard<'static, BTreeMap<FlightId, Vec<FlightId>>> {
    static HELD_UP: PerProcess<Mutex<BTreeMap<FlightId, Vec<FlightId>>>> = PerProcess::new();
    HELD_UP.get().lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells this thread from the others that are running.
pub(super) fn this_thread() -> u64 {
    INSIDE.try_with(|inside| std::ptr::from_ref(inside).addr() as u64).unwrap_or(0)
}

/// While it lives, this thread is inside a flight's closure.
pub(super) struct Inside(FlightId);

impl Inside {
    pub(super) fn enter(flight: FlightId, manner: Manner) -> Self {
        let _ = INSIDE.try_with(|inside| inside.borrow_mut().push((flight, manner)));
        Self(flight)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        // Coroutines may leave in any order.
        let _ = INSIDE.try_with(|inside| inside.borrow_mut().retain(|&(flight, _)| flight != self.0));
    }
}

/// The record of one wait.
pub(super) struct Dependency {
    awaited: FlightId,
    waiting: Vec<FlightId>,
}

impl Dependency {
    /// # Panics
    /// If `awaited` cannot land before a flight that this wait holds up.
    pub(super) fn on(awaited: FlightId, manner: Manner) -> Self {
        // A future that is polled inside a blocking closure may be another task of an executor that runs there.
        let holds_up = |&&(_, outer): &&(FlightId, Manner)| manner == Manner::Block || outer == Manner::Suspend;
        let waiting =
            INSIDE.try_with(|inside| inside.borrow().iter().rev().take_while(holds_up).map(|it| it.0).collect());
        let waiting: Vec<_> = waiting.unwrap_or_default();
        if !waiting.is_empty() {
            let (mut held_up, mut unvisited, mut seen) = (held_up(), waiting.clone(), BTreeSet::new());
            while let Some(flight) = unvisited.pop() {
                if flight == awaited {
                    drop(held_up);
                    panic!("plimsoll: a loader must not wait for its own key, directly or through a cycle of loads");
                }
                unvisited.extend(held_up.get(&flight).into_iter().flatten().filter(|&&next| seen.insert(next)));
            }
            held_up.entry(awaited).or_default().extend(&waiting);
        }
        Self { awaited, waiting }
    }
}

impl Drop for Dependency {
    fn drop(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let mut held_up = held_up();
        let mut all = held_up.remove(&self.awaited).unwrap_or_default();
        for flight in &self.waiting {
            all.iter().position(|other| other == flight).map(|place| all.swap_remove(place));
        }
        if !all.is_empty() {
            held_up.insert(self.awaited, all);
        }
    }
}

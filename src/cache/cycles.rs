//! Finding the wait that closes a cycle of flights, in any caches.
//!
//! Each thread knows the flights whose closures it is inside. A wait made there holds those flights up until the
//! awaited one has landed, which is recorded for the whole process. Other waits record nothing.
//!
//! A wait that blocks is checked as it begins. A future may be polled and then put aside, so its wait is
//! checked only if the closure around it goes on to suspend.

use crate::budget::Manner;
use crate::lazyfree::caller;
use crate::sync::{PerProcess, RelaxedU64, const_thread_local};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

const CYCLE: &str = "plimsoll: a loader must not wait for its own key, directly or through a cycle of loads";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlightId(u64);

impl FlightId {
    /// Stands for every listener and destructor.
    const CALLBACKS: Self = Self(0);

    pub(super) fn new() -> Self {
        static MADE: RelaxedU64 = RelaxedU64::new(0);
        Self(MADE.add(1))
    }
}

struct Frame {
    flight: FlightId,
    manner: Manner,
    has_new_wait: bool,
}

const_thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = RefCell::new(Vec::new());
}

/// It does nothing while the thread's locals are being destroyed.
fn with_frames<R: Default>(visit: impl FnOnce(&mut Vec<Frame>) -> R) -> R {
    FRAMES.try_with(|frames| visit(&mut frames.borrow_mut())).unwrap_or_default()
}

/// Tells this thread from the others that are running.
#[inline]
pub(super) fn this_thread() -> u64 {
    FRAMES.try_with(|frames| std::ptr::from_ref(frames).addr() as u64).unwrap_or(0)
}

/// Whether this thread is in a listener or a destructor, or in a flight that one waits for.
pub(super) fn holds_up_a_callback() -> bool {
    let flights: Vec<_> = with_frames(|frames| frames.iter().map(|frame| frame.flight).collect());
    caller::is_serving() || !flights.is_empty() && Waits::lock().leads_to(FlightId::CALLBACKS, flights)
}

/// For each flight, those that wait for it, once for each wait.
#[derive(Default)]
struct Waits(BTreeMap<FlightId, Vec<FlightId>>);

impl Waits {
    fn lock() -> MutexGuard<'static, Self> {
        static WAITS: PerProcess<Mutex<Waits>> = PerProcess::new();
        WAITS.get().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `flight` waits for any of `others`, however indirectly.
    fn leads_to(&self, flight: FlightId, mut others: Vec<FlightId>) -> bool {
        let mut seen = BTreeSet::new();
        while let Some(awaited) = others.pop() {
            others.extend(self.0.get(&awaited).into_iter().flatten().filter(|&&waiting| seen.insert(waiting)));
        }
        seen.contains(&flight)
    }
}

/// While it lives, this thread is inside a flight's closure.
pub(super) struct Inside(FlightId);

impl Inside {
    pub(super) fn enter(flight: FlightId, manner: Manner) -> Self {
        with_frames(|frames| frames.push(Frame { flight, manner, has_new_wait: false }));
        Self(flight)
    }

    /// # Panics
    /// If the flight has come to wait for itself.
    pub(super) fn suspend(self) {
        if with_frames(|frames| frames.iter().any(|frame| frame.flight == self.0 && frame.has_new_wait)) {
            let mut waits = Waits::lock();
            if waits.leads_to(self.0, vec![self.0]) {
                // It is about to land, so no other flight of the cycle need panic.
                waits.0.remove(&self.0);
                drop(waits);
                panic!("{CYCLE}");
            }
        }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        // Coroutines may leave in any order.
        with_frames(|frames| frames.iter().rposition(|frame| frame.flight == self.0).map(|place| frames.remove(place)));
    }
}

/// The record of one wait.
pub(super) struct Dependency {
    awaited: FlightId,
    waiting: Vec<FlightId>,
}

impl Dependency {
    /// # Panics
    /// If it is to block, and `awaited` cannot land before a flight that this holds up.
    pub(super) fn on(awaited: FlightId, manner: Manner) -> Self {
        // A future that is polled inside a blocking closure may be another task of an executor that runs there.
        let is_held_up = |frame: &&mut Frame| manner == Manner::Block || frame.manner == Manner::Suspend;
        let note = |frame: &mut Frame| {
            frame.has_new_wait = true;
            frame.flight
        };
        let mut waiting: Vec<_> =
            with_frames(|frames| frames.iter_mut().rev().take_while(is_held_up).map(note).collect());
        waiting.extend(caller::is_serving().then_some(FlightId::CALLBACKS));
        if !waiting.is_empty() {
            let mut waits = Waits::lock();
            if manner == Manner::Block && (waiting.contains(&awaited) || waits.leads_to(awaited, waiting.clone())) {
                drop(waits);
                panic!("{CYCLE}");
            }
            waits.0.entry(awaited).or_default().extend(&waiting);
        }
        Self { awaited, waiting }
    }
}

impl Drop for Dependency {
    fn drop(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let mut waits = Waits::lock();
        let mut all = waits.0.remove(&self.awaited).unwrap_or_default();
        for flight in &self.waiting {
            if let Some(place) = all.iter().rposition(|other| other == flight) {
                all.swap_remove(place);
            }
        }
        if !all.is_empty() {
            waits.0.insert(self.awaited, all);
        }
    }
}

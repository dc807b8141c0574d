//! The maintenance thread: one for the process, running each budget's cycle when it is due.
//!
//! It starts with the first entry, parks while every budget is empty, and ends with the last
//! budget. Loom models use the manual clock and never start it, so it uses std directly.

use super::{Core, governor};
use crate::lazyfree::caller;
use crate::sync::RelaxedU64;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { budgets: Vec::new(), thread: None });

struct Registry {
    budgets: Vec<Enrolled>,
    /// A thread ends when it finds that this is no longer itself.
    thread: Option<JoinHandle<()>>,
}

struct Enrolled {
    core: Arc<Core>,
    /// `None` while the budget sleeps or its cycle is running.
    due: Option<Instant>,
}

/// Lets writers see, without the registry's lock, that a budget needs no waking.
#[derive(Default)]
pub(super) struct Schedule {
    is_awake: RelaxedU64,
}

impl Schedule {
    pub(super) fn may_be_asleep(&self) -> bool {
        // SeqCst: pairs with the fence in `run_cycle`. It sees our entry, or we see it going to sleep.
        fence(Ordering::SeqCst);
        self.is_awake.get() == 0
    }
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a budget's cycle as soon as possible. The caller holds a handle to it.
pub(super) fn wake(core: &Arc<Core>) {
    let mut registry = registry();
    let due = Some(Instant::now());
    match registry.budgets.iter_mut().find(|enrolled| Arc::ptr_eq(&enrolled.core, core)) {
        Some(enrolled) => enrolled.due = due,
        None => registry.budgets.push(Enrolled { core: core.clone(), due }),
    }
    if registry.thread.is_none() {
        // If the system refuses a thread, the next wake tries again.
        registry.thread =
            thread::Builder::new().name("plimsoll-maint".to_owned()).spawn(|| caller::in_background(run)).ok();
    }
    if let Some(handle) = &registry.thread {
        core.schedule.is_awake.set(1);
        handle.thread().unpark();
    }
}

/// Forgets a budget whose last handle has gone, and ends the thread if that was the last budget.
pub(super) fn leave(core: &Arc<Core>) {
    if core.state.clock.is_manual() {
        return;
    }
    let mut registry = registry();
    registry.budgets.retain(|enrolled| !Arc::ptr_eq(&enrolled.core, core));
    if !registry.budgets.is_empty() {
        return;
    }
    registry.budgets = Vec::new();
    let Some(handle) = registry.thread.take() else { return };
    drop(registry);
    handle.thread().unpark();
    if !caller::is_serving() {
        // Cycles shield users' code, so there is no panic to pass on.
        let _ = handle.join();
    }
}

fn run() {
    loop {
        let mut registry = registry();
        if registry.thread.as_ref().is_none_or(|handle| handle.thread().id() != thread::current().id()) {
            return;
        }
        let now = Instant::now();
        // While one budget cuts, all keep its pace, or it would pay for the whole excess before their turn.
        let is_cutting =
            |enrolled: &Enrolled| enrolled.due.is_some_and(|due| due <= now) && enrolled.core.governor.is_cutting();
        let all_are_due = registry.budgets.iter().any(is_cutting);
        let take_if_due = |enrolled: &mut Enrolled| {
            enrolled.due.take_if(|due| all_are_due || *due <= now).map(|_| enrolled.core.clone())
        };
        let due: Vec<_> = registry.budgets.iter_mut().filter_map(take_if_due).collect();
        let next = registry.budgets.iter().filter_map(|enrolled| enrolled.due).min();
        drop(registry);
        match next {
            _ if !due.is_empty() => run_cycles(due),
            Some(next) => thread::park_timeout(next - now),
            None => thread::park(),
        }
    }
}

fn run_cycles(due: Vec<Arc<Core>>) {
    let live: Vec<_> = due.iter().map(|core| core.state.ledger.live().bytes).collect();
    let allocated = governor::measure();
    let next: Vec<_> = due
        .iter()
        .zip(live)
        .map(|(core, live)| run_cycle(core, allocated.map(|allocated| (live, allocated))))
        .collect();

    // Budgets may have come and gone meanwhile.
    let mut next: std::collections::HashMap<_, _> = due.iter().map(Arc::as_ptr).zip(next).collect();
    for enrolled in &mut registry().budgets {
        if let Some(next) = next.remove(&Arc::as_ptr(&enrolled.core)) {
            // A wake during the cycle has set an earlier time.
            enrolled.due = enrolled.due.or(next);
        }
    }
}

fn run_cycle(core: &Core, reading: Option<(u64, u64)>) -> Option<Instant> {
    let mut gap = core.maintain(reading);
    if gap.is_none() {
        core.schedule.is_awake.set(0);
        // SeqCst: pairs with the fence in `Schedule::may_be_asleep`.
        fence(Ordering::SeqCst);
        // An entry may also have come and gone since the cycle collected.
        if core.state.ledger.live().entries != 0 || core.roster().collect() {
            gap = Some(std::time::Duration::ZERO);
        }
    }
    core.schedule.is_awake.set(gap.is_some().into());
    gap.map(|gap| Instant::now() + gap)
}

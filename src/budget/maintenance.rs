//! The maintenance thread: one for the process, running each budget's cycle when it is due.
//!
//! It waits for no cache's lock, and runs no listener, hook or destructor. A cycle that could run `on_change`,
//! `key_lock` or `pinned_if` goes to the workers. If it has not ended a period later another begins, which
//! passes over the cache that the first is stuck in.
//!
//! Loom models use the manual clock and never start it, so it uses std directly.

use super::Core;
use super::agenda::{Agenda, Errand, ErrandKey};
use super::cycle::Next;
use super::governor::Reading;
use super::page_return;
use crate::clock::{Clock, Nanos};
use crate::heap::available_memory;
use crate::lazyfree::{FreeStats, Job, Workers, caller};
use crate::shard::{Member, Visitor};
use crate::sync::{Birthplace, RelaxedU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Over a century, and near enough for an `Instant` on every system.
const FARTHEST_ALARM: Duration = Duration::from_secs(1 << 32);

/// A container's limit can be changed while it runs.
const AVAILABLE_MEMORY_PERIOD: Duration = Duration::from_secs(1);

const SHORTEST_SUSPEND: Duration = Duration::from_millis(50);

pub(crate) struct Maintenance {
    state: Mutex<State>,
    workers: Arc<Workers>,
    pub(super) birthplace: Birthplace,
}

#[derive(Default)]
struct State {
    agenda: Agenda,
    thread: Option<JoinHandle<()>>,
    is_stopped: bool,
}

/// A budget's flags, which are set and read under maintenance's lock.
#[derive(Default)]
pub(super) struct Schedule {
    has_left: RelaxedU64,
    /// Whether a cycle is waiting for a worker.
    is_queued: RelaxedU64,
}

/// Dropping it calls the errand off.
pub(crate) struct Alarm {
    maintenance: Arc<Maintenance>,
    key: ErrandKey,
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // It may own a waker, which is dropped after the unlock.
        let _errand = self.maintenance.state().agenda.cancel_errand(self.key);
    }
}

impl Maintenance {
    pub(super) fn new(workers: Arc<Workers>) -> Self {
        Self { state: Mutex::default(), workers, birthplace: Birthplace::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a budget's cycle as soon as possible. If the system refuses a thread, the next call tries again.
    pub(super) fn wake(self: &Arc<Self>, core: &Arc<Core>) {
        if self.birthplace.is_elsewhere() {
            return;
        }
        let mut state = self.state();
        if core.schedule.has_left.get() == 0 {
            state.agenda.schedule(core, Instant::now(), false);
            if self.notify(&mut state).is_err() {
                core.state.activity.doze();
                core.state.activity.rest(false);
            }
        }
    }

    /// Has the thread run `errand` after `delay`. It must be brief.
    pub(crate) fn set_alarm(self: &Arc<Self>, delay: Duration, errand: Errand) -> std::io::Result<Alarm> {
        if self.birthplace.is_elsewhere() {
            return Err(std::io::Error::other("the budget was built before a fork"));
        }
        let mut state = self.state();
        let due = Instant::now() + delay.min(FARTHEST_ALARM);
        if state.thread.is_none() || state.agenda.next_due().is_none_or(|next| due < next) {
            self.notify(&mut state)?;
        }
        Ok(Alarm { maintenance: self.clone(), key: state.agenda.add_errand(due, errand) })
    }

    /// Has the thread look at the agenda.
    fn notify(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        match &state.thread {
            Some(handle) => handle.thread().unpark(),
            None if state.is_stopped => {}
            None => {
                self.birthplace.note_thread();
                let (maintenance, builder) = (self.clone(), thread::Builder::new().name("plimsoll-maint".to_owned()));
                state.thread = Some(builder.spawn(move || caller::serving(|| maintenance.run()))?);
            }
        }
        Ok(())
    }

    /// Forgets a budget whose last handle has gone.
    pub(super) fn leave(&self, core: &Arc<Core>) {
        let mut state = self.state();
        core.schedule.has_left.set(1);
        state.agenda.remove(core);
    }

    pub(super) fn stop(&self) {
        let mut state = self.state();
        state.is_stopped = true;
        let Some(handle) = state.thread.take() else { return };
        drop(state);
        handle.thread().unpark();
        if !caller::is_serving() {
            // Errands are shielded, so there is no panic to pass on.
            let _ = handle.join();
        }
    }

    fn run(self: &Arc<Self>) {
        let (mut last_asked, mut clocks) = (Instant::now(), Clocks::read());
        loop {
            let (mut state, now) = (self.state(), Instant::now());
            if state.is_stopped {
                return;
            }
            let (errands, cycles) = (state.agenda.take_errands(now), state.agenda.take_cycles(now));
            let next = state.agenda.next_due();
            drop(state);
            if errands.is_empty() && cycles.is_none() {
                next.map_or_else(thread::park, |next| thread::park_timeout(next - now));
            }
            errands.into_iter().for_each(|errand| FreeStats::default().shield(errand));
            if let Some(cycles) = cycles {
                if now - last_asked >= AVAILABLE_MEMORY_PERIOD {
                    available_memory();
                    last_asked = now;
                }
                if std::mem::replace(&mut clocks, Clocks::read()).differ_from(&clocks) {
                    self.state().agenda.rouse_all(now);
                }
                self.run_cycles(cycles);
            }
        }
    }

    /// The budgets share one measurement of the process.
    fn run_cycles(self: &Arc<Self>, mut due: Vec<Arc<Core>>) {
        let mut returns_pages = false;
        let (live, reading) = loop {
            let live: Vec<_> = due.iter().map(|core| core.state.ledger.live().bytes).collect();
            let (reading, now) = (Reading::take(returns_pages), Instant::now());
            let wants_pages = |core: &Arc<Core>| reading.resident.is_some_and(|it| core.wants_pages_returned(it));
            let mut state = self.state();
            if state.agenda.rouse(reading, now) {
                due.extend(state.agenda.take_cycles(now).into_iter().flatten());
                continue;
            }
            drop(state);
            if returns_pages || !due.iter().any(wants_pages) {
                break (live, reading);
            }
            returns_pages = true;
        };
        reading.allocated.inspect(|it| page_return::decay_idle_pages(&it.heap));
        for (core, live) in due.into_iter().zip(live) {
            let roster = core.roster(Visitor::Maintenance);
            if !(roster.members().any(Member::has_hook) && self.delegate(&core, (live, reading))) {
                self.follow_up(&core, core.maintain(&roster, Some((live, reading))));
            }
        }
    }

    /// Leaves a cycle to the workers, and says whether there are any.
    fn delegate(&self, core: &Arc<Core>, reading: (u64, Reading)) -> bool {
        let mut state = self.state();
        if core.schedule.has_left.get() != 0 {
            return true;
        }
        state.agenda.schedule(core, Instant::now() + core.period(), true);
        if core.schedule.is_queued.get() == 0 {
            let is_sent = self.workers.send(Arc::new(DelegatedCycle { core: core.clone(), reading })).is_ok();
            core.schedule.is_queued.set(is_sent.into());
        }
        core.schedule.is_queued.get() != 0
    }

    fn follow_up(self: &Arc<Self>, core: &Arc<Core>, next: Next) {
        let mut state = self.state();
        if core.schedule.has_left.get() == 0 {
            state.agenda.follow_up(core, next, Instant::now());
        }
    }
}

/// The agenda goes by `Instant`, as the thread's sleep does. That stands still during a suspend, and deadlines do not.
struct Clocks {
    awake: Instant,
    since_boot: Nanos,
    times_set: u64,
}

impl Clocks {
    fn read() -> Self {
        Self { awake: Instant::now(), since_boot: Clock::system().nanos(), times_set: Clock::system().times_set() }
    }

    fn differ_from(&self, later: &Self) -> bool {
        let elapsed = Duration::from_nanos(later.since_boot.saturating_sub(self.since_boot));
        self.times_set != later.times_set || elapsed > later.awake - self.awake + SHORTEST_SUSPEND
    }
}

struct DelegatedCycle {
    core: Arc<Core>,
    reading: (u64, Reading),
}

impl Job for DelegatedCycle {
    fn run(self: Arc<Self>) {
        let (core, maintenance) = (&self.core, &self.core.maintenance);
        let state = maintenance.state();
        core.schedule.is_queued.set(0);
        drop(state);
        maintenance.follow_up(core, core.maintain(&core.roster(Visitor::Maintenance), Some(self.reading)));
        // There is a thread, so this cannot fail.
        let _ = maintenance.notify(&mut maintenance.state());
    }
}

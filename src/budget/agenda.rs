//! What the maintenance thread has to do, and when. No step of it looks at a budget that is not due,
//! unless the process is near a memory limit.

use super::Core;
use super::cycle::Next;
use super::governor::{ProcessLimits, Reading};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the process is measured on behalf of budgets that rest.
const PATROL_PERIOD: Duration = Duration::from_millis(100);

/// Something brief for the maintenance thread to do, once.
pub(super) type Errand = Box<dyn FnOnce() + Send>;
pub(super) type ErrandKey = (Instant, u64);

#[derive(Default)]
pub(super) struct Agenda {
    /// By address: those that are awake, and those that rest with entries.
    budgets: HashMap<usize, Enrolled>,
    cycles: BTreeSet<(Instant, usize)>,
    errands: BTreeMap<ErrandKey, Errand>,
    errands_made: u64,
    last_patrol: Option<Instant>,
    /// No resting budget has set lower ones.
    lowest_limits: Option<ProcessLimits>,
}

struct Enrolled {
    core: Arc<Core>,
    due: Option<Instant>,
    /// Whether `due` is only in case the running cycle gets stuck.
    is_provisional: bool,
    is_resting: bool,
}

fn id(core: &Arc<Core>) -> usize {
    Arc::as_ptr(core).addr()
}

impl Agenda {
    /// Has a cycle run at `due`, unless one is to run sooner.
    pub(super) fn schedule(&mut self, core: &Arc<Core>, due: Instant, is_provisional: bool) {
        let enrolled = self.budgets.entry(id(core)).or_insert_with(|| Enrolled::new(core));
        enrolled.is_resting = false;
        enrolled.is_provisional &= is_provisional;
        if enrolled.due.is_none_or(|sooner| due < sooner) {
            enrolled.due.replace(due).map(|later| self.cycles.remove(&(later, id(core))));
            enrolled.is_provisional = is_provisional;
            self.cycles.insert((due, id(core)));
        }
    }

    /// Acts on the outcome of a cycle. A wake during that cycle stands.
    pub(super) fn follow_up(&mut self, core: &Arc<Core>, next: Next, now: Instant) {
        let enrolled = self.budgets.entry(id(core)).or_insert_with(|| Enrolled::new(core));
        if std::mem::take(&mut enrolled.is_provisional) {
            enrolled.due.take().map(|due| self.cycles.remove(&(due, id(core))));
        }
        match next {
            Next::After(gap) => self.schedule(core, now + gap, false),
            _ if enrolled.due.is_some() => {}
            Next::RestEmpty => self.remove(core),
            Next::Rest { until_expiry } => {
                until_expiry.inspect(|&gap| self.schedule(core, now + gap, false));
                self.budgets.entry(id(core)).and_modify(|enrolled| enrolled.is_resting = true);
                self.lowest_limits =
                    self.lowest_limits.into_iter().chain([core.process_limits()]).reduce(ProcessLimits::min);
            }
        }
    }

    pub(super) fn remove(&mut self, core: &Arc<Core>) {
        if let Some(due) = self.budgets.remove(&id(core)).and_then(|enrolled| enrolled.due) {
            self.cycles.remove(&(due, id(core)));
        }
        if self.budgets.len() < self.budgets.capacity() / 8 || self.budgets.is_empty() {
            self.budgets.shrink_to_fit();
        }
    }

    pub(super) fn add_errand(&mut self, due: Instant, errand: Errand) -> ErrandKey {
        self.errands_made += 1;
        self.errands.insert((due, self.errands_made), errand);
        (due, self.errands_made)
    }

    pub(super) fn cancel_errand(&mut self, key: ErrandKey) -> Option<Errand> {
        self.errands.remove(&key)
    }

    /// When there is next something to do.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let (cycle, errand) = (self.cycles.first().map(|cycle| cycle.0), self.errands.keys().next().map(|key| key.0));
        [cycle, errand, self.next_patrol()].into_iter().flatten().min()
    }

    fn next_patrol(&self) -> Option<Instant> {
        self.last_patrol.filter(|_| !self.budgets.is_empty()).map(|last| last + PATROL_PERIOD)
    }

    pub(super) fn take_errands(&mut self, now: Instant) -> Vec<Errand> {
        let take = || self.errands.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove());
        std::iter::from_fn(take).collect()
    }

    /// The budgets whose cycles are due, or `None` if there is no need to measure the process either.
    pub(super) fn take_cycles(&mut self, now: Instant) -> Option<Vec<Arc<Core>>> {
        let mut due = Vec::new();
        let mut horizon = Some(now);
        while let Some(&(time, id)) = self.cycles.first().filter(|cycle| horizon.is_none_or(|end| cycle.0 <= end)) {
            self.cycles.remove(&(time, id));
            let enrolled = self.budgets.get_mut(&id).expect("a cycle's budget is enrolled");
            (enrolled.due, enrolled.is_provisional, enrolled.is_resting) = (None, false, false);
            // While one budget cuts, all keep its pace, or it would pay for the whole excess before their turn.
            horizon = horizon.filter(|_| !enrolled.core.governor.is_cutting());
            due.push(enrolled.core.clone());
        }
        if due.is_empty() && self.next_patrol().is_none_or(|patrol| patrol > now) {
            return None;
        }
        self.last_patrol = Some(now);
        Some(due)
    }

    /// Wakes the resting budgets, for when their deadlines have moved against the agenda's clock.
    pub(super) fn rouse_all(&mut self, now: Instant) {
        self.resting().iter().for_each(|core| self.schedule(core, now, false));
    }

    fn resting(&self) -> Vec<Arc<Core>> {
        self.budgets.values().filter(|enrolled| enrolled.is_resting).map(|enrolled| enrolled.core.clone()).collect()
    }

    /// Wakes the resting budgets whose limits on the process are near. Says whether there were any.
    pub(super) fn rouse(&mut self, reading: Reading, now: Instant) -> bool {
        if !self.lowest_limits.is_some_and(|limits| reading.may_be_near(limits)) {
            return false;
        }
        let resting = self.resting().into_iter();
        let (near, far): (Vec<_>, Vec<_>) = resting.partition(|core| reading.is_near(core.process_limits()));
        self.lowest_limits = far.iter().map(|core| core.process_limits()).reduce(ProcessLimits::min);
        near.iter().for_each(|core| self.schedule(core, now, false));
        !near.is_empty()
    }
}

impl Enrolled {
    fn new(core: &Arc<Core>) -> Self {
        Self { core: core.clone(), due: None, is_provisional: false, is_resting: false }
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_wake_during_an_overdue_cycle_stands_and_a_provisional_cycle_does_not() {
        let (budget, start) = (crate::Budget::builder().build().unwrap(), Instant::now());
        for is_woken in [false, true] {
            let mut agenda = Agenda::default();
            agenda.schedule(budget.core(), start, true);
            if is_woken {
                agenda.schedule(budget.core(), start + PATROL_PERIOD, false);
            }
            agenda.follow_up(budget.core(), Next::Rest { until_expiry: None }, start);
            assert_eq!(agenda.take_cycles(start + PATROL_PERIOD).is_some(), is_woken);
        }
    }
}

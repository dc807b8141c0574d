//! One cache's batches for the workers, in the order that they were sent.

use crate::sync::Mutex;
use std::collections::VecDeque;

pub(super) struct Queue<B>(Mutex<State<B>>);

struct State<B> {
    waiting: VecDeque<B>,
    /// How many have ever been taken, which is the number of the first that waits.
    taken: u64,
    /// The numbers of those that are taken and not finished, ascending.
    running: Vec<u64>,
    /// Whether the cache is in the workers' channel, or has a worker. So it never has two.
    is_scheduled: bool,
}

impl<B> Default for Queue<B> {
    fn default() -> Self {
        Self(Mutex::new(State { waiting: VecDeque::new(), taken: 0, running: Vec::new(), is_scheduled: false }))
    }
}

impl<B> Queue<B> {
    /// Adds a batch. If no worker will see it otherwise, `schedule` must get one. If that says no, the
    /// batch comes back.
    pub(super) fn push(&self, batch: B, schedule: impl FnOnce() -> bool) -> Option<B> {
        let mut state = self.0.lock();
        if !state.is_scheduled && !schedule() {
            return Some(batch);
        }
        state.is_scheduled = true;
        state.waiting.push_back(batch);
        None
    }

    /// What `read` makes of the first batch and the last.
    pub(super) fn ends<R>(&self, read: impl Fn(&B) -> R) -> Option<(R, R)> {
        let state = self.0.lock();
        state.waiting.front().map(&read).zip(state.waiting.back().map(&read))
    }

    /// Gives `run` the first batch, with no lock held, if `is_ready` accepts it. Says whether it did.
    pub(super) fn run_first(&self, is_ready: impl FnOnce(&B) -> bool, run: impl FnOnce(B)) -> bool {
        let mut state = self.0.lock();
        if !state.waiting.front().is_some_and(is_ready) {
            return false;
        }
        let (batch, number) = (state.waiting.pop_front().expect("there is a first"), state.taken);
        state.taken += 1;
        state.running.push(number);
        drop(state);
        run(batch);
        self.0.lock().running.retain(|&other| other != number);
        true
    }

    /// For the cache's worker: gives the cache up if nothing waits, and says whether it did.
    pub(super) fn try_unschedule(&self) -> bool {
        let mut state = self.0.lock();
        if state.waiting.is_empty() {
            state.is_scheduled = false;
            state.waiting.shrink_to(0);
        }
        !state.is_scheduled
    }

    /// The number that the next batch will have.
    pub(super) fn end(&self) -> u64 {
        let state = self.0.lock();
        state.taken + state.waiting.len() as u64
    }

    pub(super) fn has_finished_before(&self, number: u64) -> bool {
        let state = self.0.lock();
        *state.running.first().unwrap_or(&state.taken) >= number
    }
}

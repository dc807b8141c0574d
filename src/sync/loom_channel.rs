//! A stand-in for crossbeam's unbounded channel, which loom cannot see into.

use super::Mutex;
use loom::sync::Condvar;
use std::collections::VecDeque;
use std::sync::Arc;

struct Shared<T> {
    /// The messages, and whether the sender still exists.
    state: Mutex<(VecDeque<T>, bool)>,
    changed: Condvar,
}

pub(crate) struct Sender<T>(Arc<Shared<T>>);
pub(crate) struct Receiver<T>(Arc<Shared<T>>);

pub(crate) fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared { state: Mutex::new((VecDeque::new(), true)), changed: Condvar::new() });
    (Sender(shared.clone()), Receiver(shared))
}

impl<T> Sender<T> {
    pub(crate) fn send(&self, message: T) -> Result<(), ()> {
        self.0.state.lock().0.push_back(message);
        self.0.changed.notify_one();
        Ok(())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.state.lock().1 = false;
        self.0.changed.notify_one();
    }
}

impl<T> Receiver<T> {
    pub(crate) fn recv(&self) -> Result<T, ()> {
        let mut state = self.0.state.lock();
        while state.0.is_empty() && state.1 {
            state = self.0.changed.wait(state).unwrap();
        }
        state.0.pop_front().ok_or(())
    }

    /// Only a second worker uses it, and models have one.
    pub(crate) fn recv_timeout(&self, _: std::time::Duration) -> Result<T, ()> {
        self.recv()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.state.lock().0.is_empty()
    }
}

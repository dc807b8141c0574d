//! The lazy-free worker: one thread per budget, fed by a crossbeam channel.

use super::caller;
use crate::heap::allocator;
use crate::sync::channel::{Receiver, Sender, unbounded};
use crate::sync::{Backoff, Mutex, thread};

/// A sealed batch, with its types erased.
pub(super) trait Job: Send {
    /// Jobs of one cache run in the order they were sent.
    fn cache(&self) -> usize;
    fn is_ripe(&self) -> bool;
    fn run(self: Box<Self>);
}

/// The channel has no bound of its own: the ledger bounds the bytes in it.
#[derive(Default)]
pub(crate) struct Worker {
    running: Mutex<Option<Running>>,
}

struct Running {
    sender: Sender<Box<dyn Job>>,
    thread: thread::JoinHandle<()>,
}

impl Worker {
    /// Starts the thread ahead of need, so that no removal pays for that.
    pub(crate) fn start(&self) {
        Self::ensure(&mut self.running.lock());
    }

    /// Sends the job that `make` builds, unless the system refuses us a thread.
    pub(super) fn send(&self, make: impl FnOnce() -> Box<dyn Job>) {
        if let Some(running) = Self::ensure(&mut self.running.lock()) {
            let sent = running.sender.send(make());
            // Dropping the job here could free what readers still see.
            sent.unwrap_or_else(|error| std::mem::forget(error.0));
        }
    }

    fn ensure(running: &mut Option<Running>) -> Option<&Running> {
        if running.is_none() {
            let (sender, receiver) = unbounded();
            let builder = thread::Builder::new().name("plimsoll-free".to_owned());
            let thread = builder.spawn(move || caller::in_background(|| work(&receiver))).ok()?;
            *running = Some(Running { sender, thread });
        }
        running.as_ref()
    }

    /// Lets the thread finish its jobs and end. Waits for that, unless it could be waiting for us.
    pub(crate) fn stop(&self) {
        let Some(Running { sender, thread }) = self.running.lock().take() else { return };
        drop(sender);
        if !caller::is_serving() {
            // Jobs catch users' panics, so there is none to pass on.
            let _ = thread.join();
        }
    }
}

fn work(receiver: &Receiver<Box<dyn Job>>) {
    let mut waiting = Vec::new();
    while let Ok(first) = receiver.recv() {
        waiting.push(first);
        let mut backoff = Backoff::default();
        while !waiting.is_empty() {
            if run_ripe(&mut waiting) {
                backoff = Backoff::default();
            } else {
                backoff.pause();
            }
            waiting.extend(receiver.try_iter());
            if waiting.is_empty() {
                linger();
                waiting.extend(receiver.try_iter());
            }
        }
        waiting.shrink_to(0);
        allocator::flush_thread_cache();
    }
}

/// Stays off the channel for a moment: under steady traffic, senders then have nobody to wake.
fn linger() {
    if cfg!(not(plimsoll_loom)) {
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

/// Runs what it can, and says whether that was anything. A reader parked in one cache does not
/// hold up another's jobs.
fn run_ripe(waiting: &mut Vec<Box<dyn Job>>) -> bool {
    let mut blocked = Vec::new();
    let mut ran = false;
    let ripe = waiting.extract_if(.., |job| {
        let is_ripe = !blocked.contains(&job.cache()) && job.is_ripe();
        if !is_ripe && !blocked.contains(&job.cache()) {
            blocked.push(job.cache());
        }
        is_ripe
    });
    for job in ripe {
        job.run();
        ran = true;
    }
    ran
}

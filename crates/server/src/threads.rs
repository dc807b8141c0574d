//! The threads that serve connections.
//!
//! A pipelining client on the same machine needs a core as much as the server does. A second thread that woke for each
//! of its writes would take that core, to do what the first was about to. So under pipelines a thread holds back
//! while another is at work: it naps before it waits for sockets, and yields once when it is woken.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};
use tokio::runtime::{Builder, Runtime};

const NAP: Duration = Duration::from_micros(20);

/// Fewer requests together are a client that waits for each reply, and gains nothing from a delay.
const SHORTEST_PIPELINE: usize = 8;

thread_local!(static SERVES_PIPELINES: Cell<bool> = const { Cell::new(false) });

/// Says how many requests this thread has just found together.
#[inline]
pub(crate) fn note_requests(count: usize) {
    SERVES_PIPELINES.set(count >= SHORTEST_PIPELINE);
}

/// With no workers, it runs on the thread that blocks on it.
pub(crate) fn runtime(workers: Option<usize>) -> io::Result<Runtime> {
    let Some(workers) = workers else { return Builder::new_current_thread().enable_all().build() };
    // It orders nothing. The last worker to park does not nap, so the sockets are always seen to.
    let awake = Arc::new(AtomicUsize::new(workers));
    let on_park = {
        let awake = awake.clone();
        move || {
            if awake.fetch_sub(1, Relaxed) > 1 && SERVES_PIPELINES.get() {
                thread::sleep(NAP);
            }
        }
    };
    let on_unpark = move || {
        if awake.fetch_add(1, Relaxed) > 0 && SERVES_PIPELINES.get() {
            thread::yield_now();
        }
    };
    let mut builder = Builder::new_multi_thread();
    builder.on_thread_park(on_park).on_thread_unpark(on_unpark);
    builder.worker_threads(workers).thread_name("plimsoll-io").enable_all().build()
}

//! The server's counters. They order nothing, so every access is relaxed.

use crate::commands::table;
use crate::error::Error;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct CommandCounters {
    pub(crate) calls: Counter,
    pub(crate) nanos: Counter,
    pub(crate) rejected: Counter,
    pub(crate) failed: Counter,
}

impl CommandCounters {
    fn all(&self) -> [&Counter; 4] {
        [&self.calls, &self.nanos, &self.rejected, &self.failed]
    }
}

/// What every command counts. Each thread has its own, so that they share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub(crate) hits: Counter,
    pub(crate) misses: Counter,
    pub(crate) bytes_in: Counter,
    pub(crate) bytes_out: Counter,
    pub(crate) commands: Box<[CommandCounters]>,
}

#[derive(Default)]
pub(crate) struct Stats {
    per_thread: Box<[Counters]>,
    pub(crate) connections: Counter,
    pub(crate) rejected_connections: Counter,
    pub(crate) evicted_clients: Counter,
    pub(crate) commands_per_second: Counter,
    /// By code. The codes are all ours, so there are few.
    pub(crate) errors: Mutex<BTreeMap<String, u64>>,
}

impl Stats {
    pub(crate) fn new(threads: usize) -> Self {
        let counters =
            |_| Counters { commands: table::all().map(|_| Default::default()).collect(), ..Default::default() };
        Self { per_thread: (0..threads).map(counters).collect(), ..Self::default() }
    }

    pub(crate) fn of_this_thread(&self) -> &Counters {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        &self.per_thread[THREAD.with(|thread| thread % self.per_thread.len())]
    }

    pub(crate) fn sum(&self, counter: impl Fn(&Counters) -> &Counter) -> u64 {
        self.per_thread.iter().map(|counters| counter(counters).get()).sum()
    }

    /// Calls, their nanoseconds, refusals and failures.
    pub(crate) fn of_command(&self, index: usize) -> [u64; 4] {
        std::array::from_fn(|field| self.sum(|counters| counters.commands[index].all()[field]))
    }

    pub(crate) fn commands(&self) -> u64 {
        self.per_thread.iter().flat_map(|counters| &counters.commands).map(|command| command.calls.get()).sum()
    }

    pub(crate) fn count_error(&self, error: &Error) {
        *self.errors.lock().entry(error.code().to_owned()).or_default() += 1;
    }

    pub(crate) fn reset(&self) {
        let per_thread = self.per_thread.iter().flat_map(|counters| {
            let traffic = [&counters.hits, &counters.misses, &counters.bytes_in, &counters.bytes_out];
            counters.commands.iter().flat_map(CommandCounters::all).chain(traffic)
        });
        let shared = [&self.connections, &self.rejected_connections, &self.evicted_clients];
        per_thread.chain(shared).for_each(|counter| counter.set(0));
        self.errors.lock().clear();
    }
}

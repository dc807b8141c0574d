//! The lazy-free workers, which all caches share, and the crossbeam channel that feeds them.
//!
//! As a rule there is one. Users' code can keep it for any time, so while jobs wait and no worker is
//! free, a *standby* thread watches. If they go on waiting behind slow jobs, the standby becomes a
//! worker. A worker that is not needed ends.

use super::caller;
use super::stats::FreeStats;
use crate::heap::allocator;
use crate::sync::channel::{Receiver, Sender, unbounded};
use crate::sync::{Backoff, Birthplace, Mutex, thread};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a job goes on while others wait, if it has a choice.
pub(super) const TURN: Duration = Duration::from_micros(250);

/// A job that takes this long is in users' code, or is freeing something large.
const SLOW: Duration = Duration::from_micros(500);

/// The standby steps in when it has twice in a row, this far apart, found jobs waiting behind slow ones.
const WATCH_PERIOD: Duration = Duration::from_millis(5);

/// How long a standby or a second worker stays in case it is needed again.
const SPARE_TIME: Duration = Duration::from_secs(1);

/// [`Workers::stop`] waits this long for jobs to end.
const LONGEST_STOP: Duration = Duration::from_secs(1);

/// Work that may run users' code.
pub(crate) trait Job: Send + Sync {
    fn run(self: Arc<Self>);
}

/// `None` only makes a free worker look whether it should end.
type Message = Option<Arc<dyn Job>>;

/// The channel needs no bound: a cache is in it once at most.
pub(crate) struct Workers {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    crew: Mutex<Crew>,
    pub(crate) birthplace: Birthplace,
}

/// Jobs are sent under its lock, so that no worker ends or gets stuck unaware of one.
#[derive(Default)]
struct Crew {
    /// The workers that are in a job, and the others.
    busy: usize,
    free: usize,
    /// Sent and not yet begun.
    waiting_jobs: usize,
    /// How many jobs have begun, and how many have turned out slow.
    begun: u64,
    slow: u64,
    /// When a job last took the only free worker.
    all_needed_at: Option<Instant>,
    /// Whether a cache has stopped waiting for a job, since the workers were last all free.
    is_given_up: bool,
    standby: Option<thread::Thread>,
    is_stopped: bool,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Crew {
    fn is_short_handed(&self) -> bool {
        self.waiting_jobs != 0 && self.free == 0
    }

    fn has_had_a_spare_for(&self, time: Duration) -> bool {
        self.free > 1 && self.all_needed_at.is_none_or(|at| at.elapsed() >= time)
    }
}

impl Default for Workers {
    fn default() -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, receiver, crew: Mutex::default(), birthplace: Birthplace::default() }
    }
}

impl Workers {
    /// Starts a worker ahead of need, so that no removal pays for that.
    pub(crate) fn start(self: &Arc<Self>) {
        if !self.birthplace.is_elsewhere() {
            self.ensure_worker(&mut self.crew.lock());
        }
    }

    /// For a thread that is about to wait for a job, and may itself be the only worker. Says whether
    /// it had to start another.
    pub(crate) fn reinforce(self: &Arc<Self>) -> bool {
        if cfg!(plimsoll_loom) || !self.has_waiting_jobs() || self.birthplace.is_elsewhere() {
            return false;
        }
        let mut crew = self.crew.lock();
        let has_started = crew.is_short_handed() && self.spawn(&mut crew, Self::work).is_some();
        crew.free += usize::from(has_started);
        has_started
    }

    /// Spares [`stop`](Self::stop) a second wait for the same job.
    pub(crate) fn note_given_up(&self) {
        self.crew.lock().is_given_up = true;
    }

    /// The job comes back if there is no worker and the system refuses us a thread, or a `fork` has left them behind.
    pub(crate) fn send(self: &Arc<Self>, job: Arc<dyn Job>) -> Result<(), Arc<dyn Job>> {
        if self.birthplace.is_elsewhere() {
            return Err(job);
        }
        let mut crew = self.crew.lock();
        if !self.ensure_worker(&mut crew) {
            return Err(job);
        }
        crew.waiting_jobs += 1;
        self.post(Some(job));
        self.ensure_standby(&mut crew);
        Ok(())
    }

    pub(super) fn has_waiting_jobs(&self) -> bool {
        !self.receiver.is_empty()
    }

    /// Lets the threads end when they have nothing to do. Waits for that, unless one is stuck or could
    /// be waiting for us.
    pub(crate) fn stop(&self) {
        let mut crew = self.crew.lock();
        crew.is_stopped = true;
        (0..crew.free).for_each(|_| self.post(None));
        crew.standby.iter().for_each(thread::Thread::unpark);
        if caller::is_serving() || crew.is_given_up {
            return;
        }
        let mut backoff = Backoff::default();
        while cfg!(not(plimsoll_loom)) && (crew.busy + crew.free != 0 || crew.standby.is_some()) {
            drop(crew);
            if !backoff.pause_within(LONGEST_STOP) {
                return;
            }
            crew = self.crew.lock();
        }
        let threads = std::mem::take(&mut crew.threads);
        drop(crew);
        // Jobs are shielded, so there is no panic to pass on.
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    fn post(&self, message: Message) {
        assert!(self.sender.send(message).is_ok(), "we hold the receiver");
    }

    fn ensure_worker(self: &Arc<Self>, crew: &mut Crew) -> bool {
        if crew.busy + crew.free == 0 && self.spawn(crew, Self::work).is_some() {
            crew.free = 1;
        }
        crew.busy + crew.free != 0
    }

    /// Loom's models have one worker.
    fn ensure_standby(self: &Arc<Self>, crew: &mut Crew) {
        if cfg!(not(plimsoll_loom)) && crew.is_short_handed() && crew.standby.is_none() {
            crew.standby = self.spawn(crew, Self::stand_by);
        }
    }

    fn spawn(self: &Arc<Self>, crew: &mut Crew, run: fn(&Arc<Self>)) -> Option<thread::Thread> {
        self.birthplace.note_thread();
        let (workers, builder) = (self.clone(), thread::Builder::new().name("plimsoll-free".to_owned()));
        let handle = builder.spawn(move || caller::serving(|| run(&workers))).ok()?;
        #[cfg(not(plimsoll_loom))]
        crew.threads.retain(|thread| !thread.is_finished());
        let thread = handle.thread().clone();
        crew.threads.push(handle);
        Some(thread)
    }

    fn stand_by(self: &Arc<Self>) {
        let (mut last_needed, mut bad_periods) = (Instant::now(), 0);
        let mut crew = self.crew.lock();
        loop {
            let (begun, slow) = (crew.begun, crew.slow);
            drop(crew);
            std::thread::park_timeout(WATCH_PERIOD);
            crew = self.crew.lock();
            let is_held_up = crew.is_short_handed() && (crew.begun == begun || crew.slow != slow);
            bad_periods = if is_held_up { bad_periods + 1 } else { 0 };
            if bad_periods == 2 {
                (crew.standby, crew.free) = (None, 1);
                drop(crew);
                return self.work();
            } else if crew.is_short_handed() {
                last_needed = Instant::now();
            } else if crew.is_stopped || last_needed.elapsed() >= SPARE_TIME {
                crew.standby = None;
                return;
            }
        }
    }

    /// The thread is counted as free when this begins.
    fn work(self: &Arc<Self>) {
        while let Some(job) = self.next_job() {
            let start = Instant::now();
            // This also covers the job's last reference to a listener or a hook.
            FreeStats::default().shield(|| job.run());
            let mut crew = self.crew.lock();
            (crew.busy, crew.free) = (crew.busy - 1, crew.free + 1);
            crew.slow += u64::from(start.elapsed() >= SLOW);
            crew.is_given_up &= crew.busy + crew.waiting_jobs != 0;
            let may_linger = cfg!(not(plimsoll_loom)) && crew.waiting_jobs == 0 && !crew.is_stopped;
            drop(crew);
            if may_linger {
                // Off the channel for a moment: under steady traffic, senders then have nobody to wake.
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// `None` if this worker is to end. It is no longer counted then.
    fn next_job(self: &Arc<Self>) -> Option<Arc<dyn Job>> {
        loop {
            let mut crew = self.crew.lock();
            let (is_idle, is_spare) = (crew.waiting_jobs == 0, crew.free > 1);
            if is_idle && (crew.is_stopped || crew.has_had_a_spare_for(SPARE_TIME)) {
                crew.free -= 1;
                // The others may have begun to wait for the job that one of them has since taken.
                (0..if crew.is_stopped { crew.free } else { 0 }).for_each(|_| self.post(None));
                return None;
            }
            drop(crew);
            if is_idle {
                allocator::flush_thread_cache();
            }
            let message =
                if is_spare { self.receiver.recv_timeout(SPARE_TIME).ok() } else { self.receiver.recv().ok() };
            if let Some(job) = message.flatten() {
                let mut crew = self.crew.lock();
                (crew.busy, crew.free) = (crew.busy + 1, crew.free - 1);
                (crew.waiting_jobs, crew.begun) = (crew.waiting_jobs - 1, crew.begun + 1);
                if crew.free == 0 {
                    crew.all_needed_at = Some(Instant::now());
                }
                self.ensure_standby(&mut crew);
                return Some(job);
            }
        }
    }
}

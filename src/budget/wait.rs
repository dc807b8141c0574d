//! How a write waits: by blocking its thread, by suspending its task, or not at all.
//!
//! Admission is written once, as `async` functions. For a caller that blocks they never suspend.

use super::maintenance::{Alarm, Maintenance};
use crate::lazyfree::caller;
use crate::ledger::{CacheBacklog, Priority};
use crate::sync::Backoff;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// A write gives up when it has waited this long with no progress.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What a caller that may not wait allows for writers that are just passing.
const BRIEF_WAIT: Duration = Duration::from_micros(200);

/// A task's naps double from the first to the longest.
const FIRST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(10);

const FEWEST_IN_A_CROWD: u64 = 16;
const NAP_PER_THREAD: Duration = Duration::from_micros(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    Block,
    Suspend,
    Refuse,
}

/// The waits of one write.
pub(crate) struct Wait<'a> {
    pub(crate) manner: Manner,
    pub(super) backoff: Backoff,
    nap: Duration,
    timer: &'a Arc<Maintenance>,
    /// That of the cache written to.
    backlog: Option<&'a CacheBacklog>,
    priority: Option<Priority<'a>>,
}

impl<'a> Wait<'a> {
    #[inline]
    pub(super) fn new(manner: Manner, timer: &'a Arc<Maintenance>, backlog: Option<&'a CacheBacklog>) -> Self {
        Self { manner, backoff: Backoff::default(), nap: FIRST_NAP, timer, backlog, priority: None }
    }

    pub(super) fn seek_priority(&mut self) {
        if self.priority.is_none() {
            self.priority = self.backlog.and_then(CacheBacklog::take_priority);
        }
    }

    pub(super) fn has_priority(&self) -> bool {
        self.priority.is_some()
    }

    /// Whether the caller is to run destructors rather than wait for a worker to.
    pub(super) fn helps(&self) -> bool {
        self.manner == Manner::Block && caller::may_help()
    }

    /// How long it may wait for frees that make no progress, and whether that is long enough to call them stalled.
    pub(super) fn patience_with_frees(&self, is_stalled: bool) -> (Duration, bool) {
        match self.manner {
            Manner::Refuse => (Duration::ZERO, false),
            _ if is_stalled || !caller::may_wait() => (BRIEF_WAIT, false),
            _ => (LONGEST_WAIT, true),
        }
    }

    pub(super) fn patience_with_writers(&self) -> Duration {
        if self.manner == Manner::Refuse { BRIEF_WAIT } else { LONGEST_WAIT }
    }

    pub(super) fn has_waited_longest(&mut self) -> bool {
        self.backoff.has_lasted(LONGEST_WAIT)
    }

    /// Lets a `compute` that has claimed the key go on. Says whether to try again.
    pub(crate) async fn pause_for_claim(&mut self) -> bool {
        self.priority = None;
        let gives_up = self.manner == Manner::Refuse && self.backoff.has_lasted(BRIEF_WAIT);
        if !gives_up {
            self.pause().await;
        }
        !gives_up
    }

    pub(crate) async fn pause(&mut self) {
        match self.manner {
            Manner::Block => self.backoff.pause(),
            Manner::Refuse => crate::sync::thread::yield_now(),
            Manner::Suspend => {
                let nap = self.nap;
                self.nap = (2 * nap).min(LONGEST_NAP);
                self.suspend_for(nap).await;
            }
        }
    }

    /// For a wait that `threads` may be in. If they all polled quickly, they would starve the one that they wait for.
    pub(super) async fn pause_among(&mut self, threads: u64) {
        match threads.checked_sub(FEWEST_IN_A_CROWD) {
            Some(more) if self.manner == Manner::Block => {
                std::thread::sleep((NAP_PER_THREAD * (more as u32 + 1)).min(LONGEST_NAP))
            }
            _ => self.pause().await,
        }
    }

    /// Needs no executor's timer. With no thread of our own either, the task only yields.
    async fn suspend_for(&self, nap: Duration) {
        let (end, mut alarm, mut has_yielded) = (Instant::now() + nap, None::<Alarm>, false);
        std::future::poll_fn(|context| {
            let left = end.saturating_duration_since(Instant::now());
            if std::mem::replace(&mut has_yielded, true) && left.is_zero() {
                return Poll::Ready(());
            }
            let waker = context.waker().clone();
            alarm = self.timer.set_alarm(left, Box::new(|| Waker::wake(waker))).ok();
            if alarm.is_none() {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await;
    }
}

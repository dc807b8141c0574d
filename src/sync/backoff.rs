//! Polling with back-off, for the rare waits on another thread.

use super::thread;
use std::time::{Duration, Instant};

/// Yields come first, because the awaited thread is often only waiting for this core.
const YIELDS: u32 = 16;
const FIRST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A round that took longer counts as this much. The process was stopped or starved of processor
/// time, and so was whatever we are waiting for.
const LONGEST_ROUND: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Backoff {
    rounds: u32,
    waited: Duration,
    last_asked: Option<Instant>,
    /// What [`note_progress`](Self::note_progress) was last given.
    progress: Option<u64>,
}

impl Backoff {
    /// Lets other threads run, for longer with each call.
    pub(crate) fn pause(&mut self) {
        self.rounds = self.rounds.saturating_add(1);
        match self.rounds.checked_sub(YIELDS) {
            Some(sleeps) if cfg!(not(plimsoll_loom)) => {
                std::thread::sleep(FIRST_SLEEP.saturating_mul(sleeps + 1).min(LONGEST_SLEEP));
            }
            _ => thread::yield_now(),
        }
    }

    /// Starts the time again if `count` has changed since the last call.
    pub(crate) fn note_progress(&mut self, count: u64) {
        if self.progress.replace(count).is_some_and(|last| last != count) {
            (self.waited, self.last_asked) = (Duration::ZERO, None);
        }
    }

    /// Whether `limit` has passed since this was first asked. Ask in every round.
    pub(crate) fn has_lasted(&mut self, limit: Duration) -> bool {
        // A model must not depend on real time, so there a round is a millisecond.
        if cfg!(plimsoll_loom) {
            let waited = self.waited;
            self.waited += LONGEST_SLEEP;
            return waited >= limit;
        }
        self.has_lasted_at(Instant::now(), limit)
    }

    fn has_lasted_at(&mut self, now: Instant, limit: Duration) -> bool {
        if let Some(last) = self.last_asked.replace(now) {
            self.waited += (now - last).min(LONGEST_ROUND);
        }
        self.waited >= limit
    }

    /// Pauses, unless `limit` has passed since the first call. Says whether it paused.
    pub(crate) fn pause_within(&mut self, limit: Duration) -> bool {
        let may_pause = !self.has_lasted(limit);
        if may_pause {
            self.pause();
        }
        may_pause
    }
}

/// Times one round of a wait, as [`Backoff`] would.
pub(crate) struct Stopwatch(Instant);

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn elapsed(&self) -> Duration {
        if cfg!(plimsoll_loom) { LONGEST_SLEEP } else { self.0.elapsed().min(LONGEST_ROUND) }
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    #[test]
    fn neither_stopped_time_nor_time_before_progress_counts() {
        let (mut backoff, start, second) = (Backoff::default(), Instant::now(), Duration::from_secs(1));
        let first_to_last = |backoff: &mut Backoff, from: u64| {
            (from..).find(|&millis| backoff.has_lasted_at(start + Duration::from_millis(millis), second))
        };
        backoff.note_progress(0);
        assert!(!backoff.has_lasted_at(start, second));
        assert_eq!(first_to_last(&mut backoff, 2000), Some(2950));
        backoff.note_progress(0);
        assert_eq!(first_to_last(&mut backoff, 3000), Some(3000));
        backoff.note_progress(1);
        assert_eq!(first_to_last(&mut backoff, 3000), Some(4000));
    }
}

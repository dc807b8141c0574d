//! Polling with back-off, for the rare waits on another thread.

use super::thread;
use std::time::{Duration, Instant};

/// Yields come first, because the awaited thread is often only waiting for this core.
const YIELDS: u32 = 16;
const FIRST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct Backoff {
    rounds: u32,
    since: Option<Instant>,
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

    /// Whether `limit` has passed since this was first asked.
    pub(crate) fn has_lasted(&mut self, limit: Duration) -> bool {
        // A model must not depend on real time, so there a millisecond is a round.
        if cfg!(plimsoll_loom) {
            return u128::from(self.rounds) > limit.as_millis();
        }
        self.since.get_or_insert_with(Instant::now).elapsed() >= limit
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

//! Monotonic time as a number that fits an atomic, with a check cheap enough for every hit.
//!
//! It counts the time that the machine spends suspended, since the server's keys change and expire meanwhile.

use std::time::Duration;

/// Nanoseconds from an arbitrary origin.
pub(crate) type Nanos = u64;

pub(crate) use system::{is_ahead, now};

pub(crate) fn after(start: Nanos, duration: Duration) -> Nanos {
    start.saturating_add(duration.as_nanos().try_into().unwrap_or(Nanos::MAX))
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
#[inline]
fn read(clock: rustix::time::ClockId) -> Nanos {
    let time = rustix::time::clock_gettime(clock);
    time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use super::{Nanos, read};
    use rustix::time::ClockId;
    use std::cell::Cell;

    /// How long the coarse clock may show one reading: a timer tick, and the rest for a descheduled virtual CPU.
    const COARSE_MARGIN: Nanos = 250_000_000;

    pub(crate) fn now() -> Nanos {
        read(ClockId::Boottime)
    }

    /// Whether `deadline` is still to come. A thread reads the precise clock once in a tick, or if the deadline is near.
    #[inline]
    pub(crate) fn is_ahead(deadline: Nanos) -> bool {
        thread_local!(static LAST: LastReading = const { LastReading::none() });
        LAST.with(|last| last.is_ahead(deadline, read(ClockId::RealtimeCoarse), now))
    }

    /// A reading of the coarse wall clock, and the precise time just after it.
    ///
    /// No other coarse clock moves on a resume. This one can also be set, so it only names the tick: any change to it,
    /// forwards or back, outdates the precise time.
    struct LastReading(Cell<(Nanos, Nanos)>);

    impl LastReading {
        const fn none() -> Self {
            Self(Cell::new((0, Nanos::MAX)))
        }

        #[inline]
        fn is_ahead(&self, deadline: Nanos, tick: Nanos, now: impl FnOnce() -> Nanos) -> bool {
            let (last_tick, then) = self.0.get();
            if tick == last_tick && then < deadline.saturating_sub(COARSE_MARGIN) {
                return true;
            }
            let now = now();
            self.0.set((tick, now));
            now < deadline
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        const SECOND: Nanos = 1_000_000_000;
        const HOUR: Nanos = 3600 * SECOND;
        const WALL: Nanos = 500_000 * HOUR;
        const DEADLINE: Nanos = 13 * SECOND;

        fn three_seconds_before_the_deadline() -> LastReading {
            let last = LastReading::none();
            assert!(last.is_ahead(DEADLINE, WALL, || 10 * SECOND));
            last
        }

        #[test]
        fn a_far_deadline_costs_one_precise_reading_in_a_tick() {
            let last = three_seconds_before_the_deadline();
            assert!(last.is_ahead(DEADLINE, WALL, || unreachable!()));
            assert!(last.is_ahead(DEADLINE, WALL + SECOND, || 11 * SECOND));
            assert!(last.is_ahead(DEADLINE, WALL + SECOND, || unreachable!()));
        }

        #[test]
        fn a_deadline_passes_during_a_suspension() {
            let last = three_seconds_before_the_deadline();
            for _ in 0..2 {
                assert!(!last.is_ahead(DEADLINE, WALL + HOUR, || 10 * SECOND + HOUR));
            }
        }

        #[test]
        fn setting_the_wall_clock_moves_no_deadline() {
            for wall in [0, WALL - HOUR, WALL - 1, WALL + 1, WALL + HOUR] {
                assert!(three_seconds_before_the_deadline().is_ahead(DEADLINE, wall, || DEADLINE - 1));
                assert!(!three_seconds_before_the_deadline().is_ahead(DEADLINE, wall, || DEADLINE));
            }
        }

        #[test]
        fn a_near_deadline_passes_within_a_tick() {
            let (last, near) = (three_seconds_before_the_deadline(), 10 * SECOND + COARSE_MARGIN);
            assert!(!last.is_ahead(near, WALL, || near));
        }

        #[test]
        fn the_first_check_is_precise_whatever_the_wall_clock_says() {
            assert!(!LastReading::none().is_ahead(DEADLINE, 0, || DEADLINE));
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod system {
    use super::Nanos;

    /// Here `CLOCK_MONOTONIC` counts sleep, and `Instant` does not.
    #[cfg(target_vendor = "apple")]
    pub(crate) fn now() -> Nanos {
        super::read(rustix::time::ClockId::Monotonic)
    }

    #[cfg(not(target_vendor = "apple"))]
    pub(crate) fn now() -> Nanos {
        use std::{sync::LazyLock, time::Instant};
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::after(0, ORIGIN.elapsed())
    }

    /// Whether `deadline` is still to come.
    #[inline]
    pub(crate) fn is_ahead(deadline: Nanos) -> bool {
        now() < deadline
    }
}

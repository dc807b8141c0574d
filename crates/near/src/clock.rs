//! Monotonic time as a number that fits an atomic, with a check cheap enough for every hit.

use std::time::Duration;

/// Nanoseconds from an arbitrary origin.
pub(crate) type Nanos = u64;

pub(crate) use system::{is_ahead, now};

pub(crate) fn after(start: Nanos, duration: Duration) -> Nanos {
    start.saturating_add(duration.as_nanos().try_into().unwrap_or(Nanos::MAX))
}

#[cfg(target_os = "linux")]
mod system {
    use super::Nanos;
    use rustix::time::{ClockId, clock_gettime};

    /// The coarse clock trails by one timer tick; the rest covers a descheduled virtual CPU.
    const COARSE_MARGIN: Nanos = 250_000_000;

    #[inline]
    fn read(clock: ClockId) -> Nanos {
        let time = clock_gettime(clock);
        time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos
    }

    pub(crate) fn now() -> Nanos {
        read(ClockId::Monotonic)
    }

    /// Whether `deadline` is still to come. Only a near one costs a reading of the precise clock.
    #[inline]
    pub(crate) fn is_ahead(deadline: Nanos) -> bool {
        read(ClockId::MonotonicCoarse) + COARSE_MARGIN < deadline || now() < deadline
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::Nanos;
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(crate) fn now() -> Nanos {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::after(0, ORIGIN.elapsed())
    }

    /// Whether `deadline` is still to come.
    #[inline]
    pub(crate) fn is_ahead(deadline: Nanos) -> bool {
        now() < deadline
    }
}

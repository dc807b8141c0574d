//! Time: the system's, or a manual clock for tests and simulations.

pub(crate) mod horizon;

use crate::sync::{AtomicU64, Mutex, Ordering, RelaxedU64};
use std::fmt;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, SystemTime};

/// Nanoseconds on a clock's monotonic scale. Never 0, and at most [`LAST`].
pub(crate) type Nanos = u64;

/// The last instant, some 584 years on. The values above it mark entries with no deadline.
pub(crate) const LAST: Nanos = u64::MAX - 2;

/// The deadline of an entry that somebody has seen expired. Nothing revives it.
pub(crate) const DEAD: Nanos = 0;
/// The deadline of an entry that does not expire.
pub(crate) const NEVER: Nanos = u64::MAX;
/// The deadline of an entry that expires only by going idle.
pub(crate) const IDLE_ONLY: Nanos = u64::MAX - 1;

/// How far the kernel's coarse clock is trusted to trail the precise one. It is normally
/// within one timer tick (10 ms at most); the rest covers a descheduled virtual CPU.
const COARSE_MARGIN: Nanos = 250_000_000;

/// A difference from the wall clock beyond this means that somebody has set it.
const WALL_TOLERANCE: u64 = 100_000_000;

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn after(start: Nanos, duration: Duration) -> Nanos {
    start.saturating_add(nanos(duration)).min(LAST)
}

/// The source of time for deadlines, idle times and LFU decay.
///
/// ```
/// use plimsoll::{Cache, Clock};
/// use std::time::Duration;
///
/// let clock = Clock::manual();
/// let cache = Cache::builder().clock(clock.clone()).build()?;
/// cache.insert_with_ttl(1, "one", Duration::from_secs(60))?;
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(cache.get(&1), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Clock {
    manual: Option<Arc<Manual>>,
}

struct Manual {
    now: AtomicU64,
    wall_offset: u64,
    observers: Mutex<Vec<Weak<dyn Observer>>>,
}

/// Told when a manual clock moves, since no timer runs under one.
pub(crate) trait Observer: Send + Sync {
    fn clock_advanced(&self, from: Nanos, to: Nanos);
}

impl Clock {
    /// The system's monotonic clock. This is the default.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that moves only by [`advance`](Self::advance), shared by its clones.
    ///
    /// No timer runs under it: call [`Cache::settle`](crate::Cache::settle) for maintenance.
    /// [`now`](Self::now) starts at the current whole second of the wall clock.
    pub fn manual() -> Self {
        let wall = unix_nanos(SystemTime::now());
        let start = 1;
        Self {
            manual: Some(Arc::new(Manual {
                now: AtomicU64::new(start),
                wall_offset: (wall - wall % 1_000_000_000).wrapping_sub(start),
                observers: Mutex::default(),
            })),
        }
    }

    /// Moves a manual clock forward.
    ///
    /// # Panics
    /// If this is the system clock.
    pub fn advance(&self, duration: Duration) {
        let manual = self.manual.as_ref().expect("only a `Clock::manual()` can be advanced");
        let mut observers = manual.observers.lock();
        let from = self.nanos();
        let to = after(from, duration).min(LAST - 1);
        // Release: pairs with the Acquire load in `nanos`. The lock orders the writers.
        manual.now.store(to, Ordering::Release);
        observers.retain(|weak| weak.upgrade().inspect(|o| o.clock_advanced(from, to)).is_some());
    }

    /// The current time, on the scale of absolute deadlines.
    pub fn now(&self) -> SystemTime {
        self.to_wall(self.nanos())
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    pub(crate) fn observe(&self, observer: Weak<dyn Observer>) {
        if let Some(manual) = &self.manual {
            let mut observers = manual.observers.lock();
            observers.retain(|weak| weak.strong_count() > 0);
            observers.push(observer);
        }
    }

    #[inline]
    pub(crate) fn nanos(&self) -> Nanos {
        match &self.manual {
            // Acquire: pairs with the Release store in `advance`.
            Some(manual) => manual.now.load(Ordering::Acquire),
            None => system::precise(),
        }
    }

    /// The time, perhaps a few milliseconds behind, at a fifth of the cost.
    #[inline]
    pub(crate) fn approximate(&self) -> Nanos {
        if self.manual.is_none()
            && let Some(now) = system::coarse()
        {
            return now;
        }
        self.nanos()
    }

    /// Whether `deadline` has come. Only a near one costs a reading of the precise clock.
    #[inline]
    pub(crate) fn has_reached(&self, deadline: Nanos) -> bool {
        if self.manual.is_none() && system::coarse().is_some_and(|now| now + COARSE_MARGIN < deadline) {
            return false;
        }
        self.nanos() >= deadline
    }

    /// Keeps [`horizon::is_far_off`] useful.
    pub(crate) fn renew_horizon(&self) {
        if self.manual.is_none() {
            horizon::renew(system::precise);
        }
    }

    pub(crate) fn to_wall(&self, time: Nanos) -> SystemTime {
        let unix = i128::from(time) + i128::from(self.wall_offset().cast_signed());
        let (seconds, nanos) = (unix.max(0) / 1_000_000_000, unix.max(0) % 1_000_000_000);
        SystemTime::UNIX_EPOCH + Duration::new(seconds as u64, nanos as u32)
    }

    pub(crate) fn wall_to_nanos(&self, time: SystemTime) -> Nanos {
        let unix = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let time = unix.cast_signed() - i128::from(self.wall_offset().cast_signed());
        time.clamp(1, LAST.into()) as Nanos
    }

    /// Wall time less monotonic time. It is kept from call to call, so that a deadline reads
    /// back exactly as it was given, and follows the wall clock when that is set.
    fn wall_offset(&self) -> u64 {
        fn measure() -> u64 {
            // The least of two, as a thread descheduled between the readings sees too much.
            let once = || {
                let monotonic = system::precise();
                unix_nanos(SystemTime::now()).wrapping_sub(monotonic).cast_signed()
            };
            once().min(once()).cast_unsigned()
        }
        static OFFSET: LazyLock<RelaxedU64> = LazyLock::new(|| RelaxedU64::new(measure()));

        if let Some(manual) = &self.manual {
            return manual.wall_offset;
        }
        let differs = |offset: u64| offset.wrapping_sub(OFFSET.get()).cast_signed().unsigned_abs() > WALL_TOLERANCE;
        if differs(unix_nanos(SystemTime::now()).wrapping_sub(system::precise())) {
            let offset = measure();
            if differs(offset) {
                OFFSET.set(offset);
            }
        }
        OFFSET.get()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_manual() { "Clock::manual()" } else { "Clock::system()" })
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    nanos(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

#[cfg(target_os = "linux")]
mod system {
    use super::Nanos;
    use rustix::time::{ClockId, clock_gettime};

    #[inline]
    fn read(clock: ClockId) -> Nanos {
        let time = clock_gettime(clock);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64 + 1
    }

    #[inline]
    pub(super) fn precise() -> Nanos {
        read(ClockId::Monotonic)
    }

    #[inline]
    pub(super) fn coarse() -> Option<Nanos> {
        Some(read(ClockId::MonotonicCoarse))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::Nanos;
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(super) fn precise() -> Nanos {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::after(1, ORIGIN.elapsed())
    }

    pub(super) fn coarse() -> Option<Nanos> {
        None
    }
}

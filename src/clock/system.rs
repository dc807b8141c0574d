//! The system's clocks. Ours counts time that the machine spends suspended, and cannot be set.
//!
//! The wall clock is ours plus an *offset*, which changes only when somebody sets it. The kernel has no coarse
//! form of our clock, so we take the offset from the coarse wall clock. Whenever that has left a short
//! window, by running on or by being set, the offset is checked.

use super::{Nanos, unix_nanos};
use crate::arch::clocks::coarse_wall;
pub(super) use crate::arch::clocks::since_boot as precise;
use crate::sync::Ordering;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

/// A setting of the wall clock by less than this may go unnoticed for as long.
const WINDOW: u64 = 50_000_000;

/// The offset is kept until it is out by this much, so that a deadline reads back the same each time.
const TOLERANCE: i64 = 1_000_000;

/// Two's complement.
static OFFSET: AtomicU64 = AtomicU64::new(0);
static CHECKED_AT: AtomicU64 = AtomicU64::new(u64::MAX / 2);
static TIMES_SET: AtomicU64 = AtomicU64::new(0);

/// The time, to within a timer tick as a rule. It brings the [`offset`] up to date.
#[inline]
pub(super) fn coarse() -> Nanos {
    // Acquire: pairs with the store in `check_offset`, so that the offset is no older than the window. The clock is read
    // last, so that the offset is no newer than the reading.
    let (checked_at, offset, wall) = (CHECKED_AT.load(Ordering::Acquire), offset(), coarse_wall());
    let reading = wall.unwrap_or_else(precise);
    if reading.wrapping_sub(checked_at) > WINDOW {
        return check_offset(reading);
    }
    wall.map_or(reading, |wall| wall.wrapping_sub(offset.cast_unsigned()))
}

/// Wall time less ours, as of the last call of [`coarse`].
#[inline]
pub(super) fn offset() -> i64 {
    // Relaxed: `CHECKED_AT` or `TIMES_SET` orders it with the exchange in `check_offset`.
    OFFSET.load(Ordering::Relaxed).cast_signed()
}

/// How often the offset has changed. It checks whatever the window, in case the wall clock stands still.
pub(super) fn times_set() -> u64 {
    check_offset(coarse_wall().unwrap_or_else(precise));
    // Acquire: pairs with the addition in `check_offset`.
    TIMES_SET.load(Ordering::Acquire)
}

/// Returns the time.
#[cold]
fn check_offset(reading: u64) -> Nanos {
    loop {
        let known = offset();
        let (before, wall, after) = (precise(), unix_nanos(SystemTime::now()), precise());
        // The offset lies between these. If a preemption has put them far apart, the next round corrects ours.
        let [least, most] = [after, before].map(|time| wall.wrapping_sub(time).cast_signed());
        if !(least - TOLERANCE..=most + TOLERANCE).contains(&known) {
            // Relaxed: published by the two writes below. It fails if another thread has measured meanwhile.
            let [known, measured] = [known, most].map(i64::cast_unsigned);
            if OFFSET.compare_exchange(known, measured, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
                // Release: pairs with the load in `times_set`.
                TIMES_SET.fetch_add(1, Ordering::Release);
            }
            continue;
        }
        // Release: pairs with the load in `coarse`.
        CHECKED_AT.store(reading, Ordering::Release);
        return after;
    }
}

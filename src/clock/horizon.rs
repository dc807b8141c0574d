//! The cheapest way to know that a deadline is still far off.
//!
//! Even the kernel's coarse clock takes enough instructions to keep one lookup's wait for memory from
//! overlapping the next one's. The wall clock's second is a single load. So we note, for the current
//! second, a deadline that cannot come within it.
//!
//! Only equality with that second is trusted, so a suspend or a setting of the wall clock makes the next reader take
//! the note again. Maintenance takes it too, in case the wall clock stands still. To be misled, both would
//! have to be idle while the wall clock was set back, until the very second that was noted came again.

use super::{Deadline, ON_THE_WALL, system};
use crate::arch::clocks::wall_second;
use crate::sync::Ordering;
use std::sync::atomic::AtomicU64;

const SECOND: u64 = 1_000_000_000;

/// The rest of the second, a leap second, and the lag of the kernel's tick.
const MARGIN: u64 = 2 * SECOND + super::COARSE_MARGIN;

/// A note is rounded up to about a second, which leaves its low bits for the wall clock's.
const SECOND_MASK: u64 = (1 << 30) - 1;

/// No deadline is beyond this note, and it is never renewed.
const CLOSED: u64 = u64::MAX;

/// One cache's notes, by the top two bits of a deadline, so that telling the two kinds of deadline apart
/// takes no branch. Each is one word, so that a second is never seen with another's horizon.
///
/// Every access is `Relaxed`. The store that links an entry orders an earlier [`close`](Self::close) with its readers.
pub(crate) struct Horizon([AtomicU64; 4]);

impl Horizon {
    pub(crate) fn new() -> Self {
        Self([(); 4].map(|()| AtomicU64::new(CLOSED - 1)))
    }

    /// For a cache in which deadlines alone do not decide, or not on the system's clock.
    pub(crate) fn close(&self) {
        for note in self.0.iter().filter(|note| note.load(Ordering::Relaxed) != CLOSED) {
            note.store(CLOSED, Ordering::Relaxed);
        }
    }

    /// Whether `deadline` has surely not come. It may say no for any deadline.
    #[inline(always)]
    pub(crate) fn is_far_off(&self, deadline: impl FnOnce() -> Deadline) -> bool {
        wall_second().is_some_and(|second| {
            let deadline = deadline();
            is_beyond(self.0[(deadline >> 62) as usize].load(Ordering::Relaxed), second, deadline)
        })
    }

    #[inline]
    pub(crate) fn renew_if_out_of_date(&self) {
        let note = self.0[0].load(Ordering::Relaxed);
        if note != CLOSED && wall_second().is_some_and(|second| (note ^ second) & SECOND_MASK != 0) {
            self.renew();
        }
    }

    /// Takes the notes for this second.
    #[cold]
    pub(crate) fn renew(&self) {
        // In this order: the time must be no earlier than the second's start.
        let (Some(second), now) = (wall_second(), system::precise()) else { return };
        let wall = ON_THE_WALL.saturating_add(second.saturating_mul(SECOND));
        for (note, time) in self.0.iter().zip([now, now, now, wall]) {
            let new = horizon(second, time);
            let renewed = |old| (old != CLOSED && old != new).then_some(new);
            let _ = note.fetch_update(Ordering::Relaxed, Ordering::Relaxed, renewed);
        }
    }
}

fn horizon(second: u64, now: Deadline) -> u64 {
    now.saturating_add(MARGIN + SECOND_MASK) & !SECOND_MASK | second & SECOND_MASK
}

#[inline(always)]
fn is_beyond(horizon: u64, second: u64, deadline: Deadline) -> bool {
    (horizon ^ second) & SECOND_MASK == 0 && deadline > horizon
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::LAST;

    #[test]
    fn a_note_vouches_only_within_its_second_and_for_deadlines_beyond_it() {
        for (second, now) in (0..1000).map(|step| (1_800_000_000 + step * 7919, 1 + step * 123_456_789)) {
            let note = horizon(second, now);
            assert!(!is_beyond(note, second, now + 2 * SECOND) && is_beyond(note, second, now + 5 * SECOND));
            assert!([second - 1, second + 1, second - 3600].iter().all(|&other| !is_beyond(note, other, LAST)));
        }
    }
}

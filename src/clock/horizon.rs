//! The cheapest way to know that a deadline is still far off.
//!
//! Even the kernel's coarse clock takes enough instructions to keep one lookup's wait for memory from
//! overlapping the next one's. The wall clock's second is a single load. So we note, for the current
//! second, a time that the monotonic clock cannot reach within it.
//!
//! Only equality with that second is trusted, so setting the wall clock makes the next reader take the
//! note again. Maintenance takes it too, in case the wall clock stands still. To be misled, both would
//! have to be idle while the wall clock was set back, until the very second that was noted came again.

use super::Nanos;
use crate::arch::wall_second;
use crate::sync::RelaxedU64;

/// The rest of the second, a leap second, and the lag of the kernel's tick.
const MARGIN: Nanos = 2_000_000_000 + super::COARSE_MARGIN;

/// The horizon is rounded up to about a second, which leaves its low bits for the wall clock's.
const SECOND_MASK: u64 = (1 << 30) - 1;

/// One word, so that a second is never seen with another's horizon.
static HORIZON: RelaxedU64 = RelaxedU64::new(u64::MAX);

/// Whether `deadline`, on the system's clock, has surely not come. It may say no for any deadline.
#[inline(always)]
pub(crate) fn is_far_off(deadline: impl FnOnce() -> Nanos) -> bool {
    wall_second().is_some_and(|second| is_beyond(HORIZON.get(), second, deadline()))
}

#[inline]
pub(crate) fn is_out_of_date() -> bool {
    wall_second().is_some_and(|second| (HORIZON.get() ^ second) & SECOND_MASK != 0)
}

/// Takes the note for this second.
pub(super) fn renew(now: impl FnOnce() -> Nanos) {
    // In this order: the time must be no earlier than the second's start.
    if let Some(second) = wall_second() {
        HORIZON.publish(horizon(second, now()));
    }
}

fn horizon(second: u64, now: Nanos) -> u64 {
    (now + MARGIN).next_multiple_of(SECOND_MASK + 1) | second & SECOND_MASK
}

#[inline(always)]
fn is_beyond(horizon: u64, second: u64, deadline: Nanos) -> bool {
    (horizon ^ second) & SECOND_MASK == 0 && deadline > horizon
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::LAST;

    #[test]
    fn a_note_vouches_only_within_its_second_and_for_deadlines_beyond_it() {
        const SECOND: Nanos = 1_000_000_000;
        for (second, now) in (0..1000).map(|step| (1_800_000_000 + step * 7919, 1 + step * 123_456_789)) {
            let note = horizon(second, now);
            assert!(!is_beyond(note, second, now + 2 * SECOND) && is_beyond(note, second, now + 5 * SECOND));
            assert!([second - 1, second + 1, second - 3600].iter().all(|&other| !is_beyond(note, other, LAST)));
        }
    }
}

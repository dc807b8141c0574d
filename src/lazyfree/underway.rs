//! Counting the batches that writers are freeing, which finish in any order.

use crate::sync::{AtomicU64, Ordering, RelaxedU64};
use std::cell::Cell;

/// New batches join one of two counts, so that the other can be seen to reach zero however busy the
/// writers are. Drains that overlap can prolong one another.
#[derive(Debug, Default)]
pub(super) struct Underway {
    counts: [AtomicU64; 2],
    open: RelaxedU64,
}

/// The batches that were under way at one moment.
#[derive(Debug, Default)]
pub(super) struct Drain {
    empty_sides: Cell<usize>,
}

impl Underway {
    /// Returns the side to finish on.
    pub(super) fn begin(&self) -> usize {
        let side = self.open.get() as usize;
        // Release: pairs with the Acquire load in `has_drained`.
        self.counts[side].fetch_add(1, Ordering::Release);
        side
    }

    pub(super) fn finish(&self, side: usize) {
        // Release: pairs with the Acquire load in `has_drained`.
        self.counts[side].fetch_sub(1, Ordering::Release);
    }

    /// Whether the batches that were under way when it was first given `drain` have finished.
    pub(super) fn has_drained(&self, Drain { empty_sides }: &Drain) -> bool {
        while let Some(count) = self.counts.get(empty_sides.get()) {
            self.open.publish(1 - empty_sides.get() as u64);
            // Acquire: pairs with the Release updates in `begin` and `finish`.
            if count.load(Ordering::Acquire) != 0 {
                return false;
            }
            empty_sides.update(|sides| sides + 1);
        }
        true
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_drain_waits_for_earlier_batches_and_not_for_a_lull() {
        let (callers, drain) = (Underway::default(), Drain::default());
        let slow = callers.begin();
        callers.finish(callers.begin());
        assert!(!callers.has_drained(&drain));

        let second = callers.begin();
        callers.finish(slow);
        assert!(!callers.has_drained(&drain));
        let _third = callers.begin();
        callers.finish(second);
        assert!(callers.has_drained(&drain));
    }
}

//! A queue of a shard's new entries, so that each is sampled as its lease ends. The cursor would take a tenth of a
//! turnover to find one, and where nearly all the others are worth keeping, as in a loop, that room costs hits.

use super::pool::Candidate;
use crate::table::Position;

/// A shard whose leases cover more entries than this leaves the rest to its cursor.
const CAPACITY: u8 = 32;

#[derive(Default)]
#[repr(C)]
pub(super) struct Newcomers {
    first: u8,
    len: u8,
    queue: [Candidate; CAPACITY as usize],
}

impl Newcomers {
    /// Adds one, and takes out the first if its lease has ended. `overdue` says how long ago that was, from its rank.
    #[inline(always)]
    pub(super) fn exchange(&mut self, new: Candidate, overdue: impl FnOnce(u16) -> i32) -> Option<Position> {
        let first = self.queue[usize::from(self.first % CAPACITY)];
        let overdue = if self.len == 0 { -1 } else { overdue(first.rank()) };
        if overdue >= 0 {
            (self.first, self.len) = (self.first.wrapping_add(1), self.len - 1);
        }
        // With one in for each one out, a queue that had fallen behind would stay so.
        if self.len < CAPACITY && (overdue <= 1 || self.len == 0) {
            self.queue[usize::from(self.first.wrapping_add(self.len) % CAPACITY)] = new;
            self.len += 1;
        }
        (overdue >= 0).then(|| first.position())
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }
}

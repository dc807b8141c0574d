//! Some of a shard's fresh entries, so that each is sampled as its lease ends. The cursor would take a tenth of a
//! turnover to find one, and where it is big or nearly all the others are worth keeping, that room costs hits.

use super::pool::Candidate;
use crate::policy::{Access, adaptive};

/// A shard whose leases cover more entries than this leaves the rest to its cursor.
const CAPACITY: usize = 32;

/// A shard of this many entries would leave most of them to it, so it offers only large ones.
pub(super) const LARGE_ONLY_FROM: usize = 2_048;

#[derive(Default)]
#[repr(C)]
pub(super) struct Newcomers {
    len: usize,
    /// The stamp at which they were last looked at.
    seen_at: u32,
    waiting: [Candidate; CAPACITY],
}

impl Newcomers {
    /// The last quarter of the places is kept for large entries, which are those that are fresh and marked.
    #[inline]
    pub(super) fn offer(&mut self, new: Candidate, access: Access) {
        let places = if adaptive::is_marked(access) { CAPACITY } else { CAPACITY / 4 * 3 };
        if self.len < places && adaptive::is_fresh(access) && new.rank() != 0 {
            self.waiting[self.len] = new;
            self.len += 1;
        }
    }

    /// Leases end only when the scale's stamp moves.
    pub(super) fn is_due(&mut self, stamp: u32) -> bool {
        std::mem::replace(&mut self.seen_at, stamp) != stamp
    }

    /// Takes out the next from `index` on whose lease has ended.
    pub(super) fn take_next(&mut self, index: &mut usize, has_ended: impl Fn(u16) -> bool) -> Option<Candidate> {
        *index += self.waiting[*index..self.len].iter().position(|waiting| has_ended(waiting.rank()))?;
        self.len -= 1;
        self.waiting.swap(*index, self.len);
        Some(self.waiting[self.len])
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }
}

//! Some of a shard's fresh entries, so that each is sampled as its lease ends. The cursor would take a tenth of a
//! turnover to find one, and where it is big or nearly all the others are worth keeping, that room costs hits.

use super::pool::Candidate;

/// A shard whose leases cover more entries than this leaves the rest to its cursor.
const CAPACITY: usize = 32;

#[derive(Default)]
#[repr(C)]
pub(super) struct Newcomers {
    len: usize,
    waiting: [Candidate; CAPACITY],
}

impl Newcomers {
    /// The last quarter of the places is kept for large entries.
    #[inline(always)]
    pub(super) fn add(&mut self, new: Candidate, is_large: bool) {
        if self.len < if is_large { CAPACITY } else { CAPACITY / 4 * 3 } {
            self.waiting[self.len] = new;
            self.len += 1;
        }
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

//! The eviction pool: the best candidates seen so far, kept between evictions.

use crate::policy::Score;
use crate::table::Position;

/// Samples are taken ahead for at most one victim in this many of the pool's slots.
pub(super) const SLOTS_PER_VICTIM: usize = 4;

/// A slot, and what its entry scored. It names no entry: whatever is in the slot when its turn
/// comes is a fair victim if it scores as much, and a touched or replaced entry does not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Candidate {
    pub(super) score: Score,
    pub(super) position: Position,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    /// Ascending, so the best is last.
    candidates: Vec<Candidate>,
    /// Victims that the samples taken so far have paid for.
    pub(super) credit: u32,
    /// The policy that the scores are of.
    policy: u32,
}

impl Pool {
    /// Forgets scores of another policy.
    #[inline]
    pub(super) fn rank_by(&mut self, policy: u64) {
        if self.policy != policy as u32 {
            *self = Self { policy: policy as u32, ..Self::default() };
        }
    }

    pub(super) fn clear(&mut self) {
        self.candidates.clear();
        self.credit = 0;
    }

    /// Makes room for exactly `size`, dropping the worst if there are more.
    #[inline]
    pub(super) fn resize(&mut self, size: usize) {
        if self.candidates.capacity() != size {
            let mut resized = Vec::with_capacity(size);
            resized.extend_from_slice(&self.candidates[self.candidates.len().saturating_sub(size)..]);
            self.candidates = resized;
        }
    }

    /// What a sample must beat, given that the next `victims` will leave anyway. While the pool has
    /// that many in hand, a sample worse than all of them is not worth a place.
    #[inline]
    pub(super) fn bar(&self, victims: usize) -> Score {
        let is_stocked = self.candidates.len() + victims.max(1) >= self.candidates.capacity();
        self.candidates.first().filter(|_| is_stocked).map_or(0, |worst| worst.score)
    }

    /// Whether the next victim will need samples, and there is a pool to keep them until then.
    #[inline]
    pub(super) fn wants_stock(&self) -> bool {
        self.credit == 0 && self.candidates.capacity() >= SLOTS_PER_VICTIM
    }

    /// Drops a slot's candidate, for a small shard whose samples come round again.
    pub(super) fn forget(&mut self, position: Position) {
        self.candidates.retain(|known| known.position != position);
    }

    /// A sample enters if there is room, or if it beats the worst, which drops out.
    #[inline(always)]
    pub(super) fn offer(&mut self, sample: Candidate) {
        let candidates = &mut self.candidates;
        let mut index = 0;
        if candidates.len() < candidates.capacity() {
            index = candidates.len();
            candidates.push(sample);
            while index > 0 && candidates[index - 1].score >= sample.score {
                candidates[index] = candidates[index - 1];
                index -= 1;
            }
        } else if candidates.first().is_some_and(|worst| sample.score > worst.score) {
            while let Some(&next) = candidates.get(index + 1).filter(|next| next.score < sample.score) {
                candidates[index] = next;
                index += 1;
            }
        } else {
            return;
        }
        candidates[index] = sample;
    }

    #[inline]
    pub(super) fn offer_if_best(&mut self, sample: Candidate) {
        if self.best().is_some_and(|best| sample.score > best.score)
            && self.candidates.len() < self.candidates.capacity()
        {
            self.candidates.push(sample);
        }
    }

    #[inline]
    pub(super) fn best(&self) -> Option<Candidate> {
        self.candidates.last().copied()
    }

    #[inline]
    pub(super) fn pop(&mut self) {
        self.candidates.pop();
    }
}

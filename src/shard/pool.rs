//! The eviction pool: the coldest candidates seen so far, kept between evictions.

use crate::table::Position;

/// A pool of this size or more turns away what would only be its worst.
const CHOOSY_FROM: usize = 8;

/// A slot, and how cold its entry looked. It names no entry: whatever is in the slot when its turn
/// comes is a fair victim if it is as cold, and a touched or replaced entry is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate(u64);

impl Candidate {
    #[inline(always)]
    pub(super) fn new(coldness: u16, position: Position) -> Self {
        Self(u64::from(coldness) << Position::BITS | position.to_bits())
    }

    #[inline(always)]
    pub(super) fn coldness(self) -> u16 {
        (self.0 >> Position::BITS) as u16
    }

    #[inline(always)]
    pub(super) fn position(self) -> Position {
        Position::from_bits(self.0)
    }
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    /// Ascending, so the best is last. Its capacity is the pool's size.
    candidates: Vec<Candidate>,
}

impl Pool {
    pub(super) fn clear(&mut self) {
        self.candidates.clear();
    }

    /// Makes room for `size`, dropping the worst if there are more. There is always room for two,
    /// since the best may be an entry that must be spared.
    #[inline(always)]
    pub(super) fn resize(&mut self, size: usize) {
        if self.candidates.capacity() != size.max(2) {
            self.reallocate(size.max(2));
        }
    }

    #[cold]
    fn reallocate(&mut self, size: usize) {
        let mut resized = Vec::with_capacity(size);
        resized.extend_from_slice(&self.candidates[self.candidates.len().saturating_sub(size)..]);
        self.candidates = resized;
    }

    /// What a sample must be colder than. The place that the last victim left is not worth giving
    /// to a sample that the next would push out.
    #[inline(always)]
    pub(super) fn bar(&self) -> u16 {
        let size = self.candidates.capacity();
        let is_stocked = self.candidates.len() + usize::from(size >= CHOOSY_FROM) >= size;
        self.candidates.first().filter(|_| is_stocked).map_or(0, |worst| worst.coldness())
    }

    /// Drops a slot's candidate, for a small shard whose samples come round again.
    pub(super) fn forget(&mut self, position: Position) {
        self.candidates.retain(|known| known.position() != position);
    }

    /// A sample enters if there is room, or if it beats the worst, which drops out.
    #[inline(always)]
    pub(super) fn offer(&mut self, sample: Candidate) {
        let candidates = &mut self.candidates;
        let mut index = 0;
        if candidates.len() < candidates.capacity() {
            index = candidates.len();
            candidates.push(sample);
            while index > 0 && candidates[index - 1] > sample {
                candidates[index] = candidates[index - 1];
                index -= 1;
            }
        } else if candidates.first().is_some_and(|&worst| sample > worst) {
            while let Some(&next) = candidates.get(index + 1).filter(|&&next| next < sample) {
                candidates[index] = next;
                index += 1;
            }
        } else {
            return;
        }
        candidates[index] = sample;
    }

    #[inline(always)]
    pub(super) fn best(&self) -> Option<Candidate> {
        self.candidates.last().copied()
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) {
        self.candidates.pop();
    }
}

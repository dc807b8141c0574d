//! The eviction pool: the coldest candidates seen so far, kept between evictions.
//!
//! It is not sorted. Each place has a key, which is its candidate's coldness above the place's own
//! index, so a vector minimum or maximum finds the worst or the best with no branch.

use crate::arch::{KEY_BIAS, highest_key, lowest_key};
use crate::heap::size_class;
use crate::table::Position;

const INDEX_BITS: u32 = 8;

/// A slot, and the rank that its entry had. It names no entry: whatever is in the slot when its turn
/// comes is a fair victim if it has that rank, and an entry that has been used since does not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Candidate {
    rank_and_position: u64,
    /// Where its entry was, for prefetching only.
    pub(super) address: usize,
}

impl Candidate {
    #[inline(always)]
    pub(super) fn new(rank: u16, position: Position, address: usize) -> Self {
        Self { rank_and_position: u64::from(rank) << Position::BITS | position.to_bits(), address }
    }

    /// There is no room for a rank's top bit, which leaves enough to tell.
    #[inline(always)]
    pub(super) fn had_rank(self, rank: u16) -> bool {
        (u64::from(rank) << Position::BITS ^ self.rank_and_position) >> Position::BITS == 0
    }

    #[inline(always)]
    pub(super) fn position(self) -> Position {
        Position::from_bits(self.rank_and_position)
    }
}

/// It has no places until it is first resized.
#[derive(Debug, Default)]
pub(super) struct Pool {
    /// A place is vacant while its coldness is 0.
    keys: Box<[[u32; 4]]>,
    candidates: Box<[Candidate]>,
}

#[inline(always)]
fn key(coldness: u16, place: usize) -> u32 {
    KEY_BIAS | u32::from(coldness) << INDEX_BITS | place as u32
}

#[inline(always)]
fn coldness_and_place(key: u32) -> (u16, usize) {
    ((key >> INDEX_BITS) as u16, usize::from(key as u8))
}

impl Pool {
    /// What a pool of this size takes from the allocator.
    pub(super) fn bytes(size: usize) -> u64 {
        size_class(size * size_of::<u32>()) + size_class(size * size_of::<Candidate>())
    }

    /// Gives it `size` places, rounded up to a multiple of four, and at least that. A change empties it.
    pub(super) fn resize(&mut self, size: usize) {
        let vectors = size.div_ceil(4).max(1);
        if self.keys.len() != vectors {
            *self =
                Self { keys: vec![[0; 4]; vectors].into(), candidates: vec![Candidate::default(); 4 * vectors].into() };
            self.clear();
        }
    }

    pub(super) fn clear(&mut self) {
        (0..self.candidates.len()).for_each(|place| self.vacate(place));
    }

    /// Drops a bucket's candidates, for a small shard whose samples come round again.
    pub(super) fn forget(&mut self, bucket: Position) {
        for place in 0..self.candidates.len() {
            if self.candidates[place].position().with_slot(0) == bucket.with_slot(0) {
                self.vacate(place);
            }
        }
    }

    /// A sample takes a vacant place, or that of the worst if it is colder.
    #[inline(always)]
    pub(super) fn offer(&mut self, coldness: u16, sample: impl FnOnce() -> Candidate) {
        let (worst, place) = coldness_and_place(lowest_key(&self.keys));
        if coldness > worst {
            self.keys.as_flattened_mut()[place] = key(coldness, place);
            self.candidates[place] = sample();
        }
    }

    /// The coldest candidate, and its place.
    #[inline(always)]
    pub(super) fn best(&self) -> Option<(Candidate, usize)> {
        let (coldness, place) = coldness_and_place(highest_key(&self.keys));
        (coldness != 0).then(|| (self.candidates[place], place))
    }

    #[inline(always)]
    pub(super) fn vacate(&mut self, place: usize) {
        self.keys.as_flattened_mut()[place] = key(0, place);
    }
}

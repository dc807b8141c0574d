//! The eviction pool: the coldest candidates seen so far, kept between evictions.
//!
//! The best sixteen have places, in no order. Each place has a key, which is its candidate's coldness
//! above the place's own index, so a vector minimum or maximum finds the worst or the best with no
//! branch. A larger pool keeps the rest in a sorted reserve.

use crate::arch::{KEY_BIAS, KEYS, highest_key, lowest_key};
use crate::table::Position;

const INDEX_BITS: u32 = 8;

/// A slot, and the rank that its entry had. It names no entry: whatever is in the slot when its turn
/// comes is a fair victim if it has that rank, and an entry that has been used since does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Candidate(u64);

impl Candidate {
    #[inline(always)]
    pub(super) fn new(rank: u16, position: Position) -> Self {
        Self(u64::from(rank) << Position::BITS | position.to_bits())
    }

    /// Without its top bit, for which there is no room. The rest is enough to tell that an entry has changed.
    #[inline(always)]
    pub(super) fn rank(self) -> u16 {
        (self.0 >> Position::BITS) as u16
    }

    #[inline(always)]
    pub(super) fn had_rank(self, rank: u16) -> bool {
        self.rank() == rank & (u16::MAX >> 1)
    }

    #[inline(always)]
    pub(super) fn position(self) -> Position {
        Position::from_bits(self.0)
    }
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Pool {
    /// A place is vacant while its coldness is 0.
    keys: [u32; KEYS],
    candidates: [Candidate; KEYS],
    /// How many candidates it keeps after an eviction.
    pub(super) size: usize,
    /// With their coldness, ascending.
    reserve: Vec<(u16, Candidate)>,
}

#[inline(always)]
fn key(coldness: u16, place: usize) -> u32 {
    KEY_BIAS | u32::from(coldness) << INDEX_BITS | place as u32
}

#[inline(always)]
fn coldness_and_place(key: u32) -> (u16, usize) {
    ((key >> INDEX_BITS) as u16, key as usize % KEYS)
}

impl Pool {
    pub(super) const WRITTEN_BYTES: usize = std::mem::offset_of!(Self, size);

    pub(super) fn new() -> Self {
        let keys = std::array::from_fn(|place| key(0, place));
        Self { keys, candidates: Default::default(), size: KEYS, reserve: Vec::new() }
    }

    pub(super) fn clear(&mut self) {
        *self = Self { size: self.size, ..Self::new() };
    }

    /// Drops the candidates of a bucket, for a small shard whose samples come round again. It does not
    /// tell segments apart, since many prefixes lead to each; a candidate that is lost is only sampled again.
    pub(super) fn forget(&mut self, bucket: Position) {
        let is_there = |candidate: Candidate| candidate.position().bucket() == bucket.bucket();
        self.reserve.retain(|&(_, candidate)| !is_there(candidate));
        for place in 0..KEYS {
            if is_there(self.candidates[place]) {
                self.vacate(place);
            }
        }
    }

    /// A sample takes a vacant place, or that of the worst if it is colder.
    #[inline(always)]
    pub(super) fn offer(&mut self, coldness: u16, sample: Candidate) {
        let (worst, place) = coldness_and_place(lowest_key(&self.keys));
        if self.size > KEYS {
            self.hold_in_reserve(if coldness > worst { (worst, self.candidates[place]) } else { (coldness, sample) });
        }
        let (held, offered) = ((self.keys[place], self.candidates[place]), (key(coldness, place), sample));
        (self.keys[place], self.candidates[place]) = std::hint::select_unpredictable(coldness > worst, offered, held);
    }

    #[cold]
    fn hold_in_reserve(&mut self, loser: (u16, Candidate)) {
        if loser.0 != 0 {
            self.reserve.insert(self.reserve.partition_point(|held| held.0 < loser.0), loser);
            self.reserve.drain(..self.reserve.len().saturating_sub(self.size - KEYS));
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
        self.keys[place % KEYS] = key(0, place % KEYS);
    }

    /// Takes a victim out.
    #[inline(always)]
    pub(super) fn take(&mut self, place: usize) {
        self.vacate(place);
        if self.size != KEYS {
            self.fit_to_size();
        }
    }

    #[inline(never)]
    fn fit_to_size(&mut self) {
        if self.size < KEYS {
            let mut best_first = self.keys;
            best_first.sort_unstable_by(|a, b| b.cmp(a));
            best_first[self.size..].iter().for_each(|&key| self.vacate(coldness_and_place(key).1));
        }
        while let Some(&(coldness, candidate)) = self.reserve.last()
            && coldness > coldness_and_place(lowest_key(&self.keys)).0
        {
            self.reserve.pop();
            self.offer(coldness, candidate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_of_any_size_keeps_its_best_and_gives_them_up_coldest_first() {
        for size in [0, 1, 5, 15, 16, 17, 40, 64] {
            let mut pool = Pool { size, ..Pool::new() };
            (1..=100)
                .map(|step| step * 37 % 101)
                .for_each(|cold| pool.offer(cold, Candidate::new(cold, Position::default())));
            let victims = std::iter::from_fn(|| pool.best().inspect(|&(_, place)| pool.take(place)));
            let victims: Vec<_> = victims.map(|(candidate, _)| candidate.0 >> Position::BITS).collect();
            let count = if size < KEYS { size + 1 } else { size };
            assert_eq!(victims, (1..=100).rev().take(count).collect::<Vec<_>>(), "size {size}");
        }
    }
}

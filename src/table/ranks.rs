//! What eviction keeps in a bucket, so that it can choose among entries without loading them.
//!
//! A *rank* is 16 bits that the table's owner gives an entry, or 0 for a slot that is no candidate.
//! A bucket's ranks mean something only in the *generation* that they were given in.
//!
//! A bucket also has a set of [ghosts], for the evicted keys that hash to it.
//!
//! Both are lost when a segment is copied, which a cache that is full seldom does. Readers touch
//! neither, so they are plain memory under the writer lock, and one vector load takes them all.

use super::bucket::{Bucket, Link, SLOTS};
use super::resize::{Occupancy, SPLIT_BUCKETS};
use super::segment::Directory;
use super::{EntryRef, Position};
use crate::arch::{Lanes, Vector};
use crate::policy::adaptive::ghosts;
use std::cell::Cell;

/// The generation of a bucket whose ranks mean nothing.
pub(crate) const UNRANKED: u8 = 0;

const GHOSTS: std::ops::RangeFrom<usize> = 8 - ghosts::PER_SET..;

/// Ranks, and then ghosts. Only the holder of the writer lock may call its methods.
#[derive(Default)]
pub(super) struct Notes(Cell<[u16; 8]>);

impl Notes {
    #[inline(always)]
    fn lanes(&self) -> &[Cell<u16>] {
        let lanes: &Cell<[u16]> = &self.0;
        lanes.as_slice_of_cells()
    }

    #[inline(always)]
    pub(super) fn set_rank(&self, slot: usize, rank: u16) {
        self.lanes()[slot].set(rank);
    }

    #[inline(always)]
    pub(super) fn leave_ghost(&self, prefix: u32, note: u8) {
        ghosts::leave(&self.lanes()[GHOSTS], prefix, note);
    }

    #[inline(always)]
    pub(super) fn take_ghost(&self, prefix: u32) -> Option<u8> {
        ghosts::take(&self.lanes()[GHOSTS], prefix)
    }
}

/// The buckets of a locked table that has some.
pub(crate) struct Buckets<'a, K, V> {
    pub(super) directory: Directory<'a, K, V>,
    pub(super) occupancy: &'a Occupancy,
}

/// One bucket of a locked table.
pub(crate) struct BucketRef<'a, K, V> {
    pub(super) bucket: &'a Bucket<K, V>,
    /// Of one of its slots.
    pub(crate) position: Position,
}

impl<K, V> Clone for Buckets<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Buckets<'_, K, V> {}

impl<K, V> Clone for BucketRef<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for BucketRef<'_, K, V> {}

impl<'a, K, V> Buckets<'a, K, V> {
    /// How many entries there are, or how many volatile ones.
    #[inline(always)]
    pub(crate) fn entries(self, volatile_only: bool) -> usize {
        if volatile_only { self.occupancy.volatile } else { self.occupancy.len }
    }

    /// About the most steps in which [`next`](Self::next) goes round once.
    pub(crate) fn lap(self, volatile_only: bool) -> usize {
        let buckets = self.occupancy.bytes as usize / size_of::<Bucket<K, V>>();
        buckets.min(self.entries(volatile_only) * SPLIT_BUCKETS)
    }

    #[inline(always)]
    pub(crate) fn get(self, position: Position) -> Option<BucketRef<'a, K, V>> {
        let (_, bucket) = self.directory.resolve(position)?;
        Some(BucketRef { bucket, position })
    }

    /// The next bucket of a walk that goes round and round the table. Hash order is random, so
    /// neighbours make a fair sample.
    #[inline(always)]
    pub(crate) fn next(self, cursor: &mut Position, volatile_only: bool) -> BucketRef<'a, K, V> {
        let next = self.get(*cursor).unwrap_or_else(|| self.first_after(cursor.prefix(), volatile_only));
        *cursor = next.position.next_bucket();
        next
    }

    /// The first bucket of the next segment; of the next with a volatile entry, if that is asked for.
    #[cold]
    fn first_after(self, prefix: u32, volatile_only: bool) -> BucketRef<'a, K, V> {
        let (summaries, mut index) = (&self.occupancy.summaries, self.directory.index_for(prefix));
        loop {
            index = self.occupancy.span(index).end % summaries.len();
            if !volatile_only || summaries[index].volatile != 0 || self.occupancy.volatile == 0 {
                return self
                    .get(Position::new(self.directory.first_prefix(index) as u32, 0, 0))
                    .expect("no segment is empty of buckets");
            }
        }
    }
}

impl<'a, K, V> BucketRef<'a, K, V> {
    #[inline(always)]
    pub(crate) fn generation(self) -> u8 {
        self.bucket.tags().generation()
    }

    /// A lane for each slot, and zeros beyond those.
    #[inline(always)]
    pub(crate) fn ranks(self) -> Vector {
        let slots = Vector::from_array(std::array::from_fn(|lane| if lane < SLOTS { u16::MAX } else { 0 }));
        Vector::from_array(self.bucket.notes.0.get()).and(slots)
    }

    #[inline(always)]
    pub(crate) fn rank_of(self, slot: usize) -> u16 {
        self.bucket.notes.lanes()[slot].get()
    }

    /// Sets the rank of the slot at [`position`](Self::position).
    #[inline(always)]
    pub(crate) fn set_rank(self, rank: u16) {
        self.bucket.notes.set_rank(self.position.slot(), rank);
    }

    /// The entry at [`position`](Self::position).
    #[inline(always)]
    pub(crate) fn entry(self) -> Option<EntryRef<'a, K, V>> {
        self.bucket.link(self.position.slot()).map(|link| link.entry())
    }

    /// Its entries, or only the volatile ones.
    pub(crate) fn entries(self, volatile_only: bool) -> impl Iterator<Item = (Position, EntryRef<'a, K, V>)> {
        let links = self.bucket.tags().occupied().filter_map(move |slot| Some((slot, self.bucket.link(slot)?)));
        let links = links.filter(move |(_, link)| link.is_volatile() || !volatile_only);
        links.clone().for_each(|(_, link)| link.prefetch());
        links.map(move |(slot, link)| (self.position.with_slot(slot), link.entry()))
    }

    /// For prefetching.
    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(self.bucket).addr()
    }

    /// Gives every entry a rank of this generation; or only the volatile ones, and the others 0.
    pub(crate) fn rank_all(self, generation: u8, volatile_only: bool, rank: impl Fn(EntryRef<'a, K, V>) -> u16) {
        // A free slot's rank is 0 already.
        let occupied = self.bucket.tags().occupied();
        occupied.filter_map(|slot| self.bucket.link(slot)).for_each(Link::prefetch);
        for slot in occupied {
            let link = self.bucket.link(slot).filter(|link| link.is_volatile() || !volatile_only);
            self.bucket.notes.set_rank(slot, link.map_or(0, |link| rank(link.entry())));
        }
        self.bucket.set_generation(generation);
    }

    #[inline(always)]
    pub(crate) fn forget_ranks(self) {
        if self.generation() != UNRANKED {
            self.bucket.set_generation(UNRANKED);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_keeps_its_last_three_ghosts_apart_from_its_ranks() {
        let notes = Notes::default();
        notes.leave_ghost(4, 0);
        let like_a_ghost = notes.0.take()[GHOSTS.start];
        (0..5).for_each(|slot| notes.set_rank(slot, like_a_ghost));
        (1..=4).for_each(|key| notes.leave_ghost(4 * key, key as u8));
        assert_eq!([1, 3, 3].map(|key| notes.take_ghost(4 * key)), [None, Some(3), None]);
        notes.leave_ghost(20, 15);
        assert_eq!([2, 4, 5].map(|key| notes.take_ghost(4 * key)), [Some(2), Some(4), Some(15)]);
        assert_eq!(notes.0.get()[..5], [like_a_ghost; 5]);
    }
}

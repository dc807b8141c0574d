//! Segments of buckets, and the directory that leads to them.

use super::block::{Block, Item};
use super::bucket::{Bucket, Link};
use crate::sync::{AtomicPtr, Ordering, barrier};
use std::marker::PhantomData;

pub(super) type Segment<'a, K, V> = Block<'a, Bucket<K, V>>;

/// A segment, and one of its buckets.
pub(super) type BucketIn<'a, K, V> = (Segment<'a, K, V>, &'a Bucket<K, V>);

/// A power of two of pointers to segments, none of them null.
pub(super) type Directory<'a, K, V> = Block<'a, SegmentPointer<K, V>>;

pub(super) const LONGEST_DIRECTORY: usize = 1 << SEGMENT_BITS;
const SEGMENT_BITS: u32 = 24;
const PLACE_BITS: u32 = 25;

pub(super) struct SegmentPointer<K, V>(AtomicPtr<u8>, PhantomData<*const (K, V)>);

impl<K, V> Item for SegmentPointer<K, V> {
    /// A length's code is the shift that turns a prefix into an index.
    const LENGTHS: &'static [u32; 64] = &{
        let (mut lengths, mut code) = ([1; 64], 1);
        while code < 32 {
            lengths[code] = 1 << (32 - code);
            code += 1;
        }
        lengths
    };

    #[cfg(plimsoll_loom)]
    fn mark_freed(&mut self) {
        self.0.mark_freed();
    }
}

impl<K, V> SegmentPointer<K, V> {
    pub(super) fn to(segment: Segment<'_, K, V>) -> Self {
        Self(AtomicPtr::new(segment.raw()), PhantomData)
    }

    #[inline(always)]
    pub(super) fn follow(&self) -> Segment<'_, K, V> {
        // Pairs with the Release store in `Directory::point`.
        let segment = self.0.load(barrier::LOOKUP);
        // SAFETY: a directory holds no nulls, and by table rule 3 whatever keeps it valid does the
        // same for a segment loaded from it.
        unsafe { Segment::from_raw(segment).unwrap_unchecked() }
    }
}

/// A slot of the table: the top bits of a prefix that leads to a segment, a bucket of that segment, and a slot of that.
///
/// It holds the same entry until that is removed, or the table grows or is tidied. After that it
/// may hold any entry or none, or lie outside the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position(u64);

impl Position {
    /// How many of the low bits of [`to_bits`](Self::to_bits) are in use.
    pub(crate) const BITS: u32 = SEGMENT_BITS + PLACE_BITS;

    #[inline(always)]
    pub(super) fn new(prefix: u32, bucket: usize, slot: usize) -> Self {
        Self((u64::from(prefix) >> (32 - SEGMENT_BITS) << PLACE_BITS) + (bucket * 8 + slot) as u64)
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits % (1 << Self::BITS))
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> u64 {
        self.0
    }

    /// Its low bits mean nothing, and no directory is long enough to look at them.
    #[inline(always)]
    pub(super) fn prefix(self) -> u32 {
        (self.0 >> (Self::BITS - 32)) as u32
    }

    #[inline(always)]
    pub(crate) fn bucket(self) -> usize {
        self.0 as usize % (1 << PLACE_BITS) / 8
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> usize {
        self.0 as usize % 8
    }

    /// It may lie beyond the end of the segment.
    #[inline(always)]
    pub(super) fn next_bucket(self) -> Self {
        Self::from_bits(self.0 + 8)
    }

    /// Another slot of the same bucket.
    #[inline(always)]
    pub(crate) fn with_slot(self, slot: usize) -> Self {
        Self(self.0 & !7 | slot as u64)
    }
}

impl<'a, K: 'a, V: 'a> Directory<'a, K, V> {
    #[inline(always)]
    pub(super) fn index_for(self, prefix: u32) -> usize {
        prefix as usize >> self.length_code()
    }

    /// The segment that holds entries with this prefix, and its index here.
    #[inline(always)]
    pub(super) fn segment_for(self, prefix: u32) -> (usize, Segment<'a, K, V>) {
        let index = self.index_for(prefix);
        // SAFETY: the length is 2^32 shifted by the same amount, and at least 1.
        (index, unsafe { self.items().get_unchecked(index) }.follow())
    }

    pub(super) fn segment(self, index: usize) -> Segment<'a, K, V> {
        self.items()[index].follow()
    }

    /// The segment and bucket of a position, which may be from before the table changed.
    #[inline(always)]
    pub(super) fn resolve(self, position: Position) -> Option<BucketIn<'a, K, V>> {
        let (_, segment) = self.segment_for(position.prefix());
        Some((segment, segment.items().get(position.bucket())?))
    }

    pub(super) fn point(self, indices: std::ops::Range<usize>, segment: Segment<'_, K, V>) {
        for pointer in &self.items()[indices] {
            // Release: pairs with the load in `SegmentPointer::follow`.
            pointer.0.store(segment.raw(), Ordering::Release);
        }
    }

    /// The first prefix that leads to `index`; 2^32 for the index past the end.
    #[inline]
    pub(super) fn first_prefix(self, index: usize) -> u64 {
        (index as u64) << self.length_code()
    }
}

/// An occupied slot: its bucket's index in the segment, its own in the bucket, and its link.
pub(super) type Occupied<'a, K, V> = (usize, usize, Link<'a, K, V>);

impl<'a, K: 'a, V: 'a> Segment<'a, K, V> {
    /// The shortest length of at least `buckets`.
    pub(super) fn length_for(buckets: usize) -> usize {
        let mut lengths = Bucket::<K, V>::LENGTHS.iter().map(|&len| len as usize);
        lengths.find(|&len| len >= buckets).expect("a table segment has reached its largest size")
    }

    /// The top bits of a prefix are the same throughout a segment, so mix the others up into them.
    #[inline(always)]
    pub(super) fn home(self, prefix: u32) -> (usize, &'a Bucket<K, V>) {
        self.at_fraction(prefix.wrapping_mul(0x2c1b_3c6d))
    }

    #[inline(always)]
    pub(super) fn after(self, index: usize) -> (usize, &'a Bucket<K, V>) {
        self.items().get(index + 1).map_or_else(|| self.at_fraction(0), |bucket| (index + 1, bucket))
    }

    /// Probes for an entry that `accept` takes, visiting no bucket twice.
    #[inline(always)]
    pub(super) fn find(
        self,
        prefix: u32,
        tag: u8,
        mut accept: impl FnMut(Link<'a, K, V>) -> bool,
    ) -> Option<Occupied<'a, K, V>> {
        let (home, mut bucket) = self.home(prefix);
        let mut index = home;
        loop {
            let tags = bucket.tags();
            for slot in tags.matching(tag) {
                if let Some(link) = bucket.link(slot)
                    && accept(link)
                {
                    return Some((index, slot, link));
                }
            }
            if !tags.may_have_passed(tag) {
                return None;
            }
            (index, bucket) = self.after(index);
            if index == home {
                return None;
            }
        }
    }

    /// Returns the bucket, its index and the slot. The segment must have a free slot.
    #[inline(always)]
    pub(super) fn insert(self, prefix: u32, tag: u8, link: Link<'_, K, V>) -> (&'a Bucket<K, V>, usize, usize) {
        let (mut index, mut bucket) = self.home(prefix);
        loop {
            let tags = bucket.tags();
            if let Some(slot) = tags.first_free() {
                bucket.fill(tags, slot, tag, link);
                return (bucket, index, slot);
            }
            bucket.add_overflow(tag);
            (index, bucket) = self.after(index);
        }
    }

    /// Empties a slot of `bucket`, and returns the home of the entry that it held.
    #[inline(always)]
    pub(super) fn remove(self, prefix: u32, bucket: &Bucket<K, V>, slot: usize) -> &'a Bucket<K, V> {
        bucket.vacate(slot);
        let (mut index, home) = self.home(prefix);
        let mut passed = home;
        while !std::ptr::eq(passed, bucket) {
            passed.remove_overflow();
            (index, passed) = self.after(index);
        }
        home
    }

    /// The occupied slots. They are not made into a list: jemalloc stocks a thread with a batch of each
    /// size that it asks for, so a list for each length of segment would cost every writer hundreds of
    /// kilobytes that no limit counts.
    pub(super) fn slots(self, volatile_only: bool) -> impl Iterator<Item = Occupied<'a, K, V>> {
        let slots_of = |(index, bucket): (usize, &'a Bucket<K, V>)| {
            bucket.tags().occupied().filter_map(move |slot| Some((index, slot, bucket.link(slot)?)))
        };
        let slots = self.items().iter().enumerate().flat_map(slots_of);
        slots.filter(move |(.., link)| link.is_volatile() || !volatile_only)
    }

    /// For callers that will load each entry: the misses overlap.
    pub(super) fn prefetch_entries(self, volatile_only: bool) {
        self.slots(volatile_only).for_each(|(.., link)| link.prefetch());
    }

    pub(super) fn prefetched_slots(self, volatile_only: bool) -> impl Iterator<Item = Occupied<'a, K, V>> {
        self.prefetch_entries(volatile_only);
        self.slots(volatile_only)
    }
}

#[cfg(test)]
mod tests {
    use super::super::bucket::SLOTS;
    use super::*;

    #[test]
    fn fractions_span_each_length_of_segment_exactly() {
        let mut len = 0;
        for expected in [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112, 128, 192] {
            len = Segment::<(), ()>::length_for(len + 1);
            let segment = Segment::<(), ()>::allocate(len, |_| Bucket::empty());
            assert_eq!(segment.len(), expected);
            assert_eq!([0, 1 << 31, u32::MAX].map(|position| segment.at_fraction(position).0), [0, len / 2, len - 1]);
            // SAFETY: this is its last use.
            unsafe { segment.free() };
        }
    }

    #[test]
    fn a_position_holds_the_last_slot_of_the_largest_table() {
        let buckets = *Bucket::<(), ()>::LENGTHS.iter().max().unwrap() as usize;
        let last = Position::new(u32::MAX, buckets - 1, SLOTS - 1);
        let last = Position::from_bits(last.to_bits() | u64::MAX << Position::BITS);
        assert_eq!(
            ((last.prefix() >> (32 - SEGMENT_BITS)) as usize, last.bucket(), last.slot()),
            (LONGEST_DIRECTORY - 1, buckets - 1, SLOTS - 1)
        );
    }
}

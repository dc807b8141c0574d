//! Segments of buckets, and the directory that leads to them.

use super::block::Block;
use super::bucket::{Bucket, Link};
use crate::sync::{AtomicPtr, Ordering};

pub(super) type Segment<'a> = Block<'a, Bucket>;

/// A power of two of pointers to segments, none of them null.
pub(super) type Directory<'a> = Block<'a, AtomicPtr<u8>>;

/// A bucket's index and a slot in it, as `bucket * 8 + slot`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place(u32);

impl Place {
    #[inline(always)]
    pub(super) fn new(bucket: usize, slot: usize) -> Self {
        Self((bucket * 8 + slot) as u32)
    }

    #[inline(always)]
    pub(super) fn bucket(self) -> usize {
        self.0 as usize / 8
    }

    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        self.0 as usize % 8
    }
}

impl<'a> Directory<'a> {
    #[inline(always)]
    fn follow(pointer: &'a AtomicPtr<u8>) -> Segment<'a> {
        // Acquire: pairs with the Release store in `point`.
        let segment = pointer.load(Ordering::Acquire);
        // SAFETY: a directory holds no nulls, and by table rule 3 whatever keeps it valid for `'a`
        // does the same for a segment loaded from it.
        unsafe { Segment::from_raw(segment).unwrap_unchecked() }
    }

    /// The segment that holds entries of this prefix, and its index here.
    #[inline(always)]
    pub(super) fn segment_for(self, prefix: u32) -> (usize, Segment<'a>) {
        let (index, pointer) = self.at_top_bits(prefix);
        (index, Self::follow(pointer))
    }

    pub(super) fn segment(self, index: usize) -> Segment<'a> {
        Self::follow(&self.items()[index])
    }

    pub(super) fn point(self, indices: std::ops::Range<usize>, segment: Segment<'_>) {
        for pointer in &self.items()[indices] {
            // Release: pairs with the Acquire load in `follow`.
            pointer.store(segment.raw(), Ordering::Release);
        }
    }

    /// The first prefix that leads to `index`; 2^32 for the index past the end.
    #[inline]
    pub(super) fn first_prefix(self, index: usize) -> u64 {
        (index as u64) << (32 - self.size().len().ilog2())
    }
}

impl<'a> Segment<'a> {
    /// The top bits of a prefix are the same throughout a segment, so mix the others up into them.
    #[inline(always)]
    pub(super) fn home(self, prefix: u32) -> (usize, &'a Bucket) {
        self.at_fraction(prefix.wrapping_mul(0x2c1b_3c6d))
    }

    #[inline(always)]
    fn after(self, index: usize) -> usize {
        if index + 1 == self.size().len() { 0 } else { index + 1 }
    }

    /// Probes for an entry that `accept` takes, visiting no bucket twice.
    #[inline(always)]
    pub(super) fn find(self, prefix: u32, tag: u8, mut accept: impl FnMut(Link) -> bool) -> Option<(Place, Link)> {
        let (home, mut bucket) = self.home(prefix);
        let mut index = home;
        loop {
            let tags = bucket.tags();
            for slot in tags.matching(tag) {
                if let Some(link) = bucket.link(slot)
                    && accept(link)
                {
                    return Some((Place::new(index, slot), link));
                }
            }
            if !tags.may_have_passed(tag) {
                return None;
            }
            index = self.after(index);
            if index == home {
                return None;
            }
            bucket = &self.items()[index];
        }
    }

    /// The link at a place, which may be from before the segment was replaced.
    #[inline]
    pub(super) fn link(self, place: Place) -> Option<Link> {
        self.items().get(place.bucket())?.link(place.slot())
    }

    /// The segment must have a free slot.
    #[inline]
    pub(super) fn insert(self, prefix: u32, tag: u8, link: Link) -> Place {
        let (mut index, mut bucket) = self.home(prefix);
        loop {
            if let Some(slot) = bucket.tags().first_free() {
                bucket.fill(slot, tag, link);
                return Place::new(index, slot);
            }
            bucket.add_overflow(tag);
            index = self.after(index);
            bucket = &self.items()[index];
        }
    }

    #[inline(always)]
    pub(super) fn remove(self, prefix: u32, place: Place) {
        self.items()[place.bucket()].vacate(place.slot());
        let (mut index, _) = self.home(prefix);
        while index != place.bucket() {
            self.items()[index].remove_overflow();
            index = self.after(index);
        }
    }

    /// Every entry's place, tag and link.
    pub(super) fn links(self) -> impl Iterator<Item = (Place, u8, Link)> + 'a {
        self.items().iter().enumerate().flat_map(|(index, bucket)| {
            let tags = bucket.tags();
            tags.occupied().filter_map(move |slot| Some((Place::new(index, slot), tags.tag(slot), bucket.link(slot)?)))
        })
    }

    /// As [`links`](Self::links), for callers that will load each entry: the misses overlap.
    pub(super) fn prefetched_links(self, volatile_only: bool) -> Vec<(Place, u8, Link)> {
        let mut links = Vec::with_capacity(self.items().len() * super::bucket::SLOTS);
        self.links().filter(|(.., link)| link.is_volatile() || !volatile_only).for_each(|item| {
            super::prefetch(item.2.entry().as_ptr());
            links.push(item);
        });
        links
    }
}

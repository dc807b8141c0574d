//! The table's occupancy, and the bounded steps that change it: a segment grows, splits, shrinks or
//! merges with its neighbour, and the directory doubles or halves.

use super::bucket::{Bucket, SLOTS};
use super::retired::Kind;
use super::segment::{Directory, LONGEST_DIRECTORY, Segment, SegmentPointer};
use super::{KeyHash, Locked, Stored};
use crate::clock::{NEVER, Nanos};
use crate::heap::{Sizer, size_class};
use crate::lazyfree::Route;
use std::ops::Range;

/// A full segment of this many buckets splits. Copying its 432 entries at most is the longest step.
pub(super) const SPLIT_BUCKETS: usize = if cfg!(plimsoll_loom) { 3 } else { 96 };

/// Neighbours merge once they hold no more than this together: well short of splitting again.
const MERGE_ENTRIES: usize = SPLIT_BUCKETS * SLOTS / 4;

/// Clustered hashes may not make the directory longer than this for each segment.
const POINTERS_PER_SEGMENT: usize = 8;

/// The length of a new table's directory, and of its one segment.
const SHORTEST: usize = 2;

/// A segment is full at 80%, sparse below 25%, and made for at most 75%.
fn full_at(buckets: usize) -> usize {
    buckets * SLOTS * 4 / 5
}

/// Where memory is short it takes more. In a full cache each segment's count wanders, and would otherwise
/// make it grow at every peak, for good, at the cost of entries.
fn crammed_at(buckets: usize) -> usize {
    buckets * SLOTS * 9 / 10
}

fn is_sparse(buckets: usize, len: usize) -> bool {
    len < buckets * SLOTS / 4
}

fn buckets_for(len: usize) -> usize {
    Segment::<(), ()>::length_for((len * 4).div_ceil(SLOTS * 3))
}

fn segment_bytes(buckets: usize) -> u64 {
    Segment::<(), ()>::bytes(buckets)
}

fn directory_bytes(len: usize) -> u64 {
    Directory::<(), ()>::bytes(len) + size_class(len * size_of::<Summary>())
}

/// The bytes of a table that holds one entry.
pub(crate) fn smallest_table_bytes() -> u64 {
    directory_bytes(SHORTEST) + segment_bytes(SHORTEST)
}

/// What writers know of a segment. There is one for each directory index, and the counts are kept
/// in the first of those that share the segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    pub(super) len: u32,
    pub(super) volatile: u32,
    /// No entry of the segment is due before this.
    pub(super) earliest: Nanos,
    /// How many indices share the segment: a power of two, which the first is a multiple of.
    span: u32,
}

pub(super) struct Occupancy {
    pub(super) summaries: Vec<Summary>,
    pub(super) len: usize,
    pub(super) volatile: usize,
    pub(super) bytes: u64,
    pub(super) earliest: Nanos,
    /// Prefixes that lead to segments worth tidying.
    sparse: Vec<u32>,
    segments: u32,
    /// Segments with a span of one. With none, the directory can halve.
    narrow: u32,
}

impl Default for Occupancy {
    fn default() -> Self {
        Self {
            summaries: Vec::new(),
            len: 0,
            volatile: 0,
            bytes: 0,
            earliest: NEVER,
            sparse: Vec::new(),
            segments: 0,
            narrow: 0,
        }
    }
}

impl Occupancy {
    /// The directory indices that share a segment with `index`.
    #[inline]
    pub(super) fn span(&self, index: usize) -> Range<usize> {
        let span = self.summaries[index].span as usize;
        let first = index & !(span - 1);
        first..first + span
    }

    #[inline]
    pub(super) fn summary(&mut self, index: usize) -> &mut Summary {
        let first = self.span(index).start;
        &mut self.summaries[first]
    }

    #[inline]
    pub(super) fn count_in(&mut self, index: usize, due: Nanos) {
        self.len += 1;
        self.summary(index).len += 1;
        self.recount(index, false, due);
    }

    #[inline]
    pub(super) fn count_out(&mut self, index: usize, was_volatile: bool, buckets: usize, prefix: u32) {
        self.len -= 1;
        self.recount(index, was_volatile, NEVER);
        let summary = self.summary(index);
        summary.len -= 1;
        // Once on the way down, as tidying always leaves a segment above the mark or at its smallest.
        let len = summary.len as usize;
        if is_sparse(buckets, len) && !is_sparse(buckets, len + 1) {
            self.sparse.push(prefix);
        }
    }

    /// Counts a change in one entry's deadline.
    #[inline]
    pub(super) fn recount(&mut self, index: usize, was_volatile: bool, due: Nanos) {
        let is_volatile = due != NEVER;
        if was_volatile || is_volatile {
            self.volatile = self.volatile + usize::from(is_volatile) - usize::from(was_volatile);
            self.earliest = self.earliest.min(due);
            let summary = self.summary(index);
            summary.volatile = summary.volatile + u32::from(is_volatile) - u32::from(was_volatile);
            summary.earliest = summary.earliest.min(due);
        }
    }
}

/// A step of growth, priced before it is taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Growth {
    pub(crate) bytes: u64,
    step: Step,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Create,
    /// To this many buckets.
    Enlarge(usize),
    Split([usize; 2]),
}

const EXISTS: &str = "only a table that exists is resized";

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    /// The growth that one more entry of this hash needs. Removals leave the plan valid.
    #[inline]
    pub(crate) fn plan(&self, hash: KeyHash, is_memory_short: impl FnOnce() -> bool) -> Option<Growth> {
        let Some(directory) = self.root.directory() else {
            return Some(Growth { bytes: smallest_table_bytes(), step: Step::Create });
        };
        let (index, segment) = directory.segment_for(hash.prefix());
        let span = self.state.occupancy.span(index);
        let len = self.state.occupancy.summaries[span.start].len as usize;
        let must_grow = len >= full_at(segment.len()) && (len >= crammed_at(segment.len()) || !is_memory_short());
        must_grow.then(|| self.plan_for_full(directory, span))
    }

    #[cold]
    fn plan_for_full(&self, directory: Directory<'_, K, V>, span: Range<usize>) -> Growth {
        let segment = directory.segment(span.start);
        let (pointers, old_bytes) = (directory.items().len(), segment_bytes(segment.len()));
        let may_split = span.len() > 1
            || pointers < (self.state.occupancy.segments as usize * POINTERS_PER_SEGMENT).min(LONGEST_DIRECTORY);
        if segment.len() >= SPLIT_BUCKETS && may_split {
            let middle = (directory.first_prefix(span.start) + directory.first_prefix(span.end)) / 2;
            let len = self.state.occupancy.summaries[span.start].len as usize;
            let low = segment.prefetched_slots(false).filter(|(.., link)| u64::from(link.prefix()) < middle).count();
            let high = len - low;
            // A lopsided split means colliding hashes, which only a longer segment can hold.
            if low.min(high) > len / 8 {
                // The halves are a little less full than the whole has become.
                let size_for =
                    |half: usize| Segment::<K, V>::length_for((segment.len() * half * 16).div_ceil(len * 15));
                let sizes = [low, high].map(|half| size_for(half + 1));
                let doubling =
                    if span.len() == 1 { directory_bytes(pointers * 2) - directory_bytes(pointers) } else { 0 };
                let bytes = segment_bytes(sizes[0]) + segment_bytes(sizes[1]) + doubling - old_bytes;
                return Growth { bytes, step: Step::Split(sizes) };
            }
        }
        let size = Segment::<K, V>::length_for(segment.len() + 1);
        Growth { bytes: segment_bytes(size) - old_bytes, step: Step::Enlarge(size) }
    }

    /// Takes a step planned in this critical section. It adds exactly the bytes of the plan.
    #[cold]
    pub(crate) fn grow(&mut self, hash: KeyHash, growth: Growth) {
        let bytes_before = self.bytes();
        match growth.step {
            Step::Create => self.create(),
            Step::Enlarge(size) => self.rebuild(self.span_for(hash.prefix()), &[size]),
            Step::Split(sizes) => {
                if self.span_for(hash.prefix()).len() == 1 {
                    self.resize_directory(self.state.occupancy.summaries.len() * 2);
                }
                self.rebuild(self.span_for(hash.prefix()), &sizes);
            }
        }
        debug_assert_eq!(self.bytes() - bytes_before, growth.bytes);
    }

    /// Copies the segment that begins at `prefix`, if one does and `is_sparse` says so of its allocation. Positions change.
    pub(crate) fn relocate_segment(&mut self, prefix: u32, is_sparse: impl FnOnce(Sizer) -> bool) {
        let Some(directory) = self.root.directory() else { return };
        let (span, segment, mut sizer) = (self.span_for(prefix), directory.segment_for(prefix).1, Sizer::with_gaps());
        if directory.first_prefix(span.start) == u64::from(prefix) {
            segment.report_allocation(&mut sizer);
            let buckets = segment.len();
            if is_sparse(sizer) {
                self.rebuild(span, &[buckets]);
            }
        }
    }

    /// Shrinks what removals have left sparse, and returns the bytes saved. Positions change.
    #[inline]
    pub(crate) fn tidy(&mut self) -> u64 {
        let occupancy = &self.state.occupancy;
        if occupancy.sparse.is_empty() && (occupancy.len != 0 || occupancy.bytes == 0) { 0 } else { self.shrink() }
    }

    #[cold]
    fn shrink(&mut self) -> u64 {
        let bytes_before = self.bytes();
        if self.len() == 0 {
            self.clear(0, None, Route::Small);
        }
        for prefix in std::mem::take(&mut self.state.occupancy.sparse) {
            while self.merge(prefix) {}
            let span = self.span_for(prefix);
            let (size, len) = (self.buckets_at(span.start), self.state.occupancy.summaries[span.start].len as usize);
            if is_sparse(size, len) && buckets_for(len) < size {
                self.rebuild(span, &[buckets_for(len)]);
            }
        }
        while self.state.occupancy.narrow == 0 && self.state.occupancy.summaries.len() > SHORTEST {
            self.resize_directory(self.state.occupancy.summaries.len() / 2);
        }
        bytes_before - self.bytes()
    }

    /// Joins a segment to the one it split from, if both are light. Says whether it did.
    fn merge(&mut self, prefix: u32) -> bool {
        let span = self.span_for(prefix);
        let occupancy = &self.state.occupancy;
        let other = span.start ^ span.len();
        if other >= occupancy.summaries.len() || occupancy.span(other).len() != span.len() {
            return false;
        }
        let pair = [span.start, other];
        let len: usize = pair.iter().map(|&first| occupancy.summaries[first].len as usize).sum();
        let bytes: u64 = pair.iter().map(|&first| segment_bytes(self.buckets_at(first))).sum();
        let merges = len <= MERGE_ENTRIES && segment_bytes(buckets_for(len)) <= bytes;
        if merges {
            let first = span.start.min(other);
            self.rebuild(first..first + 2 * span.len(), &[buckets_for(len)]);
        }
        merges
    }

    fn create(&mut self) {
        let segment = Segment::allocate(SHORTEST, |_| Bucket::empty());
        self.root.set_directory(Some(Directory::allocate(SHORTEST, |_| SegmentPointer::to(segment))));
        let span = SHORTEST;
        let summaries = vec![Summary { len: 0, volatile: 0, earliest: NEVER, span: span as u32 }; span];
        self.state.occupancy =
            Occupancy { summaries, bytes: smallest_table_bytes(), segments: 1, ..Occupancy::default() };
    }

    /// Replaces the segments at `indices` by new ones of these sizes, in equal shares.
    fn rebuild(&mut self, indices: Range<usize>, sizes: &[usize]) {
        let (directory, occupancy) = (self.root.directory().expect(EXISTS), &mut self.state.occupancy);
        let (mut replaced, mut earliest) = (Vec::new(), NEVER);
        for first in indices.clone().step_by(occupancy.span(indices.start).len()) {
            let (old, summary) = (directory.segment(first), occupancy.summaries[first]);
            old.prefetch_entries(false);
            earliest = earliest.min(summary.earliest);
            occupancy.bytes -= segment_bytes(old.len());
            occupancy.segments -= 1;
            occupancy.narrow -= u32::from(summary.span == 1);
            // SAFETY: it is unlinked below.
            replaced.push(unsafe { old.into_owned() });
        }
        let span = indices.len() / sizes.len();
        for (first, &size) in indices.step_by(span).zip(sizes) {
            let segment = Segment::allocate(size, |_| Bucket::empty());
            let prefixes = directory.first_prefix(first)..directory.first_prefix(first + span);
            let mut summary = Summary { len: 0, volatile: 0, earliest, span: span as u32 };
            for old in &replaced {
                let slots = old.slots(false).filter(|(.., link)| prefixes.contains(&link.prefix().into()));
                slots.for_each(|(bucket, slot, link)| {
                    segment.insert(link.prefix(), old.items()[bucket].tags().tag(slot), link);
                    summary.len += 1;
                    summary.volatile += u32::from(link.is_volatile());
                });
            }
            directory.point(first..first + span, segment);
            occupancy.summaries[first..first + span].fill(summary);
            occupancy.bytes += segment_bytes(size);
            occupancy.segments += 1;
            occupancy.narrow += u32::from(span == 1);
        }
        for old in replaced {
            self.retire_part(Kind::Segment(old), segment_bytes(old.len()), Route::Small);
        }
    }

    /// Doubles or halves the directory.
    fn resize_directory(&mut self, len: usize) {
        let (old, occupancy) = (self.root.directory().expect(EXISTS), &mut self.state.occupancy);
        let source = |index: usize| index * old.len() / len;
        self.root.set_directory(Some(Directory::allocate(len, |index| SegmentPointer::to(old.segment(source(index))))));
        let rescaled = |summary: Summary| Summary { span: (summary.span as usize * len / old.len()) as u32, ..summary };
        occupancy.summaries = (0..len).map(|index| rescaled(occupancy.summaries[source(index)])).collect();
        occupancy.narrow = occupancy.summaries.iter().filter(|summary| summary.span == 1).count() as u32;
        occupancy.bytes = occupancy.bytes + directory_bytes(len) - directory_bytes(old.len());
        // SAFETY: it has just been unlinked.
        let old = unsafe { old.into_owned() };
        self.retire_part(Kind::Directory(old), Directory::<K, V>::bytes(old.len()), Route::Small);
    }

    /// The length of the segment at this index of the directory.
    fn buckets_at(&self, index: usize) -> usize {
        self.root.directory().expect(EXISTS).segment(index).len()
    }

    fn span_for(&self, prefix: u32) -> Range<usize> {
        self.state.occupancy.span(self.root.directory().expect(EXISTS).segment_for(prefix).0)
    }
}

//! The writer's resumable walks over the table, a segment at a step: for expiry and for ageing.

use super::bucket::SLOTS;
use super::resize::SPLIT_BUCKETS;
use super::{Locked, Position, Stored};
use crate::clock::{DEAD, NEVER, Nanos};

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    /// The entries of the segment that `prefix` leads to, and a prefix of the next segment: `None`
    /// after the last.
    pub(crate) fn segment_positions(&self, prefix: u32, volatile_only: bool) -> (Vec<Position>, Option<u32>) {
        let Some(directory) = self.root.directory() else { return (Vec::new(), None) };
        let (index, segment) = directory.segment_for(prefix);
        // One size for every ordinary segment: see `Segment::slots`.
        let mut positions = Vec::with_capacity(SPLIT_BUCKETS * SLOTS);
        positions.extend(
            segment.prefetched_slots(volatile_only).map(|(bucket, slot, _)| Position::new(prefix, bucket, slot)),
        );
        (positions, directory.first_prefix(self.state.occupancy.span(index).end).try_into().ok())
    }

    /// A prefix of the next segment, from `start` round, that may hold an entry due by `now`.
    /// Finding none makes [`earliest`](Self::earliest) as late as the summaries allow.
    pub(crate) fn next_due_segment(&mut self, start: u32, now: Nanos) -> Option<u32> {
        let directory = self.root.directory()?;
        let occupancy = &mut self.state.occupancy;
        let first = occupancy.span(directory.segment_for(start).0).start;
        let (mut index, mut earliest) = (first, NEVER);
        loop {
            let summary = occupancy.summaries[index];
            if summary.volatile != 0 {
                if summary.earliest <= now {
                    return Some(directory.first_prefix(index) as u32);
                }
                earliest = earliest.min(summary.earliest);
            }
            index = occupancy.span(index).end % occupancy.summaries.len();
            if index == first {
                occupancy.earliest = earliest;
                return None;
            }
        }
    }

    /// Has every segment with a volatile entry swept, since their deadlines may have moved.
    pub(crate) fn forget_earliest(&mut self) {
        let occupancy = &mut self.state.occupancy;
        if occupancy.volatile != 0 {
            occupancy.summaries.iter_mut().for_each(|summary| summary.earliest = DEAD);
            occupancy.earliest = DEAD;
        }
    }

    /// Records the earliest deadline that a sweep has left in a segment.
    pub(crate) fn set_segment_earliest(&mut self, prefix: u32, earliest: Nanos) {
        if let Some(directory) = self.root.directory() {
            let occupancy = &mut self.state.occupancy;
            occupancy.summary(directory.segment_for(prefix).0).earliest = earliest;
            occupancy.earliest = occupancy.earliest.min(earliest);
        }
    }
}

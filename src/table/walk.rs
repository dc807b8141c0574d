//! The writer's resumable walks over the table: for eviction samples, for expiry and for ageing.

use super::bucket::{Bucket, Link, SLOTS};
use super::segment::Place;
use super::{EntryRef, Locked, Position, Stored, prefetch};
use crate::clock::{NEVER, Nanos};
use std::mem::MaybeUninit;

/// The most that one call of [`Locked::sample`] yields.
pub(crate) const MAX_SAMPLES: usize = 32;

/// Where volatile entries are rare, a walk that has some gives up on the rest after this many buckets.
const PATIENCE_BUCKETS: usize = 256;

/// Starts fetching the entries of the next walk, and the buckets of the one after it. Many writes
/// come between two walks of one table, so neither will have to wait for memory.
#[inline(always)]
fn prefetch_samples(ahead: &[Bucket], count: usize) {
    let per_walk = count / (SLOTS / 2) + 2;
    for bucket in ahead.iter().take(per_walk) {
        prefetch(std::ptr::from_ref(bucket).wrapping_add(per_walk));
        for slot in 0..SLOTS {
            // A prefetch of null would walk the page tables in vain.
            prefetch(bucket.link(slot).map_or(std::ptr::from_ref(bucket).cast(), |link| link.address()));
        }
    }
}

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    /// A slot chosen by `random`, to sample from.
    pub(crate) fn random_position(&self, random: u64) -> Position {
        let (prefix, fraction) = (random as u32, (random >> 32) as u32);
        let bucket = self.directory().map_or(0, |directory| directory.segment_for(prefix).1.at_fraction(fraction).0);
        Position { prefix, place: Place::new(bucket, fraction as u16 as usize % SLOTS) }
    }

    /// Visits up to `count` entries from `cursor` on, and returns the cursor after them. Hash
    /// order is random, so neighbours make a fair sample.
    #[inline]
    pub(crate) fn sample(
        &self,
        cursor: Position,
        count: usize,
        volatile_only: bool,
        mut visit: impl FnMut(Position, EntryRef<'_, K, V>),
    ) -> Position {
        let Some(directory) = self.directory() else { return cursor };
        let occupancy = &self.state.occupancy;
        let count = count.min(MAX_SAMPLES).min(if volatile_only { occupancy.volatile } else { occupancy.len });

        if count == 0 {
            return cursor;
        }

        // Gather first and visit afterwards, so that the entries' cache misses overlap.
        let mut found = [MaybeUninit::uninit(); MAX_SAMPLES + SLOTS];
        let (mut len, mut buckets_seen) = (0, 0);
        let (mut index, _) = directory.segment_for(cursor.prefix);
        let mut from = cursor.place;
        let after_buckets = 'walk: loop {
            let span = occupancy.span(index);
            let prefix = directory.first_prefix(span.start) as u32;
            let skip = volatile_only && occupancy.summaries[span.start].volatile == 0;
            let buckets = if skip { &[] } else { directory.segment(index).items() };
            for number in from.bucket()..buckets.len() {
                // With no branch on a slot, since which are occupied is as good as random.
                for slot in 0..SLOTS {
                    let link = buckets[number].link(slot);
                    found[len].write((Position { prefix, place: Place::new(number, slot) }, link));
                    len += usize::from(Link::qualifies(link, volatile_only) & (slot >= from.slot()));
                }
                from = Place::default();
                buckets_seen += 1;
                if len >= count || (len != 0 && buckets_seen > PATIENCE_BUCKETS) {
                    // Where few entries are volatile, the next samples lie beyond these buckets.
                    if !volatile_only || occupancy.volatile * 2 > occupancy.len {
                        prefetch_samples(&buckets[number..], count);
                    }
                    break 'walk Position { prefix, place: Place::new(number + 1, 0) };
                }
            }
            (index, from) = (span.end % occupancy.summaries.len(), Place::default());
        };
        // SAFETY: the first `len` items were written above.
        let (samples, surplus) = unsafe { found[..len].assume_init_ref() }.split_at(count.min(len));
        for &(position, link) in samples {
            visit(position, self.entry_of(link.expect("an empty slot does not qualify")));
        }
        surplus.first().map_or(after_buckets, |&(position, _)| position)
    }

    /// The entries of the segment that `prefix` leads to, and a prefix of the next segment: `None`
    /// after the last.
    pub(crate) fn segment_positions(&self, prefix: u32, volatile_only: bool) -> (Vec<Position>, Option<u32>) {
        let Some(directory) = self.directory() else { return (Vec::new(), None) };
        let (index, segment) = directory.segment_for(prefix);
        let positions =
            segment.prefetched_links(volatile_only).into_iter().map(|(place, ..)| Position { prefix, place });
        (positions.collect(), directory.first_prefix(self.state.occupancy.span(index).end).try_into().ok())
    }

    /// A prefix of the next segment, from `start` round, that may hold an entry due by `now`.
    /// Finding none makes [`earliest`](Self::earliest) as late as the summaries allow.
    pub(crate) fn next_due_segment(&mut self, start: u32, now: Nanos) -> Option<u32> {
        let directory = self.directory()?;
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

    /// Records the earliest deadline that a sweep has left in a segment.
    pub(crate) fn set_segment_earliest(&mut self, prefix: u32, earliest: Nanos) {
        if let Some(directory) = self.directory() {
            let occupancy = &mut self.state.occupancy;
            occupancy.summary(directory.segment_for(prefix).0).earliest = earliest;
            occupancy.earliest = occupancy.earliest.min(earliest);
        }
    }
}

//! The quick way to look one key up, and prefetching for lookups and writes to come.
//!
//! The fewer instructions a lookup takes, the more of them the processor can overlap while they
//! wait for memory. So the common outcomes are settled with no loop, and a probe or a hit fits in two
//! registers, which makes the others cheap to hand on.

use super::bucket::Link;
use super::segment::Segment;
use super::{EntryRef, KeyHash, Stored, Tables};
use crate::arch::{prefetch, prefetch_for_write};
use crate::lazyfree::{Pin, ReaderSlot};
use equivalent::Equivalent;

/// More lookups than this would not overlap any better: a core has no more misses under way.
pub(crate) const PREFETCH_BATCH: usize = 32;

/// A key's segment, and the pin that it was loaded under. The two are never parted.
pub(crate) struct Probe<'a, K, V> {
    pin: Pin<'a>,
    segment: Segment<'a, K, V>,
}

/// An entry, and the pin that it was loaded under. The two are never parted.
pub(crate) struct Hit<'a, K, V> {
    pin: Pin<'a>,
    link: Link<'a, K, V>,
}

/// What a look at the likeliest slot shows.
pub(crate) enum Glance<'a, K, V> {
    Lasting(Hit<'a, K, V>),
    /// The entry has a deadline, or is about to be given one.
    Volatile(Hit<'a, K, V>),
    Absent(Probe<'a, K, V>),
    Unsure(Probe<'a, K, V>),
}

impl<K: Stored, V: Stored, X> Tables<K, V, X> {
    /// `None` if the key's table is empty, or this thread cannot pin with plain stores.
    #[inline(always)]
    pub(crate) fn probe(&self, hash: KeyHash) -> Option<Probe<'_, K, V>> {
        let pin = self.reclaimer.grace.try_pin()?;
        // SAFETY: the pin is of this table's reclaimer, and the segment is used only beside it.
        let (_, segment) = unsafe { self.of(hash).directory() }?.segment_for(hash.prefix());
        Some(Probe { pin, segment })
    }

    #[inline(always)]
    pub(crate) fn entry<'h>(&self, hit: &'h Hit<'_, K, V>) -> EntryRef<'h, K, V> {
        hit.link.entry(self.bare_charge)
    }

    /// Fetches up to [`PREFETCH_BATCH`] keys' buckets, and then starts on their entries, so that the
    /// waits for memory overlap. It loads no entry.
    #[inline]
    pub(crate) fn prefetch_entries(&self, hashes: &[KeyHash]) {
        let _pin = self.reclaimer.grace.pin();
        let mut buckets = [None; PREFETCH_BATCH];
        for (&hash, bucket) in hashes.iter().zip(&mut buckets) {
            // SAFETY: the pin is of this table's reclaimer, and outlives `buckets`.
            let directory = unsafe { self.of(hash).directory() };
            *bucket = directory.map(|directory| directory.segment_for(hash.prefix()).1.home(hash.prefix()).1);
            bucket.inspect(|&bucket| prefetch(bucket));
        }
        for (&hash, bucket) in hashes.iter().zip(buckets) {
            let Some(bucket) = bucket else { continue };
            match bucket.tags().matching(hash.tag()).next().and_then(|slot| bucket.link(slot)) {
                Some(link) => link.prefetch(),
                None => prefetch(std::ptr::from_ref(bucket).wrapping_add(1)),
            }
        }
    }

    /// Starts fetching what a write to this key will need.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, hash: KeyHash) {
        prefetch_for_write(&raw const self.of(hash).writer);
        match self.probe(hash) {
            Some(probe) => {
                let (_, bucket) = probe.segment.home(hash.prefix());
                prefetch_for_write(bucket);
                // An entry to overwrite. Once the lock is taken, a wait for it overlaps nothing.
                bucket
                    .tags()
                    .matching(hash.tag_byte())
                    .next()
                    .and_then(|slot| bucket.link(slot))
                    .inspect(|link| link.prefetch());
            }
            // Otherwise a thread that only writes would never get this far.
            None => self.reclaimer.grace.wake(),
        }
    }
}

impl<'a, K, V> Probe<'a, K, V> {
    #[inline(always)]
    pub(crate) fn reader(&self) -> &'a ReaderSlot {
        self.pin.slot()
    }

    #[inline(always)]
    pub(crate) fn glance<Q: Equivalent<K> + ?Sized>(self, hash: KeyHash, key: &Q) -> Glance<'a, K, V> {
        let (_, bucket) = self.segment.home(hash.prefix());
        let tags = bucket.tags();
        // A byte of zero matches only free slots, whose links are checked like any other.
        match tags.matching(hash.tag_byte()).next() {
            Some(slot) => match bucket.link(slot) {
                // In two arms, so that the first needs no mask for the link's flag.
                Some(link) if !link.is_volatile() && key.equivalent(link.key()) => {
                    Glance::Lasting(Hit { pin: self.pin, link })
                }
                Some(link) if link.is_volatile() && key.equivalent(link.key()) => {
                    Glance::Volatile(Hit { pin: self.pin, link })
                }
                _ => Glance::Unsure(self),
            },
            None if hash.tag_byte() == 0 || tags.may_have_passed(hash.tag_byte()) => Glance::Unsure(self),
            None => Glance::Absent(self),
        }
    }

    #[inline(always)]
    pub(crate) fn search<Q: Equivalent<K> + ?Sized>(self, hash: KeyHash, key: &Q) -> Option<Hit<'a, K, V>> {
        let (.., link) = self.segment.find(hash.prefix(), hash.tag(), |link| key.equivalent(link.key()))?;
        Some(Hit { pin: self.pin, link })
    }
}

impl<'a, K, V> Hit<'a, K, V> {
    #[inline(always)]
    pub(crate) fn is_volatile(&self) -> bool {
        self.link.is_volatile()
    }

    #[inline(always)]
    pub(crate) fn reader(&self) -> &'a ReaderSlot {
        self.pin.slot()
    }
}

//! The quick way to look one key up, and prefetching for lookups and writes to come.
//!
//! The fewer instructions a lookup takes, the more of them the processor can overlap while they
//! wait for memory. So the common outcomes are settled with no loop, and a hit fits in two
//! registers, which makes the others cheap to hand on.

use super::bucket::{Bucket, Link};
use super::{EntryRef, KeyHash, Stored, Tables};
use crate::arch::{prefetch, prefetch_for_write};
use crate::lazyfree::{Pin, ReaderSlot};
use equivalent::Equivalent;

/// More lookups than this would not overlap any better: a core has no more misses under way.
pub(crate) const PREFETCH_BATCH: usize = 32;

/// An entry, and the pin that protects it. The two are never parted.
pub(crate) struct Hit<'a, K, V> {
    pub(super) pin: Pin<'a>,
    pub(super) link: Link<'a, K, V>,
}

/// What a look at the likeliest slot shows.
pub(crate) enum Glance<'a, K, V> {
    Lasting(Hit<'a, K, V>),
    /// The entry has a deadline, or is about to be given one.
    Volatile(Hit<'a, K, V>),
    Absent(Pin<'a>),
    /// It takes a [`search`](Tables::search).
    Unsure,
}

impl<K: Stored, V: Stored, X> Tables<K, V, X> {
    /// A key's bucket, unless its table is empty.
    ///
    /// # Safety
    /// The caller uses the bucket only while a pin of these tables' searches.
    #[inline(always)]
    unsafe fn home(&self, hash: KeyHash) -> Option<&Bucket<K, V>> {
        // SAFETY: the caller's guarantee.
        Some(unsafe { self.of(hash).directory() }?.segment_for(hash.prefix()).1.home(hash.prefix()).1)
    }

    #[inline(always)]
    pub(crate) fn glance<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Glance<'_, K, V> {
        let Some(pin) = self.reclaimer.grace.try_pin() else { return Glance::Unsure };
        // SAFETY: the bucket is not used once the pin protects an entry.
        let Some(bucket) = (unsafe { self.home(hash) }) else { return Glance::Unsure };
        let tags = bucket.tags();
        bucket.prefetch_next();
        // A byte of zero matches only free slots, whose links are checked like any other.
        match tags.matching(hash.tag_byte()).next().map(|slot| bucket.link(slot)) {
            Some(Some(link)) if !pin.try_protect(link.address()) => Glance::Unsure,
            // In two arms, so that the first needs no mask for the link's flag.
            Some(Some(link)) if !link.is_volatile() && key.equivalent(link.key()) => Glance::Lasting(Hit { pin, link }),
            Some(Some(link)) if link.is_volatile() && key.equivalent(link.key()) => Glance::Volatile(Hit { pin, link }),
            None if hash.tag_byte() != 0 && !tags.may_have_passed(hash.tag_byte()) => Glance::Absent(pin),
            _ => Glance::Unsure,
        }
    }

    /// Looks in every slot that the key may be in. A miss gives the pin back.
    #[inline(always)]
    pub(crate) fn search<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Result<Hit<'_, K, V>, Pin<'_>> {
        let (pin, link) = self.reclaimer.grace.search(
            #[inline(always)]
            |pin| {
                // SAFETY: the probe goes on only when the pin has resumed its search.
                let Some(directory) = (unsafe { self.of(hash).directory() }) else { return Ok(None) };
                let mut outcome = Ok(());
                let found = directory.segment_for(hash.prefix()).1.find(hash.prefix(), hash.tag(), |link| {
                    outcome = pin.protect(link.address());
                    if outcome.is_err() || key.equivalent(link.key()) {
                        return true;
                    }
                    outcome = pin.resume_search();
                    outcome.is_err()
                });
                outcome.map(|()| found.map(|(.., link)| link))
            },
        );
        match link {
            Some(link) => Ok(Hit { pin, link }),
            None => Err(pin),
        }
    }

    /// Fetches up to [`PREFETCH_BATCH`] keys' buckets, and then starts on their entries, so that the
    /// waits for memory overlap. It loads no entry, and follows a key no further than the bucket
    /// after its own.
    #[inline]
    pub(crate) fn prefetch_entries(&self, hashes: &[KeyHash]) {
        let _pin = self.reclaimer.grace.pin();
        let mut homes = [None; PREFETCH_BATCH];
        for (&hash, home) in hashes.iter().zip(&mut homes) {
            // SAFETY: the pin searches for as long as `homes` and `further` live, and no link is followed.
            *home = unsafe { self.of(hash).directory() }.map(|directory| {
                let segment = directory.segment_for(hash.prefix()).1;
                let (index, bucket) = segment.home(hash.prefix());
                prefetch(bucket);
                (segment, index, bucket)
            });
        }
        let start_on_entry = |bucket: &Bucket<K, V>, tag| {
            bucket.tags().matching(tag).next().and_then(|slot| bucket.link(slot)).map(Link::prefetch_whole).is_some()
        };
        let (mut further, mut len) = ([None; PREFETCH_BATCH], 0);
        for (&hash, home) in hashes.iter().zip(&homes) {
            if let &Some((segment, index, bucket)) = home
                && !start_on_entry(bucket, hash.tag())
                && bucket.tags().may_have_passed(hash.tag())
            {
                let (_, next) = segment.after(index);
                prefetch(next);
                (further[len], len) = (Some((next, hash.tag())), len + 1);
            }
        }
        for &(bucket, tag) in further[..len].iter().flatten() {
            start_on_entry(bucket, tag);
        }
    }

    /// Starts fetching what a write to this key will need.
    #[inline(always)]
    pub(crate) fn prefetch_for_write(&self, hash: KeyHash) {
        prefetch_for_write(&raw const self.of(hash).writer);
        // Otherwise a thread that only writes would never get further.
        let Some(_pin) = self.reclaimer.grace.try_pin() else { return self.reclaimer.grace.prepare_thread() };
        // SAFETY: the pin searches for as long as `bucket` lives.
        let Some(bucket) = (unsafe { self.home(hash) }) else { return };
        prefetch_for_write(bucket);
        bucket.prefetch_next();
    }
}

impl<K, V> Hit<'_, K, V> {
    #[inline(always)]
    pub(crate) fn entry(&self) -> EntryRef<'_, K, V> {
        self.link.entry()
    }

    #[inline(always)]
    pub(crate) fn is_volatile(&self) -> bool {
        self.link.is_volatile()
    }

    #[inline(always)]
    pub(crate) fn reader(&self) -> &ReaderSlot {
        self.pin.slot()
    }
}

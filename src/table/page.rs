//! Reading entries other than by key: a page of them in hash order, or one at random.

use super::bucket::{Link, SLOTS};
use super::{EntryRef, Hit, Stored, Table};
use crate::lazyfree::{Ejected, Pin};

/// A page's entries cannot be freed while it lives, so it ends with the one that passes this many bytes.
const PAGE_BYTES: u64 = 64 << 10;

/// Some entries, and the pin that protects them.
pub(crate) struct Page<'a, K, V> {
    _pin: Pin<'a>,
    links: Vec<Link<'a, K, V>>,
    /// Where to go on from: `None` after the last page.
    pub(crate) next: Option<u32>,
}

impl<K, V> Page<'_, K, V> {
    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = EntryRef<'_, K, V>> {
        self.links.iter().map(|link| link.entry())
    }
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    /// Up to about `count` entries, the next in hash order from `start`. Entries of equal prefix are
    /// never parted.
    pub(crate) fn page(&self, start: u32, count: usize) -> Page<'_, K, V> {
        let (pin, (links, end)) = self.reclaimer.grace.search(|pin| self.try_page(pin, start, count.max(1)));
        Page { _pin: pin, links, next: end.try_into().ok() }
    }

    /// The page's links, and the first prefix beyond it.
    fn try_page(&self, pin: &Pin<'_>, start: u32, count: usize) -> Result<(Vec<Link<'_, K, V>>, u64), Ejected> {
        // SAFETY: the pin searches until the links are collected, and each is protected before it is followed.
        let Some(directory) = (unsafe { self.directory() }) else { return Ok((Vec::new(), u64::MAX)) };
        let (index, segment) = directory.segment_for(start);
        let sharing = (index + 1..directory.len()).take_while(|&next| directory.segment(next).raw() == segment.raw());
        let mut end = directory.first_prefix(index + 1 + sharing.count());
        let mut found: Vec<_> = segment.prefetched_slots(false).map(|(.., link)| (0, 0, link)).collect();

        for (prefix, charge, link) in &mut found {
            pin.protect(link.address())?;
            (*prefix, *charge) = (u64::from(link.prefix()), link.entry().charge());
        }
        found.retain(|(prefix, ..)| (u64::from(start)..end).contains(prefix));
        let bytes: u64 = found.iter().map(|&(_, charge, _)| charge).sum();
        if found.len() > count || bytes > PAGE_BYTES {
            let candidates = count.min(found.len());
            found.select_nth_unstable_by_key(candidates - 1, |&(prefix, ..)| prefix);
            found[..candidates].sort_unstable_by_key(|&(prefix, ..)| prefix);
            let mut bytes = 0;
            let filling = found[..candidates].iter().position(|&(_, charge, _)| {
                bytes += charge;
                bytes > PAGE_BYTES
            });
            end = found[filling.unwrap_or(candidates - 1)].0 + 1;
            found.retain(|&(prefix, ..)| prefix < end);
        }
        pin.protect_all(found.iter().map(|(.., link)| link.pointer().addr().get()))?;
        Ok((found.into_iter().map(|(.., link)| link).collect(), end))
    }

    /// The entry in a slot chosen by `random`, if that slot is occupied.
    pub(crate) fn pick(&self, random: u64) -> Option<Hit<'_, K, V>> {
        let (pin, link) = self.reclaimer.grace.search(|pin| {
            // SAFETY: the pin searches until it protects the link.
            let Some(directory) = (unsafe { self.directory() }) else { return Ok(None) };
            let (_, bucket) = directory.segment_for(random as u32).1.at_fraction((random >> 32) as u32);
            let link = bucket.link((random >> 32) as u16 as usize % SLOTS);
            link.map(|link| pin.protect(link.address()).map(|()| link)).transpose()
        });
        Some(Hit { link: link?, pin })
    }
}

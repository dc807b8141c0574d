//! The reader's side of the table.

use super::bucket::Link;
use super::segment::Directory;
use super::{EntryRef, KeyHash, Stored, Table};
use crate::lazyfree::{FullPin, ReaderSlot};
use crate::sync::barrier;
use equivalent::Equivalent;

/// A pinned table. What it returns stays valid until it is dropped.
pub(crate) struct View<'a, K: Stored, V: Stored, X> {
    table: &'a Table<K, V, X>,
    pin: FullPin<'a>,
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_, K, V, X> {
        View { table: self, pin: self.reclaimer.grace.pin() }
    }

    /// # Safety
    /// The caller holds a pin or the writer lock for `'a`.
    #[inline(always)]
    pub(super) unsafe fn directory<'a>(&self) -> Option<Directory<'a, K, V>> {
        // Pairs with the Release store in `Root::set_directory`.
        let directory = self.directory.load(barrier::LOOKUP);
        // SAFETY: table rule 3.
        unsafe { Directory::from_raw(directory) }
    }
}

impl<'a, K: Stored, V: Stored, X> View<'a, K, V, X> {
    #[inline(always)]
    pub(crate) fn reader(&self) -> &'a ReaderSlot {
        self.pin.slot()
    }

    #[inline(always)]
    fn directory(&self) -> Option<Directory<'_, K, V>> {
        // SAFETY: the result borrows `self`, which holds a pin.
        unsafe { self.table.directory() }
    }

    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<EntryRef<'_, K, V>> {
        let (_, segment) = self.directory()?.segment_for(hash.prefix());
        let (.., link) = segment.find(hash.prefix(), hash.tag(), |link| key.equivalent(link.key()))?;
        Some(link.entry())
    }

    /// About `count` entries, the next in hash order from `start`, and where to go on from: `None`
    /// after the last. Entries of equal prefix are never parted.
    pub(crate) fn page(&self, start: u32, count: usize) -> (Vec<EntryRef<'_, K, V>>, Option<u32>) {
        let Some(directory) = self.directory() else { return (Vec::new(), None) };
        let (index, segment) = directory.segment_for(start);
        let sharing = (index + 1..directory.len()).take_while(|&next| directory.segment(next).raw() == segment.raw());
        let mut end = directory.first_prefix(index + 1 + sharing.count());

        let range = u64::from(start)..end;
        let links = segment.prefetched_slots(false);
        let in_range = |entry: &EntryRef<'_, K, V>| range.contains(&entry.prefix().into());
        let mut entries: Vec<_> = links.map(|(.., link)| link.entry()).filter(in_range).collect();
        if entries.len() > count.max(1) {
            let (_, last, _) = entries.select_nth_unstable_by_key(count.max(1) - 1, |entry| entry.prefix());
            end = u64::from(last.prefix()) + 1;
            entries.retain(|entry| u64::from(entry.prefix()) < end);
        }
        (entries, end.try_into().ok())
    }

    /// The entry in a slot chosen by `random`, if that slot is occupied.
    pub(crate) fn pick(&self, random: u64) -> Option<EntryRef<'_, K, V>> {
        let (_, segment) = self.directory()?.segment_for(random as u32);
        let (_, bucket) = segment.at_fraction((random >> 32) as u32);
        bucket.link((random >> 32) as u16 as usize % super::bucket::SLOTS).map(Link::entry)
    }
}

//! The reader's side of the table.

use super::bucket::Link;
use super::segment::Directory;
use super::{EntryRef, KeyHash, NewEntry, Retired, Stored, Table, Weight};
use crate::lazyfree::{FullPin, Pin, Reclaimer, Slot};
use crate::sync::Ordering;
use equivalent::Equivalent;
use std::borrow::Borrow;
use std::sync::Arc;

/// A pinned table. What it returns stays valid until it is dropped.
pub(crate) struct View<'a, K: Stored, V: Stored, X, P = FullPin<'a>> {
    table: &'a Table<K, V, X>,
    pin: P,
}

/// What a look at the likeliest slot shows.
pub(crate) enum Glance<T> {
    Found(T),
    Absent,
    Unsure,
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_, K, V, X> {
        View { table: self, pin: self.reclaimer.grace.pin() }
    }

    /// A view at the least cost, which this thread can nearly always have.
    ///
    /// The caller passes this table's reclaimer, so that the pin's stores need not wait for the
    /// hash that chose the table: later loads can be held up behind them.
    #[inline(always)]
    pub(crate) fn try_view<'a>(
        &'a self,
        reclaimer: &'a Reclaimer<Retired<K, V>>,
    ) -> Option<View<'a, K, V, X, Pin<'a>>> {
        let pin = reclaimer.grace.try_pin()?;
        (Arc::as_ptr(&self.reclaimer).addr() == std::ptr::from_ref(reclaimer).addr())
            .then_some(View { table: self, pin })
    }

    /// Allocates an entry for this table. `weight` is `None` if the pair can never own anything.
    #[inline]
    pub(crate) fn new_entry(
        &self,
        hash: KeyHash,
        key: K,
        value: V,
        weight: Option<Weight>,
        idles: bool,
    ) -> NewEntry<K, V> {
        NewEntry::new(hash, key, value, weight, idles, self.bare_charge)
    }

    /// # Safety
    /// The caller holds a pin or the writer lock for `'a`.
    #[inline(always)]
    pub(super) unsafe fn directory<'a>(&self) -> Option<Directory<'a>> {
        // Acquire: pairs with the Release store in `Locked::set_directory`.
        let directory = self.directory.load(Ordering::Acquire);
        // SAFETY: table rule 3.
        unsafe { Directory::from_raw(directory) }
    }
}

impl<'a, K: Stored, V: Stored, X, P: Borrow<Pin<'a>>> View<'a, K, V, X, P> {
    #[inline(always)]
    pub(crate) fn slot(&self) -> &'a Slot {
        self.pin.borrow().slot()
    }

    /// Starts fetching what a write to this key will need.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: KeyHash) {
        super::prefetch_for_write(&raw const self.table.writer);
        if let Some(directory) = self.directory() {
            super::prefetch_for_write(directory.segment_for(hash.order()).1.home(hash.order()).1);
        }
    }

    /// Settles most lookups with no loop. The fewer instructions a lookup takes, the more of them
    /// the processor can overlap while they wait for memory.
    #[inline(always)]
    pub(crate) fn glance<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Glance<EntryRef<'_, K, V>> {
        let Some(directory) = self.directory() else { return Glance::Absent };
        let (_, bucket) = directory.segment_for(hash.order()).1.home(hash.order());
        let tags = bucket.tags();
        match tags.matching(hash.tag()).next() {
            Some(slot) => match bucket.link(slot).map(|link| self.entry(link)) {
                Some(entry) if key.equivalent(entry.key()) => Glance::Found(entry),
                _ => Glance::Unsure,
            },
            None if tags.may_have_passed(hash.tag()) => Glance::Unsure,
            None => Glance::Absent,
        }
    }

    #[inline(always)]
    fn directory(&self) -> Option<Directory<'_>> {
        // SAFETY: the result borrows `self`, which holds a pin.
        unsafe { self.table.directory() }
    }

    #[inline(always)]
    fn entry(&self, link: Link) -> EntryRef<'_, K, V> {
        // SAFETY: table rule 3: the link was loaded under our pin, which the result borrows.
        unsafe { EntryRef::new(link.entry(), self.table.bare_charge) }
    }

    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<EntryRef<'_, K, V>> {
        let (_, segment) = self.directory()?.segment_for(hash.order());
        let (_, link) = segment.find(hash.order(), hash.tag(), |link| key.equivalent(self.entry(link).key()))?;
        Some(self.entry(link))
    }

    /// About `count` entries, the next in hash order from `start`, and where to go on from: `None`
    /// after the last. Entries of equal order are never parted.
    pub(crate) fn page(&self, start: u32, count: usize) -> (Vec<EntryRef<'_, K, V>>, Option<u32>) {
        let Some(directory) = self.directory() else { return (Vec::new(), None) };
        let (index, segment) = directory.segment_for(start);
        let sharing =
            (index + 1..directory.items().len()).take_while(|&next| directory.segment(next).raw() == segment.raw());
        let mut end = directory.first_order(index + 1 + sharing.count());

        let range = u64::from(start)..end;
        let links = segment.prefetched_links(false);
        let in_range = |entry: &EntryRef<'_, K, V>| range.contains(&entry.order().into());
        let mut entries: Vec<_> = links.into_iter().map(|(.., link)| self.entry(link)).filter(in_range).collect();
        if entries.len() > count.max(1) {
            let (_, last, _) = entries.select_nth_unstable_by_key(count.max(1) - 1, |entry| entry.order());
            end = u64::from(last.order()) + 1;
            entries.retain(|entry| u64::from(entry.order()) < end);
        }
        (entries, end.try_into().ok())
    }

    /// The entry in a slot chosen by `random`, if that slot is occupied.
    pub(crate) fn pick(&self, random: u64) -> Option<EntryRef<'_, K, V>> {
        let (_, segment) = self.directory()?.segment_for(random as u32);
        let (_, bucket) = segment.at_fraction((random >> 32) as u32);
        bucket.link((random >> 32) as u16 as usize % super::bucket::SLOTS).map(|link| self.entry(link))
    }
}

//! One cache line of the table.
//!
//! ```text
//! │ 5 tags │ generation │ filter │ overflow │ 5 links │ 5 ranks │ 3 ghosts │
//! └───────────── readers and writers ────────────────┘└─── writers only ───┘
//! ```
//!
//! The overflow byte counts the entries that passed this bucket because it was full, so a lookup
//! stops at the first zero and a removal leaves no tombstone. A count that reaches 255 stays there
//! until the segment is next copied. The filter has a bit for each eighth of the tags, set when
//! such an entry passes and cleared with the count, which stops most misses at their first bucket.
//! The generation belongs to the [ranks](super::ranks).

use super::EntryRef;
use super::block::Item;
use super::ranks::Notes;
use super::slots::Slots;
use crate::sync::{AtomicPtr, AtomicU64, Ordering, barrier};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

pub(super) const SLOTS: usize = if cfg!(plimsoll_loom) { 2 } else { 5 };

const GENERATION_SHIFT: u32 = 40;
const FILTER_SHIFT: u32 = 48;
const OVERFLOW_SHIFT: u32 = 56;

#[cfg(not(plimsoll_loom))]
const _: () = assert!(size_of::<Bucket<(), ()>>() == 64);

#[repr(C)]
pub(super) struct Bucket<K, V> {
    tags: AtomicU64,
    links: [AtomicPtr<u8>; SLOTS],
    pub(super) notes: Notes,
    _entries: PhantomData<*const (K, V)>,
}

impl<K, V> Item for Bucket<K, V> {
    /// Each of jemalloc's size classes, four to a doubling, so that a segment is never much emptier than
    /// it need be. Only colliding hashes make one longer than 128, and there every other class will do.
    const LENGTHS: &'static [u32; 64] = &{
        // A position has 22 bits for its bucket.
        const LONGEST: u32 = 1 << 22;
        let (mut lengths, mut code, mut len) = ([LONGEST; 64], 0, 2_u32);
        while len < LONGEST {
            lengths[code] = len;
            len += (1_u32 << len.ilog2()).div_ceil(if len < 128 { 4 } else { 2 });
            code += 1;
        }
        lengths
    };

    #[cfg(plimsoll_loom)]
    fn mark_freed(&mut self) {
        self.tags.mark_freed();
        self.links.iter_mut().for_each(AtomicPtr::mark_freed);
    }
}

/// A pointer to an entry. A reader must protect it before it follows it (table rule 3). Its lowest bit
/// says that the entry is volatile, so that expiry and `volatile-*` policies pass over the others
/// without loading them.
pub(super) struct Link<'a, K, V>(NonNull<u8>, PhantomData<&'a (K, V)>);

impl<K, V> Clone for Link<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Link<'_, K, V> {}

impl<'a, K, V> Link<'a, K, V> {
    /// # Safety
    /// `entry` is of these types, and belongs to the table that the link is stored in.
    #[inline]
    pub(super) unsafe fn new(entry: NonNull<u8>, is_volatile: bool) -> Self {
        Self(entry.map_addr(|address| address | usize::from(is_volatile)), PhantomData)
    }

    #[inline(always)]
    pub(super) fn pointer(self) -> NonNull<u8> {
        // SAFETY: clearing the flag gives back the aligned, non-null pointer of `new`.
        unsafe { NonNull::new_unchecked(self.0.as_ptr().map_addr(|address| address & !1)) }
    }

    /// With the flag, which a pin ignores.
    #[inline(always)]
    pub(super) fn address(self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub(super) fn entry(self) -> EntryRef<'a, K, V> {
        // SAFETY: table rule 3: the caller holds the lock, owns the table or protects this entry.
        unsafe { EntryRef::new(self.pointer()) }
    }

    #[inline(always)]
    pub(super) fn key(self) -> &'a K {
        self.entry().key()
    }

    #[inline(always)]
    pub(super) fn prefix(self) -> u32 {
        self.entry().prefix()
    }

    #[inline(always)]
    pub(super) fn prefetch(self) {
        crate::arch::prefetch(self.0.as_ptr());
    }

    /// For when its key will be read too.
    #[inline(always)]
    pub(super) fn prefetch_whole(self) {
        super::entry::prefetch_whole::<K, V>(self.0.as_ptr());
    }

    #[inline]
    pub(super) fn is_volatile(self) -> bool {
        self.0.addr().get() & 1 != 0
    }
}

/// A bucket's first word at one instant.
#[derive(Clone, Copy)]
pub(super) struct Tags(u64);

impl Tags {
    /// The slots with this tag.
    #[inline(always)]
    pub(super) fn matching(self, tag: u8) -> Slots {
        Slots::from_bits(crate::arch::equal_bytes(self.0, tag))
    }

    #[inline]
    pub(super) fn first_free(self) -> Option<usize> {
        self.matching(0).next()
    }

    #[inline]
    pub(super) fn occupied(self) -> Slots {
        self.matching(0).complement()
    }

    #[inline]
    pub(super) fn tag(self, slot: usize) -> u8 {
        (self.0 >> (8 * slot)) as u8
    }

    /// Whether an entry with this tag may be in a later bucket.
    #[inline(always)]
    pub(super) fn may_have_passed(self, tag: u8) -> bool {
        self.0 & filter_bit(tag) != 0
    }

    #[inline(always)]
    pub(super) fn generation(self) -> u8 {
        (self.0 >> GENERATION_SHIFT) as u8
    }

    #[inline(always)]
    fn overflow(self) -> u8 {
        (self.0 >> OVERFLOW_SHIFT) as u8
    }
}

impl<K, V> Bucket<K, V> {
    pub(super) fn empty() -> Self {
        Self {
            tags: AtomicU64::new(0),
            links: std::array::from_fn(|_| AtomicPtr::new(null_mut())),
            notes: Notes::default(),
            _entries: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn tags(&self) -> Tags {
        // Pairs with the Release store in `set_tags`, so no link older than the tag is seen.
        Tags(self.tags.load(barrier::LOOKUP))
    }

    #[inline(always)]
    pub(super) fn link(&self, slot: usize) -> Option<Link<'_, K, V>> {
        // Pairs with the Release store in `set_link`, so the entry is complete.
        NonNull::new(self.links[slot].load(barrier::LOOKUP)).map(|pointer| Link(pointer, PhantomData))
    }

    /// For keys that have overflowed, and for misses that the filter lets pass. After a segment's last
    /// bucket it fetches something useless, which is harmless.
    #[inline(always)]
    pub(super) fn prefetch_next(&self) {
        crate::arch::prefetch(std::ptr::from_ref(self).wrapping_add(1));
    }

    #[inline]
    fn set_tags(&self, tags: u64) {
        // Release: pairs with the load in `tags`. Table rule 1 makes a plain store enough.
        self.tags.store(tags, Ordering::Release);
    }

    #[inline]
    pub(super) fn set_link(&self, slot: usize, link: Option<Link<'_, K, V>>) {
        // Release: pairs with the load in `link`.
        self.links[slot].store(link.map_or(null_mut(), |link| link.0.as_ptr()), Ordering::Release);
    }

    #[inline]
    pub(super) fn set_generation(&self, generation: u8) {
        self.set_tags(self.tags().0 & !(0xff << GENERATION_SHIFT) | u64::from(generation) << GENERATION_SHIFT);
    }

    /// `tags` is this bucket's.
    #[inline]
    pub(super) fn fill(&self, tags: Tags, slot: usize, tag: u8, link: Link<'_, K, V>) {
        // The link comes last, and is what makes the entry present. A reader that still has the
        // previous entry's tag may follow it, and must find the tag on its next lookup too.
        self.set_tags(tags.0 | u64::from(tag) << (8 * slot));
        self.set_link(slot, Some(link));
    }

    #[inline]
    pub(super) fn vacate(&self, slot: usize) {
        self.set_link(slot, None);
        self.set_tags(self.tags().0 & !(0xff << (8 * slot)));
    }

    #[inline]
    pub(super) fn add_overflow(&self, tag: u8) {
        let tags = self.tags();
        self.set_tags((tags.0 | filter_bit(tag)) + (u64::from(tags.overflow() != u8::MAX) << OVERFLOW_SHIFT));
    }

    #[inline]
    pub(super) fn remove_overflow(&self) {
        let tags = self.tags();
        match tags.overflow() {
            u8::MAX => {}
            1 => self.set_tags(tags.0 % (1 << FILTER_SHIFT)),
            _ => self.set_tags(tags.0 - (1 << OVERFLOW_SHIFT)),
        }
    }
}

#[inline(always)]
fn filter_bit(tag: u8) -> u64 {
    1 << (FILTER_SHIFT + u32::from(tag % 8))
}

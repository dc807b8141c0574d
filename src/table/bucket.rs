//! One cache line of the table.
//!
//! ```text
//! │ 6 tag bytes │ filter │ overflow │ 6 links │ 4 ghosts │
//! ```
//!
//! The overflow byte counts the entries that passed this bucket because it was full, so a lookup
//! stops at the first zero and a removal leaves no tombstone. A count that reaches 255 stays there
//! until the segment is next copied. The filter has a bit for each eighth of the tags, set when
//! such an entry passes and cleared with the count, which stops most misses at their first bucket.

use super::slots::Slots;
use crate::sync::{AtomicPtr, AtomicU64, Ordering, RelaxedU64};
use std::ptr::{NonNull, null_mut};

pub(super) const SLOTS: usize = if cfg!(plimsoll_loom) { 2 } else { 6 };

const FILTER_SHIFT: u32 = 48;
const OVERFLOW_SHIFT: u32 = 56;

#[cfg(not(plimsoll_loom))]
const _: () = assert!(size_of::<Bucket>() == 64);

#[repr(C)]
pub(super) struct Bucket {
    tags: AtomicU64,
    links: [AtomicPtr<u8>; SLOTS],
    /// Only writers use these: see [`ghosts`](super::ghosts).
    pub(super) ghosts: RelaxedU64,
}

/// A pointer to an entry. Its lowest bit says that the entry is volatile, so that expiry and
/// `volatile-*` policies pass over the others without loading them.
#[derive(Clone, Copy)]
pub(super) struct Link(NonNull<u8>);

impl Link {
    #[inline]
    pub(super) fn new(entry: NonNull<u8>, is_volatile: bool) -> Self {
        Self(entry.map_addr(|address| address | usize::from(is_volatile)))
    }

    #[inline(always)]
    pub(super) fn entry(self) -> NonNull<u8> {
        // SAFETY: clearing the flag gives back the aligned, non-null pointer of `new`.
        unsafe { NonNull::new_unchecked(self.0.as_ptr().map_addr(|address| address & !1)) }
    }

    /// An address in the entry's first cache line.
    #[inline(always)]
    pub(super) fn address(self) -> *const u8 {
        self.0.as_ptr()
    }

    /// Whether a slot holds an entry, and a volatile one if that is asked for.
    #[inline(always)]
    pub(super) fn qualifies(link: Option<Self>, volatile_only: bool) -> bool {
        link.map_or(0, |link| link.0.addr().get()) & if volatile_only { 1 } else { usize::MAX } != 0
    }

    #[inline]
    pub(super) fn is_volatile(self) -> bool {
        self.0.addr().get() & 1 != 0
    }
}

/// A bucket's tags and overflow count at one instant.
#[derive(Clone, Copy)]
pub(super) struct Tags(u64);

impl Tags {
    /// The slots with this tag.
    #[inline(always)]
    pub(super) fn matching(self, tag: u8) -> Slots {
        Slots::equal_to(self.0, tag)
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
    fn overflow(self) -> u8 {
        (self.0 >> OVERFLOW_SHIFT) as u8
    }
}

impl Bucket {
    pub(super) fn empty() -> Self {
        Self {
            tags: AtomicU64::new(0),
            links: std::array::from_fn(|_| AtomicPtr::new(null_mut())),
            ghosts: RelaxedU64::default(),
        }
    }

    #[inline(always)]
    pub(super) fn tags(&self) -> Tags {
        // Acquire: pairs with the Release store in `set_tags`, so no link older than the tag is seen.
        Tags(self.tags.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn link(&self, slot: usize) -> Option<Link> {
        // Acquire: pairs with the Release store in `set_link`, so the entry is complete.
        NonNull::new(self.links[slot].load(Ordering::Acquire)).map(Link)
    }

    #[inline]
    fn set_tags(&self, tags: u64) {
        // Release: pairs with the Acquire load in `tags`. Table rule 1 makes a plain store enough.
        self.tags.store(tags, Ordering::Release);
    }

    #[inline]
    pub(super) fn set_link(&self, slot: usize, link: Option<Link>) {
        // Release: pairs with the Acquire load in `link`.
        self.links[slot].store(link.map_or(null_mut(), |link| link.0.as_ptr()), Ordering::Release);
    }

    #[inline]
    pub(super) fn fill(&self, slot: usize, tag: u8, link: Link) {
        // The link comes last, and is what makes the entry present. A reader that still has the
        // previous entry's tag may follow it, and must find the tag on its next lookup too.
        self.set_tags(self.tags().0 | u64::from(tag) << (8 * slot));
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

//! The `HeapSize` trait, and the sizer that it reports to.

use super::{allocator, regions, size_class};
use std::ptr::NonNull;

/// Beyond this many of one value's allocations, gaps are taken to be typical of their size.
const MOST_LOOKUPS: u64 = 64;

/// Reports the heap memory that a value owns, so that a cache can charge for it.
///
/// The value's own `size_of` is charged by whatever holds it. Report each allocation by its
/// capacity, not its length. An `Arc` is charged in full to every entry that holds it, and a
/// reference costs nothing.
///
/// Where you can, call `heap_size` on std's types rather than report their sizes: they also tell where
/// their memory is. To find entries that keep sparse pages resident, a worker thread may measure
/// a stored value at any time, with no lock held.
///
/// ```
/// use plimsoll::{HeapSize, Sizer};
///
/// struct Page { url: String, body: Vec<u8> }
///
/// impl HeapSize for Page {
///     fn heap_size(&self, sizer: &mut Sizer) {
///         self.url.heap_size(sizer);
///         self.body.heap_size(sizer);
///     }
/// }
///
/// let page = Page { url: String::new(), body: Vec::with_capacity(4096) };
/// assert_eq!(Sizer::of(&page).bytes(), 4096);
/// ```
#[diagnostic::on_unimplemented(
    message = "the cache cannot tell how much memory `{Self}` owns",
    note = "for a type of your own, derive or implement `HeapSize`",
    note = "for a type from bytes, chrono, hashbrown, http, indexmap, serde_json, smallvec, time, url or uuid, turn on \
            plimsoll's feature of that name",
    note = "or do without `HeapSize`: `Cache::builder_with_weigher` takes a function that gives the size, and \
            `Cache::builder_with_max_entries` counts entries"
)]
pub trait HeapSize {
    /// Reports every allocation that `self` owns, directly or not.
    fn heap_size(&self, sizer: &mut Sizer);
}

/// Adds up what a [`HeapSize`] reports.
///
/// ```
/// assert_eq!(plimsoll::Sizer::of(&vec![String::from("a"), String::from("b")]).allocations(), 3);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sizer {
    bytes: u64,
    allocations: u64,
    /// The allocations' shares of their slabs' gaps, if those are wanted.
    gaps: Option<u64>,
}

impl Sizer {
    /// Measures a value.
    #[inline]
    pub fn of<T: HeapSize + ?Sized>(value: &T) -> Self {
        let mut sizer = Self::default();
        value.heap_size(&mut sizer);
        sizer
    }

    /// Reports one allocation, which is rounded up as the allocator rounds it. Zero bytes are no
    /// allocation.
    #[inline]
    pub fn allocation(&mut self, bytes: usize) {
        self.repeated(bytes, 1);
    }

    /// Reports a total that the value keeps up to date itself. It is not rounded.
    #[inline]
    pub fn total(&mut self, bytes: u64, allocations: u64) {
        self.count(bytes, allocations);
        if let Some(gaps) = &mut self.gaps {
            *gaps = gaps.saturating_add(typical_gaps(bytes, allocations));
        }
    }

    /// The bytes reported so far, rounding included.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The number of allocations reported so far.
    #[inline]
    pub fn allocations(&self) -> u64 {
        self.allocations
    }

    pub(crate) fn with_gaps() -> Self {
        Self { gaps: Some(0), ..Self::default() }
    }

    #[inline]
    pub(super) fn wants_gaps(&self) -> bool {
        self.gaps.is_some()
    }

    pub(crate) fn gaps(&self) -> u64 {
        self.gaps.unwrap_or(0)
    }

    #[inline]
    fn count(&mut self, bytes: u64, allocations: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.allocations = self.allocations.saturating_add(allocations);
    }

    /// As [`allocation`](Self::allocation), for one whose place is known. That is looked up at once, while
    /// the caller's borrow keeps it alive.
    ///
    /// # Safety
    /// Unless `bytes` is zero, `within` is null or points into a live allocation of about that size, from the
    /// global allocator.
    #[inline(always)]
    pub(crate) unsafe fn allocation_at<T: ?Sized>(&mut self, within: *const T, bytes: usize) {
        if bytes == 0 {
            return;
        }
        if let Some(gaps) = self.gaps {
            let within = NonNull::new(within.cast::<u8>().cast_mut());
            // SAFETY: the caller's guarantee.
            self.gaps = Some(gaps.saturating_add(unsafe { gap_at(within, bytes, self.allocations) }));
        }
        self.count(size_class(bytes), 1);
    }

    #[inline]
    pub(super) fn repeated(&mut self, bytes: usize, count: usize) {
        if bytes != 0 {
            self.total(size_class(bytes).saturating_mul(count as u64), count as u64);
        }
    }

    /// Reports a `Bytes` of this length, and its reference count.
    #[cfg(any(feature = "bytes", feature = "http"))]
    #[inline]
    pub(super) fn shared_buffer(&mut self, length: usize) {
        /// The buffer's address, its capacity and the count.
        const SHARED_HEADER: usize = size_of::<[usize; 3]>();
        if length != 0 {
            self.allocation(length);
            self.allocation(SHARED_HEADER);
        }
    }

    /// Reports what a collection's items own. Items with no destructor own nothing, so a flat
    /// buffer is measured in constant time.
    #[inline]
    pub(super) fn items<'a, T: HeapSize + 'a>(&mut self, items: impl IntoIterator<Item = &'a T>) {
        if std::mem::needs_drop::<T>() {
            items.into_iter().for_each(|item| item.heap_size(self));
        }
    }
}

/// For a value's allocation that comes after `earlier` others.
///
/// # Safety
/// As for [`Sizer::allocation_at`].
#[cold]
unsafe fn gap_at(within: Option<NonNull<u8>>, bytes: usize, earlier: u64) -> u64 {
    match within {
        Some(within) if !allocator::is_jemalloc() => regions::gap_at(within.addr().get(), size_class(bytes)),
        // SAFETY: the caller's guarantee.
        Some(within) if earlier < MOST_LOOKUPS => unsafe { allocator::gap_at(within, bytes as u64) },
        _ => allocator::typical_gap(bytes as u64),
    }
}

#[cold]
fn typical_gaps(bytes: u64, allocations: u64) -> u64 {
    bytes.checked_div(allocations).map_or(0, |each| allocator::typical_gap(each).saturating_mul(allocations))
}

/// An address for [`Sizer::allocation_at`]. An item of no size may lie outside the allocation that it belongs to.
#[inline]
pub(super) fn address_of<T: ?Sized>(item: Option<&T>) -> *const u8 {
    item.filter(|item| size_of_val(*item) != 0).map_or(std::ptr::null(), |item| std::ptr::from_ref(item).cast())
}

//! The `HeapSize` trait, and the sizer that it reports to.

use super::size_class;

/// Reports the heap memory that a value owns, so that a cache can charge for it.
///
/// The value's own `size_of` is charged by whatever holds it. Report each allocation by its
/// capacity, not its length. An `Arc` is charged in full to every entry that holds it, and a
/// reference costs nothing.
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
    note = "derive or implement `HeapSize`, or use `Cache::builder_with_weigher`"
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
        self.bytes = self.bytes.saturating_add(bytes);
        self.allocations = self.allocations.saturating_add(allocations);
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

    #[inline]
    pub(super) fn repeated(&mut self, bytes: usize, count: usize) {
        if bytes != 0 {
            self.total(size_class(bytes).saturating_mul(count as u64), count as u64);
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

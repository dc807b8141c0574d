//! `HeapSize` for the `indexmap` crate.

use super::collections::indexed_table;
use super::{HeapSize, Sizer};
use indexmap::{IndexMap, IndexSet};

/// Charged for the capacity that it admits to, which is the lesser of its table's and its vector's. That is too
/// low after many removals, until [`shrink_to_fit`](IndexMap::shrink_to_fit).
impl<K: HeapSize, V: HeapSize, S> HeapSize for IndexMap<K, V, S> {
    fn heap_size(&self, sizer: &mut Sizer) {
        indexed_table::<K, V>(self.capacity(), self.keys().next(), sizer);
        sizer.items(self.keys());
        sizer.items(self.values());
    }
}

/// Charged as an [`IndexMap`] is.
impl<T: HeapSize, S> HeapSize for IndexSet<T, S> {
    fn heap_size(&self, sizer: &mut Sizer) {
        indexed_table::<T, ()>(self.capacity(), self.first(), sizer);
        sizer.items(self);
    }
}

//! `HeapSize` for the `hashbrown` crate, of which a program often has several versions.
//!
//! Its tables are std's. Its own `allocation_size` would need `Hash` and `BuildHasher` bounds, which the derive does
//! not add.

use super::collections::hash_table;
use super::{HeapSize, Sizer};
use std::alloc::Layout;

macro_rules! tables {
    ($($version:ident),*) => {$(
        impl<K: HeapSize, V: HeapSize, S> HeapSize for $version::HashMap<K, V, S> {
            fn heap_size(&self, sizer: &mut Sizer) {
                hash_table(Layout::new::<(K, V)>(), self.capacity(), self.keys(), sizer);
                sizer.items(self.keys());
                sizer.items(self.values());
            }
        }

        impl<T: HeapSize, S> HeapSize for $version::HashSet<T, S> {
            fn heap_size(&self, sizer: &mut Sizer) {
                hash_table(Layout::new::<T>(), self.capacity(), self.iter(), sizer);
                sizer.items(self);
            }
        }

        impl<T: HeapSize> HeapSize for $version::HashTable<T> {
            fn heap_size(&self, sizer: &mut Sizer) {
                hash_table(Layout::new::<T>(), self.capacity(), self.iter(), sizer);
                sizer.items(self);
            }
        }
    )*};
}

tables!(hashbrown_0_14, hashbrown_0_15, hashbrown_0_16, hashbrown_0_17);

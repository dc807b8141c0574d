//! `HeapSize` for std's collections.
//!
//! The layouts of hash tables and B-trees are std's own business. Tests compare each with what
//! jemalloc really allocated, and so notice a change.

use super::size::address_of;
use super::{HeapSize, Sizer};
use std::alloc::Layout;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};

macro_rules! contiguous {
    ($($collection:ident => |$this:ident| $within:expr),* $(,)?) => {$(
        impl<T: HeapSize> HeapSize for $collection<T> {
            #[inline]
            fn heap_size(&self, sizer: &mut Sizer) {
                let $this = self;
                // SAFETY: the address is the buffer's, or an item's.
                unsafe { sizer.allocation_at($within, self.capacity() * size_of::<T>()) };
                sizer.items(self);
            }
        }
    )*};
}

contiguous! {
    Vec => |vector| vector.as_ptr(),
    VecDeque => |deque| address_of(deque.front()),
    BinaryHeap => |heap| heap.as_slice().as_ptr(),
}

impl<T: HeapSize> HeapSize for LinkedList<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        let node = size_of::<(T, [usize; 2])>();
        if let Some(first) = self.front() {
            // SAFETY: an item is in its node.
            unsafe { sizer.allocation_at(address_of(Some(first)), node) };
            sizer.repeated(node, self.len() - 1);
        }
        sizer.items(self);
    }
}

impl<K: HeapSize, V: HeapSize, S> HeapSize for HashMap<K, V, S> {
    fn heap_size(&self, sizer: &mut Sizer) {
        hash_table(Layout::new::<(K, V)>(), self.capacity(), self.keys(), sizer);
        sizer.items(self.keys());
        sizer.items(self.values());
    }
}

impl<T: HeapSize, S> HeapSize for HashSet<T, S> {
    fn heap_size(&self, sizer: &mut Sizer) {
        hash_table(Layout::new::<T>(), self.capacity(), self.iter(), sizer);
        sizer.items(self);
    }
}

/// A table has a power of two of slots. Tombstones lower the capacity that it admits to, often by
/// more than half, and then the distance between its outermost keys tells its size better.
pub(super) fn hash_table<'a, K: 'a>(
    item: Layout,
    capacity: usize,
    keys: impl Iterator<Item = &'a K>,
    sizer: &mut Sizer,
) {
    if capacity == 0 {
        return;
    }
    let mut keys = keys.peekable();
    let within = address_of(sizer.wants_gaps().then(|| keys.peek().copied()).flatten());
    let mut slots = (capacity + 1).next_power_of_two();
    if capacity != full_capacity(slots) {
        let addresses = keys.map(|key| std::ptr::from_ref(key).addr());
        let (low, high) = addresses.fold((usize::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
        slots = slots.max((high.saturating_sub(low) / item.size().max(1) + 1).next_power_of_two());
    }
    // SAFETY: a key is in its table.
    unsafe { sizer.allocation_at(within, hash_table_bytes(item, slots)) };
}

/// At most seven eighths of the slots are used, and one is always free.
pub(super) fn full_capacity(slots: usize) -> usize {
    slots - (slots / 8).max(1)
}

/// The slots of the smallest table for `items`, which are of four bytes or more.
#[cfg(any(feature = "http", feature = "indexmap", feature = "serde_json"))]
pub(super) fn slots_for(items: usize) -> usize {
    (items * 8).div_ceil(7).next_power_of_two().max(if items < 4 { 4 } else { 8 })
}

/// An `IndexMap`: a hash table of indices, and a vector of hashes, keys and values.
#[cfg(any(feature = "indexmap", feature = "serde_json"))]
pub(super) fn indexed_table<K, V>(capacity: usize, first_key: Option<&K>, sizer: &mut Sizer) {
    if capacity != 0 {
        sizer.allocation(hash_table_bytes(Layout::new::<usize>(), slots_for(capacity)));
        // SAFETY: a key is in the vector.
        unsafe { sizer.allocation_at(address_of(first_key), capacity * size_of::<(usize, K, V)>()) };
    }
}

/// The slots, then a control byte for each and one more group of them.
pub(super) fn hash_table_bytes(item: Layout, slots: usize) -> usize {
    const GROUP: usize = if cfg!(target_feature = "sse2") { 16 } else { 8 };
    (slots * item.size()).next_multiple_of(item.align().max(GROUP)) + slots + GROUP
}

impl<K: HeapSize, V: HeapSize> HeapSize for BTreeMap<K, V> {
    fn heap_size(&self, sizer: &mut Sizer) {
        b_tree_nodes::<K, V>(self.keys(), sizer);
        sizer.items(self.keys());
        sizer.items(self.values());
    }
}

impl<T: HeapSize> HeapSize for BTreeSet<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        b_tree_nodes::<T, ()>(self.iter(), sizer);
        sizer.items(self);
    }
}

/// Counts nodes from the keys' addresses, since they may be anything from half full to full. In
/// key order, a key either follows the last one seen in a node, or starts a new node.
pub(super) fn b_tree_nodes<'a, K: 'a, V>(keys: impl Iterator<Item = &'a K>, sizer: &mut Sizer) {
    const KEYS_PER_NODE: usize = 11;
    const MAX_HEIGHT: usize = 32;
    // Where the next key of the open node at each height would be.
    let mut next_at = [0; MAX_HEIGHT];
    let leaf = size_of::<(usize, [u16; 2], [K; KEYS_PER_NODE], [V; KEYS_PER_NODE])>();
    let (mut branches, mut in_leaf) = (0, false);
    for key in keys {
        let address = std::ptr::from_ref(key).addr();
        let height = if !in_leaf {
            // SAFETY: a key is in its node.
            unsafe { sizer.allocation_at(address_of(Some(key)), leaf) };
            0
        } else if let Some(height) = next_at.iter().position(|&next| next == address) {
            height
        } else {
            branches += 1;
            // A branch's first key comes after its first child, which has closed all below it.
            (1..MAX_HEIGHT).find(|&height| next_at[height] == 0).unwrap_or(1)
        };
        next_at[..height].fill(0);
        next_at[height] = address + size_of::<K>();
        in_leaf = height == 0;
    }
    sizer.repeated(leaf + (KEYS_PER_NODE + 1) * size_of::<usize>(), branches);
}

//! std's collections, whose layouts the impls have to know.

use crate::{Aligned, assert_exact, assert_exact_at_every_length, text};
use plimsoll::Sizer;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};

/// Checks a collection of each item, both collected at once and grown one item at a time.
macro_rules! assert_exact_with {
    ($collection:ty: $($item:expr),*) => {$(
        assert_exact_at_every_length(|length| (0..length).map($item).collect::<$collection>());
        assert_exact_at_every_length(|length| {
            let mut grown = <$collection>::default();
            (0..length).map($item).for_each(|item| grown.extend([item]));
            grown
        });
    )*};
}
#[cfg(any(feature = "hashbrown", feature = "indexmap", feature = "smallvec"))]
pub(crate) use assert_exact_with;

#[test]
fn sequences() {
    assert_exact_with!(Vec<_>: text, Aligned, drop, |n| n as u8, |n| vec![text(n); n % 3]);
    assert_exact_with!(VecDeque<_>: text, drop);
    assert_exact_with!(BinaryHeap<_>: text);
    assert_exact_with!(LinkedList<_>: text, Aligned, drop, |n| n as u8);
}

#[test]
fn hash_tables() {
    assert_exact_with!(HashSet<_>: text, Aligned, drop, |n| n as u8, |n| n as u32);
    assert_exact_with!(HashMap<_, _>: |n| (text(n), text(n)), |n| (n as u16, n as u8), |n| (n, Aligned(n)));
    assert_exact_at_every_length(HashMap::<u64, String>::with_capacity);
}

#[test]
fn a_hash_table_keeps_its_size_when_tombstones_hide_its_capacity() {
    for full in [896, 7168, 57_344] {
        for kept_one_in in [2, 10, 50] {
            assert_exact(|| {
                let mut map: HashMap<_, _, BuildHasherDefault<DefaultHasher>> = (0..full).map(|n| (n, 0u8)).collect();
                map.retain(|key, _| key % kept_one_in == 0);
                map
            });
            assert_exact(|| {
                let mut set: HashSet<_, BuildHasherDefault<DefaultHasher>> = (0..full).collect();
                set.retain(|key| key % kept_one_in == 0);
                set
            });
        }
    }
}

#[test]
fn b_trees() {
    assert_exact_with!(BTreeSet<_>: text, Aligned, drop, |n| n as u8, |n| n);
    assert_exact_with!(BTreeMap<_, _>: |n| (text(n), text(n)), |n| (n as u16, n as u8), |n| (n, Aligned(n)));
}

#[test]
fn a_b_tree_after_removals() {
    assert_exact_at_every_length(|length| {
        let mut map: BTreeMap<_, _> = (0..length).map(|n| (text(n), n)).collect();
        map.retain(|_, n| *n % 3 == 0);
        map
    });
}

#[test]
fn allocations_are_counted() {
    assert_eq!(Sizer::of(&vec![text(1), String::new(), text(2)]).allocations(), 3);
    assert_eq!(Sizer::of(&LinkedList::from([1, 2, 3])).allocations(), 3);
    assert_eq!(Sizer::of(&(0..12).collect::<BTreeSet<_>>()).allocations(), 3);
}

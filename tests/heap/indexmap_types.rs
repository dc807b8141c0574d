//! The `indexmap` feature.

use crate::collections::assert_exact_with;
use crate::{Aligned, assert_exact, assert_exact_at_every_length, charged_and_real, text};
use indexmap::{IndexMap, IndexSet};
use std::hash::{BuildHasherDefault, DefaultHasher};

type Fixed = BuildHasherDefault<DefaultHasher>;

#[test]
fn maps_and_sets() {
    assert_exact_with!(IndexSet<_, Fixed>: text, Aligned, drop, |n| n as u8);
    assert_exact_with!(IndexMap<_, _, Fixed>: |n| (text(n), text(n)), |n| (n as u16, n as u8), |n| (n, Aligned(n)));
    assert_exact_at_every_length(|length| IndexMap::<u64, String, _>::with_capacity_and_hasher(length, Fixed::new()));
    assert_exact_at_every_length(|length| (0..length).map(text).collect::<IndexSet<_, Fixed>>().clone());
}

#[test]
fn removals_hide_capacity_until_it_is_shrunk() {
    let thinned = || {
        let mut set: IndexSet<_, Fixed> = (0..896).collect();
        (100..896).for_each(|n| assert!(set.swap_remove(&n)));
        set
    };
    let (charged, real) = charged_and_real(thinned);
    assert!((real / 4..real).contains(&charged), "charged {charged} for {real}");
    assert_exact(|| {
        let mut set = thinned();
        set.shrink_to_fit();
        set
    });
}

#[cfg(feature = "derive")]
#[test]
fn the_derive_asks_nothing_of_the_hasher() {
    #[derive(plimsoll::HeapSize)]
    struct Both<S>(IndexMap<u8, u8, S>, IndexSet<u8, S>);

    assert_exact(|| Both::<Fixed>([(1, 2)].into_iter().collect(), [3].into_iter().collect()));
}

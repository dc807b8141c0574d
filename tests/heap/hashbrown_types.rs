//! The `hashbrown` feature, in each version.

macro_rules! versions {
    ($($version:ident),*) => {$(
        mod $version {
            use crate::collections::assert_exact_with;
            use crate::{Aligned, assert_exact, assert_exact_at_every_length, text};
            use ::$version::{HashMap, HashSet, HashTable};
            use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

            type Fixed = BuildHasherDefault<DefaultHasher>;

            #[test]
            fn maps_sets_and_tables() {
                assert_exact_with!(HashSet<_, Fixed>: text, Aligned, drop, |n| n as u8);
                assert_exact_with!(HashMap<_, _, Fixed>: |n| (text(n), text(n)), |n| (n as u16, n as u8));
                assert_exact_at_every_length(HashTable::<String>::with_capacity);
                assert_exact_at_every_length(|length| {
                    let (mut table, hash) = (HashTable::new(), |item: &String| Fixed::new().hash_one(item));
                    for item in (0..length).map(text) {
                        table.insert_unique(hash(&item), item, hash);
                    }
                    table
                });
            }

            #[test]
            fn tombstones_do_not_hide_the_size() {
                assert_exact(|| {
                    let mut set: HashSet<_, Fixed> = (0..7168).collect();
                    set.retain(|key| key % 50 == 0);
                    set
                });
            }
        }
    )*};
}

versions!(hashbrown_0_14, hashbrown_0_15, hashbrown_0_16, hashbrown_0_17);

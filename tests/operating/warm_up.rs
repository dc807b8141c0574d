//! `Extend` and `ParallelExtend`.

use crate::{alone, builder};
use plimsoll::Policy;

#[test]
fn extend_goes_on_past_a_refusal() {
    let _alone = alone();
    let mut cache = builder().max_entries(2).policy(Policy::NoEviction).build().unwrap();
    cache.extend([(1, 10), (2, 20), (3, 30), (1, 11)]);
    assert_eq!([1, 2, 3].map(|key| cache.get(&key)), [Some(11), Some(20), None]);
    assert_eq!(cache.stats().rejected, 1);
}

#[cfg(feature = "rayon")]
#[test]
fn par_extend_stores_every_pair_that_fits() {
    use rayon::prelude::*;

    let _alone = alone();
    let pairs = |keys: std::ops::Range<u64>| keys.into_par_iter().map(|key| (key, key.to_string()));
    let mut cache = builder().max_entries(10_000).policy(Policy::NoEviction).build().unwrap();
    cache.par_extend(pairs(0..9000));
    assert!((0..9000).all(|key| cache.get(&key) == Some(key.to_string())));
    (&cache).par_extend(pairs(9000..12_000));
    assert_eq!((cache.len(), cache.stats().rejected), (10_000, 2000));
}

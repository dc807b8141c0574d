//! `get_many` and `prefetch`.

use plimsoll::{Cache, Clock};

use crate::support::*;

#[test]
fn get_many_gives_what_get_gives_in_order_for_any_number_of_keys() {
    let clock = Clock::manual();
    let cache = seeded(&clock).build().unwrap();
    assert_eq!(cache.get_many(&[1, 2]), [None, None]);
    (0..3_000).step_by(3).for_each(|key| cache.insert(key, key * 7).unwrap());
    (0..3_000).step_by(15).for_each(|key| cache.insert_with_ttl(key, 0, SECOND).unwrap());
    clock.advance(SECOND);
    for len in [0, 1, 31, 32, 33, 64, 1_000] {
        let keys: Vec<u64> = (0..len).map(|step| step * step % 3_100).collect();
        let is_present = |key: u64| key < 3_000 && key.is_multiple_of(3) && !key.is_multiple_of(15);
        let expected: Vec<_> = keys.iter().map(|&key| is_present(key).then_some(key * 7)).collect();
        assert_eq!(cache.get_many(&keys), expected, "{len} keys");
    }
}

#[test]
fn get_many_finds_keys_that_all_have_one_hash() {
    let cache = Cache::builder().hasher(ConstantHash(0)).build().unwrap();
    (0..50u64).for_each(|key| cache.insert(key, key).unwrap());
    let keys: Vec<u64> = (0..51).collect();
    assert_eq!(cache.get_many(&keys), (0..50).map(Some).chain([None]).collect::<Vec<_>>());
}

#[test]
fn get_many_counts_as_reads_and_prefetch_as_nothing() {
    let clock = Clock::manual();
    let cache = seeded(&clock).build().unwrap();
    cache.insert(1, 1u64).unwrap();
    pass_time(&cache, &clock, MINUTE);
    let seen = || (cache.stats().hits, cache.stats().misses, cache.inspect(&1).unwrap().idle < SECOND);
    cache.prefetch(&[1, 2, 1]);
    assert_eq!(seen(), (0, 0, false));
    cache.get_many(&[1, 2, 1]);
    assert_eq!(seen(), (2, 1, true));
}

#[test]
fn the_iterator_of_keys_holds_up_no_frees() {
    let tracker = Tracker::with_capacity(100);
    let cache = seeded(&Clock::manual()).build().unwrap();
    let keys: Vec<u64> = (0..100).collect();
    cache.prefetch(keys.iter().inspect(|&&key| {
        cache.insert(key, tracker.value(8)).unwrap();
        cache.remove(&key);
        cache.settle();
        assert_eq!(tracker.alive(), 0, "key {key}");
    }));
    assert_eq!(tracker.dropped(), 100);
}

//! Every call at once from several threads, while the policy and the limit keep changing.

use std::thread;

use plimsoll::{Cache, InsertOptions};
use rand::prelude::*;

use crate::support::*;

const THREADS: u64 = 6;
const CALLS: u64 = 100_000;
const KEYS: u64 = 6_000;

fn random_calls(cache: &Cache<u64, Tracked>, tracker: &Tracker, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    for _ in 0..CALLS {
        let keys = if rng.random() { KEYS } else { 16 };
        let key = rng.random_range(0..keys);
        let ttl = MILLISECOND * rng.random_range(0..200);
        let check = |value: &Tracked| {
            assert_eq!(value.label, key);
            assert!(!tracker.is_dropped(value.id), "read a dropped value");
        };
        match rng.random_range(0..100) {
            0..45 => {
                let largest = if rng.random_ratio(1, 100) { 300_000 } else { 2_000 };
                let value = tracker.value(rng.random_range(0..largest)).labelled(key);
                let plain = InsertOptions::default();
                let options = match rng.random_range(0..8) {
                    0 | 1 => plain.ttl(ttl),
                    2 => plain.ttl(HOUR).if_absent(),
                    3 => plain.keep_ttl().if_present(),
                    4 => plain.overdraft(),
                    _ => plain,
                };
                // Some of the policies refuse; a refused value must be dropped like any other.
                _ = cache.insert_with_options(key, value, options);
            }
            45..75 => _ = cache.read(&key, check),
            75..80 => _ = cache.peek_with(&key, check),
            80..88 => _ = cache.remove(&key),
            88..93 => _ = cache.expire(&key, ttl),
            93..97 => _ = cache.persist(&key),
            97 => assert!(cache.random_key().is_none_or(|key| key < KEYS)),
            98 => assert!(cache.scan(rng.random(), 10).1.iter().all(|&key| key < KEYS)),
            _ => operate(cache, &mut rng),
        }
    }
}

fn operate(cache: &Cache<u64, Tracked>, rng: &mut StdRng) {
    match rng.random_range(0..200) {
        0..20 => cache.set_policy(all_policies().choose(rng).unwrap()),
        20..35 => cache.set_max_memory(Some(rng.random_range(MIB..4 * MIB))),
        35..38 => cache.set_max_memory(None),
        38..42 => cache.retain(|_, value| value.id % 3 != 0),
        42..46 => cache.settle(),
        46 => cache.clear(),
        _ => {}
    }
}

fn stress(shards: usize) {
    let tracker = Tracker::with_capacity((THREADS * CALLS) as usize);
    let cache = Cache::builder().max_memory(2 * MIB).shards(shards).build().unwrap();
    let empty = cache.stats().used_memory;
    thread::scope(|scope| {
        for seed in 0..THREADS {
            let (cache, tracker) = (&cache, &tracker);
            scope.spawn(move || random_calls(cache, tracker, seed));
        }
    });

    // With no limit and no deadline left, nothing moves while the books are checked.
    cache.set_max_memory(None);
    (0..KEYS).for_each(|key| _ = cache.persist(&key));
    cache.settle();
    let stats = cache.stats();
    let charges: Vec<u64> = (0..KEYS).filter_map(|key| Some(cache.inspect(&key)?.bytes)).collect();
    assert!(stats.evicted > 0 && stats.expired > 0 && stats.lazyfreed > 0, "{stats:?}");
    assert_eq!(stats.entries, charges.len() as u64);
    assert_eq!(stats.entries_with_ttl, 0);
    assert_eq!(stats.lazyfree_pending_bytes, 0);
    assert_eq!(tracker.alive(), charges.len());
    assert!(stats.used_memory >= empty + charges.iter().sum::<u64>());

    (0..KEYS).for_each(|key| _ = cache.remove(&key));
    cache.settle();
    assert_eq!(cache.stats().used_memory, empty);
    assert_eq!(cache.budget().used_memory(), empty);
    tracker.assert_each_dropped_once();
}

#[test]
fn books_balance_with_one_shard() {
    stress(1);
}

#[test]
fn books_balance_with_many_shards() {
    stress(16);
}

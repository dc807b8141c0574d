//! Shards hold some room ahead of need, which must not show in limits or in figures.

use plimsoll::{Cache, Clock, Policy};
use rand::prelude::*;

use crate::support::*;

#[test]
fn nothing_is_evicted_before_the_entry_limit_is_reached_exactly() {
    for (policy, limit) in [(Policy::AllKeysAdaptive, 50_000), (Policy::NoEviction, 50_001)] {
        let cache = seeded(&Clock::manual()).shards(16).policy(policy).build().unwrap();
        cache.config_set("maxentries", &(4 * limit).to_string()).unwrap();
        fill(&cache, 0..limit - 10, 0);
        // Every shard has had an advance by now.
        cache.config_set("maxentries", &limit.to_string()).unwrap();
        fill(&cache, limit - 10..limit, 0);
        assert_eq!((cache.len() as u64, cache.stats().evicted), (limit, 0), "{policy}");
        _ = cache.insert(limit, Claim(0));
        assert_eq!(cache.len() as u64, limit, "{policy}");
    }
}

#[test]
fn a_value_that_fits_exactly_evicts_nothing() {
    for policy in [Policy::AllKeysLru, Policy::NoEviction] {
        let cache = seeded(&Clock::manual()).shards(16).policy(policy).max_memory(LIMIT).build().unwrap();
        fill(&cache, 0..30_000, KIB);
        let free = LIMIT - cache.budget().used_memory();
        cache.insert(0, Claim(KIB + free)).unwrap();
        assert_eq!((cache.budget().used_memory(), cache.stats().evicted), (LIMIT, 0), "{policy}");
    }
}

#[test]
fn used_memory_follows_each_change_of_size_to_the_byte() {
    let cache: Cache<u64, Claim> = seeded(&Clock::manual()).max_memory(LIMIT).build().unwrap();
    fill(&cache, 0..20_000, KIB);
    let mut rng = SmallRng::seed_from_u64(1);
    for key in 0..2_000 {
        let (before, bytes) = (cache.budget().used_memory(), rng.random_range(1..2 * KIB));
        cache.insert(key, Claim(bytes)).unwrap();
        assert_eq!(cache.budget().used_memory() + KIB, before + bytes);
        assert_eq!(cache.stats().used_memory, cache.budget().used_memory());
    }
}

#[test]
fn a_cache_of_mixed_sizes_evicts_only_when_little_room_is_left() {
    let cache = seeded(&Clock::manual()).shards(16).max_memory(LIMIT).build().unwrap();
    let mut rng = SmallRng::seed_from_u64(1);
    for key in 0..100_000u64 {
        if key > 50_000 && key % 5_000 == 0 {
            (key - 1_000..key).for_each(|old| _ = cache.remove(&old));
        }
        let evicted = cache.stats().evicted;
        cache.insert(key, Claim(rng.random_range(1..4 * KIB))).unwrap();
        let unused = LIMIT - cache.budget().used_memory();
        assert!(cache.stats().evicted == evicted || unused <= LIMIT / 1024 + 16 * KIB, "{unused} bytes at key {key}");
    }
}

#[test]
fn a_sharply_lowered_limit_is_still_filled() {
    let cache = seeded(&Clock::manual()).shards(16).max_memory(4 * LIMIT).build().unwrap();
    fill(&cache, 0..300_000, 1_000);
    cache.set_max_memory(Some(MIB / 2));
    cache.settle();
    let used = cache.budget().used_memory();
    assert!((MIB / 2 - 16 * KIB..=MIB / 2).contains(&used), "{used}");
}

//! What is charged, and that the limits hold.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use plimsoll::{Cache, Clock, InsertOptions, Policy, RejectReason, Written};
use rand::prelude::*;

use crate::support::*;

#[test]
fn a_vec_is_charged_by_capacity() {
    let cache = seeded(&Clock::manual()).build().unwrap();
    let before = cache.stats().used_memory;
    let mut value = Vec::<u8>::with_capacity(MIB as usize);
    value.extend([0; 10]);
    cache.insert(0, value).unwrap();
    assert!(cache.inspect(&0).unwrap().bytes >= MIB);
    assert!(cache.stats().used_memory >= before + MIB);
}

#[test]
fn a_key_is_charged_too() {
    let cache: Cache<String, ()> = Cache::builder().build().unwrap();
    let key = "k".repeat(10_000);
    cache.insert(key.clone(), ()).unwrap();
    assert!(cache.inspect(key.as_str()).unwrap().bytes >= 10_000);
}

#[test]
fn a_shared_arc_is_charged_in_full_to_each_entry() {
    let cache = seeded(&Clock::manual()).build().unwrap();
    let shared: Arc<[u8]> = vec![0; 100_000].into();
    for key in 0..3 {
        cache.insert(key, shared.clone()).unwrap();
        assert!(cache.inspect(&key).unwrap().bytes >= 100_000);
    }
}

#[test]
fn a_weighers_figure_is_charged_as_given_beside_the_overhead() {
    let cache = Cache::builder_with_weigher(|_: &u64, bytes: &u64| *bytes).build().unwrap();
    cache.insert(0, 0).unwrap();
    let overhead = cache.inspect(&0).unwrap().bytes;
    assert!((16..=64).contains(&overhead), "{overhead}");
    for bytes in [1, 1_001, MIB + 1, (5 << 30) + 1] {
        cache.insert(1, bytes).unwrap();
        assert_eq!(cache.inspect(&1).unwrap().bytes, overhead + bytes);
    }
}

#[test]
fn an_absurd_weight_does_not_wrap_the_ledger() {
    let builder = Cache::builder_with_weigher(|_: &u64, bytes: &u64| *bytes);
    let cache = builder.max_memory(LIMIT).build().unwrap();
    let before = cache.stats().used_memory;
    for bytes in [u64::MAX, u64::MAX - 16, 1 << 63, 1 << 48] {
        assert_eq!(reason(cache.insert(0, bytes)), RejectReason::TooLarge);
    }
    cache.settle();
    assert_eq!(cache.stats().used_memory, before);
    cache.insert(0, 1).unwrap();
}

#[test]
fn a_full_caches_tables_do_not_creep_up_as_its_entries_turn_over() {
    for limit in [1000 * KIB, 1200 * KIB, 1400 * KIB, 1700 * KIB] {
        let cache = seeded::<u64>(&Clock::manual()).max_memory(limit).build().unwrap();
        let room = limit - cache.stats().used_memory;
        (0..500_000).for_each(|key| cache.insert(key, 0).unwrap());
        let each = room as f64 / cache.len() as f64 - cache.inspect(&499_999).unwrap().bytes as f64;
        assert!(each < 20.0, "{each} bytes of table for each entry, under {limit}");
    }
}

#[test]
fn tables_are_charged_beside_the_entries() {
    let cache = seeded(&Clock::manual()).build().unwrap();
    let empty = cache.stats().used_memory;
    fill(&cache, 0..50_000, 0);
    let entries = 50_000 * cache.inspect(&0).unwrap().bytes;
    let tables = cache.stats().used_memory - empty - entries;
    assert!(empty > 0);
    assert!((50_000 * 8..50_000 * 40).contains(&tables), "{tables}");
}

#[test]
fn racing_writers_never_pass_the_memory_limit() {
    let cache = seeded(&Clock::system()).max_memory(2 * MIB).build().unwrap();
    thread::scope(|scope| {
        for seed in 0..8 {
            let cache = &cache;
            scope.spawn(move || {
                let mut rng = StdRng::seed_from_u64(seed);
                for _ in 0..20_000 {
                    let value = Claim(rng.random_range(0..4_000));
                    cache.insert(rng.random_range(0..10_000), value).unwrap();
                    let used = cache.budget().used_memory();
                    assert!(used <= 2 * MIB, "{used}");
                }
            });
        }
    });
    assert!(cache.stats().used_memory > 2 * MIB * 9 / 10);
}

#[test]
fn racing_writers_fill_a_store_to_exactly_its_entry_limit() {
    let builder = seeded(&Clock::system()).policy(Policy::NoEviction);
    let cache = builder.max_entries(5_000).build().unwrap();
    thread::scope(|scope| {
        for writer in 0..8 {
            let cache = &cache;
            scope.spawn(move || (0..2_000).for_each(|n| _ = cache.insert(n * 8 + writer, n)));
        }
    });
    assert_eq!(count_present(&cache, 0..16_000), 5_000);
    assert_eq!(cache.stats().rejected, 11_000);
}

#[test]
fn the_entry_limit_is_exact_at_any_shard_count() {
    for shards in [1, 8, 256] {
        for limit in [1, 7, 1_000] {
            let builder = seeded(&Clock::manual()).shards(shards);
            let cache = builder.max_entries(limit).build().unwrap();
            for key in 0..3 * limit + 50 {
                cache.insert(key, key).unwrap();
                cache.insert(key, key + 1).unwrap();
                assert_eq!(cache.len() as u64, limit.min(key + 1), "{shards} shards");
            }
        }
    }
}

#[test]
fn a_cache_limited_by_count_needs_no_sizes() {
    struct Unsized;
    let cache = Cache::with_max_entries(10);
    (0..100).for_each(|key| cache.insert(key, Unsized).unwrap());
    assert_eq!(cache.len(), 10);
}

#[test]
fn a_typed_limit_of_zero_holds_nothing() {
    let lowered = seeded(&Clock::manual()).build().unwrap();
    fill(&lowered, 0..100, 10);
    lowered.set_max_memory(Some(0));
    lowered.settle();
    let no_bytes = seeded(&Clock::manual()).max_memory(0).build().unwrap();
    for cache in [lowered, no_bytes, Cache::with_max_entries(0)] {
        assert_eq!(reason(cache.insert(0, Claim(0))), RejectReason::TooLarge);
        assert!(cache.is_empty());
    }
}

#[test]
fn a_lifted_limit_ends_eviction() {
    let cache = seeded(&Clock::manual()).max_memory(MIB).build().unwrap();
    cache.set_max_memory(None);
    fill(&cache, 0..5_000, KIB);
    assert_eq!(cache.len(), 5_000);
}

#[test]
fn no_insert_raises_live_bytes_while_a_lowered_limit_drains() {
    let cache = seeded(&Clock::manual()).max_memory(LIMIT).build().unwrap();
    let keys = fill_to(&cache, LIMIT * 9 / 10, 500);
    cache.set_max_memory(Some(LIMIT / 16));
    for key in keys..keys + 1_000 {
        let before = cache.stats().used_memory;
        cache.insert(key, Claim(key % 7 * 1_000)).unwrap();
        assert!(cache.stats().used_memory <= before.max(LIMIT / 16));
    }
    cache.settle();
    let used = cache.stats().used_memory;
    assert!((LIMIT / 16 * 8 / 10..=LIMIT / 16).contains(&used), "{used}");
}

#[test]
fn a_lowered_limit_takes_nothing_from_a_store() {
    let cache = seeded(&Clock::manual()).policy(Policy::NoEviction).build().unwrap();
    fill(&cache, 0..4_000, KIB);
    cache.set_max_memory(Some(MIB));
    cache.settle();
    assert_eq!(reason(cache.insert(4_000, Claim(0))), RejectReason::NoEviction);
    assert_eq!(cache.len(), 4_000);

    cache.set_policy(Policy::AllKeysRandom);
    cache.settle();
    assert!(cache.stats().used_memory <= MIB);
}

#[test]
fn an_overdraft_neither_evicts_nor_is_refused() {
    for policy in all_policies() {
        let cache = seeded(&Clock::manual()).policy(policy).max_memory(MIB).build().unwrap();
        let keys = fill_to(&cache, MIB * 9 / 10, KIB);
        let options = InsertOptions::default().overdraft();
        let written = cache.insert_with_options(keys, Claim(2 * MIB), options);
        assert_eq!(written.unwrap(), Written::Inserted);
        assert_eq!(count_present(&cache, 0..keys + 1), keys + 1);
        assert!(cache.stats().used_memory > 2 * MIB);
    }
}

#[test]
fn calls_that_store_nothing_leave_nothing_behind() {
    let cache = seeded(&Clock::manual()).max_memory(MIB).build().unwrap();
    let before = cache.stats().used_memory;
    for key in 0..20_000 {
        let if_present = InsertOptions::default().if_present();
        cache.insert_with_options(key, Claim(10), if_present).unwrap();
        cache.insert_with_ttl(key, Claim(10), Duration::ZERO).unwrap();
        assert!(!cache.expire(&key, HOUR) && !cache.remove(&key));
    }
    cache.settle();
    assert_eq!(cache.stats().used_memory, before);
}

#[test]
fn being_over_the_entry_limit_evicts_nothing_for_bytes() {
    let cache = seeded(&Clock::manual()).shards(1).max_entries(10_000).build().unwrap();
    fill(&cache, 0..10_010, 10);
    cache.insert_with_options(20_000, Claim(10), InsertOptions::default().overdraft()).unwrap();
    cache.insert(20_001, Claim(12_000)).unwrap();
    assert_eq!(cache.len(), 10_001);
}

//! A call's work does not grow with the cache. Work is counted here; `perf/` times it.

use std::thread;

use plimsoll::{Budget, Cache, Clock, Policy};

use crate::support::*;

const KEYS: u64 = 200_000;

/// The most entries that one small call may take out: far fewer than the cache holds.
const STEP: u64 = KEYS / 100;

/// The most that one call may change the tables' size by.
const TABLE_STEP: u64 = 128 * KIB;

fn one_shard(clock: &Clock) -> Cache<u64, Claim> {
    seeded(clock).shards(1).build().unwrap()
}

#[test]
fn tables_grow_and_shrink_in_small_steps() {
    let cache = one_shard(&Clock::manual());
    let mut before = cache.stats().used_memory;
    let mut check_step = || {
        let after = cache.stats().used_memory;
        assert!(after.abs_diff(before) <= TABLE_STEP, "from {before} to {after}");
        before = after;
    };
    for key in 0..KEYS {
        cache.insert(key, Claim(0)).unwrap();
        check_step();
    }
    for key in 0..KEYS {
        cache.remove(&key);
        check_step();
    }
}

#[test]
fn tables_shrink_with_no_traffic() {
    let cache = one_shard(&Clock::system());
    let empty = cache.stats().used_memory;
    fill(&cache, 0..KEYS, 0);
    cache.retain(|&key, _| key < 100);
    wait_until("the tables shrink", || cache.stats().used_memory < empty + 64 * KIB);
    assert_eq!(count_present(&cache, 0..100), 100);
}

#[test]
fn no_caller_pays_for_a_lowered_limit() {
    let cache = one_shard(&Clock::manual());
    fill(&cache, 0..KEYS, 100);
    let mut before = cache.stats();
    cache.set_max_memory(Some(MIB));
    for key in KEYS..KEYS + 50 {
        cache.insert(key, Claim(100)).unwrap();
        let after = cache.stats();
        assert!(after.evicted - before.evicted <= STEP);
        before = after;
    }
}

#[test]
fn a_lowered_limit_drains_with_no_traffic() {
    let cache = one_shard(&Clock::system());
    fill(&cache, 0..KEYS, 100);
    cache.set_max_memory(Some(4 * MIB));
    wait_until("the bytes drain", || cache.stats().used_memory <= 4 * MIB);
    cache.config_set("maxentries", "100").unwrap();
    wait_until("the entries drain", || cache.len() <= 100);
    cache.settle();
    assert_eq!(cache.len(), 100);
}

#[test]
fn no_caller_pays_or_waits_for_a_million_keys_that_expire_together() {
    const MILLION: u64 = 1_000_000;
    let clock = Clock::manual();
    let cache = seeded(&clock).shards(1).max_entries(MILLION).build().unwrap();
    (0..MILLION).for_each(|key| cache.insert_with_ttl(key, Claim(0), SECOND).unwrap());
    clock.advance(SECOND);

    for key in MILLION..MILLION + 20 {
        let before = cache.stats().expired;
        cache.insert(key, Claim(0)).unwrap();
        assert!(cache.stats().expired - before <= STEP);
    }

    let under_way = || (MILLION / 10..MILLION * 9 / 10).contains(&cache.stats().expired);
    let mut writes_meanwhile = 0;
    thread::scope(|scope| {
        let sweep = scope.spawn(|| cache.settle());
        while !sweep.is_finished() {
            let began_meanwhile = under_way();
            cache.insert(MILLION, Claim(0)).unwrap();
            writes_meanwhile += u64::from(began_meanwhile && under_way());
        }
    });
    assert!(writes_meanwhile > 0, "the sweep shut writers out");
    assert_eq!((cache.len(), cache.stats().expired), (20, MILLION));
}

#[test]
fn mass_expiry_finishes_with_no_traffic() {
    let cache = one_shard(&Clock::system());
    let empty = cache.stats().used_memory;
    (0..KEYS).for_each(|key| cache.insert_with_ttl(key, Claim(0), SECOND / 2).unwrap());
    wait_until("the keys and tables are gone", || cache.stats().used_memory == empty);
    assert_eq!(cache.stats().expired, KEYS);
}

#[test]
fn clear_empties_the_cache_at_once_and_leaves_the_dropping_to_the_worker() {
    let tracker = Tracker::with_capacity(50_001);
    let cache = seeded(&Clock::manual()).build().unwrap();
    let empty = cache.stats().used_memory;
    let gate = stall_worker(&cache, &tracker, MIB);
    (0..50_000).for_each(|key| cache.insert_with_ttl(key, tracker.value(10), HOUR).unwrap());

    cache.clear();
    let stats = cache.stats();
    assert_eq!((stats.entries, stats.entries_with_ttl, stats.used_memory), (0, 0, empty));
    assert_eq!(count_present(&cache, 0..50_000), 0);
    assert_eq!(tracker.alive(), 50_000);
    gate.open();
    cache.settle();
    tracker.assert_each_dropped_once();
}

#[test]
fn one_scan_call_lists_a_bounded_part_of_the_cache() {
    let cache = one_shard(&Clock::manual());
    fill(&cache, 0..KEYS, 0);
    let (cursor, keys) = cache.scan(0, 10);
    assert_ne!(cursor, 0);
    assert!((1..=STEP).contains(&(keys.len() as u64)), "{}", keys.len());
}

#[test]
fn growing_a_shards_only_volatile_key_does_not_walk_its_table() {
    let budget = Budget::builder().policy(Policy::VolatileLru).clock(Clock::manual()).build().unwrap();
    let [lasting, volatile] = [1, 2].map(|seed| Cache::builder().budget(&budget).seed(seed).shards(1).build().unwrap());
    fill(&lasting, 0..2 * KEYS, 0);
    lasting.insert_with_ttl(u64::MAX, Claim(0), HOUR).unwrap();
    (0..2_000).for_each(|key| volatile.insert_with_ttl(key, Claim(KIB), HOUR).unwrap());
    budget.set_max_memory(Some(budget.used_memory()));
    // With a walk for each, these would take a quarter of an hour.
    let writer = thread::spawn(move || {
        (1..500).for_each(|step| lasting.insert_with_ttl(u64::MAX, Claim(step * 2 * KIB), HOUR).unwrap());
    });
    wait_until("the writes end", || writer.is_finished());
    writer.join().unwrap();
}

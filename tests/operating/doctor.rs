//! Findings that need no particular allocator.

use crate::{KIB, MIB, alone, assert_finds, builder, fill};
use plimsoll::{Finding, InsertOptions, Policy, RejectReason, available_memory};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[test]
fn a_healthy_cache_has_no_findings() {
    let _alone = alone();
    let cache = builder().max_memory(4 * MIB).policy(Policy::AllKeysLru).build().unwrap();
    assert_eq!(cache.doctor(), []);
    for key in 0..20_000 {
        cache.insert(key, vec![1u8; KIB]).unwrap();
        cache.get(&(key - key % 10));
    }
    cache.settle();
    assert!(cache.stats().evicted > 10_000);
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_volatile_policy_needs_ttls() {
    let _alone = alone();
    let cache = builder().max_memory(4 * MIB).policy(Policy::VolatileLru).build().unwrap();
    fill(&cache, 0..200, 10);
    assert_finds!(cache, Finding::FewVolatileKeys { entries: 200, entries_with_ttl: 0, .. }, "volatile-lru");
    (0..19).for_each(|key| assert!(cache.expire(&key, Duration::from_secs(60))));
    assert_finds!(cache, Finding::FewVolatileKeys { .. }, "19 of 200");
    cache.expire(&19, Duration::from_secs(60));
    assert_eq!(cache.doctor(), []);
}

#[test]
fn refusals_are_reported_by_reason_until_a_reset() {
    let _alone = alone();
    let cache = builder().max_entries(10).max_memory(MIB).policy(Policy::NoEviction).build().unwrap();
    fill(&cache, 0..10, 10);
    assert_eq!(cache.doctor(), []);
    (10..13).for_each(|key| assert!(cache.insert(key, Vec::new()).is_err()));
    assert_finds!(cache, Finding::Refusals { reason: RejectReason::NoEviction, count: 3, .. }, "noeviction");
    assert_eq!(cache.stats().rejected, 3);

    cache.reset_stats();
    assert!(cache.insert(0, vec![0; 2048 * KIB]).is_err());
    cache.settle();
    assert_finds!(cache, Finding::Refusals { reason: RejectReason::TooLarge, .. }, "1 write was refused");
}

#[test]
fn refusals_of_make_room_count_too() {
    let _alone = alone();
    let cache = builder().max_entries(1).policy(Policy::NoEviction).build().unwrap();
    for key in 0..2 {
        cache.insert_with_options(key, key, InsertOptions::default().overdraft()).unwrap();
    }
    assert!(cache.budget().make_room().is_err());
    assert_finds!(cache, Finding::Refusals { reason: RejectReason::NoEviction, count: 1, .. }, "noeviction");
    cache.reset_stats();
    assert_eq!(cache.doctor(), []);
}

#[test]
fn misses_are_thrashing_only_with_heavy_eviction() {
    let _alone = alone();
    let cache = builder().max_entries(100).policy(Policy::AllKeysLru).build().unwrap();
    (0..2000).for_each(|key| assert_eq!(cache.get(&key), None));
    assert_eq!(cache.doctor(), []);
    fill(&cache, 0..2000, 10);
    assert_finds!(cache, Finding::Thrashing { evicted: 1900, .. }, "Only 0% of lookups hit");
}

#[test]
fn one_big_key_is_found_among_many_for_as_long_as_it_stays() {
    let _alone = alone();
    let cache = builder().max_memory(16 * MIB).build().unwrap();
    fill(&cache, 0..20_000, 10);
    fill(&cache, 0..1, 200 * KIB);
    assert_eq!(cache.doctor(), []);
    fill(&cache, 0..1, 300 * KIB);
    cache.settle();
    assert_finds!(cache, Finding::BigKeys { count: 1, .. }, "1 entry takes 256.00K or more");
    fill(&cache, 1..3, 4096 * KIB);
    cache.remove(&0);
    fill(&cache, 1..2, 10);
    cache.settle();
    assert_finds!(cache, Finding::BigKeys { count: 1, .. }, "inspect");
    cache.clear();
    cache.settle();
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_key_that_grows_in_place_becomes_big() {
    let _alone = alone();
    let cache = builder().build().unwrap();
    cache.insert(0, Mutex::new(Vec::<u8>::new())).unwrap();
    cache.update(&0, |buffer| buffer.lock().unwrap().reserve(8192 * KIB));
    assert_finds!(cache, Finding::BigKeys { count: 1, .. }, "8.00M");
}

#[test]
fn a_stuck_listener_shows_as_a_backlog() {
    let _alone = alone();
    let gate = Arc::new(Mutex::new(()));
    let listeners_gate = gate.clone();
    let cache = builder().max_memory(16 * MIB).on_removal(move |_, _, _| drop(listeners_gate.lock())).build().unwrap();
    fill(&cache, 0..40, 100 * KIB);
    let closed = gate.lock().unwrap();
    cache.clear();
    assert_finds!(cache, Finding::LazyFreeBacklog { pending_bytes, .. } if pending_bytes > 3 * MIB, "listener");
    drop(closed);
    cache.settle();
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_limit_must_leave_some_of_the_machine() {
    let _alone = alone();
    let cache = builder::<u64>().max_memory(available_memory() / 100 * 85).build().unwrap();
    assert_finds!(cache, Finding::LimitNearMachineMemory { setting: "maxmemory", .. }, "Lower the limit");
    cache.set_max_memory(Some(available_memory() / 100 * 75));
    assert_eq!(cache.doctor(), []);
}

#[test]
fn caught_panics_are_reported() {
    let _alone = alone();
    // Not `panic!`, whose backtrace would leave tens of megabytes allocated for the other tests.
    let cache = builder().on_removal(|_, _, _| std::panic::resume_unwind(Box::new(()))).build().unwrap();
    fill(&cache, 0..1, 10);
    cache.remove(&0);
    cache.settle();
    assert_finds!(cache, Finding::Panics { count: 1, .. }, "1 panic was caught");
}

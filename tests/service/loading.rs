//! Loads that nothing disturbs: what they return, store and count.

use crate::support::*;
use plimsoll::{Cache, Clock, InsertOptions, Policy, RejectReason, Ttl};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

#[test]
fn a_miss_loads_and_a_hit_does_not() {
    let cache: Cache<String, u64> = builder(&Clock::manual()).build().unwrap();
    let first = cache.load("key", || Outcome::Ok(1)).unwrap();
    assert_eq!((first.was_hit(), first.rejected(), first.into_value()), (false, None, 1));
    let second = cache.load("key", || Err("not run")).unwrap();
    assert_eq!((second.was_hit(), second.rejected(), second.into_value()), (true, None, 1));
    let stats = cache.stats();
    assert_eq!((stats.hits, stats.misses, stats.loads, stats.load_failures), (1, 1, 1, 0));
}

#[test]
fn every_kind_of_call_stores_its_value_and_then_finds_it() {
    let cache = numbers();
    let calls: [&dyn Fn(u64, u64) -> u64; 6] = [
        &|key, value| cache.get_or_insert_with(&key, || value),
        &|key, value| cache.load(&key, || Outcome::Ok(value)).unwrap().into_value(),
        &|key, value| cache.load_shared(&key, || Outcome::Ok(value)).unwrap().into_value(),
        &|key, value| at_once(cache.get_or_insert_with_async(&key, || async { value })),
        &|key, value| at_once(cache.load_async(&key, || async { Outcome::Ok(value) })).unwrap().into_value(),
        &|key, value| at_once(cache.load_shared_async(&key, || async { Outcome::Ok(value) })).unwrap().into_value(),
    ];
    for (key, call) in (0..).zip(calls) {
        assert_eq!((call(key, 10), call(key, 20), cache.peek(&key)), (10, 10, Some(10)), "call {key}");
    }
    assert_eq!(cache.stats().loads, 6);
}

#[test]
fn an_error_is_counted_and_not_cached() {
    let cache = numbers();
    assert_eq!(cache.load(&1, || Err("down")), Err("down"));
    assert_eq!(*cache.load_shared(&1, || Err("still down")).unwrap_err(), "still down");
    assert!(cache.is_empty());
    assert_eq!(cache.get_or_insert_with(&1, || 5), 5);
    assert_eq!((cache.stats().loads, cache.stats().load_failures), (3, 2));
}

#[test]
fn threads_that_miss_together_load_each_key_once() {
    const KEYS: u64 = 2_000;
    let (cache, loads) = (numbers(), AtomicU64::new(0));
    let load = || {
        std::thread::yield_now();
        loads.fetch_add(1, SeqCst)
    };
    let seen = in_parallel(4, |_| (0..KEYS).map(|key| cache.get_or_insert_with(&key, load)).collect::<Vec<_>>());
    assert_eq!(loads.into_inner(), KEYS);
    assert!(seen.iter().all(|values| *values == seen[0]));
}

#[test]
fn a_load_holds_up_no_other_key() {
    let cache: Numbers = builder(&Clock::manual()).shards(1).build().unwrap();
    let held = HeldLoad::start(&cache, 1);
    assert_eq!(cache.get_or_insert_with(&2, || 20), 20);
    cache.insert(3, 30).unwrap();
    assert!(cache.remove(&3));
    assert_eq!((cache.get(&1), cache.len()), (None, 1));
    assert_eq!(held.release(Ok(10)), Ok(10));
    assert_eq!(cache.get(&1), Some(10));
}

#[test]
fn keys_with_one_hash_load_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u64);
    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    let cache = Cache::with_max_entries(10);
    cache.get_or_insert_with(&Colliding(1), || {
        assert_eq!(cache.get_or_insert_with(&Colliding(2), || 20), 20);
        cache.insert(Colliding(3), 30).unwrap();
        10
    });
    assert_eq!([1, 2, 3].map(|key| cache.get(&Colliding(key))), [Some(10), Some(20), Some(30)]);
}

#[test]
fn a_loader_may_load_other_keys() {
    fn fibonacci(cache: &Numbers, n: u64) -> u64 {
        cache.get_or_insert_with(&n, || if n < 2 { n } else { fibonacci(cache, n - 1) + fibonacci(cache, n - 2) })
    }
    let cache = numbers();
    assert_eq!(fibonacci(&cache, 50), 12_586_269_025);
    assert_eq!(cache.stats().loads, 51);
}

#[test]
fn a_loader_that_loads_its_own_key_panics() {
    without_hanging(|| {
        let cache = numbers();
        let message = panic_message(|| cache.get_or_insert_with(&1, || cache.get_or_insert_with(&1, || 2)));
        assert!(message.contains("its own key"), "{message}");
        assert_eq!(cache.get_or_insert_with(&1, || 3), 3);
    });
}

#[test]
fn callers_see_that_a_full_cache_did_not_store_their_value() {
    let cache: Numbers = builder(&Clock::manual()).max_entries(1).policy(Policy::NoEviction).build().unwrap();
    cache.insert(0, 0).unwrap();
    let mut joined = None;
    let led = cache.load(&1, || {
        joined = Some(Call::start(cache.load_async(&1, || async { Err("not run") })));
        Outcome::Ok(7)
    });
    for loaded in [led.unwrap(), joined.unwrap().finish().unwrap()] {
        assert_eq!(loaded.rejected().map(|rejected| rejected.reason()), Some(RejectReason::NoEviction));
        assert_eq!((loaded.was_hit(), loaded.into_value()), (false, 7));
    }
    assert_eq!((cache.get(&0), cache.get(&1), cache.stats().rejected), (Some(0), None, 1));
}

#[test]
fn loads_evict_and_stay_within_the_limit() {
    let cache: Blobs = builder(&Clock::manual()).max_memory(MIB).build().unwrap();
    for key in 0..4_000 {
        assert_eq!(cache.load(&key, || Ok::<_, ()>(vec![0; KIB])).unwrap().rejected(), None);
        assert!(cache.contains_key(&key) && cache.stats().used_memory <= MIB);
    }
    let oversized = cache.load(&u64::MAX, || Ok::<_, ()>(vec![0; 2 * MIB as usize])).unwrap();
    assert_eq!(oversized.rejected().unwrap().reason(), RejectReason::TooLarge);
}

/// Values are their own TTL in seconds, but for 99, which leaves it to the cache's 60.
fn with_chosen_ttls(clock: &Clock) -> Numbers {
    let choose = |_: &u64, &seconds: &u64| (seconds != 99).then(|| Duration::from_secs(seconds));
    builder(clock).time_to_live(60 * SECOND).expire_after(choose).build().unwrap()
}

#[test]
fn a_value_chooses_its_ttl_unless_the_write_gives_one() {
    let cache = with_chosen_ttls(&Clock::manual());
    cache.get_or_insert_with(&0, || 5);
    cache.get_or_insert_with(&1, || 99);
    cache.insert(2, 6).unwrap();
    cache.compute(3, |_| put(7)).unwrap();
    cache.insert_with_ttl(4, 5, 8 * SECOND).unwrap();
    for (key, seconds) in (0..).zip([5, 60, 6, 7, 8]) {
        assert_eq!(cache.ttl(&key), Some(Ttl::In(seconds * SECOND)), "key {key}");
    }
    cache.insert_with_options(5, 0, InsertOptions::default().no_ttl()).unwrap();
    assert_eq!(cache.ttl(&5), Some(Ttl::Never));
}

#[test]
fn a_ttl_runs_from_the_end_of_the_load_and_then_the_key_loads_again() {
    let clock = Clock::manual();
    let cache = with_chosen_ttls(&clock);
    let held = HeldLoad::start(&cache, 1);
    clock.advance(100 * SECOND);
    held.release(Ok(5)).unwrap();
    clock.advance(4 * SECOND);
    assert_eq!(cache.get_or_insert_with(&1, || 6), 5);
    clock.advance(SECOND);
    assert_eq!(cache.get_or_insert_with(&1, || 6), 6);
    assert_eq!((cache.get(&1), cache.stats().expired), (Some(6), 1));
}

#[test]
fn a_zero_ttl_hands_the_value_to_the_waiters_and_stores_nothing() {
    let cache = with_chosen_ttls(&Clock::manual());
    let (leader, joined) = (HeldLoad::start(&cache, 1), waiter(&cache, 1, 30));
    assert_eq!((leader.release(Ok(0)), joined.finish()), (Ok(0), 0));
    assert_eq!((cache.len(), cache.stats().loads, cache.stats().rejected), (0, 1, 0));

    assert_eq!(cache.get_or_insert_with(&1, || 30), 30);
    cache.insert(1, 0).unwrap();
    assert!(cache.is_empty());
}

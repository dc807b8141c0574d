//! What loads and computes allocate, counted on the calling thread. Under a manual
//! clock and with small values, no other thread takes part.

use crate::support::*;
use allocation_counter::measure;
use plimsoll::{Cache, Clock, Op};

/// Room for structures that are kept for reuse. A byte for each of a million calls is far more.
const SLACK: i64 = 16 << 10;

fn allocated_by(run: impl FnOnce()) -> u64 {
    measure(run).bytes_total
}

fn kept_by(run: impl FnOnce()) -> i64 {
    measure(run).bytes_current
}

#[test]
fn a_hit_allocates_nothing() {
    let cache: Cache<String, u64> = builder(&Clock::manual()).time_to_live(SECOND).build().unwrap();
    assert_ne!(allocated_by(|| assert_eq!(cache.get_or_insert_with("key", || 1), 1)), 0);
    let hits = || {
        assert_eq!(cache.get_or_insert_with("key", || 2), 1);
        assert!(cache.load("key", || Err(())).unwrap().was_hit());
        assert!(cache.load_shared("key", || Err(())).unwrap().was_hit());
        assert_eq!(at_once(cache.get_or_insert_with_async("key", || async { 2 })), 1);
        assert!(at_once(cache.load_async("key", || async { Err(()) })).unwrap().was_hit());
        assert!(at_once(cache.load_shared_async("key", || async { Err(()) })).unwrap().was_hit());
    };
    assert_eq!(allocated_by(hits), 0);
}

#[test]
fn a_million_calls_that_store_nothing_keep_nothing() {
    let cache: Numbers =
        builder(&Clock::manual()).expire_after(|_, _| Some(std::time::Duration::ZERO)).build().unwrap();
    let call = |key: u64| match key % 7 {
        0 => assert!(cache.load(&key, || Err(())).is_err()),
        1 => assert!(cache.load_shared(&key, || Err(())).is_err()),
        2 => drop(HeldLoad::start(&cache, key)),
        3 => assert_eq!(cache.get_or_insert_with(&key, || key), key),
        4 => cache.compute(key, |_| (Op::Keep, ())).unwrap(),
        5 => cache.compute(key, |_| (Op::Remove, ())).unwrap(),
        _ => assert_eq!(cache.update(&key, |_| ()), None),
    };
    (0..7).for_each(call);
    let used = cache.stats().used_memory;
    let kept = kept_by(|| (0..1_000_000).for_each(call));
    assert!(kept < SLACK, "{kept} bytes were kept");
    assert_eq!((cache.len(), cache.stats().used_memory), (0, used));
}

#[test]
fn a_burst_of_loads_in_flight_keeps_nothing() {
    let cache = numbers();
    drop(HeldLoad::start(&cache, 0));
    let kept = kept_by(|| drop((0..50_000).map(|key| HeldLoad::start(&cache, key)).collect::<Vec<_>>()));
    assert!(kept < SLACK, "{kept} bytes were kept");
}

#[test]
fn a_burst_keeps_little_though_one_load_outlasts_it() {
    let cache = numbers();
    let _slow = HeldLoad::start(&cache, 0);
    let kept = kept_by(|| drop((1..50_000).map(|key| HeldLoad::start(&cache, key)).collect::<Vec<_>>()));
    assert!(kept < 4 * SLACK, "{kept} bytes were kept");
}

#[test]
fn waiters_that_give_up_on_a_slow_load_keep_nothing() {
    let cache = numbers();
    let _slow = HeldLoad::start(&cache, 1);
    let kept = kept_by(|| (0..100_000).for_each(|_| drop(waiter(&cache, 1, 0))));
    assert!(kept < SLACK, "{kept} bytes were kept");
}

#[test]
fn a_forecast_keeps_no_more_than_it_is_charged() {
    let clock = Clock::manual();
    let work = |is_on: bool| {
        let cache: Numbers = builder(&clock).max_entries(1_000).policy(plimsoll::Policy::AllKeysLfu).build().unwrap();
        let kept = kept_by(|| {
            cache.config_set("forecast", if is_on { "yes" } else { "no" }).unwrap();
            for key in 0..20_000 {
                cache.get_or_insert_with(&key, || key);
                clock.advance(SECOND * u32::from(key % 100 == 0));
            }
        });
        (kept, cache.budget().used_memory() as i64)
    };
    let (on, off) = (work(true), work(false));
    let (kept, charged) = (on.0 - off.0, on.1 - off.1);
    assert!(kept <= charged && kept > charged / 4 * 3, "{kept} against {charged}");
}

//! `on_removal`.

use crate::support::*;
use plimsoll::RemovalCause::{self, *};
use plimsoll::{Cache, CacheBuilder, Clock, InsertOptions, Op, Policy, WeakCache};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

type Removals = Journal<(u64, u64, RemovalCause)>;

fn listened(builder: CacheBuilder<u64, u64>) -> (Numbers, Removals) {
    let journal = Journal::new();
    let heard = journal.clone();
    (builder.on_removal(move |&key, &value, cause| heard.push((key, value, cause))).build().unwrap(), journal)
}

/// A cache whose listener is given the cache itself.
fn reentrant(
    builder: CacheBuilder<u64, u64>,
    listener: impl Fn(&Numbers, u64, u64, RemovalCause) + Send + Sync + 'static,
) -> Numbers {
    let slot = Arc::new(OnceLock::<WeakCache<u64, u64>>::new());
    let own = slot.clone();
    let listener = move |&key: &u64, &value: &u64, cause| {
        if let Some(cache) = own.get().and_then(WeakCache::upgrade) {
            listener(&cache, key, value, cause);
        }
    };
    let cache = builder.on_removal(listener).build().unwrap();
    slot.set(cache.downgrade()).unwrap();
    cache
}

#[test]
fn each_way_of_leaving_has_its_cause() {
    type Ending = (&'static str, RemovalCause, fn(&Numbers, &Clock));
    let endings: [Ending; 12] = [
        ("eviction", Evicted, |cache, _| cache.insert(2, 0).unwrap()),
        ("a lowered limit", Evicted, |cache, _| cache.set_max_memory(Some(0))),
        ("the deadline", Expired, |_, clock| clock.advance(SECOND)),
        ("expire", Expired, |cache, _| assert!(cache.expire(&1, Duration::ZERO))),
        ("an insert after the deadline", Expired, |cache, clock| {
            clock.advance(SECOND);
            cache.insert(1, 0).unwrap();
        }),
        ("insert", Replaced, |cache, _| cache.insert(1, 0).unwrap()),
        ("compute", Replaced, |cache, _| cache.compute(1, |_| put(0)).unwrap()),
        ("remove", Removed, |cache, _| assert!(cache.remove(&1))),
        ("take", Removed, |cache, _| assert_eq!(cache.take(&1), Some(10))),
        ("retain", Removed, |cache, _| cache.retain(|_, _| false)),
        ("compute", Removed, |cache, _| cache.compute(1, |_| (Op::Remove, ())).unwrap()),
        ("clear", Cleared, |cache, _| cache.clear()),
    ];
    for (name, cause, end) in endings {
        let clock = Clock::manual();
        let (cache, journal) = listened(builder(&clock).max_entries(1));
        cache.insert_with_ttl(1, 10, SECOND).unwrap();
        end(&cache, &clock);
        cache.settle();
        assert_eq!(journal.take(), [(1, 10, cause)], "{name}");
    }
}

#[test]
fn values_that_never_entered_or_never_left_are_not_announced() {
    let (cache, journal) = listened(builder(&Clock::manual()).max_entries(1).policy(Policy::NoEviction));
    cache.insert(1, 10).unwrap();
    cache.insert(2, 20).unwrap_err();
    cache.insert_with_options(1, 30, InsertOptions::default().if_absent()).unwrap();
    cache.insert_with_ttl(3, 40, Duration::ZERO).unwrap();
    cache.get_or_insert_with(&4, || 50);
    cache.update(&1, |_| ());
    cache.settle();
    drop(cache);
    assert_eq!(journal.take(), []);
}

#[test]
fn removals_before_the_last_handle_goes_are_still_heard() {
    let (cache, journal) = listened(builder(&Clock::manual()));
    cache.insert(1, 10).unwrap();
    cache.remove(&1);
    drop(cache);
    assert_eq!(journal.take(), [(1, 10, Removed)]);
}

#[test]
fn a_lone_removal_is_heard_with_no_further_call() {
    let (cache, journal) = listened(builder(&Clock::system()));
    for round in 0..3 {
        cache.insert(1, round).unwrap();
        cache.remove(&1);
        wait_until("the listener hears", || journal.take() == [(1, round, Removed)]);
    }
}

#[test]
fn the_listener_runs_on_the_worker_whatever_the_lazy_free_settings() {
    for lazy in ["yes", "no"] {
        let threads = Journal::new();
        let heard = threads.clone();
        let listener = move |_: &u64, _: &Vec<u8>, _| heard.push(thread::current().name().map(str::to_owned));
        let cache: Blobs = builder(&Clock::manual()).max_entries(10).on_removal(listener).build().unwrap();
        for name in plimsoll::Budget::config_names().filter(|name| name.starts_with("lazyfree-")) {
            cache.config_set(name, lazy).unwrap();
        }
        (0..100).for_each(|key| cache.insert(key % 30, Vec::with_capacity(key as usize % 2 * 512 * KIB)).unwrap());
        cache.clear();
        cache.settle();
        assert_eq!(threads.take(), vec![Some("plimsoll-free".to_owned()); 100]);
    }
}

/// Values are numbered under the key's lock, so their order is the order of commits.
#[test]
fn every_entry_is_heard_once_and_in_order_for_its_key() {
    let (clock, journal, serial) = (Clock::manual(), Journal::new(), AtomicU64::new(0));
    let heard = journal.clone();
    // Big and small values may take different ways to the worker.
    let cache = Cache::builder_with_weigher(|_: &u64, value: &u64| if value.is_multiple_of(16) { MIB } else { 0 })
        .clock(clock.clone())
        .shards(4)
        .max_entries(48)
        .on_removal(move |&key, &value, cause| heard.push((key, value, cause)))
        .build()
        .unwrap();
    in_parallel(4, |seed| {
        let mut rng = SmallRng::seed_from_u64(seed);
        for _ in 0..10_000 {
            let (key, options) = (rng.random_range(0..64), InsertOptions::default().ttl(SECOND));
            match rng.random_range(0..1_000) {
                0 => cache.clear(),
                1..3 => clock.advance(SECOND / 2),
                3..100 => drop(cache.remove(&key)),
                _ => cache.compute(key, |_| (Op::Put(serial.fetch_add(1, SeqCst), options), ())).unwrap(),
            }
        }
    });
    cache.clear();
    cache.settle();

    let (removals, mut latest) = (journal.take(), HashMap::new());
    for &(key, value, _) in &removals {
        assert!(latest.insert(key, value) < Some(value), "key {key} was heard out of order");
    }
    let mut values: Vec<_> = removals.iter().map(|removal| removal.1).collect();
    values.sort_unstable();
    assert!(values.into_iter().eq(0..serial.into_inner()), "an entry was missed or heard twice");
    assert_eq!(removals.iter().map(|removal| removal.2).collect::<HashSet<_>>().len(), 5, "every cause occurs");
}

#[test]
fn the_listener_may_insert_the_key_again() {
    without_hanging(|| {
        let clock = Clock::manual();
        let cache = reentrant(builder(&clock), |cache, key, value, _| cache.insert(key, value + 1).unwrap());
        cache.insert_with_ttl(1, 0, SECOND).unwrap();
        let endings: [&dyn Fn(); 3] = [&|| clock.advance(SECOND), &|| assert!(cache.remove(&1)), &|| cache.clear()];
        for (expected, end) in (1..).zip(endings) {
            end();
            cache.settle();
            assert_eq!(cache.get(&1), Some(expected));
        }
    });
}

#[test]
fn a_listener_that_always_refills_a_full_cache_hangs_nobody() {
    without_hanging(|| {
        let builder = builder(&Clock::system()).max_entries(10);
        let cache = reentrant(builder, |cache, key, value, _| cache.insert(key, value).unwrap_or_default());
        (0..1_000).for_each(|key| cache.insert(key, key).unwrap());
        cache.settle();
        assert!(cache.len() <= 10);
    });
}

#[test]
fn the_listener_may_make_any_call() {
    without_hanging(|| {
        let cache = reentrant(builder(&Clock::system()), |cache, key, _, _| {
            if key == 0 {
                cache.get_or_insert_with(&1, || 1);
                cache.retain(|_, _| false);
                cache.clear();
                cache.compute(2, |_| put(2)).unwrap();
                cache.set_max_memory(Some(MIB));
                cache.budget().make_room().unwrap();
                cache.settle();
                cache.insert(3, cache.iter().count() as u64).unwrap();
            }
        });
        cache.insert(0, 0).unwrap();
        cache.remove(&0);
        cache.settle();
        assert_eq!((cache.get(&3), cache.stats().panics), (Some(1), 0));
    });
}

#[test]
fn a_stuck_listener_holds_up_no_read_or_removal() {
    without_hanging(|| {
        let gate = Arc::new(Mutex::new(0));
        let passed = gate.clone();
        let cache: Numbers =
            builder(&Clock::system()).on_removal(move |_, _, _| *passed.lock().unwrap() += 1).build().unwrap();
        (0..1_000).for_each(|key| cache.insert(key, key).unwrap());
        let closed = gate.lock().unwrap();
        (0..1_000).for_each(|key| assert!(cache.get(&key).is_some() && cache.remove(&key)));
        drop(closed);
        cache.settle();
        assert_eq!(*gate.lock().unwrap(), 1_000);
    });
}

#[test]
fn a_panicking_listener_is_counted_and_called_again_and_values_are_still_dropped() {
    let token = Arc::new(());
    let builder = Cache::builder_with_weigher(|_: &u64, _: &Arc<()>| 0).max_entries(50);
    let cache = builder.on_removal(|_, _, _| blow_up()).build().unwrap();
    (0..100).for_each(|key| cache.insert(key, token.clone()).unwrap());
    cache.clear();
    cache.settle();
    assert_eq!((cache.stats().panics, Arc::strong_count(&token)), (100, 1));
}

#[test]
fn clear_reports_an_entry_that_had_expired_by_then_as_expired() {
    for is_replica in [false, true] {
        let clock = Clock::manual();
        let (cache, journal) = listened(builder(&clock).time_to_idle(3 * SECOND));
        cache.insert(1, 0).unwrap();
        clock.advance(2 * SECOND);
        cache.insert_with_ttl(2, 0, SECOND).unwrap();
        cache.insert_with_ttl(3, 0, 2 * SECOND).unwrap();
        cache.set_replica(is_replica);
        clock.advance(SECOND);
        cache.clear();
        clock.advance(10 * SECOND);
        cache.settle();
        let mut heard = journal.take();
        heard.sort_by_key(|&(key, ..)| key);
        let (cause, count) = if is_replica { (Cleared, 0) } else { (Expired, 2) };
        assert_eq!((heard, cache.stats().expired), (vec![(1, 0, cause), (2, 0, cause), (3, 0, Cleared)], count));
    }
}

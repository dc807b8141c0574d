//! `time_to_idle`.

use crate::support::*;
use plimsoll::{Clock, Op, Policy, Ttl};
use std::time::Duration;

type Use = (&'static str, fn(&Numbers));

fn idle_after_ten_seconds(clock: &Clock) -> Numbers {
    let cache = builder(clock).time_to_idle(10 * SECOND).build().unwrap();
    cache.insert(1, 1).unwrap();
    cache
}

#[test]
fn reads_and_writes_restart_the_idle_time_under_every_policy() {
    let uses: [Use; 7] = [
        ("get", |cache| assert!(cache.get(&1).is_some())),
        ("read", |cache| cache.read(&1, |_| ()).unwrap()),
        ("load", |cache| assert!(cache.load(&1, || Err(())).is_ok())),
        ("insert", |cache| cache.insert(1, 2).unwrap()),
        ("compute", |cache| cache.compute(1, |_| (Op::Keep, ())).unwrap()),
        ("update", |cache| cache.update(&1, |_| ()).unwrap()),
        ("expire", |cache| assert!(cache.expire(&1, 3600 * SECOND))),
    ];
    for &policy in Policy::ALL {
        for (name, touch) in uses {
            let clock = Clock::manual();
            let cache = idle_after_ten_seconds(&clock);
            cache.set_policy(policy);
            for _ in 0..5 {
                touch(&cache);
                clock.advance(9 * SECOND);
                cache.settle();
                assert!(cache.contains_key(&1), "{name} under {policy}");
            }
            clock.advance(SECOND);
            assert_eq!(cache.get(&1), None, "{name} under {policy}");
        }
    }
}

#[test]
fn looking_without_an_access_does_not() {
    let clock = Clock::manual();
    let cache = idle_after_ten_seconds(&clock);
    clock.advance(9 * SECOND);
    assert_eq!((cache.peek(&1), cache.ttl(&1), cache.iter().count()), (Some(1), Some(Ttl::Never), 1));
    assert!(cache.contains_key(&1) && cache.inspect(&1).is_some());
    clock.advance(SECOND);
    assert_eq!((cache.get(&1), cache.expire(&1, SECOND), cache.remove(&1)), (None, false, false));
}

#[test]
fn the_earlier_of_ttl_and_idle_time_ends_an_entry() {
    let clock = Clock::manual();
    let cache = idle_after_ten_seconds(&clock);
    cache.insert_with_ttl(1, 0, 15 * SECOND).unwrap();
    cache.insert_with_ttl(2, 0, 100 * SECOND).unwrap();
    cache.insert_with_ttl(3, 0, 5 * SECOND).unwrap();
    assert!(cache.persist(&3));
    clock.advance(9 * SECOND);
    assert_eq!(cache.get_with_ttl(&1), Some((0, Ttl::In(6 * SECOND))));
    assert!(cache.contains_key(&3));
    clock.advance(SECOND);
    assert_eq!([1, 2, 3].map(|key| cache.contains_key(&key)), [true, false, false]);
    clock.advance(5 * SECOND);
    assert_eq!(cache.get(&1), None);
}

#[test]
fn maintenance_removes_exactly_the_idle_entries() {
    let clock = Clock::manual();
    let cache = idle_after_ten_seconds(&clock);
    (0..10_000).for_each(|key| cache.insert(key, key).unwrap());
    clock.advance(6 * SECOND);
    (0..10_000).step_by(2).for_each(|key| assert_eq!(cache.get(&key), Some(key)));
    for left in [5_000, 0] {
        clock.advance(6 * SECOND);
        cache.settle();
        assert_eq!((cache.len() as u64, cache.stats().expired), (left, 10_000 - left));
        assert!(cache.iter().all(|(key, _)| key % 2 == 0));
    }
}

#[test]
fn idle_entries_go_with_no_traffic() {
    let cache: Numbers = builder(&Clock::system()).time_to_idle(Duration::from_millis(50)).build().unwrap();
    (0..100).for_each(|key| cache.insert(key, key).unwrap());
    wait_until("all have expired", || cache.stats().expired == 100 && cache.is_empty());
}

#[test]
fn an_idle_time_makes_keys_volatile() {
    let builder = builder(&Clock::manual()).time_to_idle(SECOND).max_entries(10).policy(Policy::VolatileLru);
    let cache: Numbers = builder.build().unwrap();
    (0..100).for_each(|key| cache.insert(key, key).unwrap());
    assert_eq!((cache.stats().entries_with_ttl, cache.stats().evicted), (10, 90));
}

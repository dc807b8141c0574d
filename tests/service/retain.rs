//! Removing by a predicate holds back only the loads that it would have removed.

use crate::support::*;
use plimsoll::Clock;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

type Matches = fn(&u64, &u64) -> bool;

/// With whether each takes key 1 with the value 10.
const PREDICATES: [(Matches, bool); 4] = [
    (|&key, _| key == 99, false),
    (|_, &value| value == 99, false),
    (|&key, _| key == 1, true),
    (|_, &value| value == 10, true),
];

#[test]
fn retain_judges_the_value_of_a_load_on_another_thread() {
    for (matches, is_taken) in PREDICATES {
        let (cache, is_done) = (numbers(), AtomicBool::new(false));
        let loader = || {
            thread::sleep(Duration::from_millis(100));
            10
        };
        thread::scope(|scope| {
            scope.spawn(|| is_done.store(cache.get_or_insert_with(&1, loader) == 10, SeqCst));
            wait_until("the load begins", || cache.stats().loads == 1);
            cache.retain(|key, value| !matches(key, value));
            while !is_done.load(SeqCst) {
                cache.retain(|key, value| !matches(key, value));
            }
        });
        assert_eq!(cache.contains_key(&1), !is_taken);
    }
}

#[test]
fn remove_where_waits_for_no_load_and_leaves_each_its_predicate() {
    for (matches, is_taken) in PREDICATES {
        let cache = numbers();
        cache.insert(99, 99).unwrap();
        let held = HeldLoad::start(&cache, 1);
        (0..3).for_each(|_| cache.remove_where(matches));
        cache.remove_where(|_, _| false);
        let later = waiter(&cache, 1, 20);
        let expected = if is_taken { 20 } else { 10 };
        assert_eq!((held.release(Ok(10)), later.finish(), cache.get(&1)), (Ok(10), expected, Some(expected)));
        assert_eq!(cache.contains_key(&99), is_taken);
    }
}

#[test]
fn a_predicate_does_not_apply_to_later_loads_and_is_dropped_with_the_last_earlier_one() {
    let (cache, token) = (numbers(), Arc::new(()));
    let (held, captured) = (HeldLoad::start(&cache, 1), token.clone());
    cache.remove_where(move |_, _| Arc::strong_count(&captured) != 0);
    assert_eq!((cache.get_or_insert_with(&2, || 20), cache.get(&2), Arc::strong_count(&token)), (20, Some(20), 2));
    drop(held);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_loader_that_hangs_keeps_a_bounded_number_of_predicates_and_is_then_called_off() {
    let (cache, token) = (numbers(), Arc::new(()));
    let held = HeldLoad::start(&cache, 1);
    for captured in std::iter::repeat_n(&token, 5000).map(Arc::clone) {
        cache.remove_where(move |_, _| Arc::strong_count(&captured) == 0);
    }
    assert_eq!(Arc::strong_count(&token), 1 + 1024);
    assert_eq!((held.release(Ok(10)), cache.get(&1)), (Ok(10), None));
}

#[test]
fn a_predicate_that_panics_in_another_callers_load_only_holds_it_back() {
    let cache = numbers();
    let held = HeldLoad::start(&cache, 1);
    cache.remove_where(|_, _| blow_up());
    assert_eq!((held.release(Ok(10)), cache.get(&1), cache.stats().panics), (Ok(10), None, 1));
}

#[test]
fn a_load_that_begins_meanwhile_is_judged_too() {
    let cache = numbers();
    cache.insert(2, 10).unwrap();
    let mut held = None;
    cache.retain(|_, _| held.replace(HeldLoad::start(&cache, 1)).is_some());
    assert_eq!((held.unwrap().release(Ok(10)), cache.len()), (Ok(10), 0));
}

#[test]
fn a_load_that_lands_behind_the_walk_is_judged_too() {
    let cache: Numbers = builder(&Clock::manual()).shards(1).build().unwrap();
    cache.insert(2, 20).unwrap();
    let mut held = Some(HeldLoad::start(&cache, 1));
    cache.retain(|_, &value| held.take().is_none_or(|held| held.release(Ok(10)).is_ok()) && value != 10);
    assert_eq!(cache.get_many(&[1, 2]), [None, Some(20)]);
}

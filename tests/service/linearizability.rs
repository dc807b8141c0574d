//! Recorded histories of a few keys must each have an order that explains them, while the table
//! grows and shrinks around those keys.

use crate::support::*;
use plimsoll::{Clock, InsertOptions, Op, Written};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

const KEYS: u64 = 3;
const CALLERS: u64 = 3;
const FILLERS: u64 = 6_000;

/// What a call reported of the key's state.
#[derive(Clone, Copy, Debug)]
enum Saw {
    Value(Option<u64>),
    Presence(bool),
}

/// One call. Times come from a shared counter.
#[derive(Clone, Copy, Debug)]
struct Event {
    called: u64,
    returned: u64,
    saw: Saw,
    /// The state that it left, if it wrote.
    wrote: Option<Option<u64>>,
}

/// Searches for an order of one key's events that keeps each thread's order, puts no call before
/// one that had already returned, and shows each call the state that it reported.
fn is_linearizable(threads: &[Vec<Event>]) -> bool {
    let mut open = vec![(vec![0; threads.len()], None)];
    let mut visited = HashSet::new();
    while let Some((taken, state)) = open.pop() {
        let next = || (0..threads.len()).filter_map(|thread| Some((thread, threads[thread].get(taken[thread])?)));
        let Some(first_return) = next().map(|(_, event)| event.returned).min() else { return true };
        for (thread, event) in next().filter(|(_, event)| event.called < first_return) {
            let fits = match event.saw {
                Saw::Value(value) => value == state,
                Saw::Presence(is_present) => is_present == state.is_some(),
            };
            let mut step = (taken.clone(), event.wrote.unwrap_or(state));
            step.0[thread] += 1;
            if fits && visited.insert(step.clone()) {
                open.push(step);
            }
        }
    }
    false
}

fn call(cache: &Numbers, kind: u32, key: u64, value: u64) -> (Saw, Option<Option<u64>>) {
    let options = InsertOptions::default();
    let insert = |options, is_present_if_skipped| match cache.insert_with_options(key, value, options).unwrap() {
        Written::Skipped => (Saw::Presence(is_present_if_skipped), None),
        written => (Saw::Presence(written == Written::Replaced), Some(Some(value))),
    };
    match kind {
        0 => insert(options, false),
        1 => insert(options.if_absent(), true),
        2 => insert(options.if_present(), false),
        3 => (Saw::Presence(cache.remove(&key)), Some(None)),
        4 => (Saw::Value(cache.take(&key)), Some(None)),
        5 => {
            (Saw::Value(cache.compute(key, |old| (Op::Put(value, options), old.copied())).unwrap()), Some(Some(value)))
        }
        6 => (Saw::Value(cache.update(&key, |&value| value)), None),
        7 => (Saw::Presence(cache.contains_key(&key)), None),
        _ => (Saw::Value(cache.get(&key)), None),
    }
}

fn grow_and_shrink(cache: &Numbers) {
    let fillers = KEYS..KEYS + FILLERS;
    fillers.clone().for_each(|key| cache.insert(key, key).unwrap());
    let grown = cache.stats().used_memory - FILLERS * cache.inspect(&KEYS).unwrap().bytes;
    fillers.for_each(|key| assert!(cache.remove(&key)));
    let shrunk = cache.stats().used_memory;
    assert!(shrunk < grown / 2, "the table went from {grown} to {shrunk} bytes");
}

/// Each key's events, by thread.
fn record(seed: u64) -> Vec<Vec<Vec<Event>>> {
    let cache: Numbers = builder(&Clock::system()).seed(seed).shards(1).build().unwrap();
    let (time, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let by_thread = in_parallel(CALLERS + 1, |thread| {
        let mut by_key = vec![Vec::new(); KEYS as usize];
        if thread == CALLERS {
            wait_until("the callers have begun", || time.load(SeqCst) > 200);
            let resized = std::panic::catch_unwind(|| grow_and_shrink(&cache));
            is_over.store(true, SeqCst);
            resized.unwrap();
        }
        let mut rng = SmallRng::seed_from_u64(seed << 8 | thread);
        while !is_over.load(SeqCst) {
            let (key, called) = (rng.random_range(0..KEYS), time.fetch_add(1, SeqCst));
            let (saw, wrote) = call(&cache, rng.random_range(0..14), key, called);
            // Keeps histories short, and makes calls overlap even on one core.
            if rng.random_ratio(1, 64) {
                std::thread::yield_now();
            }
            by_key[key as usize].push(Event { called, returned: time.fetch_add(1, SeqCst), saw, wrote });
        }
        by_key
    });
    (0..KEYS as usize).map(|key| by_thread.iter().map(|by_key| by_key[key].clone()).collect()).collect()
}

#[test]
fn histories_are_linearizable_while_the_table_grows_and_shrinks() {
    let mut overlaps = 0;
    for seed in 0..20 {
        for (key, history) in record(seed).iter().enumerate() {
            assert!(is_linearizable(history), "key {key} with seed {seed}");
            overlaps += history.iter().flatten().filter(|event| event.returned > event.called + 1).count();
        }
    }
    assert!(overlaps > 0, "no calls ran at the same time");
}

#[test]
fn the_checker_tells_good_histories_from_bad() {
    let event = |called, returned, saw, wrote| Event { called, returned, saw: Saw::Value(saw), wrote };
    let get = |called, returned, saw| event(called, returned, saw, None);
    let swap = |called, returned, saw, new| event(called, returned, saw, Some(Some(new)));

    let slow_write = || vec![swap(0, 9, None, 1)];
    assert!(is_linearizable(&[slow_write(), vec![get(1, 2, None), get(3, 4, Some(1))]]));
    assert!(!is_linearizable(&[slow_write(), vec![get(1, 2, Some(1))], vec![get(3, 4, None)]]), "a value flickers");
    assert!(!is_linearizable(&[slow_write(), vec![get(10, 11, None)]]), "a stale read");
    assert!(!is_linearizable(&[slow_write(), vec![swap(1, 2, None, 2)]]), "a lost update");
    assert!(!is_linearizable(&[vec![get(0, 1, Some(1))], vec![swap(2, 3, None, 1)]]), "a read from the future");
}

#[test]
fn the_checker_finds_one_stale_read_added_to_a_recorded_history() {
    let mut history = record(0).into_iter().max_by_key(|history| history.concat().len()).unwrap();
    let events = history.concat();
    let end = events.iter().map(|event| event.returned).max().unwrap();
    let first =
        events.iter().filter(|event| event.wrote.flatten().is_some()).min_by_key(|event| event.returned).unwrap();
    assert!(events.iter().any(|event| event.wrote.is_some() && event.called > first.returned));
    history.push(vec![Event {
        called: end + 1,
        returned: end + 2,
        saw: Saw::Value(first.wrote.flatten()),
        wrote: None,
    }]);
    assert!(!is_linearizable(&history));
}

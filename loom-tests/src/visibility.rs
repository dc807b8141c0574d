//! Store buffering: a write that has returned is visible to every later read, on any thread.

use crate::support::{APART, Probe, Value, builder, cache, outcomes, spawn};
use plimsoll::{Cache, Clock, Ttl};
use std::time::Duration;

/// A write to a key, and a read that tells whether it has happened.
#[derive(Clone)]
struct Write {
    cache: Cache<u64, Value>,
    key: u64,
    run: fn(&Cache<u64, Value>, u64),
    is_done: fn(&Cache<u64, Value>, u64) -> bool,
}

/// Each of two threads makes its write, and then looks for the other's.
fn one_sees_the_other(prepare: fn() -> [Write; 2]) {
    let counts = outcomes(1, move || {
        let write_and_look = |[own, other]: &[Write; 2]| {
            let look = || (other.is_done)(&other.cache, other.key);
            // A thread's first pin has a fence, which after the write would stand in for the write's own.
            look();
            (own.run)(&own.cache, own.key);
            u64::from(look())
        };
        let writes = prepare();
        let other = spawn(&[writes[1].clone(), writes[0].clone()], write_and_look);
        let count = write_and_look(&writes) + other.join().unwrap();
        assert_ne!(count, 0, "each thread missed the other's write");
        count
    });
    assert_eq!(counts, [1, 2]);
}

fn store(cache: &Cache<u64, Value>, key: u64) {
    cache.insert(key, Probe::default().small(1)).unwrap();
}

fn is_stored(cache: &Cache<u64, Value>, key: u64) -> bool {
    cache.read(&key, Value::id) == Some(1)
}

#[test]
fn insert_against_an_insert() {
    one_sees_the_other(|| {
        let cache = builder(&Clock::manual()).shards(2).build().unwrap();
        APART.map(|key| Write { cache: cache.clone(), key, run: store, is_done: is_stored })
    });
}

#[test]
fn persist_against_a_persist() {
    one_sees_the_other(|| {
        let cache = builder(&Clock::manual()).shards(2).build().unwrap();
        APART.map(|key| {
            cache.insert_with_ttl(key, Probe::default().small(0), Duration::from_secs(10)).unwrap();
            Write {
                cache: cache.clone(),
                key,
                run: |cache, key| assert!(cache.persist(&key)),
                is_done: |cache, key| cache.ttl(&key) == Some(Ttl::Never),
            }
        })
    });
}

/// Under loom a writer that retires a small value polls the readers, which is a fence. One that
/// hands a big value to the worker has only the unlock's.
fn retirement_against_an_insert(
    run: fn(&Cache<u64, Value>, u64),
    is_done: fn(&Cache<u64, Value>, u64) -> bool,
) -> [Write; 2] {
    let retiring = Write { cache: cache(), key: 0, run, is_done };
    retiring.cache.insert(0, Probe::default().big(0)).unwrap();
    [retiring, Write { cache: cache(), key: 0, run: store, is_done: is_stored }]
}

#[test]
fn overwrite_against_an_insert() {
    one_sees_the_other(|| retirement_against_an_insert(store, is_stored));
}

#[test]
fn removal_against_an_insert() {
    one_sees_the_other(|| {
        retirement_against_an_insert(|cache, key| assert!(cache.remove(&key)), |cache, key| !cache.contains_key(&key))
    });
}

//! Admission and eviction.

use crate::support::{APART, assert_ledger_balances, builder, model, outcomes, spawn};
use plimsoll::{Cache, Clock, Policy, RejectReason};
use std::time::Duration;

/// A cache whose memory limit has room for either of the keys, and not for both.
fn two_shards(policy: Policy) -> (Cache<u64, u64>, u64) {
    let cache = builder(&Clock::manual()).shards(2).policy(policy).build().unwrap();
    let used = || cache.budget().used_memory();
    let used_when_new = used();
    let [one, both] = APART.map(|key| {
        cache.insert(key, 0).unwrap();
        used() - used_when_new
    });
    assert_eq!(both, 2 * one, "the keys share a table");
    cache.retain(|_, _| false);
    cache.set_max_memory(Some(used_when_new + both - 1));
    (cache, used_when_new)
}

fn insert_within_limit(cache: &Cache<u64, u64>, key: u64) -> Result<(), RejectReason> {
    let result = cache.insert(key, key).map_err(|rejected| rejected.reason());
    assert!(Some(cache.budget().used_memory()) <= cache.budget().max_memory());
    result
}

fn race_for_the_last_bytes(cache: &Cache<u64, u64>) -> [Result<(), RejectReason>; 2] {
    let other = spawn(cache, |cache| insert_within_limit(cache, APART[1]));
    [insert_within_limit(cache, APART[0]), other.join().unwrap()]
}

#[test]
fn last_bytes_go_to_one_writer() {
    model(2, || {
        let (cache, used_when_new) = two_shards(Policy::NoEviction);
        let results = race_for_the_last_bytes(&cache);
        assert!(results.contains(&Ok(())) && results.contains(&Err(RejectReason::NoEviction)), "{results:?}");
        assert_eq!(APART.map(|key| cache.contains_key(&key)), results.map(|result| result.is_ok()));
        assert_ledger_balances(&cache, used_when_new);
    });
}

#[test]
fn last_bytes_change_hands_by_eviction() {
    model(2, || {
        let (cache, used_when_new) = two_shards(Policy::AllKeysLru);
        assert_eq!(race_for_the_last_bytes(&cache), [Ok(()); 2]);
        assert_eq!((cache.len(), cache.stats().evicted), (1, 1));
        assert_ledger_balances(&cache, used_when_new);
    });
}

/// A full cache of three keys, from coldest to warmest: 1, 2, 3. The pool remembers 1 and 2.
fn full_cache() -> (Cache<u64, u64>, u64) {
    let clock = Clock::manual();
    let cache = builder(&clock).build().unwrap();
    let used_when_new = cache.budget().used_memory();
    let insert = |key| {
        cache.insert(key, key).unwrap();
        clock.advance(Duration::from_secs(1));
    };
    // The table grows before the first eviction, or the pool's slots would be out of date.
    [9, 0, 1, 2].into_iter().for_each(insert);
    cache.remove(&9);
    cache.config_set("maxentries", "3").unwrap();
    insert(3);
    assert!(!cache.contains_key(&0));
    (cache, used_when_new)
}

fn victim_of(cache: &Cache<u64, u64>) -> u64 {
    let gone: Vec<_> = (1..=4).filter(|key| !cache.contains_key(key)).collect();
    assert_eq!(gone.len(), 1, "{gone:?}");
    gone[0]
}

#[test]
fn eviction_against_a_touch() {
    let victims = outcomes(2, || {
        let (cache, used_when_new) = full_cache();
        let reader = spawn(&cache, |cache| cache.get(&1));
        cache.insert(4, 4).unwrap();
        let (read, victim) = (reader.join().unwrap(), victim_of(&cache));
        assert!(read == Some(1) || victim == 1);
        assert_ledger_balances(&cache, used_when_new);
        victim
    });
    // A touch that comes in time saves its key, and the next coldest goes.
    assert_eq!(victims, [1, 2]);
}

#[test]
fn eviction_against_an_overwrite() {
    let evictions = outcomes(2, || {
        let (cache, used_when_new) = full_cache();
        cache.reset_stats();
        let writer = spawn(&cache, |cache| cache.insert(1, 7).unwrap());
        cache.insert(4, 4).unwrap();
        writer.join().unwrap();
        // In either order, the new value is among the warmest.
        assert_eq!((cache.peek(&1), victim_of(&cache)), (Some(7), 2));
        assert_ledger_balances(&cache, used_when_new);
        cache.stats().evicted
    });
    // An overwrite that comes too late is an insert, and needs a victim of its own.
    assert_eq!(evictions, [1, 2]);
}

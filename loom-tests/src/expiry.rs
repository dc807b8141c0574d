//! Expiry against the calls that put it off.

use crate::support::{builder, model, spawn};
use plimsoll::{Cache, Clock};
use std::time::Duration;

const TTL: Duration = Duration::from_secs(10);

fn expiring(clock: &Clock) -> Cache<u64, u64> {
    let cache = builder(clock).build().unwrap();
    cache.insert_with_ttl(0, 0, TTL).unwrap();
    cache
}

#[test]
fn expiry_by_a_reader_against_persist() {
    model(2, || {
        let clock = Clock::manual();
        let cache = expiring(&clock);
        let persist = spawn(&cache, |cache| cache.persist(&0));
        clock.advance(TTL);
        let was_served = cache.get(&0).is_some();
        let persisted = persist.join().unwrap();
        assert_eq!(cache.contains_key(&0), persisted);
        assert_eq!(was_served, persisted, "the key was served after it expired, or came back");
    });
}

#[test]
fn expiry_by_maintenance_against_persist() {
    model(2, || {
        let clock = Clock::manual();
        let cache = expiring(&clock);
        let persist = spawn(&cache, |cache| cache.persist(&0));
        clock.advance(TTL);
        cache.settle();
        let persisted = persist.join().unwrap();
        let stats = cache.stats();
        assert_eq!((stats.entries, stats.expired, stats.entries_with_ttl), (persisted.into(), (!persisted).into(), 0));
    });
}

/// `extend` gives the key half as long again, so it is live throughout.
fn read_against_extension(cache: &Cache<u64, u64>, clock: &Clock, extend: fn(&Cache<u64, u64>) -> bool) {
    clock.advance(TTL / 2);
    let reader = spawn(cache, |cache| cache.contains_key(&0));
    assert!(extend(cache));
    clock.advance(TTL / 2);
    assert!(reader.join().unwrap(), "a reader went by the old deadline");
}

#[test]
fn idle_expiry_against_a_read() {
    model(2, || {
        let clock = Clock::manual();
        let cache = builder(&clock).time_to_idle(TTL).build().unwrap();
        cache.insert(0, 0).unwrap();
        read_against_extension(&cache, &clock, |cache| cache.get(&0).is_some());
    });
}

#[test]
fn expiry_on_a_replica_against_a_later_deadline() {
    model(2, || {
        let clock = Clock::manual();
        let cache = expiring(&clock);
        cache.set_replica(true);
        read_against_extension(&cache, &clock, |cache| cache.expire(&0, TTL));
    });
}

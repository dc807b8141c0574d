//! An expired entry is never served, and leaves with no traffic.

use std::time::{Duration, Instant, SystemTime};

use plimsoll::{Clock, InsertOptions, Ttl, Written};

use crate::support::*;

#[test]
fn no_call_serves_an_entry_from_its_deadline_on() {
    let clock = Clock::manual();
    let cache = seeded(&clock).build().unwrap();
    (0..6).for_each(|key| cache.insert_with_ttl(key, 7u64, SECOND).unwrap());
    clock.advance(SECOND - MILLISECOND);
    assert_eq!(cache.get_with_ttl(&0), Some((7, Ttl::In(MILLISECOND))));

    clock.advance(MILLISECOND);
    assert_eq!(cache.get(&0).or(cache.peek(&0)), None);
    assert_eq!(cache.read(&0, |_| ()).or(cache.peek_with(&0, |_| ())), None);
    assert!(cache.get_with_ttl(&0).is_none() && cache.ttl(&0).is_none());
    assert!(!cache.contains_key(&0) && cache.inspect(&0).is_none());
    assert_eq!(cache.iter().next(), None);
    assert!(cache.scan(0, 100).1.is_empty());
    assert_eq!(cache.random_key(), None);
    assert_eq!((cache.len(), cache.stats().expired), (6, 0), "a read only hides");

    assert_eq!(cache.take(&0), None);
    assert!(!cache.remove(&1) && !cache.persist(&2) && !cache.expire(&3, HOUR));
    let keep = InsertOptions::default().keep_ttl();
    assert_eq!(cache.insert_with_options(4, 8, keep).unwrap(), Written::Inserted);
    assert_eq!(cache.ttl(&4), Some(Ttl::Never));
    assert_eq!(cache.stats().expired, 5, "a write removes and counts");
    cache.settle();
    assert_eq!((cache.len(), cache.stats().expired), (1, 6));
}

#[test]
fn the_system_clock_serves_until_the_deadline_and_not_after() {
    let cache = seeded(&Clock::system()).build().unwrap();
    for ttl in (1..40).map(|step| Duration::from_micros(step * 370)) {
        let earliest = Instant::now() + ttl;
        cache.insert_with_ttl(0, 0u64, ttl).unwrap();
        let latest = Instant::now() + ttl;
        loop {
            let asked = Instant::now();
            if cache.get(&0).is_none() {
                assert!(Instant::now() + MILLISECOND >= earliest, "expired early");
                break;
            }
            assert!(asked <= latest, "served {:?} late", asked - latest);
        }
    }
}

#[test]
fn a_very_long_ttl_does_not_overflow() {
    let clock = Clock::manual();
    let cache = seeded(&clock).build().unwrap();
    cache.insert_with_ttl(0, 0u64, Duration::MAX).unwrap();
    (1..3).for_each(|key| cache.insert(key, 0).unwrap());
    assert!(cache.expire(&1, Duration::MAX));
    assert!(cache.expire_at(&2, clock.now() + Duration::from_secs(1 << 50)));
    pass_time(&cache, &clock, HOUR * 24 * 365 * 50);
    assert!((0..3).all(|key| cache.inspect(&key).is_some() && cache.ttl(&key).is_some()));
}

#[test]
fn a_deadline_long_past_removes_the_entry() {
    let cache = seeded(&Clock::manual()).build().unwrap();
    for past in [SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH - HOUR] {
        (0..2).for_each(|key| cache.insert(key, 0u64).unwrap());
        assert!(cache.expire_at(&0, past));
        let options = InsertOptions::default().expires_at(past);
        assert_eq!(cache.insert_with_options(1, 1, options).unwrap(), Written::Expired);
        assert!(cache.is_empty());
    }
}

#[test]
fn a_short_ttl_is_honoured_with_no_calls_at_all() {
    for long_lived in [0, 1_000_000] {
        let tracker = Tracker::with_capacity(1);
        let cache = seeded::<Option<Box<Tracked>>>(&Clock::system()).build().unwrap();
        (1..=long_lived).for_each(|key| cache.insert_with_ttl(key, None, HOUR).unwrap());
        let value = Some(Box::new(tracker.value(10)));
        cache.insert_with_ttl(0, value, 100 * MILLISECOND).unwrap();

        wait_until("the value is dropped", || tracker.is_dropped(0));
        let stats = cache.stats();
        assert_eq!((stats.expired, stats.entries), (1, long_lived));
    }
}

#[test]
fn a_shortened_ttl_is_honoured_with_no_further_calls() {
    let cache = seeded(&Clock::system()).build().unwrap();
    cache.insert_with_ttl(0, 0u64, HOUR).unwrap();
    cache.insert(1, 0).unwrap();
    for key in 0..2 {
        // Long enough for maintenance to find nothing due and go to sleep.
        std::thread::sleep(300 * MILLISECOND);
        assert!(cache.expire(&key, 10 * MILLISECOND));
        wait_until("the key expires", || cache.stats().expired == key + 1);
    }
}

#[test]
fn no_timer_runs_under_a_manual_clock() {
    let clock = Clock::manual();
    let manual = seeded(&clock).build().unwrap();
    manual.insert_with_ttl(0, 0u64, MILLISECOND).unwrap();
    clock.advance(HOUR);

    let timed = seeded(&Clock::system()).build().unwrap();
    timed.insert_with_ttl(0, 0u64, 300 * MILLISECOND).unwrap();
    wait_until("maintenance has run", || timed.is_empty());
    assert_eq!(manual.len(), 1);
}

#[test]
fn a_deadline_that_was_far_off_is_still_kept() {
    // As a replica it removes nothing, so only the read can hide the entry.
    let (cache, ttl) = (seeded(&Clock::system()).build().unwrap(), 4 * SECOND);
    cache.set_replica(true);
    cache.insert_with_ttl(0, 0u64, ttl).unwrap();
    let latest = Instant::now() + ttl;
    loop {
        let asked = Instant::now();
        if cache.get(&0).is_none() {
            return assert!(Instant::now() + SECOND > latest, "expired early");
        }
        assert!(asked <= latest, "served {:?} late", asked - latest);
        std::thread::sleep(MILLISECOND);
    }
}

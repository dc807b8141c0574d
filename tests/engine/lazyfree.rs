//! Which thread drops a value.

use std::time::Duration;

use plimsoll::{Cache, Clock, InsertOptions};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Cause {
    Evicted,
    Drained,
    Expired,
    ExpiredUnderAWrite,
    Replaced,
    Removed,
    NotRetained,
    Cleared,
    Rejected,
    Skipped,
    BornExpired,
}

const SWITCHED: [(Cause, &str); 8] = [
    (Cause::Evicted, "lazyfree-lazy-eviction"),
    (Cause::Drained, "lazyfree-lazy-eviction"),
    (Cause::Expired, "lazyfree-lazy-expire"),
    (Cause::ExpiredUnderAWrite, "lazyfree-lazy-expire"),
    (Cause::Replaced, "lazyfree-lazy-server-del"),
    (Cause::Removed, "lazyfree-lazy-user-del"),
    (Cause::NotRetained, "lazyfree-lazy-user-del"),
    (Cause::Cleared, "lazyfree-lazy-user-flush"),
];

const NEVER_STORED: [Cause; 3] = [Cause::Rejected, Cause::Skipped, Cause::BornExpired];

/// Sends a value of the given shape out of a cache, and tells whether the worker dropped it.
fn goes_to_worker(cause: Cause, (bytes, allocations): (u64, u64), off: Option<&str>) -> bool {
    let (clock, tracker) = (Clock::manual(), Tracker::with_capacity(2));
    let entries = if matches!(cause, Cause::Rejected) { 0 } else { 1 };
    let cache = seeded(&clock).max_entries(entries).build().unwrap();
    if let Some(switch) = off {
        cache.config_set(switch, "no").unwrap();
    }
    let options = match cause {
        Cause::Skipped => InsertOptions::default().if_present(),
        Cause::BornExpired => InsertOptions::default().ttl(Duration::ZERO),
        _ => InsertOptions::default().ttl(SECOND),
    };
    let value = tracker.value(bytes).in_allocations(allocations);
    assert_eq!(cache.insert_with_options(0, value, options).is_ok(), entries > 0);

    match cause {
        Cause::Evicted => cache.insert(1, tracker.value(0)).unwrap(),
        Cause::Drained => cache.set_max_memory(Some(0)),
        Cause::Expired => clock.advance(SECOND),
        Cause::ExpiredUnderAWrite => {
            clock.advance(SECOND);
            cache.insert(0, tracker.value(0)).unwrap();
        }
        Cause::Replaced => cache.insert(0, tracker.value(0)).unwrap(),
        Cause::Removed => assert!(cache.remove(&0)),
        Cause::NotRetained => cache.retain(|_, _| false),
        Cause::Cleared => cache.clear(),
        Cause::Rejected | Cause::Skipped | Cause::BornExpired => {}
    }
    cache.settle();
    tracker.was_dropped_on_worker(0)
}

#[test]
fn big_values_are_dropped_on_the_worker_whatever_the_cause() {
    for cause in SWITCHED.map(|(cause, _)| cause).into_iter().chain(NEVER_STORED) {
        for shape in [(64 * KIB, 1), (KIB, 65), (LIMIT, 1_000_000)] {
            assert!(goes_to_worker(cause, shape, None), "{cause:?}, {shape:?}");
        }
    }
}

#[test]
fn each_switch_keeps_its_own_causes_off_the_worker_and_no_others() {
    for (_, off) in SWITCHED {
        for (cause, switch) in SWITCHED {
            let lazy = goes_to_worker(cause, (MIB, 1), Some(off));
            assert_eq!(lazy, switch != off, "{cause:?} with {off} no");
        }
    }
}

#[test]
fn small_values_are_freed_by_their_writers() {
    let tracker = Tracker::with_capacity(10_000);
    let cache = seeded(&Clock::manual()).build().unwrap();
    for _ in 0..10_000 {
        cache.insert(0, tracker.value(100).in_allocations(8)).unwrap();
    }
    let by_writer = |&id: &usize| tracker.is_dropped(id) && !tracker.was_dropped_on_worker(id);
    assert!((0..10_000).filter(by_writer).count() > 9_000);
}

#[test]
fn a_big_key_is_dropped_on_the_worker_too() {
    #[derive(PartialEq, Eq, Hash)]
    struct Name(u64);
    let tracker = Tracker::with_capacity(1);
    let weigh_key = |name: &Name, _: &Tracked| name.0;
    let cache = Cache::builder_with_weigher(weigh_key).build().unwrap();
    cache.insert(Name(MIB), tracker.value(0)).unwrap();
    assert!(cache.remove(&Name(MIB)));
    cache.settle();
    assert!(tracker.was_dropped_on_worker(0));
}

#[test]
fn removed_values_are_freed_with_no_further_calls() {
    for bytes in [10, MIB] {
        let tracker = Tracker::with_capacity(1);
        let cache = seeded(&Clock::system()).build().unwrap();
        cache.insert(0, tracker.value(bytes)).unwrap();
        cache.remove(&0);
        wait_until("the value is dropped", || tracker.is_dropped(0));
    }
}

#[test]
fn the_backlog_is_visible_until_it_is_freed() {
    let tracker = Tracker::with_capacity(10);
    let cache = seeded(&Clock::manual()).max_memory(LIMIT).build().unwrap();
    let gate = stall_worker(&cache, &tracker, MIB);
    (0..5).for_each(|_| cache.insert(0, tracker.value(MIB)).unwrap());
    let stats = cache.stats();
    assert_eq!(stats.lazyfree_pending_bytes / MIB, 5);
    assert_eq!(stats.used_memory / MIB, 1);
    assert_eq!(stats.lazyfreed, 0);

    gate.open();
    cache.settle();
    let stats = cache.stats();
    assert_eq!((stats.lazyfree_pending_bytes, stats.lazyfreed), (0, 5));
}

#[test]
fn a_clone_that_settles_does_not_wait_for_its_own_read() {
    type Weak = plimsoll::WeakCache<u64, Settles>;
    struct Settles(Weak);
    impl Clone for Settles {
        fn clone(&self) -> Self {
            let cache = self.0.upgrade().unwrap();
            cache.insert(2, Self(self.0.clone())).unwrap();
            cache.remove(&2);
            cache.settle();
            Self(self.0.clone())
        }
    }
    let cache = Cache::with_max_entries(10);
    cache.insert(1, Settles(cache.downgrade())).unwrap();
    assert!(cache.get(&1).is_some() && cache.get_with_ttl(&1).is_some() && cache.peek(&1).is_some());
    assert!(cache.load(&1, || Err(())).is_ok_and(|loaded| loaded.was_hit()));
}

#[test]
fn a_clone_of_plain_data_that_settles_does_not_wait_for_its_own_read() {
    static CACHE: std::sync::LazyLock<Cache<u64, Settles>> = std::sync::LazyLock::new(|| Cache::with_max_entries(10));
    struct Settles;
    impl Clone for Settles {
        fn clone(&self) -> Self {
            CACHE.insert(2, Self).unwrap();
            CACHE.remove(&2);
            CACHE.settle();
            Self
        }
    }
    CACHE.insert(1, Settles).unwrap();
    let reader = std::thread::spawn(|| CACHE.get(&1).is_some());
    wait_until("the read ends", || reader.is_finished());
    assert!(reader.join().unwrap());
}

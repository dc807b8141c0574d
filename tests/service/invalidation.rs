//! A load never undoes a later write.

use crate::support::*;
use plimsoll::{Clock, InsertOptions, Op, Policy, Written};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const KEY: u64 = 1;
const STALE: u64 = 10;
const FRESH: u64 = 20;

type Write = (&'static str, fn(&Numbers));

/// Writes that leave the key without a value.
const INVALIDATIONS: [Write; 8] = [
    ("remove", |cache| assert!(!cache.remove(&KEY))),
    ("take", |cache| assert_eq!(cache.take(&KEY), None)),
    ("clear", |cache| cache.clear()),
    ("retain nothing", |cache| cache.retain(|_, _| false)),
    ("retain everything", |cache| cache.retain(|_, _| true)),
    ("compute", |cache| cache.compute(KEY, |_| (Op::Remove, ())).unwrap()),
    ("insert with a zero TTL", |cache| cache.insert_with_ttl(KEY, FRESH, Duration::ZERO).unwrap()),
    ("insert and remove", |cache| {
        cache.insert(KEY, FRESH).unwrap();
        cache.remove(&KEY);
    }),
];

const STORES: [Write; 3] = [
    ("insert", |cache| cache.insert(KEY, FRESH).unwrap()),
    ("compute", |cache| cache.compute(KEY, |_| put(FRESH)).unwrap()),
    ("insert if absent", |cache| {
        assert_eq!(cache.insert_with_options(KEY, FRESH, InsertOptions::default().if_absent()), Ok(Written::Inserted));
    }),
];

#[test]
fn a_blocked_loader_stores_nothing_after_an_invalidation() {
    for (name, invalidate) in INVALIDATIONS {
        let cache = &numbers();
        thread::scope(|scope| {
            let ((started, has_started), (release, released)) = (mpsc::channel(), mpsc::channel());
            let loader = move || {
                started.send(()).unwrap();
                released.recv().unwrap()
            };
            let caller = scope.spawn(move || cache.get_or_insert_with(&KEY, loader));
            has_started.recv().unwrap();
            invalidate(cache);
            release.send(STALE).unwrap();
            assert_eq!(caller.join().unwrap(), STALE, "{name}");
        });
        assert_eq!(cache.get(&KEY), None, "{name}");
    }
}

#[test]
fn a_value_written_during_a_load_stays() {
    for (name, store) in STORES {
        let cache = numbers();
        let held = HeldLoad::start(&cache, KEY);
        store(&cache);
        assert_eq!(at_once(cache.get_or_insert_with_async(&KEY, || async { 0 })), FRESH, "{name}");
        held.release(Ok(STALE)).unwrap();
        assert_eq!(cache.get(&KEY), Some(FRESH), "{name}");
    }
}

#[test]
fn a_load_stays_overtaken_once_the_written_value_has_expired_or_been_evicted() {
    let endings: [fn(&Numbers, &Clock); 2] = [|_, clock| clock.advance(SECOND), |cache, _| cache.insert(2, 0).unwrap()];
    for end in endings {
        let clock = Clock::manual();
        let cache: Numbers = builder(&clock).max_entries(1).build().unwrap();
        let held = HeldLoad::start(&cache, KEY);
        cache.insert_with_ttl(KEY, FRESH, SECOND).unwrap();
        end(&cache, &clock);
        held.release(Ok(STALE)).unwrap();
        assert_eq!(cache.get(&KEY), None);
    }
}

#[test]
fn a_refused_insert_overtakes_too() {
    let cache: Numbers = builder(&Clock::manual()).max_entries(1).policy(Policy::NoEviction).build().unwrap();
    cache.insert(2, 0).unwrap();
    let held = HeldLoad::start(&cache, KEY);
    cache.insert(KEY, FRESH).unwrap_err();
    cache.remove(&2);
    held.release(Ok(STALE)).unwrap();
    assert_eq!(cache.get(&KEY), None);
}

#[test]
fn later_callers_start_their_own_load_whichever_ends_first() {
    for (name, invalidate) in INVALIDATIONS {
        for stale_ends_first in [true, false] {
            let cache = numbers();
            let mut stale = Some(HeldLoad::start(&cache, KEY));
            invalidate(&cache);
            let fresh = HeldLoad::start(&cache, KEY);
            let mut end_stale = || stale.take().map(|stale| stale.release(Ok(STALE)));
            if stale_ends_first {
                end_stale();
            }
            let joined = waiter(&cache, KEY, 0);
            assert_eq!((fresh.release(Ok(FRESH)), joined.finish()), (Ok(FRESH), FRESH), "{name}");
            end_stale();
            assert_eq!((cache.get(&KEY), cache.stats().loads), (Some(FRESH), 2), "{name}");
        }
    }
}

#[test]
fn those_who_joined_before_the_write_are_answered_and_store_nothing() {
    for (name, invalidate) in INVALIDATIONS {
        let cache = numbers();
        let (leader, joined) = (HeldLoad::start(&cache, KEY), waiter(&cache, KEY, FRESH));
        invalidate(&cache);
        assert_eq!((leader.release(Ok(STALE)), joined.finish(), cache.get(&KEY)), (Ok(STALE), STALE, None), "{name}");
    }
}

#[test]
fn calls_that_change_nothing_leave_the_load_alone() {
    let cache = numbers();
    let held = HeldLoad::start(&cache, KEY);
    cache.compute(KEY, |_| (Op::Keep, ())).unwrap();
    assert_eq!((cache.get(&KEY), cache.persist(&KEY)), (None, false));
    cache.settle();
    held.release(Ok(FRESH)).unwrap();
    assert_eq!(cache.get(&KEY), Some(FRESH));
}

/// Cache-aside: the writer changes the source and then invalidates.
#[test]
fn nobody_reads_a_version_older_than_the_last_invalidation() {
    const VERSIONS: u64 = 3_000;
    let (cache, source, invalidated) = (numbers(), AtomicU64::new(0), AtomicU64::new(0));
    let fetch = || {
        let version = source.load(SeqCst);
        thread::yield_now();
        version
    };
    let read = || {
        let oldest = invalidated.load(SeqCst);
        let version = cache.get_or_insert_with(&KEY, fetch);
        (version < oldest).then_some((version, oldest))
    };
    let stale_reads = in_parallel(3, |_| {
        let step = |_| {
            let version = source.fetch_add(1, SeqCst) + 1;
            match version % 3 {
                0 => drop(cache.remove(&KEY)),
                1 => cache.clear(),
                _ => cache.retain(|_, _| false),
            }
            invalidated.fetch_max(version, SeqCst);
            read().or_else(read)
        };
        (0..VERSIONS / 3).find_map(step)
    });
    assert_eq!(stale_reads, [None; 3]);
}

//! Memory that waits to be freed is bounded, and causes no evictions.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use plimsoll::{Cache, Clock, Policy, RejectReason};

use crate::support::*;

type TrackedCache = Cache<u64, Tracked>;

fn limited() -> (TrackedCache, Tracker) {
    let cache = seeded(&Clock::system()).max_memory(LIMIT).build().unwrap();
    (cache, Tracker::with_capacity(100_000))
}

/// A cache whose listener is stuck until the gate opens, so that nobody can free its values.
fn stalled() -> (TrackedCache, Tracker, Gate) {
    let (gate, tracker) = (Gate::default(), Tracker::with_capacity(100_000));
    let cache = seeded(&Clock::system()).max_memory(LIMIT).on_removal(gate.listener()).build().unwrap();
    (cache, tracker, gate)
}

/// Overwrites one key, and checks the bound against the values that are really still alive.
fn overwrite(cache: &TrackedCache, tracker: &Tracker) -> Option<RejectReason> {
    let result = cache.insert(0, tracker.value(MIB));
    let alive = tracker.alive() as u64 * MIB;
    assert!(alive <= backlog_ceiling(LIMIT, MIB), "{alive} bytes are alive");
    result.err().map(|rejected| rejected.reason())
}

/// Overwrites until an insert is refused, and returns how long that insert took.
fn flood(cache: &TrackedCache, tracker: &Tracker) -> Duration {
    loop {
        let start = Instant::now();
        if let Some(reason) = overwrite(cache, tracker) {
            assert_eq!(reason, RejectReason::Backlog);
            return start.elapsed();
        }
    }
}

/// A wait lasts a second, so one quicker refusal in many tries shows that there was none.
fn assert_refused_without_waiting(time_a_refusal: impl Fn() -> Duration) {
    assert!((0..10).any(|_| time_a_refusal() < SECOND * 9 / 10));
}

#[test]
fn behind_a_stalled_listener_one_insert_waits_and_the_rest_fail_at_once() {
    let (cache, tracker, gate) = stalled();
    assert!(flood(&cache, &tracker) >= SECOND / 2);
    assert!(cache.stats().lazyfree_pending_bytes > LIMIT * 9 / 10);

    // At a second apiece, these would outlast the gate.
    for _ in 0..100 {
        assert_eq!(overwrite(&cache, &tracker), Some(RejectReason::Backlog));
    }
    gate.open();
    wait_until("writes resume", || overwrite(&cache, &tracker).is_none());
    assert_eq!(cache.stats().evicted, 0);
    drop(cache);
    tracker.assert_each_dropped_once();
}

#[test]
fn a_backlog_stops_no_read_or_removal_and_evicts_nothing() {
    let (cache, tracker, gate) = stalled();
    let others = Tracker::with_capacity(1_000);
    (1..=200).for_each(|key| cache.insert(key, others.value(100 * KIB)).unwrap());
    flood(&cache, &tracker);

    assert_eq!(reason(cache.insert(201, others.value(LIMIT * 9 / 10))), RejectReason::Backlog);
    for key in 1..=200 {
        assert!(cache.read(&key, |_| ()).is_some());
        assert!(cache.expire(&key, HOUR));
        assert!(cache.remove(&key));
    }
    cache.clear();
    gate.open();
}

#[test]
fn a_store_loses_nothing_to_a_backlog() {
    let (cache, tracker, gate) = stalled();
    cache.set_policy(Policy::NoEviction);
    flood(&cache, &tracker);
    assert!(cache.contains_key(&0));
    gate.open();
}

#[test]
fn a_writer_that_must_wait_frees_what_a_stuck_worker_cannot() {
    let (cache, tracker) = limited();
    let gate = stall_worker(&cache, &tracker, MIB);
    (0..1_000).for_each(|_| assert_eq!(overwrite(&cache, &tracker), None));
    gate.open();
    drop(cache);
    tracker.assert_each_dropped_once();
}

#[test]
fn a_wait_goes_on_past_a_second_while_the_backlog_moves() {
    let listener = |_: &u64, _: &Claim, _| thread::sleep(50 * MILLISECOND);
    let cache = seeded(&Clock::system()).shards(1).max_memory(LIMIT).on_removal(listener).build().unwrap();
    fill(&cache, 0..30, 2 * MIB);
    // It can enter only when the listener has heard of nearly all thirty.
    cache.insert(30, Claim(LIMIT - MIB)).unwrap();
}

#[test]
fn a_listeners_calls_count_as_progress_within_one_batch() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let flag = is_slow.clone();
    let listener = move |_: &u64, _: &Claim, _| thread::sleep(50 * MILLISECOND * flag.load(SeqCst).into());
    let cache = seeded(&Clock::system()).shards(1).max_memory(MIB).on_removal(listener).build().unwrap();
    // A batch of 32 takes 1.6 seconds.
    let insert = |key| {
        let start = Instant::now();
        cache.insert(key, Claim(200)).map(|()| start.elapsed() > SECOND)
    };
    let first_long_wait = (0..100_000).map(insert).find(|outcome| *outcome != Ok(false));
    is_slow.store(false, SeqCst);
    assert_eq!(first_long_wait, Some(Ok(true)));
}

#[test]
fn a_stream_of_small_writes_does_not_keep_a_big_one_waiting() {
    let listener = |_: &u64, _: &Claim, _| thread::sleep(MILLISECOND / 10);
    let cache = seeded(&Clock::system()).max_memory(8 * MIB).on_removal(listener).build().unwrap();
    let (is_done, start) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) && start.elapsed() < PATIENCE {
                _ = cache.try_insert(0, Claim(10 * KIB));
            }
        });
        wait_until("the backlog is at its bound", || cache.stats().rejected != 0);
        let outcome = cache.insert(1, Claim(4 * MIB));
        is_done.store(true, SeqCst);
        assert!(outcome.is_ok() && start.elapsed() < PATIENCE);
    });
}

#[test]
fn try_insert_refuses_where_insert_would_wait_and_evicts_nothing_then() {
    assert_refused_without_waiting(|| {
        let (cache, tracker, gate) = stalled();
        cache.insert(1, tracker.value(MIB)).unwrap();
        let start = Instant::now();
        let refusal = (0..100).find_map(|_| cache.try_insert(0, tracker.value(MIB)).err());
        assert_eq!(refusal.map(|refusal| refusal.reason()), Some(RejectReason::Backlog));
        assert_eq!(reason(cache.try_insert(2, tracker.value(LIMIT - MIB))), RejectReason::Backlog);
        let time = start.elapsed();
        assert!(tracker.alive() as u64 * MIB <= backlog_ceiling(LIMIT, MIB));
        assert_eq!((cache.stats().evicted, cache.contains_key(&0), cache.contains_key(&1)), (0, false, true));
        gate.open();
        time
    });
}

#[test]
fn try_insert_stores_a_value_that_is_larger_than_the_allowance_in_a_full_cache() {
    let (cache, tracker, gate) = stalled();
    (0..60).for_each(|key| cache.try_insert(key, tracker.value(MIB)).unwrap());
    cache.try_insert(60, tracker.value(LIMIT / 2)).unwrap();
    assert!(cache.contains_key(&60) && cache.budget().used_memory() <= LIMIT);
    assert_eq!(reason(cache.try_insert(61, tracker.value(MIB))), RejectReason::Backlog);
    gate.open();
}

#[test]
fn a_slow_worker_slows_writers_down_and_refuses_none() {
    let (cache, tracker) = limited();
    for _ in 0..300 {
        let value = tracker.value(MIB).on_drop(|| thread::sleep(MILLISECOND));
        cache.insert(0, value).unwrap();
        assert!(tracker.alive() as u64 * MIB <= backlog_ceiling(LIMIT, MIB));
    }
}

#[test]
fn a_caller_inside_read_never_waits() {
    assert_refused_without_waiting(|| {
        let (cache, tracker) = limited();
        cache.insert(1, tracker.value(MIB)).unwrap();
        let gate = stall_worker(&cache, &tracker, MIB);
        let refusal = cache.read(&1, |_| flood(&cache, &tracker)).unwrap();
        gate.open();
        refusal
    });
}

#[test]
fn the_worker_never_waits_for_itself() {
    assert_refused_without_waiting(|| {
        let (cache, tracker) = limited();
        let (sender, refusal) = mpsc::channel();
        let handles = (cache.clone(), tracker.clone());
        let flood_on_drop = move || sender.send(flood(&handles.0, &handles.1)).unwrap();
        cache.insert(1, tracker.value(MIB).on_drop(flood_on_drop)).unwrap();
        cache.remove(&1);
        refusal.recv_timeout(PATIENCE).unwrap()
    });
}

#[test]
fn a_slow_dropping_half_of_the_limit_does_not_hold_up_the_next_insert() {
    let (cache, tracker) = limited();
    (1..=450).for_each(|key| cache.insert(key, tracker.value(64 * KIB)).unwrap());
    let gate = stall_worker(&cache, &tracker, LIMIT / 2);
    cache.insert(0, tracker.value(LIMIT / 4)).unwrap();

    let stats = cache.stats();
    assert_eq!((stats.entries, stats.evicted, stats.rejected), (451, 0, 0));
    assert!(stats.lazyfree_pending_bytes >= LIMIT / 2);
    gate.open();
}

#[test]
fn evicting_one_big_value_lazily_takes_no_other_key() {
    let clock = Clock::manual();
    let cache = seeded(&clock).policy(Policy::VolatileTtl).max_memory(LIMIT).build().unwrap();
    let (tracker, gate) = (Tracker::with_capacity(10), Gate::default());
    cache.insert_with_ttl(0, tracker.value(LIMIT / 2).held_at(&gate), SECOND).unwrap();
    for key in 1..=4 {
        cache.insert_with_ttl(key, tracker.value(LIMIT / 5), HOUR).unwrap();
    }
    assert_eq!(count_present(&cache, 1..5), 4);
    assert_eq!(cache.stats().evicted, 1);
    gate.open();
}

#[test]
fn a_parked_iterator_holds_nothing_up() {
    let cache = seeded(&Clock::system()).max_memory(LIMIT).build().unwrap();
    fill(&cache, 0..8, MIB);
    let mut parked = cache.iter();
    assert!(parked.next().is_some());
    for round in 0..10_000 {
        cache.insert(round % 8, Claim(MIB)).unwrap();
    }
    cache.settle();
    assert_eq!(cache.stats().lazyfree_pending_bytes, 0);
    assert!(parked.count() >= 7);
}

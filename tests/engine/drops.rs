//! Every value is dropped once, outside the cache's locks, by the time the last handle goes.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use plimsoll::{Cache, Change, Clock};

use crate::support::*;

#[test]
fn the_last_handle_drops_what_is_live_expired_and_waiting() {
    for clock in [Clock::manual(), Clock::system()] {
        let tracker = Tracker::with_capacity(3_000);
        let cache = seeded(&clock).max_entries(500).build().unwrap();
        for n in 0..3_000 {
            let value = tracker.value(if n % 10 == 0 { MIB } else { 10 });
            let ttl = if n % 3 == 0 { MILLISECOND } else { HOUR };
            cache.insert_with_ttl(n % 700, value, ttl).unwrap();
            if n == 2_500 {
                cache.clear();
            }
        }
        let last = cache.clone();
        drop(cache);
        assert!(last.contains_key(&(2_999 % 700)));
        drop(last);
        tracker.assert_each_dropped_once();
    }
}

#[test]
fn nothing_is_stranded_in_a_thread_that_has_gone_idle() {
    let (tracker, gate) = (Tracker::with_capacity(10), Gate::default());
    let cache = seeded(&Clock::manual()).build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..10).for_each(|_| cache.insert(0, tracker.value(10)).unwrap());
            cache.remove(&0);
            gate.pass();
        });
        gate.wait_for_arrival();
        cache.settle();
        gate.open();
        tracker.assert_each_dropped_once();
    });
}

#[test]
fn keys_are_dropped_too() {
    let key = Arc::new(7u64);
    let cache: Cache<Arc<u64>, u64> = Cache::builder().build().unwrap();
    (0..100).for_each(|n| cache.insert(key.clone(), n).unwrap());
    cache.settle();
    assert_eq!(Arc::strong_count(&key), 2);
    drop(cache);
    assert_eq!(Arc::strong_count(&key), 1);
}

#[test]
fn a_value_may_write_to_its_own_shard_while_it_is_dropped() {
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || {
        let (clock, tracker) = (Clock::manual(), Tracker::with_capacity(10_000));
        let cache = seeded(&clock).shards(1).max_memory(8 * MIB).build().unwrap();
        for n in 0..10_000 {
            let bytes = if n % 101 == 0 { [MIB, 16 * MIB][n as usize % 2] } else { KIB };
            let handle = cache.clone();
            let value = tracker.value(bytes).on_drop(move || _ = handle.remove(&(n % 300)));
            _ = cache.insert_with_ttl(n % 300, value, SECOND * (n % 5) as u32);
            match n % 1_000 {
                100 => pass_time(&cache, &clock, SECOND),
                400 => cache.retain(|key, _| key % 2 == 0),
                999 => cache.clear(),
                _ => {}
            }
        }
        cache.settle();
        sender.send(tracker).unwrap();
    });
    let tracker = finished.recv_timeout(PATIENCE).expect("no deadlock");
    tracker.assert_each_dropped_once();
}

#[test]
fn the_last_handle_may_go_on_a_worker() {
    // The big value is sent there at once, and the small one when maintenance next collects.
    for bytes in [MIB, 10] {
        let (tracker, gate) = (Tracker::with_capacity(101), Gate::default());
        let cache = seeded(&Clock::system()).build().unwrap();
        (1..=100).for_each(|key| cache.insert(key, tracker.value(key * KIB)).unwrap());
        let (sender, finished) = mpsc::channel();
        let (last, held) = (cache.clone(), gate.clone());
        let value = tracker.value(bytes).on_drop(move || {
            held.pass();
            drop(last);
            sender.send(()).unwrap();
        });
        cache.insert_with_ttl(0, value, 10 * MILLISECOND).unwrap();
        drop(cache);
        gate.open();

        finished.recv_timeout(PATIENCE).expect("no deadlock");
        assert!(tracker.was_dropped_on_worker(100));
        wait_until("every value is dropped", || tracker.alive() == 0);
        tracker.assert_each_dropped_once();
    }
}

#[test]
fn the_last_handle_returns_although_the_listener_waits_for_its_thread() {
    let (tracker, lock) = (Tracker::with_capacity(2), Arc::new(Mutex::new(())));
    let wanted = lock.clone();
    let cache = seeded(&Clock::system()).on_removal(move |_, _, _| drop(wanted.lock())).build().unwrap();
    let (sender, finished) = mpsc::channel();
    let values = tracker.clone();
    thread::spawn(move || {
        let _held = lock.lock().unwrap();
        (0..2).for_each(|_| cache.insert(0, values.value(10)).unwrap());
        drop(cache);
        sender.send(values.alive()).unwrap();
    });
    assert_eq!(finished.recv_timeout(PATIENCE), Ok(2));
    wait_until("every value is dropped", || tracker.alive() == 0);
    tracker.assert_each_dropped_once();
}

#[test]
fn the_last_handle_waits_past_a_second_for_a_listener_that_makes_progress() {
    let tracker = Tracker::with_capacity(30);
    let listener = |_: &u64, _: &Tracked, _| thread::sleep(50 * MILLISECOND);
    let cache = seeded(&Clock::manual()).shards(1).on_removal(listener).build().unwrap();
    (0..30).for_each(|key| cache.insert(key, tracker.value(10)).unwrap());
    // One batch, so that only the listener's calls show the progress.
    cache.clear();
    drop(cache);
    tracker.assert_each_dropped_once();
}

#[test]
fn the_last_handle_returns_although_a_hook_waits_under_a_lock() {
    let (tracker, gate) = (Tracker::with_capacity(2), Gate::default());
    let held = gate.clone();
    let hook = move |change: Change<'_, u64, Tracked>| {
        if matches!(change, Change::Remove { .. }) {
            held.pass();
        }
    };
    let cache = seeded(&Clock::system()).shards(1).on_change(hook).build().unwrap();
    cache.insert(0, tracker.value(10)).unwrap();
    cache.insert_with_ttl(1, tracker.value(10), MILLISECOND).unwrap();
    gate.wait_for_arrival();
    drop(cache);
    gate.open();
    wait_until("every value is dropped", || tracker.alive() == 0);
}

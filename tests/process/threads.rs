//! The library's threads start on need, sleep when idle and end with the last handle.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use plimsoll::{Cache, Clock};

use crate::support::*;
use crate::{alone, status_field};

const MAINTENANCE: &str = "plimsoll-maint";

fn threads_named(name: &str) -> Vec<PathBuf> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    // A thread may end between the listing and the read.
    let is_named = |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|comm| comm.trim() == name);
    tasks.filter_map(|task| Some(task.ok()?.path())).filter(is_named).collect()
}

#[track_caller]
fn wait_for_threads(maintenance: usize, workers: usize) {
    let what = format!("there are {maintenance} maintenance threads and {workers} workers");
    wait_until(&what, || threads_named(MAINTENANCE).len() == maintenance && threads_named(WORKER).len() == workers);
}

fn cache_with_both_threads() -> Cache<u64, Claim> {
    let cache = seeded(&Clock::system()).build().unwrap();
    cache.insert_with_ttl(0, Claim(MIB), MILLISECOND).unwrap();
    wait_until("the value is freed", || cache.stats().lazyfreed == 1);
    cache
}

#[test]
fn threads_end_with_the_last_handle_and_start_again() {
    let _alone = alone();
    for _ in 0..3 {
        let (first, second) = (cache_with_both_threads(), cache_with_both_threads());
        wait_for_threads(1, 1);
        let last = second.clone();
        drop((first, second));
        wait_for_threads(1, 1);
        drop(last);
        wait_for_threads(0, 0);
    }
}

#[test]
fn threads_end_when_the_last_handle_goes_on_one_of_them() {
    let _alone = alone();
    for bytes in [10, MIB] {
        let tracker = Tracker::with_capacity(1);
        let cache = seeded(&Clock::system()).build().unwrap();
        let last = cache.clone();
        let value = tracker.value(bytes).on_drop(move || drop(last));
        cache.insert_with_ttl(0, value, 50 * MILLISECOND).unwrap();
        drop(cache);
        wait_until("the value expires", || tracker.is_dropped(0));
        wait_for_threads(0, 0);
    }
}

#[test]
fn the_worker_starts_on_first_need_and_a_manual_clock_starts_no_timer() {
    let _alone = alone();
    let cache = seeded(&Clock::manual()).max_entries(100).build().unwrap();
    (0..1_000).for_each(|key| cache.insert_with_ttl(key, Claim(10), HOUR).unwrap());
    cache.settle();
    wait_for_threads(0, 0);
    cache.insert(0, Claim(MIB)).unwrap();
    cache.remove(&0);
    cache.settle();
    wait_for_threads(0, 1);
}

#[test]
fn an_idle_worker_is_never_woken() {
    let _alone = alone();
    let _cache = cache_with_both_threads();
    wait_for_threads(1, 1);
    let task = &threads_named(WORKER)[0];
    let switches = || {
        ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"]
            .map(|field| status_field(&task.join("status"), field))
    };
    wait_until("the worker sleeps through half a second", || {
        let before = switches();
        thread::sleep(SECOND / 2);
        switches() == before
    });
}

#[test]
fn a_thousand_caches_share_one_worker() {
    let _alone = alone();
    let _caches: Vec<_> = (0..1_000)
        .map(|_| {
            let cache = seeded(&Clock::system()).max_entries(100).build().unwrap();
            (0..2).for_each(|_| cache.insert(0, "value".to_owned()).unwrap());
            cache
        })
        .collect();
    wait_for_threads(1, 1);
}

#[test]
fn another_worker_starts_only_while_one_is_stuck() {
    let _alone = alone();
    let tracker = Tracker::with_capacity(10);
    let caches = [(); 3].map(|()| seeded(&Clock::manual()).build().unwrap());
    let gates = [0, 1].map(|stuck| stall_worker(&caches[stuck], &tracker, MIB));
    caches[2].insert(0, tracker.value(MIB)).unwrap();
    caches[2].remove(&0);
    wait_until("the third cache's value is dropped", || tracker.is_dropped(2));
    wait_for_threads(0, 3);
    gates.iter().for_each(Gate::open);
    // Under traffic, so that no worker is idle for long.
    let steady = seeded(&Clock::manual()).build().unwrap();
    wait_until("one worker is left", || steady.insert(0, Claim(MIB)).is_ok() && threads_named(WORKER).len() == 1);
}

#[test]
fn a_listener_that_is_slow_but_never_stuck_gets_a_worker_to_itself() {
    let _alone = alone();
    let caller = Arc::new(Mutex::new([None; 2]));
    let caches = [MILLISECOND, Duration::ZERO].map(|delay| {
        let caller = caller.clone();
        let listener = move |_: &u64, _: &Claim, _| {
            thread::sleep(delay);
            caller.lock().unwrap()[usize::from(delay.is_zero())] = Some(thread::current().id());
        };
        seeded(&Clock::manual()).max_memory(8 * MIB).on_removal(listener).build().unwrap()
    });
    let mut rounds_apart = 0;
    wait_until("the listeners run on two threads", || {
        (0..10).for_each(|_| caches.iter().for_each(|cache| _ = cache.try_insert(0, Claim(100 * KIB))));
        let [slow, quick] = *caller.lock().unwrap();
        rounds_apart += u32::from(slow.is_some() && quick.is_some() && slow != quick);
        rounds_apart == 10
    });
}

#[test]
fn a_listener_that_writes_to_another_cache_does_not_keep_that_caches_worker() {
    let _alone = alone();
    let second = seeded(&Clock::manual()).max_memory(MIB).build().unwrap();
    let (handle, tracker) = (second.clone(), Tracker::with_capacity(21));
    let listener = move |_: &u64, _: &Claim, _| {
        // Up to the bound, and one more, in less time than a standby takes to step in.
        (0..20).find(|_| handle.try_insert(0, tracker.value(256 * KIB)).is_err());
        _ = handle.insert(0, tracker.value(256 * KIB));
    };
    let first = seeded(&Clock::manual()).on_removal(listener).build().unwrap();
    (0..2).for_each(|_| first.insert(0, Claim(MIB)).unwrap());
    first.settle();
    assert!(second.contains_key(&0));
}

//! What one thread or cache feels of another that is parked, slow or idle.

use std::pin::pin;
use std::sync::{Arc, Barrier, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use plimsoll::{Budget, Cache, CacheBuilder, InsertOptions, Op};

use crate::calls::Calls;
use crate::report::{MIB, table, verdict};

type Blobs = Cache<u64, Vec<u8>>;

const LIMIT: u64 = 32 * MIB;
const VALUE: usize = 100_000;

/// Far above a time slice on a busy machine, and far below the second that a wait lasts.
const NO_WAIT: f64 = 0.1;

fn blobs(builder: CacheBuilder<u64, Vec<u8>>) -> Blobs {
    builder.build().expect("valid settings")
}

fn limited() -> CacheBuilder<u64, Vec<u8>> {
    Cache::builder().max_memory(LIMIT)
}

fn time_insert(calls: &mut Calls, cache: &Blobs, key: u64) {
    let value = vec![1; VALUE];
    calls.time(|| cache.insert(key, value).is_ok());
}

/// Repeats `step` here while `disturb` runs on another thread.
fn during(disturb: impl FnOnce() + Send, mut step: impl FnMut(u64, &mut Calls)) -> Calls {
    let mut calls = Calls::default();
    thread::scope(|scope| {
        let disturbing = scope.spawn(disturb);
        (1..).take_while(|_| !disturbing.is_finished()).for_each(|count| step(count, &mut calls));
    });
    calls
}

fn for_seconds(seconds: u64, mut step: impl FnMut(u64)) {
    let start = Instant::now();
    (0..).take_while(|_| start.elapsed().as_secs() < seconds).for_each(&mut step);
}

fn parked_reader() -> Calls {
    let (cache, is_inside) = (blobs(limited()), Barrier::new(2));
    cache.insert(0, vec![1; VALUE]).expect("the insert is admitted");
    let park = || _ = cache.read(&0, |_| (is_inside.wait(), thread::sleep(Duration::from_secs(2))));
    during(park, |key, calls| {
        if key == 1 {
            is_inside.wait();
            cache.remove(&0);
        }
        time_insert(calls, &cache, key);
    })
}

/// The calls of both threads.
fn compute_against(rival: fn(&Blobs)) -> Calls {
    let (cache, mut rivals) = (blobs(limited()), Calls::default());
    let computes = during(
        || for_seconds(2, |_| rivals.time(|| (rival(&cache), true).1)),
        |key, calls| {
            time_insert(calls, &cache, key);
            let put = Op::Put(vec![1; VALUE], InsertOptions::default());
            calls.time(|| cache.compute(0, |_| (put, ())).is_ok());
        },
    );
    [computes, rivals].into_iter().sum()
}

fn listener_of_another_cache(delay: Duration, pauses: u64) -> Calls {
    let budget = Budget::builder().max_memory(LIMIT).build().expect("valid settings");
    let left = std::sync::Mutex::new(0..pauses);
    let listener = move |_: &u64, _: &Vec<u8>, _| {
        if left.lock().expect("it does not panic").next().is_some() {
            thread::sleep(delay);
        }
    };
    let (slow, other) =
        (blobs(Cache::builder().budget(&budget).on_removal(listener)), blobs(Cache::builder().budget(&budget)));
    let write_slow = |key| {
        if slow.insert(key, vec![1; VALUE]).is_err() {
            thread::sleep(Duration::from_millis(1));
        }
    };
    during(|| for_seconds(4, write_slow), |key, calls| time_insert(calls, &other, key))
}

fn lock_of_another_cache() -> Calls {
    let budget = Budget::builder().max_memory(LIMIT).build().expect("valid settings");
    let [locked, other] = [(); 2].map(|()| blobs(Cache::builder().budget(&budget)));
    (0..200).for_each(|key| locked.insert(key, vec![1; VALUE]).expect("the insert is admitted"));
    let hold = || _ = locked.compute(0, |_| (Op::Keep, thread::sleep(Duration::from_secs(2))));
    during(hold, |key, calls| time_insert(calls, &other, key))
}

/// Each poll counts as a call.
fn polls_while_frees_are_stalled() -> Calls {
    let (lock, mut polls) = (Arc::new(RwLock::new(())), Calls::default());
    let wanted = lock.clone();
    let cache = blobs(limited().on_removal(move |_, _, _| drop(wanted.read())));
    let _stall = lock.write();
    for key in 0..2 * LIMIT / VALUE as u64 {
        let mut load = pin!(cache.get_or_insert_with_async(&key, || async { vec![1; VALUE] }));
        pollster::block_on(std::future::poll_fn(|context| {
            let mut poll = std::task::Poll::Pending;
            polls.time(|| (poll = load.as_mut().poll(context), true).1);
            poll
        }));
    }
    polls
}

type Case = (&'static str, fn() -> Calls);

pub fn run() {
    table(
        "Calls with 100 kB values in a full 32 MiB",
        &["While", "Calls", "p99, µs", "Worst, ms", "Refused", "Target"],
    );
    let cases: [Case; 8] = [
        ("Another thread only sleeps", || {
            let cache = blobs(limited());
            during(|| thread::sleep(Duration::from_secs(2)), |key, calls| time_insert(calls, &cache, key))
        }),
        ("A reader is parked", parked_reader),
        ("`compute` meets `take`", || compute_against(|cache| drop(cache.take(&0)))),
        ("`compute` meets `retain`", || compute_against(|cache| cache.retain(|&key, _| key != 0))),
        ("Another cache's listener sleeps for 4 s", || listener_of_another_cache(Duration::from_secs(4), 1)),
        ("It takes 2 ms each time", || listener_of_another_cache(Duration::from_millis(2), 2000)),
        ("Another cache's lock is held", lock_of_another_cache),
        ("An async load awaits stalled frees: its polls", polls_while_frees_are_stalled),
    ];
    for (name, case) in cases {
        let mut calls = case();
        let target = verdict("under 100 ms, and none", calls.worst() < NO_WAIT && calls.refused == 0);
        let (p99, worst) = (calls.p99() * 1e6, calls.worst() * 1e3);
        println!("| {name} | {} | {p99:.0} | {worst:.1} | {} | {target} |", calls.count(), calls.refused);
    }
}

pub fn idle_caches() {
    const WATCH: Duration = Duration::from_secs(5);
    table(
        "1,000 small caches, idle after one overwrite in each",
        &["Entries", "Our threads", "Share of a core", "Target"],
    );
    for (name, ttl) in [("Lasting", None), ("With a TTL of an hour", Some(Duration::from_secs(3600)))] {
        let options = ttl.map_or(InsertOptions::default(), |ttl| InsertOptions::default().ttl(ttl));
        let caches: Vec<Cache<u64, String>> = (0..1000).map(|_| Cache::with_max_entries(100)).collect();
        for cache in caches.iter().flat_map(|cache| [cache, cache]) {
            cache.insert_with_options(0, "value".to_owned(), options).expect("the insert is admitted");
        }
        thread::sleep(Duration::from_secs(2));
        let start = ProcessTime::now();
        thread::sleep(WATCH);
        let share = start.elapsed().as_secs_f64() / WATCH.as_secs_f64();
        let threads =
            std::fs::read_dir("/proc/self/task").map_or("unknown".to_owned(), |tasks| (tasks.count() - 1).to_string());
        println!("| {name} | {threads} | {:.2}% | {} |", share * 100.0, verdict("under 1%", share < 0.01));
    }
}

//! A million keys that expire at the same moment, under the system clock.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use plimsoll::{Cache, InsertOptions};

use crate::report::{table, verdict};
use crate::resident::resident_mib;

const EXPIRING: u64 = 1_000_000;
const LASTING: u64 = 100_000;
const VALUE_BYTES: usize = 200;
/// Time to insert the expiring keys, and then to watch the cache before their deadline.
const LEAD: Duration = Duration::from_secs(5);
const QUIET_SPELL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

type BytesCache = Cache<u64, Vec<u8>>;

fn new_cache() -> BytesCache {
    Cache::builder().max_memory(1 << 30).build().expect("valid settings")
}

/// Adds the expiring keys, and returns their deadline.
fn add_expiring(cache: &BytesCache) -> Instant {
    let (deadline, wall_deadline) = (Instant::now() + LEAD, SystemTime::now() + LEAD);
    for key in LASTING..LASTING + EXPIRING {
        let options = InsertOptions::default().expires_at(wall_deadline);
        cache.insert_with_options(key, vec![1; VALUE_BYTES], options).expect("the insert is admitted");
    }
    assert!(Instant::now() + QUIET_SPELL < deadline, "the machine is too busy to fill in time");
    deadline
}

fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}

/// The times of single calls.
struct Latencies {
    reads: Vec<Duration>,
    writes: Vec<Duration>,
}

/// Reads and overwrites the lasting keys, three to one, until `done`.
fn call_until(cache: &BytesCache, done: impl Fn() -> bool) -> Latencies {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    // A stride coprime to the number of keys visits them all, out of allocation order.
    let mut keys = (0..).map(|call| call * 7919 % LASTING);
    loop {
        for (call, key) in keys.by_ref().take(4096).enumerate() {
            if call % 4 == 0 {
                let value = vec![1; VALUE_BYTES];
                let start = Instant::now();
                cache.insert(key, value).expect("the insert is admitted");
                writes.push(start.elapsed());
            } else {
                let start = Instant::now();
                black_box(cache.read(&key, Vec::len));
                reads.push(start.elapsed());
            }
        }
        if done() {
            return Latencies { reads, writes };
        }
    }
}

/// The median, the 99th, 99.9th and 99.99th percentiles, and the worst, in microseconds.
fn percentiles(mut times: Vec<Duration>) -> [f64; 5] {
    times.sort_unstable();
    [0.5, 0.99, 0.999, 0.9999, 1.0].map(|share| times[((times.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e6)
}

fn print_latencies(call: &str, before: Vec<Duration>, during: Vec<Duration>) {
    let (before, during) = (percentiles(before), percentiles(during));
    let cells = |times: [f64; 5]| times.map(|time| format!("{time:.2}")).join(" | ");
    let level = verdict("p99 at most doubles", during[1] <= 2.0 * before[1]);
    println!("| {call}, before | {} | |", cells(before));
    println!("| {call}, during | {} | {level} |", cells(during));
}

pub fn latency() {
    let cache = new_cache();
    for key in 0..LASTING {
        cache.insert(key, vec![1; VALUE_BYTES]).expect("the insert is admitted");
    }
    let deadline = add_expiring(&cache);

    sleep_until(deadline - QUIET_SPELL);
    let before = call_until(&cache, || Instant::now() >= deadline);
    let during = call_until(&cache, || cache.len() as u64 == LASTING || deadline.elapsed() > PATIENCE);
    let (took, expired) = (deadline.elapsed(), cache.stats().expired);

    table(
        "One caller's microseconds for a call while a million other keys expire together",
        &["Call", "p50", "p99", "p99.9", "p99.99", "Worst", "Target"],
    );
    print_latencies("Read", before.reads, during.reads);
    print_latencies("Overwrite", before.writes, during.writes);
    println!("\n{expired} of {EXPIRING} keys were removed in {took:.2?}.");
}

pub fn resident_memory() {
    const WATCH_SECONDS: [u64; 5] = [1, 2, 5, 10, 15];

    let empty = resident_mib();
    let cache = new_cache();
    let deadline = add_expiring(&cache);
    let full = resident_mib();

    table(
        "Resident memory after a million keys expire, with no calls to the cache",
        &["When", "MiB", "Returned", "Target"],
    );
    println!("| Before filling | {empty:.1} | | |");
    println!("| Full | {full:.1} | | |");
    for seconds in WATCH_SECONDS {
        sleep_until(deadline + Duration::from_secs(seconds));
        let resident = resident_mib();
        let returned = 100.0 * (full - resident) / (full - empty);
        let target = if WATCH_SECONDS.last() == Some(&seconds) {
            verdict("at least 90%", returned >= 90.0)
        } else {
            String::new()
        };
        println!("| {seconds} s after the deadline | {resident:.1} | {returned:.0}% | {target} |");
    }
    println!("\n{} of {EXPIRING} keys were removed.", cache.stats().expired);
}

//! Writers among far more threads than there are cores.

use std::hint::black_box;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use plimsoll::Cache;
use rand::prelude::*;

use crate::calls::Calls;
use crate::report::{MIB, median, table, verdict};

type Blobs = Cache<u64, Vec<u8>>;

const LIMIT: u64 = 64 * MIB;
const ROUND: Duration = Duration::from_secs(3);

fn blobs() -> Blobs {
    Cache::builder().max_memory(LIMIT).build().expect("valid settings")
}

/// Has each thread repeat `step` for a round, with a generator of its own, and gathers their calls.
fn for_a_round(threads: u64, step: impl Fn(u64, &mut SmallRng, &mut Calls) + Sync) -> Calls {
    // A barrier would let them go one by one, each behind all that are busy already, which takes seconds.
    let (start, is_over) = (RwLock::new(()), AtomicBool::new(false));
    let held = start.write();
    let run = |number| {
        let (mut rng, mut calls) = (SmallRng::seed_from_u64(number), Calls::default());
        drop(start.read());
        while !is_over.load(Relaxed) {
            step(number, &mut rng, &mut calls);
        }
        calls
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|number| scope.spawn(move || run(number))).collect();
        drop(held);
        thread::sleep(ROUND);
        is_over.store(true, Relaxed);
        running.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    })
}

pub fn busy_readers() {
    const WRITERS: u64 = 4;
    const KEYS: u64 = 10_000;
    const ROUNDS: usize = 11;
    table(
        "Four writers of 20 kB values in a full 64 MiB cache, among busy readers",
        &["Readers", "Inserts a second", "÷ those with the readers elsewhere", "p99, µs", "Refused", "Target"],
    );
    let value = || vec![1; 20_000];
    for readers in [12, 124] {
        let round = |is_shared: bool| {
            let (written, other) = (blobs(), blobs());
            (0..KEYS).for_each(|key| [&written, &other].into_iter().for_each(|cache| _ = cache.insert(key, value())));
            let read = if is_shared { &written } else { &other };
            let start = Instant::now();
            let calls = for_a_round(WRITERS + readers, |number, rng, calls| {
                let key = rng.random_range(0..KEYS);
                if number < WRITERS {
                    let value = value();
                    calls.time(|| written.insert(key, value).is_ok());
                } else {
                    black_box(read.read(&key, |value| value[0]));
                }
            });
            (calls.count() as f64 / start.elapsed().as_secs_f64(), calls)
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| (round(true), round(false).0)).collect();
        let rate = median(rounds.iter().map(|((rate, _), _)| *rate));
        let ratio = median(rounds.iter().map(|((shared, _), apart)| shared / apart));
        let mut calls: Calls = rounds.into_iter().map(|((_, calls), _)| calls).sum();
        let target = verdict("at least 0.5, and none", ratio >= 0.5 && calls.refused == 0);
        println!("| {readers} | {rate:.0} | {ratio:.2} | {:.0} | {} | {target} |", calls.p99() * 1e6, calls.refused);
    }
}

pub fn big_writers() {
    table(
        "Writers of 1 to 10 MB values in a 64 MiB cache",
        &["Threads", "Inserts", "p99, ms", "Worst, ms", "Refused", "Target"],
    );
    for threads in [2, 64, 256] {
        let cache = blobs();
        let mut calls = for_a_round(threads, |_, rng, calls| {
            let (key, value) = (rng.random_range(0..1000), vec![1; rng.random_range(1_000_000..10_000_000)]);
            calls.time(|| cache.insert(key, value).is_ok());
        });
        let (p99, worst, target) = (calls.p99() * 1e3, calls.worst() * 1e3, verdict("none", calls.refused == 0));
        println!("| {threads} | {} | {p99:.1} | {worst:.1} | {} | {target} |", calls.count(), calls.refused);
    }
}

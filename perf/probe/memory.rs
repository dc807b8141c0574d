//! The cache's limits against the allocator's own count.

use std::thread;
use std::time::{Duration, Instant};

use plimsoll::Cache;
use tikv_jemalloc_ctl::{epoch, stats};

use crate::harness::adapters::sized_builder;
use crate::harness::on_pinned_threads;
use crate::report::{MIB, highest, lowest, median, table, verdict};

const LIMIT: u64 = 128 * MIB;
const SAMPLE_INTERVAL: Duration = Duration::from_micros(500);

/// jemalloc's `stats.allocated`, for the whole process.
fn allocated() -> u64 {
    epoch::advance().expect("jemalloc refreshes its statistics");
    stats::allocated::read().expect("jemalloc keeps statistics") as u64
}

fn share_of_limit(bytes: u64) -> f64 {
    bytes as f64 / LIMIT as f64
}

/// Inserts new keys at full speed while `more(inserts by this writer)` holds, and meanwhile calls
/// `sample` on this thread. Refusals are left to the cache's statistics.
fn write_while_sampling(
    cache: &Cache<u64, Vec<u8>>,
    writers: u64,
    value_bytes: usize,
    more: impl Fn(u64) -> bool + Sync,
    mut sample: impl FnMut(),
) {
    let write = |writer| {
        for count in (0..).take_while(|&count| more(count)) {
            let _ = cache.insert(count * writers + writer, vec![1; value_bytes]);
        }
    };
    thread::scope(|scope| {
        let writing = scope.spawn(|| on_pinned_threads("caller", 0..writers, write));
        while !writing.is_finished() {
            sample();
            thread::sleep(SAMPLE_INTERVAL);
        }
    });
}

pub fn peak() {
    table(
        "Peak of jemalloc's `allocated` ÷ a 128 MiB `max_memory`",
        &["Writers", "Value bytes", "Entries", "Peak ÷ limit", "Rejected", "Target"],
    );
    for writers in [2, 8] {
        for value_bytes in [32, 100, 4200] {
            let cache = Cache::builder().max_memory(LIMIT).build().expect("valid settings");
            // The values alone come to twice the limit, and to twenty times if they are large.
            let inserts = (2 * LIMIT / value_bytes as u64).max(640_000);
            let mut peak = 0;
            write_while_sampling(
                &cache,
                writers,
                value_bytes,
                |count| count < inserts / writers,
                || peak = peak.max(allocated()),
            );
            let (ratio, stats) = (share_of_limit(peak), cache.stats());
            let met = (0.90..=1.04).contains(&ratio) && stats.rejected == 0;
            println!(
                "| {writers} | {value_bytes} | {} | {ratio:.3} | {} | {} |",
                stats.entries,
                stats.rejected,
                verdict("0.90 to 1.04, none rejected", met),
            );
        }
    }
}

pub fn weigher() {
    const VALUE_BYTES: usize = 4000;
    const GRACE: Duration = Duration::from_secs(1);
    const RUN: Duration = Duration::from_secs(4);

    let cache = Cache::builder_with_weigher(|_: &u64, value: &Vec<u8>| value.len() as u64 / 40)
        .max_process_memory(LIMIT)
        .build()
        .expect("valid settings");
    let (mut early, mut late, mut held) = (Vec::new(), Vec::new(), Vec::new());
    let start = Instant::now();
    let sample = || {
        if start.elapsed() < GRACE {
            early.push(share_of_limit(allocated()));
        } else {
            late.push(share_of_limit(allocated()));
            held.push(share_of_limit((cache.len() * VALUE_BYTES) as u64));
        }
    };
    write_while_sampling(&cache, 2, VALUE_BYTES, |_| start.elapsed() < RUN, sample);

    table(
        "Two writers and a weigher that reports 1/40, under a 128 MiB `max_process_memory`",
        &["Figure", "Measured", "Target"],
    );
    let (top, middle, least_held) = (highest(late.clone()), median(late.clone()), lowest(held));
    println!("| `allocated` ÷ limit in the first second, highest | {:.3} | |", highest(early));
    println!("| afterwards, highest | {top:.3} | {} |", verdict("at most 1.03", top <= 1.03));
    let close = verdict("0.97 to 1.03", (0.97..=1.03).contains(&middle));
    println!("| afterwards, median | {middle:.3} | {close} |");
    println!("| afterwards, lowest | {:.3} | |", lowest(late));
    let full = verdict("at least 0.75", least_held >= 0.75);
    println!("| Bytes of values held ÷ limit afterwards, lowest | {least_held:.3} | {full} |");
    let stats = cache.stats();
    println!("| Evicted | {} | |", stats.evicted);
    println!("| Rejected | {} | |", stats.rejected);
}

pub fn entry_size() {
    table(
        "Bytes for each `u64` pair, after inserting three times the capacity",
        &["Entries", "By jemalloc", "By `used_memory`", "Target"],
    );
    // Sizes between powers of two as well, since a table is emptiest just after it grows.
    for capacity in [10_000, 30_000, 100_000, 200_000, 350_000, 500_000, 1_000_000, 2_500_000] {
        let before = allocated();
        let cache = sized_builder::<u64, u64>(capacity).build().expect("valid settings");
        // jemalloc counts a thread's cache of freed blocks as allocated until the thread ends.
        on_pinned_threads("caller", [()], |()| {
            for key in 0..3 * capacity {
                cache.insert(key, key).expect("the insert is admitted");
            }
            cache.settle();
        });
        let (grown, stats) = (allocated() as f64 - before as f64, cache.stats());
        let bytes = grown / stats.entries as f64;
        println!(
            "| {} | {bytes:.1} | {:.1} | {} |",
            stats.entries,
            stats.used_memory as f64 / stats.entries as f64,
            verdict("at most 56", bytes <= 56.0),
        );
        // Likewise, so that what this cache frees is not still counted in the next `before`.
        on_pinned_threads("caller", [cache], drop);
    }
}

//! The memory limit, judged by the allocator and the kernel instead of the cache's own ledger.

use std::thread;

use plimsoll::{Cache, Clock, Policy};

use crate::support::*;
use crate::{allocated, alone};

/// What jemalloc counts for each thread beyond what the thread holds: mostly its cache.
const PER_THREAD: u64 = MIB / 2;

#[test]
fn eight_writers_stay_within_the_limit_while_twenty_times_as_much_passes() {
    let _alone = alone();
    for size in [1_000, 4_200, 300_000] {
        let before = allocated();
        let cache: Cache<u64, Vec<u8>> = Cache::builder().max_memory(LIMIT).build().unwrap();
        let mut peak = 0;
        thread::scope(|scope| {
            let write = |writer| {
                for n in 0..20 * LIMIT / 8 / size {
                    cache.insert(n * 8 + writer, Vec::with_capacity(size as usize)).unwrap();
                }
            };
            let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
            while !writers.iter().all(|writer| writer.is_finished()) {
                // jemalloc adds up its arenas one by one, so a single reading can count memory
                // twice as it moves between them.
                let reading = allocated().min(allocated()).min(allocated());
                peak = peak.max(reading.saturating_sub(before));
                thread::sleep(MILLISECOND);
            }
        });
        let ceiling = backlog_ceiling(LIMIT, size) + 8 * (PER_THREAD + size);
        assert!((LIMIT * 9 / 10..=ceiling).contains(&peak), "{size}-byte values: {peak}");
    }
}

#[test]
fn memory_levels_off_while_ten_million_keys_with_a_ttl_pass_through() {
    let _alone = alone();
    let before = allocated();
    let builder = Cache::builder().policy(Policy::VolatileLru);
    let cache: Cache<u64, u64> = builder.max_memory(LIMIT).build().unwrap();
    for key in 0..10_000_000 {
        cache.insert_with_ttl(key, key, HOUR).unwrap();
        if key >= 2_000_000 && key % 500_000 == 0 {
            let held = allocated() - before;
            let level = LIMIT * 9 / 10..=backlog_ceiling(LIMIT, 0) + 2 * PER_THREAD;
            assert!(level.contains(&held), "{held} after {key} keys");
        }
    }
}

#[test]
fn dropped_caches_give_everything_back() {
    let _alone = alone();
    let before = allocated();
    for _ in 0..300 {
        let cache = seeded(&Clock::system()).shards(16).max_entries(500).build().unwrap();
        for key in 0..1_000 {
            let size = if key % 100 == 0 { 100_000 } else { 100 };
            cache.insert_with_ttl(key, Vec::<u8>::with_capacity(size), HOUR).unwrap();
        }
    }
    wait_until("the memory is back", || allocated() <= before + 2 * PER_THREAD);
}

#[test]
#[cfg(target_os = "linux")]
fn expired_memory_goes_back_to_the_system_with_no_traffic() {
    let _alone = alone();
    let resident = || crate::status_field("/proc/self/status".as_ref(), "VmRSS:") * KIB;
    let cache = seeded(&Clock::system()).build().unwrap();
    let keys = 4 * LIMIT / 4_096;
    (0..keys).for_each(|key| cache.insert(key, vec![1u8; 4_096]).unwrap());
    let full = resident();
    (0..keys).for_each(|key| assert!(cache.expire(&key, 100 * MILLISECOND)));
    wait_until("the pages are returned", || resident() <= full - 4 * LIMIT * 9 / 10);
}

#[test]
fn a_parked_reader_lets_ten_times_the_limit_pass_within_a_twentieth_of_it() {
    let _alone = alone();
    // With the smallest values the table is a large part, and each `clear` retires a whole one.
    for (size, clears) in [(20_000, false), (100, true)] {
        let (before, gate) = (allocated(), Gate::default());
        let cache: Cache<u64, Vec<u8>> = Cache::builder().max_memory(LIMIT).build().unwrap();
        cache.insert(0, vec![7; 20_000]).unwrap();
        thread::scope(|scope| {
            let reader = scope.spawn(|| cache.read(&0, |value| (gate.pass(), value.iter().all(|&byte| byte == 7)).1));
            gate.wait_for_arrival();
            cache.remove(&0);
            let (inserts, mut peak) = (10 * LIMIT / size, 0);
            let outcome = (1..=inserts).try_for_each(|key| {
                if key % (inserts / 200) == 0 {
                    peak = peak.max(allocated().min(allocated()).saturating_sub(before));
                }
                if clears && key % (inserts / 10) == 0 {
                    cache.clear();
                }
                cache.insert(key, vec![1; size as usize])
            });
            gate.open();
            assert_eq!((outcome, reader.join().unwrap()), (Ok(()), Some(true)));
            assert!((LIMIT * 9 / 10..=LIMIT * 105 / 100).contains(&peak), "{size}-byte values: {peak}");
        });
    }
}

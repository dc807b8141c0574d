//! Exempt buffers that come and go while the process is being measured.

use std::hint::black_box;
use std::thread;
use std::time::Instant;

use plimsoll::{Cache, CacheBuilder, Clock, ExemptMemory};

use crate::support::*;
use crate::{allocated, in_a_new_process, resident};

type Buffers = Cache<u64, Vec<u8>>;

fn written(bytes: usize) -> Vec<u8> {
    vec![1; bytes]
}

fn filled(builder: CacheBuilder<u64, Vec<u8>>, bytes: u64) -> Buffers {
    let cache = builder.build().unwrap();
    (0..bytes / 4096).for_each(|key| cache.insert(key, vec![1; 4096]).unwrap());
    cache
}

/// jemalloc may return a run of 8 MiB at once, so this is less.
const BUFFER: u64 = 5 * MIB;

fn use_exempt(buffer: fn(usize) -> Vec<u8>) {
    let mut exempt = ExemptMemory::default();
    exempt.set(BUFFER);
    drop(black_box(buffer(BUFFER as usize)));
}

/// Leaves many runs of free pages, which are slow to return, between the buffers that it gives.
fn scatter_free_pages() -> Vec<Vec<u8>> {
    let mut exempt = ExemptMemory::default();
    exempt.set(2 * LIMIT);
    let buffers = black_box((0..2000).map(|_| vec![1_u8; 56 << 10]).collect::<Vec<_>>());
    buffers.into_iter().step_by(100).collect()
}

/// Holds a buffer a quarter of the time, while `measure` runs on a new thread. That has a later arena, and arenas are
/// purged in order, so buffers are freed behind the purge.
fn churn_during(buffer: fn(usize) -> Vec<u8>, measure: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let measurer = scope.spawn(measure);
        while !measurer.is_finished() {
            let started = Instant::now();
            use_exempt(buffer);
            let resume = Instant::now() + 3 * started.elapsed();
            while Instant::now() < resume {}
        }
    });
}

fn assert_slow_readings_evict_nothing(cache: &Buffers) {
    churn_during(written, || {
        for _ in 0..20 {
            let _between = scatter_free_pages();
            // Writers measure, and act on one reading.
            (0..1000).for_each(|_| cache.insert(0, written(4096)).unwrap());
        }
    });
    assert_eq!(cache.stats().evicted, 0);
}

// In these three, the entries fit with the allocator's overhead, and would not with one buffer more.
#[test]
fn they_evict_nothing_under_the_resident_limit() {
    in_a_new_process(|| {
        assert_slow_readings_evict_nothing(&filled(
            seeded(&Clock::manual()).max_resident_memory(resident() + LIMIT),
            52 * MIB,
        ));
    });
}

#[test]
fn they_empty_no_sparse_slabs() {
    in_a_new_process(|| {
        let cache = seeded(&Clock::manual()).max_resident_memory(resident() + LIMIT).build().unwrap();
        let keys = 0..49 * MIB / 1024;
        keys.clone().for_each(|key| cache.insert(key, written(1024)).unwrap());
        keys.filter(|key| key % 4 != 0).for_each(|key| _ = cache.remove(&key));
        cache.settle();
        assert_slow_readings_evict_nothing(&cache);
    });
}

#[test]
fn they_evict_nothing_under_the_process_limit() {
    in_a_new_process(|| {
        let cache = filled(seeded(&Clock::manual()).max_process_memory(allocated() + LIMIT), 60 * MIB);
        churn_during(Vec::with_capacity, || (0..2000).for_each(|_| cache.settle()));
        assert_eq!(cache.stats().evicted, 0);
    });
}

#[test]
fn they_do_not_hide_memory_that_is_not_exempt() {
    in_a_new_process(|| {
        let cache = filled(seeded(&Clock::manual()).max_resident_memory(resident() + LIMIT), 52 * MIB);
        let _ballast = black_box(vec![1_u8; LIMIT as usize * 3 / 4]);
        churn_during(written, || {
            wait_until("the cache shrinks", || {
                cache.settle();
                cache.stats().used_memory < LIMIT / 3
            });
        });
    });
}

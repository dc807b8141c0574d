//! Memory that is free, and that jemalloc would keep: in the caches of idle threads, and in dirty pages.

use std::sync::{Barrier, Mutex};
use std::thread;

use plimsoll::{Cache, Clock};
use rand::prelude::*;

use crate::support::*;
use crate::{allocated, in_a_new_process};

const THREADS: usize = 256;

/// Has each of a pool's threads write a burst of mixed sizes, and runs `check` while they all idle.
fn after_bursts(cache: &Cache<u64, Vec<u8>>, check: impl FnOnce()) {
    let (turn, written, checked) = (Mutex::new(()), Barrier::new(THREADS + 1), Barrier::new(THREADS + 1));
    let outcome = thread::scope(|scope| {
        let burst = |seed| {
            let (turn, mut rng) = (turn.lock(), SmallRng::seed_from_u64(seed));
            let mut size = || 2_f64.powf(rng.random_range(6.0..15.0)) as usize;
            (0..200).for_each(|key| _ = cache.insert(seed << 32 | key, vec![1; size()]));
            drop(turn);
            written.wait();
            checked.wait();
        };
        (0..THREADS as u64).for_each(|seed| _ = scope.spawn(move || burst(seed)));
        written.wait();
        cache.settle();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        checked.wait();
        outcome
    });
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[test]
fn a_pools_thread_caches_do_not_crowd_entries_out_of_the_process_limit() {
    in_a_new_process(|| {
        let limit = allocated() + LIMIT;
        let cache = seeded(&Clock::manual()).max_process_memory(limit).build().unwrap();
        after_bursts(&cache, || {
            let stats = cache.stats();
            assert!(stats.rejected == 0 && stats.used_memory > LIMIT / 2 && allocated() <= limit + MIB, "{stats:?}");
        });
    });
}

#[test]
fn a_pools_thread_caches_stay_small_under_max_memory_alone() {
    in_a_new_process(|| {
        let cache = seeded(&Clock::manual()).max_memory(LIMIT).build().unwrap();
        // The threads' share is a megabyte each for 16 of them, or for four on each core.
        let share = (4 * thread::available_parallelism().unwrap().get() as u64).max(16) * MIB;
        after_bursts(&cache, || assert!(cache.stats().process.thread_caches < share * 4 / 3, "{:?}", cache.stats()));
    });
}

#[test]
fn dirty_pages_go_back_though_the_cache_has_not_shrunk() {
    in_a_new_process(|| {
        let cache = seeded(&Clock::system()).build().unwrap();
        cache.insert(0, vec![1_u8]).unwrap();
        drop(std::hint::black_box((0..1000).map(|_| vec![1_u8; 60 << 10]).collect::<Vec<_>>()));
        cache.settle();
        assert!(cache.stats().process.dirty > 40 * MIB);
        wait_until("the pages are back", || cache.stats().process.dirty < 20 * MIB);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_purge_that_meets_another_returns_only_when_the_pages_are_back() {
    in_a_new_process(|| {
        let (cache, start) = (seeded::<u64>(&Clock::manual()).build().unwrap(), Barrier::new(2));
        let purge = || {
            start.wait();
            cache.release_memory();
            crate::resident()
        };
        for _ in 0..3 {
            // Older versions of jemalloc return a run of 8 MiB at once, so a few buffers stay between the rest.
            let buffers = std::hint::black_box((0..4000).map(|_| vec![1_u8; 60 << 10]).collect::<Vec<_>>());
            let _kept: Vec<_> = buffers.into_iter().step_by(50).collect();
            assert!(crate::resident() > 128 * MIB);
            let seen =
                std::thread::scope(|scope| [scope.spawn(purge), scope.spawn(purge)].map(|it| it.join().unwrap()));
            assert!(seen.iter().all(|&resident| resident < 32 * MIB), "{seen:?}");
        }
    });
}

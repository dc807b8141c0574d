//! Far more threads than cores. They would starve the other tests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use plimsoll::Cache;
use rand::prelude::*;

use crate::alone;
use crate::support::*;

fn in_threads(count: u64, run: impl Fn(u64) + Sync) {
    thread::scope(|scope| {
        (0..count).for_each(|number| {
            _ = scope.spawn({
                let run = &run;
                move || run(number)
            })
        })
    });
}

#[test]
fn busy_readers_cause_no_refusal() {
    let _alone = alone();
    let cache = Cache::builder().max_memory(8 * MIB).build().unwrap();
    let (has_begun, is_done) = (std::sync::Barrier::new(125), AtomicBool::new(false));
    in_threads(125, |number| {
        has_begun.wait();
        if number == 0 {
            in_threads(4, |writer| (0..2_000).for_each(|key| _ = cache.insert(key * 4 + writer, vec![1_u8; 20_000])));
            is_done.store(true, Relaxed);
        }
        for key in (number..8_000).cycle().take_while(|_| !is_done.load(Relaxed)) {
            assert!(cache.read(&key, |value| value[19_999]).is_none_or(|byte| byte == 1));
        }
    });
    assert_eq!(cache.stats().rejected, 0);
}

#[test]
fn writers_of_values_that_are_a_large_part_of_the_limit_are_all_admitted() {
    let _alone = alone();
    for threads in [64, 256] {
        let (cache, tracker) = (Cache::builder().max_memory(LIMIT).build().unwrap(), Tracker::with_capacity(2_048));
        in_threads(threads, |seed| {
            let mut rng = StdRng::seed_from_u64(seed);
            for _ in 0..2_048 / threads {
                // As long as giving that many pages back takes.
                let value = tracker.value(rng.random_range(MIB..10 * MIB)).on_drop(|| thread::sleep(MILLISECOND));
                cache.insert(rng.random_range(0..1_000_u64), value).unwrap();
                assert!(cache.budget().used_memory() <= LIMIT);
            }
        });
        drop(cache);
        tracker.assert_each_dropped_once();
    }
}

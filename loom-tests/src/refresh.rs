//! Refreshes against writes, and against each other.

use crate::support::{builder, model, outcomes, spawn};
use loom::sync::atomic::{AtomicU64, Ordering};
use plimsoll::{Cache, Clock};
use std::sync::Arc;
use std::time::Duration;

/// Key 0 has the value 0, and is due.
fn due() -> Cache<u64, u64> {
    let (clock, age) = (Clock::manual(), Duration::from_secs(1));
    let cache = builder(&clock).refresh_after(age).build().unwrap();
    cache.insert(0, 0).unwrap();
    clock.advance(age);
    cache
}

/// Cache-aside: the source changes from 1 to 2, and then the key is removed.
fn removal_against(refresh: fn(&Cache<u64, u64>, &AtomicU64), expected: &[u64]) {
    let left = outcomes(2, move || {
        let (cache, source) = (due(), Arc::new(AtomicU64::new(1)));
        let refresher = spawn(&(cache.clone(), source.clone()), move |(cache, source)| refresh(cache, source));
        // Relaxed: the cache must order the removal with later loads.
        source.store(2, Ordering::Relaxed);
        cache.remove(&0);
        assert!(cache.get(&0).is_none_or(|value| value == 2), "the removal was undone");
        refresher.join().unwrap();
        cache.get(&0).unwrap_or(u64::MAX)
    });
    assert_eq!(left, expected);
}

#[test]
fn refresh_against_a_removal() {
    removal_against(
        |cache, source| _ = cache.get_or_insert_with(&0, || source.load(Ordering::Relaxed)),
        &[2, u64::MAX],
    );
}

#[test]
fn refresh_by_a_job_against_a_removal() {
    let refresh = |cache: &Cache<u64, u64>, source: &AtomicU64| {
        if let Some((_, Some(job))) = cache.get_with_refresh(&0) {
            job.run(|| Ok::<_, ()>(source.load(Ordering::Relaxed))).unwrap();
        }
    };
    removal_against(refresh, &[u64::MAX]);
}

#[test]
fn refresh_against_a_refresh() {
    model(1, || {
        let cache = due();
        let other = spawn(&cache, |cache| cache.get_or_insert_with(&0, || 1));
        let values = [cache.get_or_insert_with(&0, || 2), other.join().unwrap()];
        assert_eq!((cache.stats().refreshes, cache.get(&0)), (1, values.into_iter().max()));
    });
}

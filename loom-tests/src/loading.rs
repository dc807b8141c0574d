//! Loads against writes, and against each other.

use crate::support::{cache, model, spawn};
use loom::sync::atomic::{AtomicU64, Ordering};
use plimsoll::Cache;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

/// Cache-aside: the source changes from 1 to 2, and then `invalidate` is called.
fn load_against(invalidate: fn(&Cache<u64, u64>)) {
    model(2, move || {
        let (cache, source) = (cache(), Arc::new(AtomicU64::new(1)));
        // Relaxed: the cache must order the invalidation with later loads.
        let load = |(cache, source): &(Cache<u64, u64>, Arc<AtomicU64>)| {
            cache.get_or_insert_with(&0, || source.load(Ordering::Relaxed))
        };
        let handles = (cache.clone(), source.clone());
        let loader = spawn(&handles, load);
        source.store(2, Ordering::Relaxed);
        invalidate(&cache);
        assert_eq!(load(&handles), 2, "a later caller got the old value");
        loader.join().unwrap();
        assert_eq!(cache.get(&0), Some(2));
    });
}

#[test]
fn load_against_a_removal() {
    load_against(|cache| _ = cache.remove(&0));
}

#[test]
fn load_against_a_zero_ttl() {
    load_against(|cache| _ = cache.expire(&0, Duration::ZERO));
}

#[test]
fn load_against_retain() {
    load_against(|cache| cache.retain(|_, _| false));
}

#[test]
fn cancelled_leader_hands_over() {
    model(2, || {
        let cache = cache::<u64>();
        let mut leader = Box::pin(cache.get_or_insert_with_async(&0, std::future::pending));
        assert!(leader.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let waiters = [1, 2].map(|value| spawn(&cache, move |cache| cache.get_or_insert_with(&0, || value)));
        drop(leader);
        let values = waiters.map(|waiter| waiter.join().ok());
        assert_eq!(values, [cache.get(&0); 2]);
        // The cancelled load, and one more.
        assert_eq!(cache.stats().loads, 2);
    });
}

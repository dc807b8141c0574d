//! Loads against writes, and against each other.

use crate::support::{builder, cache, model, spawn};
use loom::sync::atomic::{AtomicU64, Ordering};
use plimsoll::{Cache, Clock};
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
fn load_against_remove_where() {
    load_against(|cache| cache.remove_where(|_, &value| value == 1));
}

#[test]
fn load_against_the_listener() {
    model(1, || {
        let has_file = Arc::new(AtomicU64::new(1));
        let deleted = has_file.clone();
        // Relaxed: the cache must order the listener with the loader.
        let builder = builder(&Clock::manual()).on_removal(move |_, _, _| deleted.store(0, Ordering::Relaxed));
        let cache = builder.load_after_removal().build().unwrap();
        cache.insert(0, 1).unwrap();
        let remover = spawn(&cache, |cache| cache.remove(&0));
        let was_hit = cache.load(&0, || Ok::<_, ()>(has_file.swap(1, Ordering::Relaxed))).unwrap().was_hit();
        remover.join().unwrap();
        cache.settle();
        assert_eq!((cache.get(&0), has_file.load(Ordering::Relaxed)), if was_hit { (None, 0) } else { (Some(0), 1) });
    });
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

//! Loading on real executors, alone and beside blocking callers.

use crate::support::*;
use plimsoll::Cache;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, yield_now};

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).build().unwrap()
}

#[test]
fn futures_with_borrowed_keys_and_loaders_can_be_spawned() {
    let cache: Cache<String, usize> = Cache::builder().build().unwrap();
    let task = async move {
        let source = String::from("borrowed");
        let fetch = |length: usize| {
            let source = &source;
            async move {
                yield_now().await;
                source.get(..length).map(str::len).ok_or("too long")
            }
        };
        let made = cache.get_or_insert_with_async(&source[..1], || async { fetch(1).await.unwrap() }).await;
        let loaded = cache.load_async(&source[..2], || fetch(2)).await.unwrap();
        let failed = cache.load_shared_async(&source[..3], || fetch(100)).await.unwrap_err();
        (made, loaded.into_value(), *failed, cache.len())
    };
    let runtime = runtime();
    assert_eq!(runtime.block_on(runtime.spawn(task)).unwrap(), (1, 2, "too long", 2));
}

#[test]
fn loaders_and_errors_need_be_neither_send_nor_static() {
    let cache = numbers();
    let (local, mut calls) = (Rc::new(5), 0);
    let load = cache.load_async(&1, || async {
        calls += 1;
        Err(&local)
    });
    assert_eq!(pollster::block_on(load), Err(&local));
    assert_eq!(cache.load(&1, || Err(&calls)), Err(&1));
}

#[test]
fn a_future_that_is_never_polled_does_nothing() {
    let cache = numbers();
    let _unpolled = cache.get_or_insert_with_async(&1, || async { 1 });
    assert_eq!(at_once(cache.get_or_insert_with_async(&1, || async { 2 })), 2);
}

#[test]
fn a_blocking_caller_waits_for_an_async_load_and_takes_over_if_it_is_cancelled() {
    without_hanging(|| {
        for (outcome, expected) in [(Some(10), 10), (None, 20)] {
            let cache = numbers();
            thread::scope(|scope| {
                let leader = HeldLoad::start(&cache, 1);
                let blocked = scope.spawn(|| cache.get_or_insert_with(&1, || 20));
                wait_until("the blocking caller has missed", || cache.stats().misses == 2);
                assert!(!blocked.is_finished());
                match outcome {
                    Some(value) => drop(leader.release(Ok(value))),
                    None => drop(leader),
                }
                assert_eq!(blocked.join().unwrap(), expected);
            });
        }
    });
}

#[test]
fn two_executors_and_a_plain_thread_share_each_load() {
    const KEYS: u64 = 1_000;
    without_hanging(|| {
        let (cache, loads, runtime) = (numbers(), AtomicU64::new(0), runtime());
        let load = || {
            thread::yield_now();
            loads.fetch_add(1, SeqCst)
        };
        let load_later = || async {
            yield_now().await;
            load()
        };
        let seen = in_parallel(3, |caller| {
            let read = |key| match caller {
                0 => cache.get_or_insert_with(&key, load),
                1 => runtime.block_on(cache.get_or_insert_with_async(&key, load_later)),
                _ => pollster::block_on(cache.get_or_insert_with_async(&key, || async { load() })),
            };
            (0..KEYS).map(read).collect::<Vec<_>>()
        });
        assert_eq!(loads.into_inner(), KEYS);
        assert!(seen.iter().all(|values| *values == seen[0]));
    });
}

#[test]
fn waiting_tasks_leave_a_single_threaded_executor_free() {
    without_hanging(|| {
        let cache = numbers();
        let callers = (0..100).map(|own| {
            let cache = cache.clone();
            let loader = move || async move {
                yield_now().await;
                own
            };
            async move { cache.get_or_insert_with_async(&1, loader).await }
        });
        let runtime = Builder::new_current_thread().build().unwrap();
        let values = runtime.block_on(async { callers.collect::<JoinSet<_>>().join_all().await });
        assert_eq!((values, cache.stats().loads), (vec![cache.get(&1).unwrap(); 100], 1));
    });
}

#[test]
fn aborted_tasks_strand_none_of_the_others() {
    without_hanging(|| {
        let cache = Arc::new(numbers());
        runtime().block_on(async {
            for key in 0..200 {
                let spawn = |stalls: bool| {
                    let cache = cache.clone();
                    let loader = move || async move { if stalls { std::future::pending().await } else { key } };
                    tokio::spawn(async move { cache.get_or_insert_with_async(&key, loader).await })
                };
                let doomed: Vec<_> = (0..4).map(|_| spawn(true)).collect();
                let survivors: Vec<_> = (0..4).map(|_| spawn(false)).collect();
                while cache.stats().loads == 0 {
                    yield_now().await;
                }
                doomed.iter().for_each(|task| task.abort());
                for survivor in survivors {
                    assert_eq!(survivor.await.unwrap(), key);
                }
                cache.reset_stats();
            }
        });
    });
}

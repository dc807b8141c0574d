//! A cycle of loads ends in one panic, and nothing else does.

use crate::support::*;
use plimsoll::Op;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use tokio::sync::oneshot;

#[track_caller]
fn assert_cycle<R>(run: impl FnOnce() -> R) {
    let message = panic_message(run);
    assert!(message.contains("cycle of loads"), "{message}");
}

#[test]
fn within_one_task_through_any_caches_and_calls() {
    without_hanging(|| {
        let (cache, other) = (&numbers(), &numbers());
        let one = || cache.get_or_insert_with_async(&1, || async { 0 });
        let two = || other.get_or_insert_with_async(&2, one);
        assert_cycle(|| at_once(cache.get_or_insert_with_async(&1, one)));
        assert_cycle(|| at_once(cache.get_or_insert_with_async(&1, || cache.get_or_insert_with_async(&2, one))));
        assert_cycle(|| at_once(cache.get_or_insert_with_async(&1, two)));
        assert_cycle(|| at_once(cache.get_or_insert_with_async(&1, || async { cache.get_or_insert_with(&1, || 0) })));
        assert_cycle(|| at_once(cache.compute_async(1, |_| async { (Op::Keep, two().await) })));
        let inner = || cache.compute_async(1, |_| async { (Op::Keep, ()) });
        assert_cycle(|| at_once(cache.compute_async(1, |_| async { (Op::Keep, inner().await) })));
        assert_eq!((cache.len() + other.len(), at_once(two())), (0, 0));
    });
}

#[test]
fn in_a_ring_of_threads_one_panics_and_the_others_finish() {
    without_hanging(|| {
        for threads in [2, 3].repeat(50) {
            let (cache, all_lead) = (numbers(), Barrier::new(threads as usize));
            let load = |key: u64| {
                cache.get_or_insert_with(&key, || {
                    all_lead.wait();
                    cache.get_or_insert_with(&((key + 1) % threads), || 7)
                })
            };
            let outcomes = in_parallel(threads, |key| catch_unwind(AssertUnwindSafe(|| load(key))).ok());
            assert_eq!(outcomes.iter().filter(|&&outcome| outcome == Some(7)).count() as u64, threads - 1);
        }
    });
}

/// Loads `key`, whose loader loads `next` once it is told to.
fn chain(cache: &Numbers, key: u64, next: u64) -> (Call<'_, u64>, oneshot::Sender<()>) {
    let (go, told) = oneshot::channel();
    let loader = move || async move {
        told.await.unwrap();
        cache.get_or_insert_with_async(&next, || async { 7 }).await
    };
    (Call::start(async move { cache.get_or_insert_with_async(&key, loader).await }), go)
}

#[test]
fn across_tasks_the_one_that_closes_it_panics() {
    let cache = numbers();
    let ((mut first, go_first), (second, go_second)) = (chain(&cache, 1, 2), chain(&cache, 2, 1));
    go_first.send(()).unwrap();
    assert!(first.poll().is_pending());
    go_second.send(()).unwrap();
    assert_cycle(|| second.finish());
    assert_eq!(first.finish(), 7);
}

#[test]
fn a_cycle_through_the_line_for_a_key_is_found() {
    let (cache, (go, told)) = (&numbers(), oneshot::channel());
    let keep = || cache.compute_async(1, |_| async { (Op::Keep, 7) });
    let head = Call::start(cache.compute_async(1, |_| async {
        told.await.unwrap();
        (Op::Keep, cache.get_or_insert_with_async(&2, || async { 0 }).await)
    }));
    let (middle, load) =
        (Call::start(keep()), Call::start(cache.get_or_insert_with_async(&2, || async { keep().await.unwrap() })));
    go.send(()).unwrap();
    assert_cycle(|| head.finish());
    assert_eq!((middle.finish(), load.finish()), (Ok(7), 7));
}

#[test]
fn loads_that_share_a_dependency_or_have_given_up_a_wait_are_no_cycle() {
    let cache = &numbers();
    let shared = HeldLoad::start(cache, 3);
    let chains = [(2, 3), (1, 2), (4, 3)].map(|(key, next)| {
        let (mut call, go) = chain(cache, key, next);
        go.send(()).unwrap();
        assert!(call.poll().is_pending());
        call
    });
    shared.release(Ok(5)).unwrap();
    assert_eq!(chains.map(Call::finish), [5; 3]);

    let ((mut second, go_second), (go_first, told)) = (chain(cache, 20, 10), oneshot::channel());
    let first = Call::start(cache.get_or_insert_with_async(&10, || async {
        drop(waiter(cache, 20, 0));
        told.await.unwrap()
    }));
    go_second.send(()).unwrap();
    assert!(second.poll().is_pending());
    go_first.send(9).unwrap();
    assert_eq!((first.finish(), second.finish()), (9, 9));
}

#[test]
fn a_wait_holds_up_whoever_polled_it_last() {
    let cache = &numbers();
    let ((second, go), (hand_over, handed)) = (chain(cache, 2, 1), oneshot::channel::<Call<'_, u64>>());
    let mut first = Call::start(cache.get_or_insert_with_async(&1, || async {
        let mut wait = handed.await.ok().unwrap();
        std::future::poll_fn(|_| wait.poll()).await
    }));
    assert!(hand_over.send(waiter(cache, 2, 8)).is_ok() && first.poll().is_pending());
    go.send(()).unwrap();
    assert_cycle(|| second.finish());
    assert_eq!(first.poll(), std::task::Poll::Ready(8));
}

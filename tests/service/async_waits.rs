//! An `_async` call awaits where its blocking twin would sleep.

use crate::support::*;
use plimsoll::{Cache, Clock, RejectReason, Rejected};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, RwLock, RwLockWriteGuard};
use std::task::{Context, Waker};
use std::thread;

const VALUE: usize = 100 * KIB;

fn value() -> Vec<u8> {
    vec![0; VALUE]
}

/// Gives `test` a cache whose backlog is at its bound, and the guard that its listener is waiting for.
fn with_stalled_frees(test: impl FnOnce(&Blobs, RwLockWriteGuard<'_, ()>) + Send + 'static) {
    without_hanging(|| {
        let lock = Arc::new(RwLock::new(()));
        let (guard, wanted) = (lock.write().unwrap(), lock.clone());
        let listened = builder(&Clock::manual()).max_memory(4 * MIB).on_removal(move |_, _, _| drop(wanted.read()));
        let cache = listened.build().unwrap();
        assert!((100..1_000).any(|key| cache.try_insert(key, value()).is_err()));
        test(&cache, guard);
    });
}

fn is_pending(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

type Write = for<'a> fn(&'a Blobs) -> Pin<Box<dyn Future<Output = Option<Rejected>> + Send + Sync + 'a>>;

/// Each stores a value under key 0, and gives the refusal.
const WRITES: [Write; 3] = [
    |cache| Box::pin(async { cache.insert_async(0, value()).await.err() }),
    |cache| Box::pin(async { cache.load_async(&0, || async { Ok::<_, ()>(value()) }).await.unwrap().rejected() }),
    |cache| {
        Box::pin(async { cache.load_shared_async(&0, || async { Ok::<_, ()>(value()) }).await.unwrap().rejected() })
    },
];

#[test]
fn a_task_awaits_the_backlog_while_its_thread_runs_the_task_that_clears_it() {
    for write in WRITES {
        with_stalled_frees(move |cache, guard| {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let mut write = write(cache);
            assert!(is_pending(pin!(&mut write)));
            drop(guard);
            assert_eq!(runtime.block_on(write), None);
            assert!(cache.contains_key(&0));
        });
    }
}

#[test]
fn a_task_is_woken_to_give_up_and_its_old_value_goes() {
    with_stalled_frees(|cache, _guard| {
        let key = cache.random_key().unwrap();
        let refusal = pollster::block_on(cache.insert_async(key, vec![0; 2 * VALUE])).unwrap_err();
        assert_eq!((refusal.reason(), cache.contains_key(&key)), (RejectReason::Backlog, false));
    });
}

#[test]
fn a_cancelled_write_stores_nothing_and_holds_up_no_other() {
    for write in WRITES {
        with_stalled_frees(move |cache, guard| {
            assert!(is_pending(pin!(write(cache))));
            drop(guard);
            cache.settle();
            assert!(!cache.contains_key(&0));
            assert_eq!(cache.budget().used_memory(), cache.stats().used_memory);
            assert_eq!(pollster::block_on(write(cache)), None);
        });
    }
}

#[test]
fn a_write_that_is_cancelled_after_it_has_evicted_gives_the_room_back() {
    without_hanging(|| {
        let lock = Arc::new(RwLock::new(()));
        let wanted = lock.clone();
        let listened = builder(&Clock::manual()).max_memory(4 * MIB).on_removal(move |_, _, _| drop(wanted.read()));
        let cache: Blobs = listened.build().unwrap();
        (100..200).for_each(|key| cache.insert(key, value()).unwrap());
        cache.settle();
        let reserved = || cache.budget().used_memory() - cache.stats().used_memory;
        let _guard = lock.write().unwrap();
        let mut write = Box::pin(cache.insert_async(0, vec![0; 30 * VALUE]));
        assert!(is_pending(write.as_mut()) && reserved() >= 30 * VALUE as u64);
        drop(write);
        assert_eq!((reserved(), cache.contains_key(&0)), (0, false));
    });
}

#[test]
fn no_async_call_and_no_try_insert_sleeps_on_a_compute_that_is_waiting() {
    with_stalled_frees(|cache, guard| {
        let has_decided = AtomicBool::new(false);
        thread::scope(|scope| {
            let compute = scope.spawn(|| cache.compute(0, |_| (has_decided.store(true, SeqCst), put(value())).1));
            wait_until("the compute has claimed its key", || has_decided.load(SeqCst));
            let mut insert = pin!(cache.insert_async(0, vec![1]));
            assert!(is_pending(insert.as_mut()));
            assert_eq!(cache.try_insert(0, vec![2]).unwrap_err().reason(), RejectReason::Backlog);
            assert_eq!(at_once(cache.get_or_insert_with_async(&0, || async { vec![3] })), [3]);
            drop(guard);
            assert_eq!((compute.join().unwrap(), pollster::block_on(insert)), (Ok(()), Ok(())));
        });
        assert_eq!(cache.get(&0), Some(vec![1]));
    });
}

#[test]
fn insert_async_is_ready_at_once_when_it_need_not_wait() {
    let cache = Cache::with_max_entries(10);
    (0..100_u64).for_each(|key| at_once(cache.insert_async(key, key)).unwrap());
    assert_eq!((cache.len(), cache.get(&99)), (10, Some(99)));
}

#[test]
fn a_load_can_be_sent_although_its_error_cannot() {
    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }
    let cache = numbers();
    let load = sendable(cache.load_async(&1, || async { Err(Rc::new(5)) }));
    assert_eq!(at_once(load), Err(Rc::new(5)));
}

#[test]
fn the_last_handle_may_go_on_the_one_thread_that_its_listener_sends_to() {
    without_hanging(|| {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
            let listened =
                builder(&Clock::manual()).on_removal(move |_, &value, _| sender.blocking_send(value).unwrap());
            let cache: Numbers = listened.build().unwrap();
            (0..=5).for_each(|value| cache.insert(0, value).unwrap());
            drop(cache);
            for expected in (0..5).map(Some).chain([None]) {
                assert_eq!(receiver.recv().await, expected);
            }
        });
    });
}

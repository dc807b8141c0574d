//! When the loading caller fails, panics or is cancelled, one waiter takes over.

use crate::support::*;
use plimsoll::{Cache, Clock};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

/// `lead` starts a load of key 1, calls its argument meanwhile, and ends with no value.
#[track_caller]
fn one_waiter_takes_over(lead: impl FnOnce(&Numbers, &mut dyn FnMut())) {
    let cache = numbers();
    let mut waiters = Vec::new();
    lead(&cache, &mut || waiters.extend((0..3).map(|_| HeldLoad::start(&cache, 1))));
    assert_eq!((cache.stats().loads, cache.stats().load_failures), (1, 1));

    // An executor polls only those that were woken.
    for waiter in waiters.iter_mut().filter(|waiter| waiter.call.was_woken()) {
        assert!(waiter.call.poll().is_pending());
    }
    assert_eq!(cache.stats().loads, 2);
    let outcomes: Vec<_> = waiters.into_iter().zip(10..).map(|(waiter, own)| waiter.release(Ok(own))).collect();
    assert_eq!(outcomes, [Ok(10); 3]);
    assert_eq!((cache.get(&1), cache.stats().loads), (Some(10), 2));
}

#[test]
fn after_an_error() {
    one_waiter_takes_over(|cache, join| {
        let leader = HeldLoad::start(cache, 1);
        join();
        assert_eq!(leader.release(Err("down")), Err("down"));
    });
}

#[test]
fn after_a_cancellation() {
    one_waiter_takes_over(|cache, join| {
        let _leader = HeldLoad::start(cache, 1);
        join();
    });
}

#[test]
fn after_a_panic_in_a_blocking_loader() {
    one_waiter_takes_over(|cache, join| {
        let loader = || {
            join();
            blow_up()
        };
        assert_eq!(panic_message(|| cache.get_or_insert_with(&1, loader)), "injected");
    });
}

#[test]
fn after_a_panic_in_an_async_loader() {
    one_waiter_takes_over(|cache, join| {
        let loader = move || async move {
            join();
            blow_up()
        };
        assert_eq!(panic_message(|| at_once(cache.get_or_insert_with_async(&1, loader))), "injected");
    });
}

#[test]
fn after_a_shared_error_that_the_waiters_did_not_ask_to_share() {
    one_waiter_takes_over(|cache, join| {
        let loader = || {
            join();
            Err("down")
        };
        cache.load_shared(&1, loader).unwrap_err();
    });
}

#[test]
fn after_a_panic_while_the_value_is_stored() {
    let weigher = |_: &u64, &value: &u64| if value == 1 { blow_up() } else { 0 };
    let expire_after = |_: &u64, &value: &u64| if value == 2 { blow_up() } else { None };
    for poison in [1, 2] {
        let cache = Cache::builder_with_weigher(weigher).expire_after(expire_after).build().unwrap();
        let (leader, joined) = (HeldLoad::start(&cache, 1), waiter(&cache, 1, 30));
        assert_eq!(panic_message(|| leader.release(Ok(poison))), "injected");
        assert_eq!((joined.finish(), cache.get(&1)), (30, Some(30)));
    }
}

#[test]
fn a_panic_in_any_clone_of_the_value_strands_no_waiter() {
    struct Brittle(Arc<AtomicU64>);
    impl Clone for Brittle {
        fn clone(&self) -> Self {
            if self.0.fetch_sub(1, SeqCst) == 1 { blow_up() } else { Self(self.0.clone()) }
        }
    }
    // One clone is stored, and one is for the waiters.
    for failing_clone in [1, 2] {
        let cache = Cache::with_max_entries(10);
        let mut joined = None;
        let loader = || {
            joined = Some(Call::start(cache.get_or_insert_with_async(&1, || async { Brittle(Arc::default()) })));
            Brittle(Arc::new(AtomicU64::new(failing_clone)))
        };
        assert_eq!(panic_message(|| cache.get_or_insert_with(&1, loader)), "injected");
        joined.unwrap().finish();
        assert!(cache.contains_key(&1));
    }
}

#[test]
fn a_thousand_loading_callers_are_cancelled_in_a_row() {
    let cache = numbers();
    let mut leader = HeldLoad::start(&cache, 1);
    let mut patient = waiter(&cache, 1, 7);
    for _ in 1..1_000 {
        let mut next = HeldLoad::start(&cache, 1);
        drop(leader);
        assert!(next.call.was_woken() && patient.was_woken());
        assert!(next.call.poll().is_pending() && patient.poll().is_pending());
        leader = next;
    }
    drop(leader);
    assert_eq!((patient.finish(), cache.get(&1)), (7, Some(7)));
    assert_eq!((cache.stats().loads, cache.stats().load_failures), (1_001, 1_000));
}

#[test]
fn a_waiter_cancelled_as_its_turn_comes_passes_it_on() {
    let cache = numbers();
    let (leader, first, second) = (HeldLoad::start(&cache, 1), waiter(&cache, 1, 10), waiter(&cache, 1, 20));
    drop((leader, first));
    assert_eq!(second.finish(), 20);
}

#[test]
fn cancelled_waiters_disturb_nobody() {
    let cache = numbers();
    let leader = HeldLoad::start(&cache, 1);
    let mut waiters = Vec::new();
    for _ in 0..100 {
        let cancelled = waiter(&cache, 1, 0);
        waiters.push(waiter(&cache, 1, 0));
        drop(cancelled);
    }
    leader.release(Ok(5)).unwrap();
    assert!(waiters.into_iter().all(|waiter| waiter.finish() == 5));
    assert_eq!((cache.stats().loads, cache.stats().load_failures), (1, 0));
}

#[test]
fn load_shared_gives_its_waiters_the_very_same_error() {
    let cache = numbers();
    let (mut alike, mut unlike) = (Vec::new(), None);
    let loader = || {
        alike.extend((0..3).map(|_| Call::start(cache.load_shared_async(&1, || async { Err("own") }))));
        unlike = Some(Call::start(cache.load_shared_async(&1, || async { Err(404) })));
        Err("down")
    };
    let error = cache.load_shared(&1, loader).unwrap_err();
    assert!(alike.into_iter().all(|waiter| Arc::ptr_eq(&waiter.finish().unwrap_err(), &error)));
    assert_eq!(cache.stats().loads, 1);
    assert_eq!(*unlike.unwrap().finish().unwrap_err(), 404, "an error of another type cannot be shared");
}

#[test]
fn load_shared_takes_over_from_a_cancelled_caller() {
    let cache = numbers();
    let leader = Call::start(cache.load_shared_async(&1, std::future::pending::<Outcome>));
    let joined = Call::start(cache.load_shared_async(&1, || async { Outcome::Ok(2) }));
    drop(leader);
    assert_eq!(joined.finish().unwrap().into_value(), 2);
}

#[test]
fn failing_loaders_of_one_key_never_overlap() {
    without_hanging(|| {
        let cache: Numbers = builder(&Clock::system()).build().unwrap();
        let (is_loading, overlaps) = (AtomicBool::new(false), AtomicU64::new(0));
        let enter = || {
            overlaps.fetch_add(is_loading.swap(true, SeqCst).into(), SeqCst);
            thread::yield_now();
            is_loading.store(false, SeqCst);
        };
        in_parallel(4, |thread| {
            for round in 0..250 {
                let loader = || {
                    enter();
                    if round % 2 == 0 { Err(thread) } else { blow_up() }
                };
                if round % 2 == 0 {
                    assert_eq!(cache.load(&1, loader), Err(thread));
                } else {
                    assert_eq!(panic_message(|| cache.load(&1, loader)), "injected");
                }
            }
        });
        assert_eq!((overlaps.into_inner(), cache.stats().load_failures), (0, 1_000));
    });
}

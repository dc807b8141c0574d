//! Weak handles, and handles that are used or dropped in awkward places.

use crate::support::*;
use plimsoll::{Budget, Cache, Clock, InsertOptions, Op};
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::thread;

type Tokens = Cache<u64, Arc<()>>;

fn tokens() -> plimsoll::CacheBuilder<u64, Arc<()>> {
    Cache::builder_with_weigher(|key, _| key % 2 * MIB)
}

fn fill(cache: &Tokens, token: &Arc<()>) {
    (0..100).for_each(|key| cache.insert(key, token.clone()).unwrap());
}

#[test]
fn a_weak_handle_keeps_nothing_alive() {
    let (cache, token) = (tokens().build().unwrap(), Arc::new(()));
    let weak = cache.downgrade();
    fill(&weak.clone().upgrade().unwrap(), &token);
    assert_eq!(cache.len(), 100);
    drop(cache);
    assert_eq!(Arc::strong_count(&token), 1);
    assert!(weak.upgrade().is_none());
}

#[test]
fn the_last_handle_may_go_inside_the_listener() {
    for clock in [Clock::system(), Clock::manual()] {
        without_hanging(move || {
            let (slot, token) = (Arc::new(Mutex::new(None::<Tokens>)), Arc::new(()));
            let (last, captured) = (slot.clone(), token.clone());
            let listener = move |_: &u64, _: &Arc<()>, _| {
                let _kept_by_the_listener = &captured;
                drop(last.lock().unwrap().take());
            };
            let cache = tokens().clock(clock).on_removal(listener).build().unwrap();
            fill(&cache, &token);
            let mut held = slot.lock().unwrap();
            cache.remove(&1);
            *held = Some(cache);
            drop(held);
            wait_until("the values and the listener are dropped", || Arc::strong_count(&token) == 1);
        });
    }
}

#[test]
fn the_last_handle_may_go_inside_a_closure_of_a_cache_on_the_same_budget() {
    let places: [fn(&Numbers, Tokens); 2] = [
        |host, last| host.compute(1, |_| (Op::Keep, drop(last))).unwrap(),
        |host, last| host.read(&1, |_| drop(last)).unwrap(),
    ];
    without_hanging(move || {
        for drop_inside in places {
            let (budget, token) = (Budget::builder().build().unwrap(), Arc::new(()));
            let host: Numbers = Cache::builder().budget(&budget).build().unwrap();
            let guest = tokens().budget(&budget).build().unwrap();
            host.insert(1, 1).unwrap();
            fill(&guest, &token);
            drop_inside(&host, guest);
            wait_until("the values are dropped", || Arc::strong_count(&token) == 1);
            assert_eq!(budget.used_memory(), host.stats().used_memory);
        }
    });
}

struct AtThreadExit(Option<Box<dyn FnOnce()>>);

impl Drop for AtThreadExit {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Destructors run in an order that follows first use, so `before` and `after` put ours on either
/// side of the library's.
fn at_thread_exit(before: impl FnOnce() + Send, exit: impl FnOnce() + Send + 'static, after: impl FnOnce() + Send) {
    thread_local!(static EXIT: Cell<Option<AtThreadExit>> = const { Cell::new(None) });
    thread::scope(|scope| {
        let body = || {
            before();
            EXIT.set(Some(AtThreadExit(Some(Box::new(exit)))));
            after();
        };
        scope.spawn(body).join().unwrap();
    });
}

#[test]
fn a_thread_local_destructor_may_use_a_cache() {
    without_hanging(|| {
        for (uses_before, uses_after) in [(false, false), (true, false), (false, true)] {
            let (cache, seen) = (builder(&Clock::system()).build().unwrap(), Journal::new());
            let use_if = |wanted: bool| assert!(!wanted || cache.get_or_insert_with(&0, || 0) == 0);
            let (own, report): (Numbers, _) = (cache.clone(), seen.clone());
            let exit = move || {
                report.push(own.insert(1, 10).ok().and(own.get(&1)));
                report.push(Some(own.get_or_insert_with(&2, || 20)));
                report.push(own.compute(2, |old| put(old.map_or(0, |old| old + 10))).ok().and(own.take(&2)));
                report.push(own.read(&1, |outer| outer * 4 + own.get(&2).unwrap_or(0)));
                own.settle();
            };
            at_thread_exit(|| use_if(uses_before), exit, || use_if(uses_after));
            assert_eq!(seen.take(), [10, 20, 30, 40].map(Some));
            assert_eq!(cache.get(&1), Some(10));
        }
    });
}

#[test]
fn a_thread_local_destructor_may_build_a_cache_and_drop_the_last_handle() {
    without_hanging(|| {
        let token = Arc::new(());
        let own = token.clone();
        let exit = move || fill(&tokens().max_entries(10).on_removal(|_, _, _| ()).build().unwrap(), &own);
        at_thread_exit(|| (), exit, || assert_eq!(numbers().get(&1), None));
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn an_entrys_own_idle_time_takes_the_place_of_the_caches_and_only_it_pays_for_that() {
    for caches_own in [None, Some(5 * SECOND)] {
        let clock = Clock::manual();
        let builder = caches_own.into_iter().fold(builder(&clock), |builder, idle| builder.time_to_idle(idle));
        let (cache, idle): (Numbers, _) =
            (builder.build().unwrap(), |seconds| InsertOptions::default().time_to_idle(seconds * SECOND));
        cache.insert(0, 0).unwrap();
        for (key, options) in [(1, idle(2)), (2, idle(10)), (3, idle(2)), (4, idle(2).ttl(3 * SECOND)), (5, idle(0))] {
            cache.insert_with_options(key, 0, options).unwrap();
        }
        let bytes = |key| cache.inspect(&key).unwrap().bytes;
        assert_eq!((bytes(0), bytes(1)), (if caches_own.is_some() { 48 } else { 32 }, 64));
        let mut seconds_alive = [0; 6];
        for _ in 0..20 {
            cache.get_many(&[3, 4]);
            (0..6).for_each(|key| seconds_alive[key] += u64::from(cache.contains_key(&(key as u64))));
            clock.advance(SECOND);
            cache.settle();
        }
        assert_eq!(seconds_alive, [caches_own.map_or(20, |idle| idle.as_secs()), 2, 10, 20, 3, 0]);
        assert_eq!(cache.len(), 1 + usize::from(caches_own.is_none()));
    }
}

#[test]
fn keep_ttl_and_persist_keep_an_entrys_idle_time_and_a_plain_write_ends_it() {
    let writes: [(Action, bool); 4] = [
        (|cache| _ = cache.insert_with_options(1, 1, InsertOptions::default().keep_ttl()), false),
        (|cache| _ = cache.compute(1, |_| (Op::Put(1, InsertOptions::default().keep_ttl()), ())), false),
        (|cache| assert!(cache.persist(&1)), false),
        (|cache| _ = cache.insert(1, 1), true),
    ];
    for (write, lasts) in writes {
        let clock = Clock::manual();
        let cache: Numbers = builder(&clock).build().unwrap();
        cache.insert_with_options(1, 0, InsertOptions::default().time_to_idle(2 * SECOND).ttl(60 * SECOND)).unwrap();
        clock.advance(SECOND);
        write(&cache);
        clock.advance(SECOND);
        assert!(cache.contains_key(&1));
        clock.advance(SECOND);
        assert_eq!(cache.contains_key(&1), lasts);
    }
}

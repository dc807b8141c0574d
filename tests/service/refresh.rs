//! Reloading a value before it expires, and spreading expiries out.

use crate::support::*;
use plimsoll::{Cache, CacheBuilder, Clock, InsertOptions, Op, Policy, PrometheusText, Refresh, Ttl};
use std::collections::BTreeSet;
use std::time::Duration;

const AGE: Duration = Duration::from_secs(60);
const TTL: Duration = Duration::from_secs(600);
const NANOSECOND: Duration = Duration::from_nanos(1);
const OLD: u64 = 10;
const NEW: u64 = 20;

fn refreshing(clock: &Clock) -> CacheBuilder<u64, u64> {
    builder(clock).refresh_after(AGE).time_to_live(TTL)
}

/// A cache whose key 1 is due.
fn due() -> (Numbers, Clock) {
    let clock = Clock::manual();
    let cache = refreshing(&clock).build().unwrap();
    cache.insert(1, OLD).unwrap();
    clock.advance(AGE);
    (cache, clock)
}

fn take_job(cache: &Numbers) -> Option<Refresh<u64, u64>> {
    cache.get_with_refresh(&1)?.1
}

fn counts(cache: &Numbers) -> (u64, u64) {
    (cache.stats().refreshes, cache.stats().refresh_failures)
}

#[test]
fn a_load_reloads_from_the_very_moment_that_a_value_is_due_and_restarts_its_ttl() {
    let (clock, reload) = (Clock::manual(), |cache: &Numbers, value| cache.load(&1, || Outcome::Ok(value)).unwrap());
    let cache = refreshing(&clock).build().unwrap();
    reload(&cache, OLD);
    for (old, new) in [(OLD, NEW), (NEW, 30)] {
        clock.advance(AGE - NANOSECOND);
        assert_eq!(reload(&cache, new).into_value(), old);
        clock.advance(NANOSECOND);
        assert_eq!(cache.get(&1), Some(old));
        let loaded = reload(&cache, new);
        assert_eq!((loaded.was_hit(), loaded.into_value()), (false, new));
        assert_eq!(cache.get_with_ttl(&1), Some((new, Ttl::In(TTL))));
    }
    assert_eq!((counts(&cache), cache.stats().loads, cache.stats().misses), ((2, 0), 3, 1));
}

#[test]
fn others_get_the_old_value_at_once_however_long_the_reload_takes() {
    let (cache, clock) = due();
    let held = HeldLoad::start(&cache, 1);
    for _ in 0..5 {
        assert_eq!(at_once(cache.get_or_insert_with_async(&1, || async { 0 })), OLD);
        assert!(cache.load(&1, || Err(())).unwrap().was_hit() && take_job(&cache).is_none());
        clock.advance(AGE);
    }
    assert_eq!((held.release(Ok(NEW)), cache.get(&1), counts(&cache)), (Ok(NEW), Some(NEW), (1, 0)));
}

#[test]
fn one_of_many_threads_reloads() {
    let (cache, clock) = due();
    for round in 1..=200 {
        in_parallel(4, |_| while cache.get_or_insert_with(&1, || NEW + round) != NEW + round {});
        assert_eq!(counts(&cache), (round, 0));
        clock.advance(AGE);
    }
}

#[test]
fn failures_back_off_and_the_old_value_is_served_until_its_ttl() {
    let ((cache, clock), mut tries) = (due(), Vec::new());
    for second in 0..(TTL - AGE).as_secs() {
        let loader = || {
            tries.push(second);
            Err("down")
        };
        assert_eq!(cache.load(&1, loader).map(|loaded| (loaded.was_hit(), loaded.into_value())), Ok((true, OLD)));
        clock.advance(SECOND);
    }
    assert_eq!(tries, [0, 1, 3, 7, 15, 31, 63, 127, 191, 255, 319, 383, 447, 511]);
    assert_eq!(counts(&cache), (14, 14));
    assert!(cache.info().to_string().contains("\r\nrefreshes:14\r\nrefresh_failures:14\r\n"));
    let text = PrometheusText::new().with(&cache).to_string();
    assert!(
        ["refreshes", "refresh_failures"]
            .iter()
            .all(|name| text.contains(&format!("{name}_total{{cache=\"unnamed\"}} 14\n")))
    );
    assert_eq!(cache.load(&1, || Err("down")), Err("down"));
}

#[test]
fn a_back_off_runs_from_the_failure_or_cancellation_and_a_success_ends_it() {
    let endings: [fn(HeldLoad); 2] = [|held| assert_eq!(held.release(Err("down")), Ok(OLD)), |held| drop(held)];
    for end in endings {
        let (cache, clock) = due();
        for failures in [1, 2] {
            let held = HeldLoad::start(&cache, 1);
            clock.advance(30 * SECOND);
            end(held);
            clock.advance(SECOND - NANOSECOND);
            assert_eq!(cache.get_or_insert_with(&1, || 0), OLD);
            clock.advance(NANOSECOND);
            assert_eq!((cache.get_or_insert_with(&1, || OLD), counts(&cache)), (OLD, (2 * failures, failures)));
            clock.advance(AGE);
        }
    }
}

#[test]
fn a_panic_reaches_its_caller_and_leaves_the_old_value() {
    let (cache, clock) = due();
    assert_eq!(panic_message(|| cache.get_or_insert_with(&1, || blow_up())), "injected");
    assert_eq!((cache.get_or_insert_with(&1, || NEW), counts(&cache)), (OLD, (1, 1)));
    clock.advance(SECOND);
    assert_eq!(cache.get_or_insert_with(&1, || NEW), NEW);
}

#[test]
fn a_value_that_expires_during_its_reload_is_not_served() {
    for outcome in [Ok(NEW), Err("down")] {
        let (cache, clock) = due();
        let held = HeldLoad::start(&cache, 1);
        clock.advance(TTL);
        let joined = waiter(&cache, 1, 30);
        assert_eq!(held.release(outcome), outcome);
        let expected = outcome.unwrap_or(30);
        assert_eq!((joined.finish(), cache.get(&1)), (expected, Some(expected)));
    }
}

#[test]
fn a_refused_value_is_a_failure_and_leaves_the_old_one() {
    let clock = Clock::manual();
    let cache: Blobs = builder(&clock).refresh_after(AGE).max_memory(MIB).policy(Policy::AllKeysLru).build().unwrap();
    cache.insert(1, vec![1]).unwrap();
    clock.advance(AGE);
    assert!(cache.load(&1, || Ok::<_, ()>(vec![0; 2048 * KIB])).unwrap().rejected().is_some());
    assert_eq!((cache.get_or_insert_with(&1, Vec::new), cache.stats().refresh_failures), (vec![1], 1));
}

#[test]
fn one_caller_is_given_the_job_and_can_run_it_anywhere() {
    let (cache, clock) = due();
    let (value, job) = cache.get_with_refresh(&1).unwrap();
    assert_eq!((value, cache.get_or_insert_with(&1, || 0), take_job(&cache).is_none()), (OLD, OLD, true));
    std::thread::spawn(|| job.unwrap().run(|| Outcome::Ok(NEW))).join().unwrap().unwrap();
    assert_eq!(cache.get(&1), Some(NEW));

    clock.advance(AGE);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(take_job(&cache).unwrap().run_async(|| async { Outcome::Err("down") }));
    assert_eq!((runtime.block_on(task).unwrap(), cache.get(&1), counts(&cache)), (Err("down"), Some(NEW), (2, 1)));

    let before = cache.stats();
    assert!(cache.get_with_refresh(&1).is_some() && cache.get_with_refresh(&2).is_none());
    assert_eq!((cache.stats().since(&before).hits, cache.stats().misses), (1, 0));
}

#[test]
fn a_job_that_is_never_run_holds_nobody_up() {
    without_hanging(|| {
        let (cache, clock) = due();
        drop(take_job(&cache).unwrap());
        clock.advance(SECOND);
        let parked = take_job(&cache).unwrap();
        clock.advance(TTL);
        assert_eq!(cache.get_or_insert_with(&1, || NEW), NEW);
        assert_eq!((parked.run(|| Err("not run")), cache.get(&1), counts(&cache)), (Ok(()), Some(NEW), (0, 0)));
    });
}

#[test]
fn a_refresh_never_undoes_a_later_write() {
    let writes: [(Action, Option<u64>); 10] = [
        (|cache| _ = cache.remove(&1), None),
        (|cache| cache.clear(), None),
        (|cache| cache.retain(|_, &value| value != OLD), None),
        (|cache| cache.remove_where(|_, &value| value == OLD), None),
        (|cache| cache.remove_where(|_, &value| value == NEW), Some(OLD)),
        (|cache| _ = cache.expire(&1, Duration::ZERO), None),
        (|cache| cache.insert(1, 30).unwrap(), Some(30)),
        (|cache| _ = cache.update(&1, |_| ()), Some(OLD)),
        (|cache| cache.compute(1, |_| put(30)).unwrap(), Some(30)),
        (|cache| at_once(cache.compute_async(1, |_| async { (Op::Remove, ()) })).unwrap(), None),
    ];
    for (number, (write, expected)) in writes.into_iter().enumerate() {
        let (cache, _) = due();
        let held = HeldLoad::start(&cache, 1);
        write(&cache);
        assert_eq!((held.release(Ok(NEW)), cache.get(&1)), (Ok(NEW), expected), "write {number}");
    }
}

#[test]
fn a_deadline_that_is_set_during_a_refresh_stands() {
    let changes: [(Action, _, _); 3] = [
        (|cache| assert!(cache.expire(&1, SECOND)), Duration::ZERO, Some((NEW, Ttl::In(SECOND)))),
        (|cache| assert!(cache.expire(&1, SECOND)), SECOND, None),
        (|cache| assert!(cache.persist(&1)), SECOND, Some((NEW, Ttl::Never))),
    ];
    for (change, pause, expected) in changes {
        let (cache, clock) = due();
        let held = HeldLoad::start(&cache, 1);
        change(&cache);
        clock.advance(pause);
        held.release(Ok(NEW)).unwrap();
        assert_eq!(cache.get_with_ttl(&1), expected);
    }
}

#[test]
fn a_refresh_keeps_the_old_deadline_where_the_cache_gives_no_ttl() {
    let clock = Clock::manual();
    let cache: Numbers = builder(&clock).refresh_after(AGE).build().unwrap();
    cache.insert_with_ttl(1, OLD, TTL).unwrap();
    clock.advance(AGE);
    cache.get_or_insert_with(&1, || NEW);
    assert_eq!(cache.get_with_ttl(&1), Some((NEW, Ttl::In(TTL - AGE))));
}

#[test]
fn a_change_in_place_makes_a_value_young_and_a_refresh_keeps_its_idle_time() {
    let (cache, clock) = due();
    cache.update(&1, |_| ());
    assert!(take_job(&cache).is_none());

    cache.insert_with_options(1, OLD, InsertOptions::default().time_to_idle(2 * AGE)).unwrap();
    clock.advance(AGE);
    assert_eq!(cache.get_or_insert_with(&1, || NEW), NEW);
    clock.advance(2 * AGE);
    assert_eq!(cache.get(&1), None);
}

#[test]
fn a_closure_under_a_lock_and_the_loader_itself_read_the_old_value() {
    without_hanging(|| {
        let (cache, _) = due();
        assert_eq!(cache.compute(1, |_| (Op::Keep, cache.get_or_insert_with(&1, || 0))), Ok(OLD));
        assert_eq!(cache.get_or_insert_with(&1, || cache.get_or_insert_with(&1, || 0) + 1), OLD + 1);
    });
}

#[test]
fn on_the_system_clock_a_value_is_refreshed_when_it_is_due_and_not_before() {
    let [soon, late] = [Duration::from_millis(20), TTL].map(|age| Cache::builder().refresh_after(age).build().unwrap());
    [&soon, &late].iter().for_each(|cache: &&Numbers| cache.insert(1, OLD).unwrap());
    wait_until("it is refreshed", || soon.get_or_insert_with(&1, || NEW) == NEW);
    assert_eq!(late.get_or_insert_with(&1, || NEW), OLD);
}

#[test]
fn jitter_spreads_ttls_evenly_below_the_given_one_and_refreshes_with_them() {
    let clock = Clock::manual();
    let cache = builder(&clock).time_to_live(100 * SECOND).refresh_after(90 * SECOND).ttl_jitter(0.2).build().unwrap();
    (0..1000).for_each(|key| _ = cache.get_or_insert_with(&key, || OLD));
    (1000..2000).for_each(|key| cache.insert_with_ttl(key, OLD, 100 * SECOND).unwrap());
    let mut by_second = [0; 20];
    for key in 0..2000 {
        let Some(Ttl::In(ttl)) = cache.ttl(&key) else { panic!("no TTL") };
        by_second[ttl.as_secs() as usize - 80] += 1;
    }
    assert!(by_second.iter().all(|count| (60..140).contains(count)), "{by_second:?}");

    let mut seconds_with_refreshes = BTreeSet::new();
    for second in 1..=100 {
        clock.advance(SECOND);
        for key in 0..2000 {
            cache.get_or_insert_with(&key, || seconds_with_refreshes.replace(second).map_or(NEW, |_| NEW));
        }
    }
    assert!(seconds_with_refreshes.into_iter().eq(73..=90));
    assert_eq!((cache.stats().refreshes, cache.stats().misses), (2000, 1000));

    let deadline = clock.now() + TTL;
    cache.insert_with_options(0, NEW, InsertOptions::default().expires_at(deadline)).unwrap();
    cache.expire(&1, TTL);
    assert_eq!([0, 1].map(|key| cache.ttl(&key)), [Some(Ttl::In(TTL)); 2]);
}

#[test]
fn jitter_is_a_share() {
    for share in [-0.1, 1.5, f64::NAN] {
        let error = Numbers::builder().ttl_jitter(share).build().unwrap_err().to_string();
        assert!(error.contains("ttl_jitter") && error.contains("between 0 and 1"), "{error}");
    }
}

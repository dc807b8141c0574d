//! Deadlines across a suspend and a setting of the wall clock.
//!
//! This program defines the C library's `clock_gettime` and `time`, so the cache and std read clocks that it can
//! move as the kernel would. Those are the whole process's, so the tests take turns.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use plimsoll::{Cache, InsertOptions, Ttl};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// In seconds.
static SLEPT: AtomicI64 = AtomicI64::new(0);
static WALL_SET_BY: AtomicI64 = AtomicI64::new(0);

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: libc::clockid_t, time: &mut libc::timespec) -> libc::c_int {
    // SAFETY: it writes only `time`.
    let status = unsafe { libc::syscall(libc::SYS_clock_gettime, clock, std::ptr::from_mut(time)) };
    time.tv_sec += match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => SLEPT.load(SeqCst) + WALL_SET_BY.load(SeqCst),
        libc::CLOCK_BOOTTIME => SLEPT.load(SeqCst),
        _ => 0,
    };
    status as libc::c_int
}

#[unsafe(no_mangle)]
extern "C" fn time(out: Option<&mut i64>) -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut now);
    out.into_iter().for_each(|out| *out = now.tv_sec);
    now.tv_sec
}

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn suspend(time: Duration) {
    SLEPT.fetch_add(time.as_secs() as i64, SeqCst);
}

fn set_wall_clock(hours: i64) {
    WALL_SET_BY.fetch_add(hours * 3600, SeqCst);
}

const BY_TTL: u64 = 0;
const BY_EXPIRES_AT: u64 = 1;
const BY_EXPIRE_AT: u64 = 2;

/// Has read each key, so that the quickest check of a deadline is in use.
fn with_deadlines_in(time: Duration) -> (Cache<u64, u64>, SystemTime) {
    let (cache, deadline) = (Cache::builder().build().unwrap(), SystemTime::now() + time);
    cache.insert_with_ttl(BY_TTL, 0, time).unwrap();
    cache.insert_with_options(BY_EXPIRES_AT, 0, InsertOptions::default().expires_at(deadline)).unwrap();
    cache.insert(BY_EXPIRE_AT, 0).unwrap();
    cache.expire_at(&BY_EXPIRE_AT, deadline);
    assert_eq!([served(&cache), served(&cache)], [[true; 3]; 2]);
    (cache, deadline)
}

fn served(cache: &Cache<u64, u64>) -> [bool; 3] {
    [BY_TTL, BY_EXPIRES_AT, BY_EXPIRE_AT].map(|key| cache.get(&key).is_some())
}

/// To the nearest.
fn minutes_left(cache: &Cache<u64, u64>) -> [u64; 3] {
    [BY_TTL, BY_EXPIRES_AT, BY_EXPIRE_AT].map(|key| match cache.ttl(&key) {
        Some(Ttl::In(left)) => (left.as_secs() + 30) / 60,
        other => panic!("{other:?}"),
    })
}

#[test]
fn a_suspend_counts_towards_every_deadline() {
    let _turn = take_turn();
    let (short, long) = (with_deadlines_in(MINUTE).0, with_deadlines_in(2 * HOUR).0);
    let idle = Cache::builder().time_to_idle(MINUTE).build().unwrap();
    let refreshing = Cache::builder().refresh_after(MINUTE).build().unwrap();
    [&idle, &refreshing].iter().for_each(|cache| (0..3).for_each(|_| _ = cache.get_or_insert_with(&1, || 1)));
    suspend(HOUR);
    assert_eq!((served(&short), served(&long), minutes_left(&long)), ([false; 3], [true; 3], [60; 3]));
    assert_eq!((idle.get(&1), refreshing.get_or_insert_with(&1, || 2)), (None, 2));
}

#[test]
fn setting_the_wall_clock_moves_only_the_deadlines_that_were_given_on_it() {
    let _turn = take_turn();
    let (cache, deadline) = with_deadlines_in(2 * HOUR);
    for (hours, left) in [(1, 60), (-4, 300)] {
        set_wall_clock(hours);
        assert_eq!((minutes_left(&cache), served(&cache)), ([120, left, left], [true; 3]));
        assert_eq!(cache.inspect(&BY_EXPIRES_AT).unwrap().expires_at, Some(deadline));
    }
    suspend(3 * HOUR);
    cache.settle();
    assert_eq!(served(&cache), [false, true, true]);

    let (cache, _) = with_deadlines_in(MINUTE);
    set_wall_clock(1);
    assert_eq!([BY_EXPIRES_AT, BY_EXPIRE_AT, BY_TTL].map(|key| cache.get(&key)), [None, None, Some(0)]);
}

#[test]
fn a_cache_at_rest_removes_what_has_expired_with_no_call() {
    let _turn = take_turn();
    let moves: [(fn(), usize); 2] = [(|| suspend(2 * HOUR), 0), (|| set_wall_clock(2), 1)];
    for (move_clock, left) in moves {
        let (cache, _) = with_deadlines_in(HOUR);
        // Long enough for its budget to come to rest.
        std::thread::sleep(Duration::from_millis(700));
        move_clock();
        let start = Instant::now();
        while cache.len() != left {
            assert!(start.elapsed() < MINUTE / 2, "{} entries are left", cache.len());
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

#[test]
fn far_deadlines_read_back() {
    let _turn = take_turn();
    let year = 365 * 24 * HOUR;
    for years in [50, 100, 300, 400] {
        let (cache, deadline) = with_deadlines_in(years * year);
        assert_eq!(cache.inspect(&BY_EXPIRES_AT).unwrap().expires_at, Some(deadline));
        assert_eq!(minutes_left(&cache), [(years * year).as_secs() / 60; 3]);
    }
}

#[test]
fn an_entrys_own_idle_time_is_kept_beside_far_deadlines() {
    let _turn = take_turn();
    let (cache, _) = with_deadlines_in(HOUR);
    cache.insert_with_options(9, 0, InsertOptions::default().ttl(HOUR).time_to_idle(2 * MINUTE)).unwrap();
    for _ in 0..5 {
        suspend(MINUTE);
        assert_eq!((served(&cache), cache.get(&9)), ([true; 3], Some(0)));
    }
    suspend(3 * MINUTE);
    assert_eq!((served(&cache), cache.get(&9)), ([true; 3], None));
}

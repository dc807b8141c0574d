//! `on_change`, and the replicas and logs that it feeds.

use crate::support::*;
use plimsoll::RemovalCause::{self, *};
use plimsoll::{Cache, CacheBuilder, Change, Clock, InsertOptions, Op, Policy, RejectReason};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

#[derive(Clone, Debug, PartialEq)]
enum Record {
    Put(u64, u64, Option<SystemTime>),
    Deadline(u64, Option<SystemTime>),
    Remove(u64, RemovalCause),
    Clear,
}

impl Record {
    fn of<V>(change: Change<'_, u64, V>, number: impl Fn(&V) -> u64) -> Self {
        match change {
            Change::Put { key, value, expires_at, .. } => Self::Put(*key, number(value), expires_at),
            Change::Deadline { key, expires_at, .. } => Self::Deadline(*key, expires_at),
            Change::Remove { key, cause, .. } => Self::Remove(*key, cause),
            Change::Clear => Self::Clear,
            _ => unreachable!("a new kind of change needs a record"),
        }
    }

    fn apply(&self, cache: &Numbers) {
        match *self {
            Self::Put(key, value, deadline) => {
                let options = InsertOptions::default();
                cache
                    .insert_with_options(key, value, deadline.map_or(options.no_ttl(), |at| options.expires_at(at)))
                    .unwrap();
            }
            Self::Deadline(key, Some(deadline)) => drop(cache.expire_at(&key, deadline)),
            Self::Deadline(key, None) => drop(cache.persist(&key)),
            Self::Remove(key, _) => drop(cache.remove(&key)),
            Self::Clear => cache.clear(),
        }
    }
}

fn logged(builder: CacheBuilder<u64, u64>) -> (Numbers, Journal<Record>) {
    let log = Journal::new();
    let writer = log.clone();
    (builder.on_change(move |change| writer.push(Record::of(change, |&n| n))).build().unwrap(), log)
}

fn replica(builder: CacheBuilder<u64, u64>) -> Numbers {
    let cache = builder.build().unwrap();
    cache.set_replica(true);
    cache
}

fn contents(cache: &Numbers) -> BTreeMap<u64, (u64, Option<SystemTime>)> {
    cache.iter().map(|(key, value)| (key, (value, cache.inspect(&key).unwrap().expires_at))).collect()
}

#[test]
fn each_write_is_announced_before_it_returns_with_its_absolute_deadline() {
    let clock = Clock::manual();
    let (cache, log) = logged(builder(&clock).max_entries(1).time_to_live(60 * SECOND));
    let start = clock.now();
    let at = |seconds| Some(start + seconds * SECOND);

    cache.insert(1, 10).unwrap();
    assert_eq!(log.take(), [Record::Put(1, 10, at(60))]);
    clock.advance(SECOND);
    cache.insert_with_options(1, 11, InsertOptions::default().keep_ttl()).unwrap();
    assert_eq!(log.take(), [Record::Put(1, 11, at(60))]);
    assert!(cache.expire(&1, 4 * SECOND) && cache.persist(&1));
    assert_eq!(log.take(), [Record::Deadline(1, at(5)), Record::Deadline(1, None)]);
    cache.get_or_insert_with(&2, || 20);
    assert_eq!(log.take(), [Record::Remove(1, Evicted), Record::Put(2, 20, at(61))]);
    clock.advance(60 * SECOND);
    cache.settle();
    assert_eq!(log.take(), [Record::Remove(2, Expired)]);
    cache.compute(3, |_| put(30)).unwrap();
    cache.remove(&3);
    cache.clear();
    assert_eq!(log.take(), [Record::Put(3, 30, at(121)), Record::Remove(3, Removed), Record::Clear]);
}

#[test]
fn calls_that_change_nothing_announce_nothing() {
    let (cache, log) = logged(builder(&Clock::manual()).max_entries(1).policy(Policy::NoEviction));
    cache.insert(1, 10).unwrap();
    log.take();
    cache.insert(2, 20).unwrap_err();
    cache.insert_with_options(1, 11, InsertOptions::default().if_absent()).unwrap();
    cache.compute(1, |_| (Op::Keep, ())).unwrap();
    assert!(!cache.remove(&2) && !cache.persist(&1) && !cache.expire(&2, SECOND));
    drop(cache);
    assert_eq!(log.take(), []);
}

#[test]
fn update_announces_the_changed_value() {
    let log = Journal::new();
    let writer = log.clone();
    let hook = move |change: Change<'_, u64, Mutex<u64>>| writer.push(Record::of(change, |n| *n.lock().unwrap()));
    let cache = builder(&Clock::manual()).on_change(hook).build().unwrap();
    cache.insert(1, Mutex::new(10)).unwrap();
    cache.update(&1, |number| *number.lock().unwrap() += 1);
    assert_eq!(log.take(), [Record::Put(1, 10, None), Record::Put(1, 11, None)]);
}

#[test]
fn a_panicking_hook_is_counted_and_the_write_stands() {
    let cache: Numbers = builder(&Clock::manual()).max_entries(1).on_change(|_| blow_up()).build().unwrap();
    cache.insert(1, 10).unwrap();
    cache.insert(2, 20).unwrap();
    assert!(cache.expire(&2, SECOND));
    assert_eq!((cache.get(&1), cache.get(&2), cache.stats().panics), (None, Some(20), 4));
    cache.clear();
    assert_eq!((cache.len(), cache.stats().panics), (0, 5));
}

#[test]
fn a_hook_that_writes_to_its_own_budget_is_refused_without_deadlock() {
    without_hanging(|| {
        let sibling = numbers();
        let target = sibling.clone();
        let builder = Cache::builder().budget(sibling.budget()).on_change(move |_| target.insert(0, 0).unwrap());
        let cache: Numbers = builder.build().unwrap();
        cache.insert(1, 10).unwrap();
        assert_eq!((cache.get(&1), cache.stats().panics, sibling.len()), (Some(10), 1, 0));
    });
}

fn write_at_random(cache: &Numbers, clock: &Clock, thread: u64, steps: u64) {
    let mut rng = SmallRng::seed_from_u64(thread);
    for step in 0..steps {
        let (key, value) = (rng.random_range(0..600), step << 8 | thread);
        let ttl = Duration::from_millis(rng.random_range(0..2_000));
        // A refusal is as good a case as a success.
        match rng.random_range(0..100) {
            0 if step % 40 == 0 && step < steps / 2 => cache.clear(),
            0 => cache.settle(),
            1 => cache.retain(|_, value| value % 97 != 0),
            2..5 => clock.advance(Duration::from_millis(20)),
            5..15 => drop(cache.remove(&key)),
            15..25 => drop(cache.expire(&key, ttl)),
            25..30 => drop(cache.persist(&key)),
            30..40 => drop(cache.get_or_insert_with(&key, || value)),
            40..50 => drop(cache.compute(key, |old| put(old.map_or(value, |old| old + 1)))),
            50..60 => drop(cache.insert_with_options(key, value, InsertOptions::default().keep_ttl())),
            60..70 => drop(cache.insert(key, value)),
            _ => drop(cache.insert_with_ttl(key, value, ttl)),
        }
    }
}

#[test]
fn a_replica_and_a_replayed_log_end_identical_to_the_primary() {
    for (policy, idle) in [(Policy::default(), None), (Policy::VolatileLru, None), (Policy::AllKeysLfu, Some(SECOND))] {
        let (clock, log) = (Clock::manual(), Journal::new());
        let follower = replica(builder(&clock).shards(2).max_entries(10));
        let (fed, writer) = (follower.clone(), log.clone());
        let hook = move |change: Change<'_, u64, u64>| {
            let record = Record::of(change, |&n| n);
            record.apply(&fed);
            writer.push(record);
        };
        // A few values need room from several shards, and a few can never fit.
        let weigher = |_: &u64, value: &u64| match value % 211 {
            0 => 2 * MIB,
            1..4 => MIB / 8,
            small => small * 40,
        };
        let mut primary = Cache::builder_with_weigher(weigher).clock(clock.clone()).shards(8).on_change(hook);
        if let Some(idle) = idle {
            primary = primary.time_to_idle(idle);
        }
        let primary = primary.max_memory(MIB).policy(policy).build().unwrap();
        in_parallel(4, |thread| write_at_random(&primary, &clock, thread, 6_000));
        primary.settle();

        let (stats, expected) = (primary.stats(), contents(&primary));
        assert!(stats.evicted > 100 && stats.expired > 0 && stats.rejected > 0 && stats.entries > 10, "{stats:?}");
        assert_eq!(stats.panics, 0);
        // Replayed as a replica, since deadlines have passed that later records lift.
        let rebuilt = replica(builder(&clock));
        log.take().iter().for_each(|record| record.apply(&rebuilt));
        rebuilt.set_replica(false);
        for copy in [&follower, &rebuilt] {
            assert_eq!(contents(copy), expected, "{policy}");
            assert_eq!(copy.len(), expected.len(), "no hidden entry is left under {policy}");
        }
    }
}

#[test]
fn a_replica_follows_the_background_expiry_of_its_primary() {
    let follower = replica(builder(&Clock::system()));
    let fed = follower.clone();
    let primary: Numbers =
        builder(&Clock::system()).on_change(move |change| Record::of(change, |&n| n).apply(&fed)).build().unwrap();
    primary.insert_with_ttl(0, 0, 3600 * SECOND).unwrap();
    (1..1_000).for_each(|key| primary.insert_with_ttl(key, key, Duration::from_millis(key % 50)).unwrap());
    wait_until("only the long-lived key is left", || primary.len() == 1 && follower.len() == 1);
    assert_eq!((follower.get(&0), follower.stats().expired), (Some(0), 0));
}

#[test]
fn a_replica_hides_expired_entries_and_keeps_them_for_its_primary() {
    let clock = Clock::manual();
    let cache = replica(builder(&clock));
    (1..=4).for_each(|key| cache.insert_with_ttl(key, key, SECOND).unwrap());
    clock.advance(SECOND);
    assert_eq!((cache.get(&1), cache.peek(&1), cache.ttl(&1), cache.random_key()), (None, None, None, None));
    assert_eq!((cache.iter().count(), cache.update(&1, |_| ())), (0, None));
    assert_eq!(cache.compute(1, |old| (Op::Keep, old.copied())), Ok(None));
    cache.settle();
    assert_eq!((cache.len(), cache.stats().expired), (4, 0));

    Record::Deadline(1, None).apply(&cache);
    Record::Deadline(2, Some(clock.now() + SECOND)).apply(&cache);
    Record::Remove(3, Expired).apply(&cache);
    assert_eq!((cache.get(&1), cache.get(&2), cache.len()), (Some(1), Some(2), 3));
    cache.set_replica(false);
    cache.settle();
    assert_eq!((cache.len(), cache.stats().expired), (2, 1));
}

#[test]
fn a_promoted_replica_expires_and_evicts_with_no_traffic() {
    let cache = replica(builder(&Clock::system()).max_entries(10));
    (0..100).for_each(|key| cache.insert(key, key).unwrap());
    cache.set_replica(false);
    wait_until("the limit holds", || cache.len() == 10);
    cache.set_replica(true);
    cache.clear();
    cache.insert_with_options(0, 0, InsertOptions::default().expires_at(SystemTime::now() - SECOND)).unwrap();
    assert_eq!(cache.len(), 1);
    cache.set_replica(false);
    wait_until("the entry expires", || cache.is_empty());
}

#[test]
fn a_replica_ignores_its_limit_unless_told_otherwise() {
    let cache = replica(builder(&Clock::manual()).max_entries(10).policy(Policy::NoEviction));
    (0..100).for_each(|key| cache.insert(key, key).unwrap());
    cache.set_policy(Policy::AllKeysLru);
    cache.settle();
    assert_eq!((cache.budget().make_room(), cache.len()), (Ok(()), 100));

    cache.config_set("replica-ignore-maxmemory", "no").unwrap();
    cache.settle();
    (100..200).for_each(|key| cache.insert(key, key).unwrap());
    assert_eq!((cache.len(), cache.stats().evicted), (10, 190));
    cache.set_policy(Policy::NoEviction);
    assert_eq!(cache.insert(200, 0).unwrap_err().reason(), RejectReason::NoEviction);
}

#[test]
fn a_cache_on_the_same_budget_takes_nothing_from_a_replica() {
    let clock = Clock::manual();
    let other: Numbers = builder(&clock).max_entries(100).build().unwrap();
    let follower = replica(Cache::builder().budget(other.budget()));
    (0..60).for_each(|key| follower.insert_with_ttl(key, key, SECOND).unwrap());
    clock.advance(SECOND);
    (0..1_000).for_each(|key| other.insert(key, key).unwrap());
    other.settle();
    assert_eq!((follower.len(), other.len()), (60, 40));
}

//! Reads take no lock, and calls on one key are linearizable.

use std::hash::{Hash, Hasher};
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use plimsoll::{Cache, Clock, InsertOptions, Written};

use crate::support::*;

/// Runs `call` on several threads at once, and adds up what they return.
fn race(call: impl Fn(u64) -> usize + Sync) -> usize {
    let (start, call) = (&Barrier::new(4), &call);
    thread::scope(|scope| {
        let racers = [0, 1, 2, 3].map(|racer| {
            scope.spawn(move || {
                start.wait();
                call(racer)
            })
        });
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

/// Runs `read` over and over on other threads for as long as `write` takes.
fn read_during(write: impl FnOnce() + Send, read: impl Fn() + Sync) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    read();
                }
            });
        }
        let outcome = scope.spawn(write).join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
}

/// A key whose comparison can be held up, and with it the writer that compares it.
#[derive(Clone)]
struct Sticky(Option<Gate>);

impl Hash for Sticky {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl PartialEq for Sticky {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().chain(&other.0).for_each(Gate::pass);
        true
    }
}

impl Eq for Sticky {}

#[test]
fn reads_go_on_while_a_writer_is_stuck_in_their_shard() {
    let cache = Cache::builder_with_weigher(|_: &Sticky, _: &u64| 0).shards(1).build().unwrap();
    let (key, gate) = (Sticky(None), Gate::default());
    cache.insert_with_ttl(key.clone(), 1, HOUR).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| cache.insert(Sticky(Some(gate.clone())), 2).unwrap());
        gate.wait_for_arrival();
        assert_eq!(cache.get(&key), Some(1));
        assert_eq!(cache.peek(&key), Some(1));
        assert!(cache.get_with_ttl(&key).is_some() && cache.ttl(&key).is_some());
        assert!(cache.contains_key(&key) && cache.inspect(&key).is_some());
        assert_eq!((cache.len(), cache.iter().count()), (1, 1));
        assert_eq!(cache.scan(0, 10).1.len(), 1);
        assert!(cache.random_key().is_some());
        gate.open();
    });
    assert_eq!(cache.get(&key), Some(2));
}

#[test]
fn a_read_sees_the_last_finished_write_or_a_later_one() {
    let cache = seeded(&Clock::system()).shards(1).build().unwrap();
    cache.insert(0, 0).unwrap();
    let floor = AtomicU64::new(0);
    let write = || {
        for version in 1..200_000 {
            cache.insert(0, version).unwrap();
            floor.fetch_max(version, SeqCst);
            // Other keys come and go, so that the key's segment is copied under the readers.
            if version / 20_000 % 2 == 0 {
                cache.insert(1 + version % 20_000, 0).unwrap();
            } else {
                cache.remove(&(1 + version % 20_000));
            }
        }
    };
    read_during(write, || {
        let oldest_allowed = floor.load(SeqCst);
        let seen = cache.get(&0).expect("an overwrite leaves no gap");
        assert!(seen >= oldest_allowed);
        floor.fetch_max(seen, SeqCst);
    });
}

#[test]
fn an_overwrite_that_must_evict_leaves_no_gap() {
    let builder = seeded(&Clock::system()).policy(plimsoll::Policy::VolatileLru);
    let cache = builder.max_memory(MIB).build().unwrap();
    cache.insert(0, Claim(0)).unwrap();
    let write = || {
        for round in 1..30_000 {
            cache.insert_with_ttl(round, Claim(20 * KIB), HOUR).unwrap();
            cache.insert(0, Claim(round % 2 * 50 * KIB)).unwrap();
        }
    };
    read_during(write, || assert!(cache.contains_key(&0)));
}

#[test]
fn resident_keys_stay_visible_while_tables_grow_and_shrink() {
    let cache = seeded(&Clock::system()).shards(2).build().unwrap();
    fill(&cache, 0..500, 0);
    let write = || {
        for _ in 0..3 {
            fill(&cache, 500..50_000, 0);
            (500..50_000).for_each(|key| assert!(cache.remove(&key)));
            cache.settle();
        }
    };
    read_during(write, || assert_eq!(count_present(&cache, 0..500), 500));
}

#[test]
fn one_racer_wins_each_conditional_insert_and_each_removal() {
    let cache = seeded(&Clock::system()).build().unwrap();
    let inserted = race(|racer| {
        let insert = |key| cache.insert_with_options(key, racer, InsertOptions::default().if_absent());
        (0..50_000).filter(|&key| insert(key).unwrap() == Written::Inserted).count()
    });
    assert_eq!((inserted, cache.len()), (50_000, 50_000));

    let removed = race(|racer| {
        let remove = |key: &u64| match racer % 2 {
            0 => cache.remove(key),
            _ => cache.take(key).is_some(),
        };
        (0..50_000).filter(remove).count()
    });
    assert_eq!((removed, cache.len()), (50_000, 0));
}

#[test]
fn a_key_seen_expired_is_never_revived() {
    const ROUNDS: u64 = 10_000;
    let (clock, tracker) = (Clock::manual(), Tracker::with_capacity(ROUNDS as usize));
    let cache = seeded(&clock).build().unwrap();
    let lockstep = Barrier::new(4);
    // Racers count what they see instead of panicking, which would strand the rest at the barrier.
    let revivals = race(|racer| {
        let revived = |&key: &u64| {
            if racer == 0 {
                cache.insert_with_ttl(key, tracker.value(10), MILLISECOND).unwrap();
            }
            lockstep.wait();
            let seen_gone = match (racer + key) % 4 {
                0 => {
                    clock.advance(MILLISECOND);
                    cache.read(&key, |_| ()).is_none()
                }
                1 => !cache.persist(&key) && !cache.contains_key(&key),
                2 => !cache.expire(&key, MILLISECOND),
                _ if key % 3 == 0 => cache.remove(&key),
                _ => !cache.contains_key(&key),
            };
            lockstep.wait();
            seen_gone && cache.contains_key(&key)
        };
        (0..ROUNDS).filter(revived).count()
    });
    assert_eq!(revivals, 0);
    drop(cache);
    tracker.assert_each_dropped_once();
}

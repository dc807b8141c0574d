//! `compute` and `update`.

use crate::support::*;
use plimsoll::{Budget, Cache, Clock, InsertOptions, Op, Policy, RejectReason, Ttl};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

type Buffers = Cache<u64, Mutex<Vec<u8>>>;

#[test]
fn each_op_does_what_it_says() {
    let cache = numbers();
    let apply = |op| (cache.compute(1, |old| (op, old.copied())).unwrap(), cache.get(&1));
    assert_eq!(apply(Op::Keep), (None, None));
    assert_eq!(apply(Op::Remove), (None, None));
    assert_eq!(apply(put(1).0), (None, Some(1)));
    assert_eq!(apply(put(2).0), (Some(1), Some(2)));
    assert_eq!(apply(Op::Put(3, InsertOptions::default().if_absent())), (Some(2), Some(2)));
    assert_eq!(apply(Op::Keep), (Some(2), Some(2)));
    assert_eq!(apply(Op::Remove), (Some(2), None));
}

#[test]
fn a_deadline_can_be_kept_and_an_expired_value_is_not_seen() {
    let clock = Clock::manual();
    let cache: Numbers = builder(&clock).time_to_live(10 * SECOND).build().unwrap();
    let count = |old: Option<&u64>| (Op::Put(old.map_or(1, |n| n + 1), InsertOptions::default().keep_ttl()), ());
    cache.compute(1, count).unwrap();
    clock.advance(4 * SECOND);
    cache.compute(1, count).unwrap();
    assert_eq!(cache.update(&1, |&count| count), Some(2));
    assert_eq!(cache.ttl(&1), Some(Ttl::In(6 * SECOND)));
    clock.advance(6 * SECOND);
    assert_eq!(cache.update(&1, |&count| count), None);
    cache.compute(1, count).unwrap();
    assert_eq!(cache.get_with_ttl(&1), Some((1, Ttl::In(10 * SECOND))));
}

#[test]
fn no_increment_is_lost_under_contention() {
    let (cache, runs) = (numbers(), AtomicU64::new(0));
    let increment = |old: Option<&u64>| {
        runs.fetch_add(1, SeqCst);
        put(old.map_or(1, |count| count + 1))
    };
    in_parallel(4, |_| (0..20_000).for_each(|round| cache.compute(round % 2, increment).unwrap()));
    assert_eq!((cache.get(&0), cache.get(&1), runs.into_inner()), (Some(40_000), Some(40_000), 80_000));
}

/// The counter has no TTL, so it is never a victim. Every other step makes it larger than a whole
/// shard's share, so its room must come from other shards.
#[test]
fn no_increment_is_lost_while_room_comes_from_other_shards() {
    const ROUNDS: u64 = 300;
    without_hanging(|| {
        let cache: Cache<u64, (u64, Vec<u8>)> =
            builder(&Clock::system()).shards(16).max_memory(MIB).policy(Policy::VolatileLru).build().unwrap();
        let runs = AtomicU64::new(0);
        let increment = |old: Option<&(u64, Vec<u8>)>| {
            runs.fetch_add(1, SeqCst);
            let count = old.map_or(1, |old| old.0 + 1);
            put((count, Vec::with_capacity(count as usize % 2 * 128 * KIB)))
        };
        in_parallel(4, |thread| {
            for round in 0..ROUNDS {
                for filler in 0..40 {
                    let key = 1 + (thread * ROUNDS + round) * 40 + filler;
                    cache.insert_with_ttl(key, (0, vec![0; 4 * KIB]), 3600 * SECOND).unwrap();
                }
                cache.compute(0, increment).unwrap();
                assert!(cache.stats().used_memory <= MIB);
            }
        });
        assert_eq!((cache.read(&0, |value| value.0), runs.into_inner()), (Some(4 * ROUNDS), 4 * ROUNDS));
        assert!(cache.stats().evicted > 40_000);
    });
}

#[test]
fn a_refused_put_keeps_a_stored_value_and_drops_a_cached_one() {
    for (policy, left) in [(Policy::NoEviction, Some(vec![1])), (Policy::AllKeysLru, None)] {
        let cache: Blobs = builder(&Clock::manual()).max_memory(MIB).policy(policy).build().unwrap();
        cache.insert(1, vec![1]).unwrap();
        let refusal = cache.compute(1, |_| put(vec![0; 2 * MIB as usize])).unwrap_err();
        assert_eq!((refusal.reason(), cache.get(&1)), (RejectReason::TooLarge, left));
        cache.compute(1, |_| put(vec![2])).unwrap();
        assert_eq!(cache.get(&1), Some(vec![2]));
    }
}

#[test]
fn a_closure_may_read_its_cache_and_write_to_an_unrelated_one() {
    let (cache, other) = (numbers(), numbers());
    (0..10).for_each(|key| cache.insert(key, key).unwrap());
    let sum = |_: Option<&u64>| {
        other.insert(0, cache.get_or_insert_with(&9, || 0)).unwrap();
        put(cache.iter().map(|(_, value)| value).sum())
    };
    cache.compute(0, sum).unwrap();
    assert_eq!((cache.get(&0), other.get(&0)), (Some(45), Some(9)));
}

#[test]
fn a_write_from_inside_a_closure_panics_and_changes_nothing() {
    let writes: [fn(&Numbers); 9] = [
        |cache| cache.insert(1, 0).unwrap(),
        |cache| cache.insert(2, 0).unwrap(),
        |cache| assert!(cache.remove(&1)),
        |cache| assert!(cache.expire(&1, SECOND)),
        |cache| cache.clear(),
        |cache| cache.retain(|_, _| false),
        |cache| cache.compute(1, |_| put(0)).unwrap(),
        |cache| cache.update(&1, |_| ()).unwrap(),
        |cache| assert_eq!(cache.get_or_insert_with(&2, || 0), 0),
    ];
    without_hanging(move || {
        let budget = Budget::builder().build().unwrap();
        let [cache, sibling]: [Numbers; 2] = [(); 2].map(|()| Cache::builder().budget(&budget).build().unwrap());
        for target in [&cache, &sibling] {
            target.insert(1, 10).unwrap();
            for write in writes {
                let decide = |_: Option<&u64>| {
                    write(target);
                    put(20)
                };
                for message in
                    [panic_message(|| cache.compute(1, decide)), panic_message(|| cache.update(&1, |_| write(target)))]
                {
                    assert!(message.contains("must not write"), "{message}");
                }
                assert_eq!((cache.get(&1), target.get(&1), target.len()), (Some(10), Some(10), 1));
            }
        }
    });
}

#[test]
fn a_panic_in_compute_leaves_the_old_value() {
    let cache = numbers();
    cache.insert(1, 10).unwrap();
    assert_eq!(panic_message(|| cache.compute::<()>(1, |_| blow_up())), "injected");
    cache.compute(1, |old| put(old.unwrap() + 1)).unwrap();
    assert_eq!(cache.get(&1), Some(11));
}

#[test]
fn update_charges_what_the_value_has_become_even_after_a_panic() {
    let cache: Buffers = builder(&Clock::manual()).build().unwrap();
    cache.insert(1, Mutex::default()).unwrap();
    let empty = cache.stats().used_memory;
    let resize = |buffer: &Mutex<Vec<u8>>, bytes| *buffer.lock().unwrap() = vec![0; bytes];

    cache.update(&1, |buffer| resize(buffer, 64 * KIB)).unwrap();
    assert_eq!(cache.stats().used_memory, empty + (64 << 10));
    let shrink_and_panic = |buffer: &_| {
        resize(buffer, KIB);
        blow_up()
    };
    assert_eq!(panic_message(|| cache.update::<_, ()>(&1, shrink_and_panic)), "injected");
    assert_eq!(cache.stats().used_memory, empty + (1 << 10));
    cache.update(&1, |buffer| resize(buffer, 0)).unwrap();
    assert_eq!((cache.stats().used_memory, cache.budget().used_memory()), (empty, empty));
}

#[test]
fn a_value_that_grew_big_is_dropped_on_the_worker() {
    let cache: Buffers = builder(&Clock::manual()).build().unwrap();
    cache.insert(1, Mutex::default()).unwrap();
    cache.update(&1, |buffer| buffer.lock().unwrap().reserve(4 * MIB as usize));
    cache.remove(&1);
    cache.settle();
    assert_eq!(cache.stats().lazyfreed, 1);
}

#[test]
fn growth_past_the_limit_is_evicted_with_no_further_call() {
    let cache: Buffers = builder(&Clock::system()).max_memory(MIB).build().unwrap();
    (0..100).for_each(|key| cache.insert(key, Mutex::default()).unwrap());
    for key in 0..100 {
        cache.update(&key, |buffer| buffer.lock().unwrap().reserve(32 * KIB));
    }
    wait_until("the cache is back under its limit", || cache.stats().used_memory <= MIB);
    assert!(cache.len() >= 25, "{} are left", cache.len());
}

#[test]
fn updates_of_one_key_exclude_each_other() {
    let cache = Cache::with_max_entries(1);
    cache.insert(1, AtomicU64::new(0)).unwrap();
    let increment_in_two_steps = |count: &AtomicU64| count.store(count.load(SeqCst) + 1, SeqCst);
    in_parallel(4, |_| (0..20_000).for_each(|_| cache.update(&1, increment_in_two_steps).unwrap()));
    assert_eq!(cache.read(&1, |count| count.load(SeqCst)), Some(80_000));
}

#[test]
fn a_read_inside_the_closure_counts_for_the_new_value() {
    let cache: Numbers = builder(&Clock::manual()).policy(plimsoll::Policy::AllKeysLfu).build().unwrap();
    cache.config_set("lfu-log-factor", "0").unwrap();
    cache.insert(1, 1).unwrap();
    cache.compute(1, |_| put((0..10).filter_map(|_| cache.get(&1)).sum())).unwrap();
    // Five to begin with, ten reads and the write.
    assert_eq!(cache.inspect(&1).unwrap().frequency, 16);
}

//! Several calls as one step: the program's own key locks, and a frozen clock.

use crate::support::*;
use plimsoll::{Cache, CacheBuilder, Clock, InsertOptions, Policy, Ttl};
use std::sync::{Arc, RwLock};

type Locks = Arc<[RwLock<()>; 8]>;

fn locked(builder: CacheBuilder<u64, u64>) -> (Numbers, Locks) {
    let locks = Locks::default();
    let shared = locks.clone();
    let cache = builder.key_lock(move |key, remove| _ = shared[*key as usize % 8].try_write().map(|_held| remove()));
    (cache.build().unwrap(), locks)
}

#[test]
fn a_locked_key_is_passed_over_and_is_the_first_to_go_afterwards() {
    for (entries, shards) in [(16, 1), (4000, 4)] {
        let (cache, locks) =
            locked(builder(&Clock::manual()).max_entries(entries).shards(shards).policy(Policy::AllKeysLru));
        let held = locks[0].read().unwrap();
        let others = || (1..).filter(|key| key % 8 != 0);
        let early = || (0..entries).step_by(8);
        early().chain(others().take(5 * entries as usize)).for_each(|key| cache.insert(key, 0).unwrap());
        assert!(early().all(|key| cache.contains_key(&key)) && cache.len() as u64 == entries);
        drop(held);
        others().skip(5 * entries as usize).take(entries as usize).for_each(|key| cache.insert(key, 0).unwrap());
        assert!(early().filter(|key| cache.contains_key(key)).count() as u64 <= entries / 100);
    }
}

#[test]
fn an_excess_that_is_all_locked_is_left_for_later() {
    let (cache, locks) = locked(builder(&Clock::manual()).max_entries(10));
    let held = locks[0].read().unwrap();
    (0..500).for_each(|key| _ = cache.insert_with_options(key * 8, 0, InsertOptions::default().overdraft()).unwrap());
    cache.budget().make_room().unwrap();
    cache.settle();
    assert_eq!(cache.len(), 500);
    drop(held);
    cache.settle();
    assert_eq!(cache.len(), 10);
}

#[test]
fn a_locked_entry_outlasts_its_deadline_for_a_thread_whose_time_is_frozen() {
    let clock = Clock::manual();
    let (cache, locks) = locked(builder(&clock));
    (0..3).for_each(|key| cache.insert_with_ttl(key, key, SECOND).unwrap());
    let held = [&locks[0], &locks[2]].map(|lock| lock.read().unwrap());
    clock.freeze(|| {
        let then = clock.now();
        in_parallel(1, |_| {
            clock.advance(2 * SECOND);
            assert_eq!(cache.get(&0), None);
            cache.settle();
        });
        assert_eq!((clock.freeze(|| clock.now()), cache.len()), (then, 2));
        assert_eq!(cache.get_with_ttl(&0), Some((0, Ttl::In(SECOND))));
        cache.insert_with_ttl(3, 3, SECOND).unwrap();
        assert!(cache.expire(&0, 3 * SECOND) && cache.contains_key(&3));
    });
    assert_eq!([0, 2, 3].map(|key| cache.ttl(&key)), [Some(Ttl::In(SECOND)), None, None]);
    assert!(!cache.persist(&2));
    drop(held);
    cache.settle();
    assert_eq!((cache.len(), cache.stats().expired), (1, 3));
}

#[test]
fn a_panic_thaws_the_clock_and_one_in_the_lock_does_not_keep_the_entry() {
    let (clock, other) = (Clock::manual(), Clock::manual());
    let start = [&clock, &other].map(Clock::now);
    panic_message(|| {
        clock.freeze(|| {
            [&clock, &other].iter().for_each(|clock| clock.advance(SECOND));
            if other.now() != start[1] {
                blow_up()
            }
        });
    });
    assert_eq!(clock.now(), start[0] + SECOND);

    let cache: Numbers = Cache::builder().max_entries(1).key_lock(|_, _| blow_up()).build().unwrap();
    (0..3).for_each(|key| cache.insert(key, key).unwrap());
    assert_eq!((cache.len(), cache.stats().panics), (1, 2));
}

#[test]
fn retain_removes_no_expired_entry_whose_key_is_locked() {
    let clock = Clock::manual();
    let (cache, locks) = locked(builder(&clock).max_entries(10));
    cache.insert_with_ttl(0, 7, std::time::Duration::from_secs(1)).unwrap();
    let _held = locks[0].read().unwrap();
    clock.freeze(|| {
        let mut compute = std::pin::pin!(cache.compute_async(0, |_| std::future::pending::<(plimsoll::Op<u64>, ())>()));
        assert!(compute.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_pending());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                clock.advance(std::time::Duration::from_secs(2));
                cache.retain(|_, _| true);
            });
        });
        assert_eq!(cache.get(&0), Some(7));
    });
}

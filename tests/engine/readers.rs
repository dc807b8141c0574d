//! A reader holds what it reads, and holds up nobody.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use corosensei::{Coroutine, CoroutineResult};
use plimsoll::{Cache, Clock, Equivalent, InsertOptions, Op, RemovalCause};

use crate::support::*;

type TrackedCache = Cache<u64, Tracked>;
type StoppingRead = fn(&TrackedCache, &(dyn Fn() + Sync));

const SMALL_LIMIT: u64 = 8 * MIB;
const VALUE: u64 = 100 * KIB;

/// Parks a thread wherever `read` calls its argument, on the cache's only entry. Then it takes that entry
/// out by `remove`, and inserts ten times the limit.
fn park(read: StoppingRead, remove: fn(&TrackedCache)) {
    let (tracker, gate) = (Tracker::with_capacity(1_000), Gate::default());
    let cache = seeded(&Clock::manual()).max_memory(SMALL_LIMIT).build().unwrap();
    cache.insert(0, tracker.value(VALUE)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| read(&cache, &|| gate.pass()));
        gate.wait_for_arrival();
        remove(&cache);
        let mut inserts = (1..10 * SMALL_LIMIT / VALUE).map(|key| cache.insert(key, tracker.value(VALUE)));
        let is_within_bound = || (tracker.alive() as u64 - 1) * VALUE <= backlog_ceiling(SMALL_LIMIT, VALUE);
        let outcome = (inserts.all(|result| result.is_ok() && is_within_bound()), tracker.is_dropped(0));
        gate.open();
        assert_eq!(outcome, (true, false), "(all went in within the bound, the reader's value was dropped)");
    });
    cache.settle();
    assert!(tracker.is_dropped(0));
    assert_eq!(cache.stats().lazyfree_pending_bytes, 0);
    drop(cache);
    tracker.assert_each_dropped_once();
}

/// Key 0, with a comparison that runs a closure.
struct SlowKey<'a>(&'a (dyn Fn() + Sync));

impl Hash for SlowKey<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        0u64.hash(hasher);
    }
}

impl Equivalent<u64> for SlowKey<'_> {
    fn equivalent(&self, key: &u64) -> bool {
        self.0();
        *key == 0
    }
}

#[test]
fn a_parked_reader_keeps_its_value_and_nothing_else() {
    let reads: [StoppingRead; 5] = [
        |cache, stop| cache.read(&0, |_| stop()).unwrap(),
        |cache, stop| cache.peek_with(&0, |_| stop()).unwrap(),
        |cache, stop| cache.read(&0, |_| cache.read(&0, |_| stop())).flatten().unwrap(),
        |cache, stop| cache.read(&SlowKey(stop), |_| ()).unwrap(),
        |cache, stop| cache.retain(|_, _| (stop(), true).1),
    ];
    let removals: [fn(&TrackedCache); 3] = [|cache| assert!(cache.remove(&0)), Cache::clear, |_| ()];
    reads.into_iter().for_each(|read| removals.into_iter().for_each(|remove| park(read, remove)));
}

#[test]
fn a_parked_retain_keeps_a_page_and_not_its_whole_segment() {
    let (tracker, gate) = (Tracker::with_capacity(200), Gate::default());
    let cache = seeded(&Clock::manual()).shards(1).build().unwrap();
    (0..200).for_each(|key| cache.insert(key, tracker.value(30 * KIB)).unwrap());
    thread::scope(|scope| {
        scope.spawn(|| cache.retain(|_, _| (gate.pass(), true).1));
        gate.wait_for_arrival();
        cache.clear();
        wait_until("the cleared table is freed", || cache.stats().lazyfreed == 200);
        let alive = tracker.alive();
        gate.open();
        assert_eq!(alive, 3);
    });
}

#[test]
fn a_value_goes_by_itself_once_its_reader_has_left() {
    let tracker = Tracker::with_capacity(1);
    let cache = seeded(&Clock::system()).build().unwrap();
    cache.insert(0, tracker.value(MIB)).unwrap();
    cache.read(&0, |_| {
        cache.remove(&0);
        wait_until("its batch is freed", || cache.stats().lazyfreed == 1);
        assert!(!tracker.is_dropped(0) && cache.stats().lazyfree_pending_bytes >= MIB);
    });
    wait_until("it is dropped", || tracker.is_dropped(0));
    assert!(tracker.was_dropped_on_worker(0));
}

#[test]
fn the_listener_hears_of_a_key_in_order_while_a_reader_keeps_its_first_value() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let listener = move |_: &u64, value: &Claim, cause| log.lock().unwrap().push((value.0 - MIB, cause));
    let cache = seeded(&Clock::manual()).on_removal(listener).build().unwrap();
    cache.insert(0, Claim(MIB)).unwrap();
    cache.read(&0, |_| {
        (1..=3).for_each(|n| cache.insert(0, Claim(MIB + n)).unwrap());
        wait_until("the listener has heard", || heard.lock().unwrap().len() == 3);
    });
    cache.settle();
    assert_eq!(*heard.lock().unwrap(), [0, 1, 2].map(|n| (n, RemovalCause::Replaced)));
}

#[test]
fn pins_may_end_in_any_order() {
    let tracker = Tracker::with_capacity(2);
    let cache = seeded(&Clock::manual()).build().unwrap();
    (0..2).for_each(|key| cache.insert(key, tracker.value(MIB)).unwrap());
    let handle = cache.clone();
    let mut outer = Coroutine::new(move |yielder, ()| handle.read(&0, |_| yielder.suspend(())));
    assert_eq!(outer.resume(()), CoroutineResult::Yield(()));
    cache.read(&1, |value| {
        assert_eq!(outer.resume(()), CoroutineResult::Return(Some(())));
        assert!(cache.remove(&1) && cache.remove(&0));
        wait_until("both batches are freed", || cache.stats().lazyfreed == 2);
        assert!(tracker.is_dropped(0) && !tracker.is_dropped(1));
        assert_eq!(value.id, 1);
    });
    drop(cache);
    tracker.assert_each_dropped_once();
}

#[test]
fn compute_in_a_full_cache_waits_for_no_take_or_retain_of_its_key() {
    type Rival = fn(&Cache<u64, Vec<u8>>);
    let rivals: [Rival; 2] = [|cache| drop(cache.take(&0)), |cache| cache.retain(|&key, _| key != 0)];
    for rival in rivals {
        let cache = seeded(&Clock::manual()).max_memory(SMALL_LIMIT).build().unwrap();
        let (value, is_done) = (|| vec![0_u8; VALUE as usize], AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    rival(&cache);
                }
            });
            let outcome = (1..5_000).try_for_each(|key| {
                cache.insert(key, value())?;
                cache.compute(0, |_| (Op::Put(value(), InsertOptions::default()), ()))
            });
            is_done.store(true, SeqCst);
            assert_eq!(outcome, Ok(()));
        });
    }
}

/// The worker's poll lists the reader, which has left by the time that the listener returns.
#[test]
fn a_value_is_dropped_although_its_reader_left_during_its_batch() {
    let (tracker, gate) = (Tracker::with_capacity(1), Gate::default());
    let cache = seeded(&Clock::manual()).on_removal(gate.listener()).build().unwrap();
    cache.insert(0, tracker.value(MIB)).unwrap();
    cache.read(&0, |_| (cache.remove(&0), gate.wait_for_arrival()));
    gate.open();
    cache.settle();
    assert!(tracker.is_dropped(0));
}

#[test]
fn a_read_in_a_thread_local_destructor_is_protected_and_is_no_other_threads() {
    struct OnExit(Box<dyn Fn()>);
    impl Drop for OnExit {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local!(static ON_EXIT: std::cell::Cell<Option<OnExit>> = const { std::cell::Cell::new(None) });

    let (tracker, gate) = (Tracker::with_capacity(1), Gate::default());
    let cache = seeded(&Clock::manual()).build().unwrap();
    cache.insert(0, tracker.value(MIB)).unwrap();
    let (handle, held) = (cache.clone(), gate.clone());
    let exiting = thread::spawn(move || {
        let late = handle.clone();
        // Registered first, so destroyed after the cache's own thread-locals.
        ON_EXIT.set(Some(OnExit(Box::new(move || _ = late.read(&0, |_| held.pass())))));
        handle.contains_key(&0);
    });
    gate.wait_for_arrival();
    thread::scope(|scope| {
        let settling = scope.spawn(|| {
            assert!(cache.contains_key(&0) && cache.remove(&0));
            cache.settle();
            tracker.is_dropped(0)
        });
        wait_until("its batch is freed", || cache.stats().lazyfreed == 1);
        let was_dropped = tracker.is_dropped(0);
        gate.open();
        assert_eq!((was_dropped, settling.join().unwrap()), (false, true));
    });
    exiting.join().unwrap();
}

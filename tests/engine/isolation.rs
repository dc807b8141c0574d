//! One cache's listener, destructors, hooks and locks hold up no other cache, and not maintenance.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Waker};
use std::thread;

use plimsoll::{Budget, Cache, CacheBuilder, Change, Clock, HeapSize, Op, Policy, RejectReason};

use crate::support::*;

const SHARED_LIMIT: u64 = 32 * MIB;

fn budget(clock: Clock) -> Budget {
    Budget::builder().clock(clock).policy(Policy::AllKeysLru).max_memory(SHARED_LIMIT).build().unwrap()
}

fn on<V: HeapSize + Send + Sync + 'static>(budget: &Budget) -> CacheBuilder<u64, V> {
    Cache::builder().budget(budget).seed(1).shards(4)
}

/// Has a new cache on each of this budget and another expire an entry with no call.
fn assert_maintenance_runs(shared: &Budget) {
    for budget in [shared, &budget(Clock::system())] {
        let (tracker, cache) = (Tracker::with_capacity(1), on(budget).build().unwrap());
        cache.insert_with_ttl(0, tracker.value(10), 10 * MILLISECOND).unwrap();
        wait_until("another cache's entry is freed", || tracker.is_dropped(0));
    }
}

/// Runs `test` while a `compute` closure holds the lock of key 0's shard.
fn with_a_lock_held(cache: &Cache<u64, Claim>, test: impl FnOnce()) {
    let gate = Gate::default();
    thread::scope(|scope| {
        scope.spawn(|| cache.compute(0, |_| (Op::Keep, gate.pass())));
        gate.wait_for_arrival();
        test();
        gate.open();
    });
}

#[test]
fn only_its_own_cache_feels_a_stuck_listener_and_the_limit_holds() {
    for (bytes, keys_of_stuck) in [(10 * KIB, u64::MAX), (10 * KIB, 1), (MIB, u64::MAX), (MIB, 1)] {
        let (budget, gate, tracker) = (budget(Clock::manual()), Gate::default(), Tracker::with_capacity(100_000));
        let stuck = on(&budget).on_removal(gate.listener()).build().unwrap();
        let heard = Arc::new(AtomicU64::new(0));
        let count = heard.clone();
        let other = on(&budget).on_removal(move |_, _, _| _ = count.fetch_add(1, SeqCst)).build().unwrap();
        let quarter = SHARED_LIMIT / 4 / bytes;
        (0..quarter).for_each(|key| other.insert(key, tracker.value(bytes)).unwrap());

        let mut refusal = None;
        for key in quarter..20 * quarter {
            refusal = stuck.insert(key % keys_of_stuck, tracker.value(bytes)).err();
            other.insert(key, tracker.value(bytes)).unwrap();
            let alive = tracker.alive() as u64 * bytes;
            assert!(alive <= backlog_ceiling(SHARED_LIMIT, 2 * bytes), "{alive} bytes are alive");
        }
        assert_eq!(refusal.map(|refusal| refusal.reason()), Some(RejectReason::Backlog));
        assert!(other.len() as u64 >= quarter, "the other cache is down to {} entries", other.len());
        assert!(heard.load(SeqCst) >= 10 * quarter);
        gate.open();
    }
}

#[test]
fn a_stuck_listener_in_a_cache_that_fills_the_budget_refuses_no_write_to_another() {
    let (budget, gate, tracker) = (budget(Clock::manual()), Gate::default(), Tracker::with_capacity(100_000));
    let (stuck, other) = (on(&budget).on_removal(gate.listener()).build().unwrap(), on(&budget).build().unwrap());
    assert!((0..10_000).any(|key| stuck.try_insert(key, tracker.value(10 * KIB)).is_err()));
    for key in 0..10_000 {
        other.insert(key, tracker.value(10 * KIB)).unwrap();
        assert!(other.contains_key(&key));
        assert!(tracker.alive() as u64 * 10 * KIB <= backlog_ceiling(SHARED_LIMIT, 20 * KIB));
    }
    gate.open();
}

#[test]
fn writes_wait_for_another_caches_slow_listener_for_10_ms_in_all() {
    let (budget, (turn, turns)) = (budget(Clock::manual()), mpsc::channel());
    let turns = Mutex::new(turns);
    let slow = on(&budget).on_removal(move |_, _, _| _ = turns.lock().unwrap().recv()).build().unwrap();
    let (other, mut waits) = (on(&budget).build().unwrap(), 0);
    fill(&slow, 0..300, 100 * KIB);
    for key in 0..1_000 {
        let mut insert = pin!(other.insert_async(key, Claim(20 * KIB)));
        let mut is_pending =
            || insert.as_mut().poll(&mut Context::from_waker(Waker::noop())).map(Result::unwrap).is_pending();
        if is_pending() {
            // The listener ends each wait, so none is long.
            waits += 1;
            turn.send(()).unwrap();
            thread::sleep(2 * MILLISECOND);
            while is_pending() {
                thread::yield_now();
            }
        }
    }
    drop(turn);
    // Five at most are for the listener. A write may also meet maintenance at its own frees.
    assert!((1..=10).contains(&waits), "{waits} writes waited for 2 ms");
}

#[test]
fn a_stuck_listener_causes_no_eviction_where_there_is_no_limit() {
    let (budget, gate) = (Budget::builder().clock(Clock::manual()).build().unwrap(), Gate::default());
    let (stuck, other) = (on(&budget).on_removal(gate.listener()).build().unwrap(), on(&budget).build().unwrap());
    fill(&stuck, 0..1, MIB);
    (0..100).for_each(|_| _ = stuck.insert_with_options(0, Claim(MIB), plimsoll::InsertOptions::default().overdraft()));
    fill(&other, 0..1_000, KIB);
    assert_eq!(other.len(), 1_000);
    gate.open();
}

#[test]
fn a_writer_runs_no_destructor_of_another_cache() {
    for lazy in ["yes", "no"] {
        let (budget, gate, tracker) = (budget(Clock::manual()), Gate::default(), Tracker::with_capacity(2_000));
        budget.config_set("lazyfree-lazy-eviction", lazy).unwrap();
        let (slow, other) = (on(&budget).build().unwrap(), on(&budget).build().unwrap());
        (0..1_000)
            .for_each(|key| slow.insert(key, tracker.value([KIB, 60 * KIB][key as usize % 2]).held_at(&gate)).unwrap());
        slow.insert(1_000, tracker.value(MIB).held_at(&gate)).unwrap();
        fill(&other, 0..10_000, 10 * KIB);
        gate.wait_for_arrival();
        gate.open();
    }
}

#[test]
fn a_writer_evicts_past_another_caches_locked_shard() {
    let budget = budget(Clock::manual());
    let (locked, other) = (on(&budget).shards(1).build().unwrap(), on(&budget).build().unwrap());
    fill(&locked, 0..1_000, 10 * KIB);
    with_a_lock_held(&locked, || fill(&other, 0..10_000, 10 * KIB));
    assert!(locked.len() == 1_000 && budget.used_memory() <= SHARED_LIMIT);
    fill(&other, 10_000..20_000, 10 * KIB);
    assert!(locked.len() < 100);
}

#[test]
fn a_write_whose_room_is_behind_another_caches_lock_evicts_nothing() {
    let budget = budget(Clock::manual());
    let (locked, other) = (on(&budget).shards(1).build().unwrap(), on(&budget).build().unwrap());
    fill(&locked, 0..31, MIB);
    fill(&other, 0..40, 10 * KIB);
    with_a_lock_held(&locked, || assert_eq!(reason(other.insert(40, Claim(4 * MIB))), RejectReason::Backlog));
    assert_eq!(other.len(), 40);
    fill(&other, 40..41, 4 * MIB);
}

#[test]
fn maintenance_waits_for_no_lock_and_comes_back_to_it() {
    let budget = budget(Clock::system());
    let locked = on(&budget).shards(1).build().unwrap();
    locked.insert_with_ttl(1, Claim(10), 50 * MILLISECOND).unwrap();
    with_a_lock_held(&locked, || (0..2).for_each(|_| assert_maintenance_runs(&budget)));
    wait_until("the locked cache's entry is removed", || locked.is_empty());
}

#[test]
fn maintenance_goes_on_past_a_stuck_hook() {
    let (budget, gate, calls) = (budget(Clock::system()), Gate::default(), Arc::new(AtomicU64::new(0)));
    let (held, count) = (gate.clone(), calls.clone());
    let hook = move |change: Change<'_, u64, Claim>| {
        if matches!(change, Change::Remove { .. }) {
            count.fetch_add(1, SeqCst);
            held.pass();
        }
    };
    let hooked = on(&budget).on_change(hook).build().unwrap();
    (0..100).for_each(|key| hooked.insert_with_ttl(key, Claim(10), SECOND / 2).unwrap());
    gate.wait_for_arrival();
    (0..2).for_each(|_| assert_maintenance_runs(&budget));
    assert_eq!(calls.load(SeqCst), 1, "one stuck hook keeps one thread");
    gate.open();
    wait_until("the hooked cache's entries are removed", || hooked.is_empty());
}

#[test]
fn maintenance_runs_no_destructor_even_when_expiry_is_not_lazy() {
    let (budget, gate, tracker) = (budget(Clock::system()), Gate::default(), Tracker::with_capacity(1));
    budget.config_set("lazyfree-lazy-expire", "no").unwrap();
    let slow = on(&budget).build().unwrap();
    slow.insert_with_ttl(0, tracker.value(MIB).held_at(&gate), MILLISECOND).unwrap();
    gate.wait_for_arrival();
    assert_maintenance_runs(&budget);
    gate.open();
}

/// The cycle is stuck in one cache's hook, and so has the last reference to the other's.
#[test]
fn maintenance_outlives_a_hook_whose_destructor_panics_in_mid_cycle() {
    let (budget, gate, tracker) = (budget(Clock::system()), Gate::default(), Tracker::with_capacity(1));
    let captured = tracker.value(0).on_drop(|| panic!("injected"));
    let doomed = on::<Claim>(&budget).on_change(move |_| _ = &captured).build().unwrap();
    let held = gate.clone();
    let hook = move |change: Change<'_, u64, Claim>| {
        matches!(change, Change::Remove { .. }).then(|| held.pass()).unwrap_or(())
    };
    let hooked = on(&budget).on_change(hook).build().unwrap();
    hooked.insert_with_ttl(0, Claim(10), 10 * MILLISECOND).unwrap();
    gate.wait_for_arrival();
    drop(doomed);
    assert!(!tracker.is_dropped(0));
    gate.open();
    wait_until("the hook is dropped", || tracker.is_dropped(0));
    assert_maintenance_runs(&budget);
}

/// The writer is stuck in its own hook while it evicts, and so has the last reference to the other's.
#[test]
fn a_writer_is_not_left_to_drop_another_caches_hook() {
    let budget = Budget::builder().clock(Clock::manual()).max_entries(1).build().unwrap();
    let (gate, tracker) = (Gate::default(), Tracker::with_capacity(1));
    let (captured, held) = (tracker.value(0), gate.clone());
    let doomed = on::<Claim>(&budget).on_change(move |_| _ = &captured).build().unwrap();
    let hook = move |change: Change<'_, u64, Claim>| {
        matches!(change, Change::Remove { .. }).then(|| held.pass()).unwrap_or(())
    };
    let writing = on(&budget).on_change(hook).build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| fill(&writing, 0..2, 10));
        gate.wait_for_arrival();
        drop(doomed);
        gate.open();
    });
    wait_until("the hook is dropped", || tracker.is_dropped(0));
    assert!(tracker.was_dropped_on_worker(0));
}

#[test]
fn a_listener_is_heard_while_the_listeners_of_other_budgets_are_stuck() {
    let (gate, (sender, heard)) = (Gate::default(), mpsc::channel());
    let stuck = [(); 3].map(|()| seeded(&Clock::manual()).on_removal(gate.listener()).build().unwrap());
    let free = seeded(&Clock::manual()).on_removal(move |&key, _, _| _ = sender.send(key)).build().unwrap();
    for cache in stuck.iter().chain([&free]) {
        (0..2).for_each(|_| cache.insert(7, Claim(MIB)).unwrap());
    }
    assert_eq!(heard.recv_timeout(PATIENCE), Ok(7));
    gate.open();
}

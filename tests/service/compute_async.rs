//! Read-modify-write with awaits in the middle.

use crate::support::*;
use plimsoll::{Clock, InsertOptions, Op, Policy, RejectReason, Rejected, Ttl};
use tokio::sync::oneshot;

/// A call on key 1 that waits to be told its decision, and gives the value that it read.
struct Held<'a> {
    call: Call<'a, Result<Option<u64>, Rejected>>,
    decision: oneshot::Sender<Op<u64>>,
}

impl<'a> Held<'a> {
    fn start(cache: &'a Numbers) -> Self {
        let (decision, given) = oneshot::channel();
        Self { call: Call::start(cache.compute_async(1, |old| async move { (given.await.unwrap(), old) })), decision }
    }

    #[track_caller]
    fn decide(self, op: Op<u64>) -> Result<Option<u64>, RejectReason> {
        self.decision.send(op).unwrap();
        self.call.finish().map_err(|rejected| rejected.reason())
    }
}

fn store(value: u64) -> Op<u64> {
    put(value).0
}

fn store_keeping_ttl(value: u64) -> Op<u64> {
    Op::Put(value, InsertOptions::default().keep_ttl())
}

#[test]
fn tasks_on_many_threads_lose_no_increment() {
    let (cache, runtime) = (numbers(), tokio::runtime::Runtime::new().unwrap());
    let count = |cache: Numbers| async move {
        for step in 0..50 {
            let increment = |old: Option<u64>| async move {
                tokio::task::yield_now().await;
                put(old.unwrap_or(0) + 1)
            };
            cache.compute_async(step % 2, increment).await.unwrap();
        }
    };
    let tasks: Vec<_> = (0..200).map(|_| runtime.spawn(count(cache.clone()))).collect();
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    assert_eq!(cache.get_many(&[0, 1]), [Some(5000); 2]);
}

#[test]
fn calls_take_turns_in_order_and_hold_up_no_other_call() {
    let cache: Numbers = builder(&Clock::manual()).shards(1).build().unwrap();
    cache.insert(1, 10).unwrap();
    let [first, second, mut third] = [(); 3].map(|()| Held::start(&cache));
    cache.insert(2, 0).unwrap();
    at_once(cache.compute_async(2, |_| async { put(1) })).unwrap();
    assert_eq!(cache.get_or_insert_with(&1, || 0), 10);

    assert_eq!(first.decide(store(11)), Ok(Some(10)));
    assert!(second.call.was_woken() && !third.call.was_woken() && third.call.poll().is_pending());
    let latecomer = Held::start(&cache);
    assert_eq!(second.decide(Op::Remove), Ok(Some(11)));
    assert_eq!((third.decide(store(13)), latecomer.decide(Op::Keep)), (Ok(None), Ok(Some(13))));
    assert_eq!((cache.get(&1), cache.stats().loads), (Some(13), 0));
}

#[test]
fn a_call_that_is_cancelled_stores_nothing_and_gives_up_only_its_own_place() {
    let cache = numbers();
    cache.insert(1, 10).unwrap();
    let [first, second, mut third, fourth] = [(); 4].map(|()| Held::start(&cache));
    drop(second);
    third.decision.send(store(13)).unwrap();
    assert!(third.call.poll().is_pending());
    drop(first);
    assert_eq!((third.call.finish(), fourth.decide(Op::Keep)), (Ok(Some(10)), Ok(Some(13))));
}

#[test]
fn a_panic_gives_the_next_its_turn() {
    let cache = numbers();
    let (Held { call, decision }, next) = (Held::start(&cache), Held::start(&cache));
    drop(decision);
    panic_message(|| call.finish());
    assert_eq!((next.decide(store(1)), cache.get(&1)), (Ok(None), Some(1)));
}

#[test]
fn a_plain_write_in_the_middle_does_not_wait_and_wins() {
    let writes: [(Action, Option<u64>); 7] = [
        (|cache| cache.insert(1, 20).unwrap(), Some(20)),
        (|cache| cache.compute(1, |_| put(20)).unwrap(), Some(20)),
        (|cache| _ = cache.update(&1, |_| ()), Some(10)),
        (|cache| _ = cache.remove(&1), None),
        (|cache| cache.retain(|_, _| false), None),
        (|cache| cache.remove_where(|_, _| true), None),
        (|cache| cache.clear(), None),
    ];
    for (number, (write, left)) in writes.into_iter().enumerate() {
        let overtaken = Err(RejectReason::Overtaken);
        for (op, expected) in [(store(11), overtaken), (Op::Remove, overtaken), (Op::Keep, Ok(Some(10)))] {
            let cache = numbers();
            cache.insert(1, 10).unwrap();
            let held = Held::start(&cache);
            write(&cache);
            // It is still the first one's turn.
            let mut next = Call::start(cache.compute_async(1, |old| async move { (Op::Keep, old) }));
            assert!(next.poll().is_pending());
            assert_eq!((held.decide(op), next.finish()), (expected, Ok(left)), "write {number}");
            assert_eq!(cache.stats().rejected, u64::from(expected.is_err()));
        }
    }
}

#[test]
fn remove_where_overtakes_only_a_call_whose_values_it_takes_or_could_not_see() {
    let overtaken = Err(RejectReason::Overtaken);
    for (old, is_evicted, taken, expected) in [
        (Some(10), false, 99, Ok(Some(10))),
        (None, false, 99, Ok(None)),
        (None, false, 11, overtaken),
        (Some(10), true, 10, overtaken),
    ] {
        let cache: Numbers = builder(&Clock::manual()).max_entries(1).build().unwrap();
        old.inspect(|&old| cache.insert(1, old).unwrap());
        let held = Held::start(&cache);
        is_evicted.then(|| cache.insert(2, 0).unwrap());
        cache.remove_where(move |_, &value| value == taken);
        assert_eq!(held.decide(store(11)), expected);
    }
}

#[test]
fn a_deadline_that_is_set_and_comes_meanwhile_wins() {
    for (pause, expected) in [(SECOND / 2, Ok(Some(10))), (SECOND, Err(RejectReason::Overtaken))] {
        let clock = Clock::manual();
        let cache: Numbers = builder(&clock).build().unwrap();
        cache.insert(1, 10).unwrap();
        let held = Held::start(&cache);
        cache.expire(&1, SECOND);
        clock.advance(pause);
        assert_eq!((held.decide(store(11)), cache.ttl(&1)), (expected, expected.ok().map(|_| Ttl::Never)));
    }
}

#[test]
fn a_value_that_the_listener_may_have_released_is_not_built_upon() {
    let builder = builder(&Clock::manual()).max_entries(1).on_removal(|_, _, _| ()).load_after_removal();
    let cache: Numbers = builder.build().unwrap();
    cache.insert(1, 10).unwrap();
    let held = Held::start(&cache);
    cache.insert(2, 0).unwrap();
    assert_eq!(held.decide(store(11)), Err(RejectReason::Overtaken));
}

#[test]
fn a_load_gives_way_to_it_and_later_loads_wait_for_it() {
    for (op, expected) in [(store(11), 11), (Op::Keep, 30)] {
        let cache = numbers();
        let (load, held) = (HeldLoad::start(&cache, 1), Held::start(&cache));
        assert_eq!(load.release(Ok(5)), Ok(5));
        let later = waiter(&cache, 1, 30);
        assert_eq!((held.decide(op), later.finish(), cache.get(&1)), (Ok(None), expected, Some(expected)));
    }
}

#[test]
fn it_overtakes_a_longer_load_only_by_writing() {
    let expired = Op::Put(11, InsertOptions::default().ttl(std::time::Duration::ZERO));
    for (op, expected) in [(store(11), Some(11)), (expired, None), (Op::Remove, None), (Op::Keep, Some(5))] {
        let cache = numbers();
        let load = HeldLoad::start(&cache, 1);
        assert_eq!((Held::start(&cache).decide(op), load.release(Ok(5)), cache.get(&1)), (Ok(None), Ok(5), expected));
    }
}

#[test]
fn keep_ttl_keeps_the_deadline_that_was_read_or_a_later_one() {
    type Meanwhile = fn(&Numbers, &Clock);
    let cases: [(Meanwhile, Option<Ttl>); 4] = [
        (|_, clock| clock.advance(SECOND), Some(Ttl::In(9 * SECOND))),
        (|cache, _| cache.insert(2, 0).unwrap(), Some(Ttl::In(10 * SECOND))),
        (|cache, _| assert!(cache.expire(&1, SECOND)), Some(Ttl::In(SECOND))),
        (|_, clock| clock.advance(10 * SECOND), None),
    ];
    for (meanwhile, expected) in cases {
        let clock = Clock::manual();
        let cache: Numbers = builder(&clock).max_entries(1).build().unwrap();
        cache.insert_with_ttl(1, 10, 10 * SECOND).unwrap();
        let held = Held::start(&cache);
        meanwhile(&cache, &clock);
        assert_eq!(held.decide(store_keeping_ttl(11)), Ok(Some(10)));
        assert_eq!(cache.get_with_ttl(&1), expected.map(|ttl| (11, ttl)));
    }
}

#[test]
fn conditions_and_refusals_are_as_for_compute() {
    let cache: Numbers = builder(&Clock::manual()).max_entries(1).policy(Policy::NoEviction).build().unwrap();
    let (plain, run) = (InsertOptions::default(), |op| (Held::start(&cache).decide(op), cache.get(&1)));
    assert_eq!(run(Op::Put(1, plain.if_present())), (Ok(None), None));
    assert_eq!(run(Op::Put(2, plain.if_absent())), (Ok(None), Some(2)));
    assert_eq!(run(Op::Put(3, plain.if_absent())), (Ok(Some(2)), Some(2)));
    assert_eq!(run(Op::Put(4, plain.ttl(std::time::Duration::ZERO))), (Ok(Some(2)), None));
    cache.insert(2, 0).unwrap();
    assert_eq!(run(store(5)), (Err(RejectReason::NoEviction), None));
}

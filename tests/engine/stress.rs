//! Every call at once from several threads, while the policy and the limit keep changing.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;

use plimsoll::{Cache, CacheBuilder, HeapSize, InsertOptions, Op, Sizer, Stats};
use rand::prelude::*;

use crate::support::*;

const THREADS: u64 = 6;
const CALLS: u64 = 100_000;
const KEYS: u64 = 6_000;

/// A value that `take` and `load` can clone.
#[derive(Clone)]
struct Shared(Arc<Tracked>);

impl HeapSize for Shared {
    fn heap_size(&self, sizer: &mut Sizer) {
        Tracked::heap_size(&self.0, sizer);
    }
}

fn random_calls(cache: &Cache<u64, Shared>, tracker: &Tracker, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut cursor, mut scanned) = (0, 0);
    for _ in 0..CALLS {
        let keys = if rng.random() { KEYS } else { 16 };
        let key = rng.random_range(0..keys);
        let ttl = MILLISECOND * rng.random_range(0..200);
        let check = |Shared(value): &Shared| {
            assert_eq!(value.label, key);
            assert!(!tracker.is_dropped(value.id), "read a dropped value");
        };
        let largest = if rng.random_ratio(1, 100) { 300_000 } else { 2_000 };
        let bytes = rng.random_range(0..largest);
        let value = || Shared(Arc::new(tracker.value(bytes).labelled(key)));
        match rng.random_range(0..100) {
            0..35 => {
                let plain = InsertOptions::default();
                let options = match rng.random_range(0..8) {
                    0 | 1 => plain.ttl(ttl),
                    2 => plain.ttl(HOUR).if_absent(),
                    3 => plain.keep_ttl().if_present(),
                    4 => plain.overdraft(),
                    5 => plain.time_to_idle(ttl),
                    _ => plain,
                };
                // Some of the policies refuse; a refused value must be dropped like any other.
                _ = cache.insert_with_options(key, value(), options);
            }
            35..37 => _ = cache.try_insert(key, value()),
            37..40 => _ = cache.compute(key, |old| (Op::Put(value(), InsertOptions::default()), old.map(check))),
            40..44 => check(&cache.get_or_insert_with(&key, value)),
            44..47 => {
                let op = if rng.random_ratio(1, 4) { Op::Remove } else { Op::Put(value(), InsertOptions::default()) };
                let mut call = pin!(cache.compute_async(key, |old| async move {
                    yield_once().await;
                    (op, old.as_ref().map(check))
                }));
                // Some are cancelled, in the line for their key or in the closure.
                if call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() && rng.random_ratio(3, 4) {
                    _ = pollster::block_on(call);
                }
            }
            47..50 => {
                let Some((old, refresh)) = cache.get_with_refresh(&key) else { continue };
                check(&old);
                let outcome = rng.random_range(0..3);
                refresh
                    .filter(|_| outcome != 0)
                    .map(|job| job.run(|| if outcome == 1 { Err(()) } else { Ok(value()) }));
            }
            50..72 => _ = cache.read(&key, check),
            72..75 => _ = cache.read(&key, |value| (cache.get_many(&[0, 1, key]), check(value))),
            75..80 => _ = cache.peek_with(&key, check),
            80..85 => _ = cache.remove(&key),
            85..88 => _ = cache.take(&key).inspect(check),
            88..93 => _ = cache.expire(&key, ttl),
            93..97 => _ = cache.persist(&key),
            97 => assert!(cache.random_key().is_none_or(|key| key < KEYS)),
            98 => {
                let (next, keys) = cache.scan(cursor, 10);
                assert!(keys.iter().all(|&key| key < KEYS));
                (cursor, scanned) = (next, scanned + keys.len());
            }
            _ => operate(cache, &mut rng),
        }
    }
    assert!(scanned > 1_000, "the scans found {scanned} keys");
}

async fn yield_once() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

fn operate(cache: &Cache<u64, Shared>, rng: &mut StdRng) {
    match rng.random_range(0..200) {
        0..20 => cache.set_policy(all_policies().choose(rng).unwrap()),
        20..35 => cache.set_max_memory(Some(rng.random_range(MIB..4 * MIB))),
        35..38 => cache.set_max_memory(None),
        38..42 => cache.retain(|&key, Shared(value)| {
            assert_eq!(value.label, key);
            value.id % 3 != 0
        }),
        42..46 => cache.settle(),
        46 => cache.clear(),
        47..50 => cache.remove_where(|_, Shared(value)| value.id % 3 == 0),
        _ => {}
    }
}

fn stress(builder: CacheBuilder<u64, Shared>) -> Stats {
    let tracker = Tracker::with_capacity((THREADS * CALLS) as usize);
    let cache = builder.max_memory(2 * MIB).build().unwrap();
    let empty = cache.stats().used_memory;
    thread::scope(|scope| {
        for seed in 0..THREADS {
            let (cache, tracker) = (&cache, &tracker);
            scope.spawn(move || random_calls(cache, tracker, seed));
        }
    });

    // With no limit and no deadline left, nothing moves while the books are checked.
    cache.set_max_memory(None);
    let drop_deadlines =
        |old: Option<&Shared>| (old.cloned().map_or(Op::Keep, |old| Op::Put(old, Default::default())), ());
    (0..KEYS).for_each(|key| _ = cache.persist(&key));
    (0..KEYS).for_each(|key| cache.compute(key, drop_deadlines).unwrap());
    cache.settle();
    let stats = cache.stats();
    let charges: Vec<u64> = (0..KEYS).filter_map(|key| Some(cache.inspect(&key)?.bytes)).collect();
    assert!(stats.evicted > 0 && stats.expired > 0 && stats.lazyfreed > 0, "{stats:?}");
    assert_eq!(stats.entries, charges.len() as u64);
    assert_eq!(stats.entries_with_ttl, 0);
    assert_eq!(stats.lazyfree_pending_bytes, 0);
    assert_eq!(tracker.alive(), charges.len());
    assert!(stats.used_memory >= empty + charges.iter().sum::<u64>());

    (0..KEYS).for_each(|key| _ = cache.remove(&key));
    cache.settle();
    assert_eq!(cache.stats().used_memory, empty);
    assert_eq!(cache.budget().used_memory(), empty);
    tracker.assert_each_dropped_once();
    stats
}

#[test]
fn books_balance_with_one_shard() {
    stress(Cache::builder().shards(1));
}

#[test]
fn books_balance_with_many_shards() {
    stress(Cache::builder().shards(16));
}

#[test]
fn books_balance_with_refreshes_pinning_and_a_listener_that_loads_wait_for() {
    let builder = Cache::builder().shards(4).refresh_after(MILLISECOND).ttl_jitter(0.5);
    let builder = builder.pinned_if(|&key, Shared(value)| key % 16 == 0 || Arc::strong_count(value) > 1);
    let stats = stress(builder.on_removal(|_, _, _| ()).load_after_removal().callback_context(|work| work()));
    assert!(stats.refreshes > stats.refresh_failures && stats.refresh_failures > 0 && stats.panics == 0, "{stats:?}");
}

//! Compaction moving an entry, against the calls that could still be using the old one.

use crate::support::{Probe, model, outcomes, spawn};
use loom::sync::atomic::{AtomicU64, Ordering};
use plimsoll::{Budget, Cache, Clock, HeapSize};

fn movable<V: HeapSize + Send + Sync + 'static>(
    value: V,
    copy: impl Fn(&V) -> V + Send + Sync + 'static,
) -> Cache<u64, V> {
    let budget = Budget::builder().clock(Clock::manual()).build().unwrap();
    let builder = Cache::builder().budget(&budget).shards(1).seed(1);
    let cache = builder.defragment_with(move |key, value| Some((*key, copy(value)))).build().unwrap();
    cache.insert(0, value).unwrap();
    cache
}

struct Counter(AtomicU64);

impl HeapSize for Counter {
    fn heap_size(&self, _: &mut plimsoll::Sizer) {}
}

#[test]
fn move_against_an_update() {
    model(2, || {
        let cache = movable(Counter(0.into()), |old| Counter(old.0.load(Ordering::Relaxed).into()));
        let mover = loom::thread::spawn(cache.mover());
        cache.update(&0, |counter| counter.0.fetch_add(1, Ordering::Relaxed));
        mover.join().unwrap();
        assert_eq!(cache.peek_with(&0, |counter| counter.0.load(Ordering::Relaxed)), Some(1));
    });
}

#[test]
fn move_against_a_read() {
    let seen = outcomes(2, || {
        let cache = movable(1_u64, |_| 2);
        let reader = spawn(&cache, |cache| cache.get(&0).expect("the key is there throughout"));
        cache.mover()();
        reader.join().unwrap()
    });
    assert_eq!(seen, [1, 2]);
}

#[test]
fn move_against_retain() {
    model(2, || {
        let cache = movable(1_u64, |old| *old);
        let mover = loom::thread::spawn(cache.mover());
        cache.retain(|_, _| false);
        mover.join().unwrap();
        assert!(cache.is_empty());
    });
}

/// Measuring it reads it.
struct Measured(crate::support::Value);

impl HeapSize for Measured {
    fn heap_size(&self, sizer: &mut plimsoll::Sizer) {
        sizer.total(self.0.id(), 0);
    }
}

#[test]
fn measuring_against_the_last_handle() {
    model(2, || {
        let probe = Probe::default();
        let cache = crate::support::cache();
        cache.insert(0, Measured(probe.small(1))).unwrap();
        let mover = loom::thread::spawn(cache.mover());
        drop(cache);
        assert_eq!(mover.join().unwrap(), 0, "panics that the cache caught");
        probe.assert_dropped_once();
    });
}

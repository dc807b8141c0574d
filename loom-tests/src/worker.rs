//! The lazy-free worker, and the calls that wait for frees.

use crate::support::{Probe, Value, builder, cache, model, spawn};
use plimsoll::{Budget, Cache, Clock};

#[test]
fn worker_against_a_reader() {
    model(2, || {
        let (cache, probe) = (cache(), Probe::default());
        cache.insert(0, probe.big(0)).unwrap();
        let reader = spawn(&cache, |cache| cache.read(&0, Value::id));
        assert!(cache.remove(&0));
        reader.join().unwrap();
        cache.settle();
        probe.assert_dropped_once();
    });
}

/// Whichever thread drops the last handle stops the worker, just after the other has sent to it.
#[test]
fn shutdown_against_a_send() {
    model(2, || {
        let (cache, probe) = (cache(), Probe::default());
        cache.insert(0, probe.big(0)).unwrap();
        let sender = spawn(&cache, |cache| assert!(cache.remove(&0)));
        drop(cache);
        sender.join().unwrap();
        probe.assert_dropped_once();
    });
}

/// The worker outlives this cache, and another cache's eviction is the sender.
#[test]
fn closing_against_a_send_from_another_cache() {
    model(1, || {
        let budget = Budget::builder().clock(Clock::manual()).max_entries(1).build().unwrap();
        let [closing, other] = [(); 2].map(|()| Cache::builder().budget(&budget).shards(1).seed(1).build().unwrap());
        let probe = Probe::default();
        closing.insert(0, probe.big(0)).unwrap();
        let evictor = spawn(&other, |other| other.insert(0, Probe::default().small(1)).unwrap());
        drop(closing);
        probe.assert_dropped_once();
        evictor.join().unwrap();
        assert_eq!(budget.used_memory(), other.stats().used_memory);
    });
}

/// A listener can hold the last handle, so that the worker sends to itself and stops itself.
#[test]
fn shutdown_from_the_worker() {
    model(2, || {
        let slot = std::sync::Arc::new(loom::sync::Mutex::new(None::<Cache<u64, Value>>));
        let held = slot.clone();
        let listener = move |_: &u64, _: &Value, _| {
            let handle = held.lock().unwrap().take();
            drop(handle);
        };
        let cache = builder(&Clock::manual()).on_removal(listener).build().unwrap();
        *slot.lock().unwrap() = Some(cache.clone());
        let probes: [Probe; 2] = Default::default();
        (0..).zip(&probes).for_each(|(key, probe)| cache.insert(key, probe.small(key)).unwrap());
        assert!(cache.remove(&0));
        drop(cache);
        // Nobody can join the worker. A value that it never drops exceeds loom's limit on branches.
        while !probes.iter().all(Probe::is_dropped) {
            loom::thread::yield_now();
        }
        probes.iter().for_each(Probe::assert_dropped_once);
    });
}

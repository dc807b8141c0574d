//! The bound on what waits to be freed.

use crate::support::{APART, Probe, Value, builder, model, spawn};
use loom::sync::Mutex;
use plimsoll::{Cache, Clock};
use std::sync::Arc;

const LIMIT: u64 = 4 << 20;

/// Two fill the cache, and the backlog has a place for one more.
fn half(probe: &Probe) -> Value {
    probe.sized(0, LIMIT / 2 - (16 << 10))
}

#[test]
fn last_place_in_the_backlog_goes_to_one_writer() {
    model(1, || {
        let gate = Arc::new(Mutex::new(()));
        let (closed, passed) = (gate.lock().unwrap(), gate.clone());
        let listened = builder(&Clock::manual()).on_removal(move |_, _, _| drop(passed.lock()));
        let cache = listened.shards(2).max_memory(LIMIT).build().unwrap();
        APART.iter().for_each(|&key| cache.insert(key, half(&Probe::default())).unwrap());
        let overwrite = |cache: &Cache<u64, Value>, key| cache.try_insert(key, half(&Probe::default())).is_ok();
        let other = spawn(&cache, move |cache| overwrite(cache, APART[1]));
        let admitted = [overwrite(&cache, APART[0]), other.join().unwrap()];
        drop(closed);
        assert!(admitted[0] != admitted[1], "{admitted:?}");
    });
}

#[test]
fn helping_writer_against_the_worker() {
    model(2, || {
        let cache = builder(&Clock::manual()).max_memory(LIMIT).build().unwrap();
        let probes = <[Probe; 4]>::default();
        [1, 0, 0, 0].into_iter().zip(&probes).for_each(|(key, probe)| cache.insert(key, half(probe)).unwrap());
        cache.settle();
        probes[1..3].iter().for_each(Probe::assert_dropped_once);
    });
}

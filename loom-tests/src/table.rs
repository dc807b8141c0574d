//! Lock-free reads against the writer's changes to the table.
//!
//! Under loom a bucket has two slots. A table starts as one segment of two buckets, which is
//! enlarged for its fourth entry and split for its fifth.

use crate::support::{self, Colliding, Probe, Value, builder, cache, spawn};
use plimsoll::{Cache, Clock};

/// A writer's first two retirements eject nobody. That would multiply the schedules, and `grace` models it.
fn model(preemptions: usize, run: impl Fn() + Send + Sync + 'static) {
    support::model(preemptions, move || {
        plimsoll::set_patient_batches(2);
        run();
    });
}

fn filled(keys: u64) -> Cache<u64, u64> {
    let cache = cache();
    (0..keys).for_each(|key| cache.insert(key, key).unwrap());
    cache
}

fn table_bytes(cache: &Cache<u64, u64>) -> u64 {
    cache.stats().used_memory - cache.len() as u64 * cache.inspect(&0).unwrap().bytes
}

/// `write` must reshape the table, and leave the keys below `residents` alone.
fn residents_stay_visible(preemptions: usize, keys: u64, residents: u64, write: fn(&Cache<u64, u64>)) {
    for key in 0..residents {
        model(preemptions, move || {
            let cache = filled(keys);
            let bytes_before = table_bytes(&cache);
            let writer = spawn(&cache, write);
            assert_eq!(cache.get(&key), Some(key));
            writer.join().unwrap();
            assert_ne!(table_bytes(&cache), bytes_before, "the table kept its shape");
        });
    }
}

#[test]
fn read_against_replace() {
    model(2, || {
        let (cache, old, new) = (cache(), Probe::default(), Probe::default());
        cache.insert(0, old.small(1)).unwrap();
        let value = new.small(2);
        let writer = spawn(&cache, |cache| cache.insert(0, value).unwrap());
        let seen = [cache.read(&0, Value::id), cache.read(&0, Value::id)];
        assert!(matches!(seen, [Some(1), Some(1 | 2)] | [Some(2), Some(2)]), "{seen:?}");
        writer.join().unwrap();
        drop(cache);
        old.assert_dropped_once();
        new.assert_dropped_once();
    });
}

#[test]
fn read_against_remove() {
    model(2, || {
        // The third key overflows into the next bucket, past the one that is removed.
        let cache = builder(&Clock::manual()).hasher(Colliding::default()).build().unwrap();
        let probes: [Probe; 3] = Default::default();
        (0..).zip(&probes).for_each(|(key, probe)| cache.insert(key, probe.small(key)).unwrap());
        let writer = spawn(&cache, |cache| assert!(cache.remove(&0)));
        assert!(matches!(cache.read(&0, Value::id), None | Some(0)));
        assert_eq!(cache.read(&2, Value::id), Some(2));
        writer.join().unwrap();
        drop(cache);
        probes.iter().for_each(Probe::assert_dropped_once);
    });
}

#[test]
fn read_against_reuse_of_a_slot() {
    model(3, || {
        let cache = filled(2);
        let writer = spawn(&cache, |cache| {
            cache.remove(&0);
            cache.insert(0, 7).unwrap();
        });
        if cache.get(&0) == Some(7) {
            assert_eq!(cache.get(&0), Some(7), "a value that was read has vanished");
        }
        writer.join().unwrap();
    });
}

#[test]
fn read_against_enlarging() {
    residents_stay_visible(2, 3, 3, |cache| cache.insert(3, 3).unwrap());
}

#[test]
fn read_against_splitting() {
    residents_stay_visible(2, 4, 4, |cache| cache.insert(4, 4).unwrap());
}

#[test]
fn read_against_shrinking() {
    residents_stay_visible(1, 5, 1, |cache| (1..5).for_each(|key| assert!(cache.remove(&key))));
}

#[test]
fn scan_against_splitting() {
    model(1, || {
        let cache = filled(4);
        let writer = spawn(&cache, |cache| cache.insert(4, 4).unwrap());
        let (mut cursor, mut keys) = cache.scan(0, 2);
        while cursor != 0 {
            let (next, more) = cache.scan(cursor, 2);
            keys.extend(more);
            cursor = next;
        }
        assert!((0..4).all(|key| keys.contains(&key)), "{keys:?}");
        writer.join().unwrap();
    });
}

//! Retirement against a reader, under each kind of pin.

use crate::support::{APART, Colliding, Probe, Value, builder, cache, model, spawn};
use plimsoll::{Cache, Clock, InsertOptions, Op};
use std::hash::{Hash, Hasher};

/// Reads a key `reads` times while another thread overwrites it `writes` times.
fn reads_against_overwrites(prepare: fn(&Cache<u64, Value>), reads: usize, writes: u64) {
    let (cache, first) = (cache(), Probe::default());
    // Unlike `insert` this takes no pin, so the thread has no slot yet.
    cache.compute(0, |_| (Op::Put(first.small(0), InsertOptions::default()), ())).unwrap();
    prepare(&cache);
    let writer = spawn(&cache, move |cache| {
        let overwrite = |id| {
            let probe = Probe::default();
            cache.insert(0, probe.small(id)).unwrap();
            probe
        };
        (1..=writes).map(overwrite).collect::<Vec<_>>()
    });
    for _ in 0..reads {
        assert!(cache.read(&0, Value::id).is_some());
    }
    let later = writer.join().unwrap();
    drop(cache);
    later.iter().chain([&first]).for_each(Probe::assert_dropped_once);
}

/// Has this thread join, so that its next pin runs no fence of its own.
fn join(cache: &Cache<u64, Value>) {
    assert!(cache.contains_key(&0));
}

#[test]
fn retirement_against_a_first_pin() {
    model(2, || reads_against_overwrites(|_| (), 1, 1));
}

#[test]
fn ejection_against_a_read() {
    model(2, || reads_against_overwrites(join, 1, 1));
}

/// The first overwrite may eject the reader, and the second then trusts the alert.
#[test]
fn retirement_against_a_reader_that_rejoins() {
    model(1, || reads_against_overwrites(join, 2, 2));
}

#[test]
fn retirement_against_an_ejected_reader() {
    let eject = |cache: &Cache<u64, Value>| {
        cache.insert(1, Probe::default().small(1)).unwrap();
        join(cache);
        spawn(cache, |cache| assert!(cache.remove(&1))).join().unwrap();
    };
    model(2, move || reads_against_overwrites(eject, 1, 1));
}

#[test]
fn ejection_against_a_read_with_full_fences() {
    model(2, || {
        plimsoll::set_membarrier_available(false);
        reads_against_overwrites(join, 1, 1);
    });
}

/// No writer insists, so a value is freed only where the reader's epoch has passed it.
#[test]
fn patient_poll_against_reads() {
    model(1, || {
        plimsoll::set_patient_batches(2);
        reads_against_overwrites(join, 2, 2);
    });
}

/// The inner read's slot has been used before, so it too pins with plain stores.
#[test]
fn ejection_against_a_nested_read() {
    for removed in [0, 1] {
        model(1, move || {
            let (cache, probes) = (cache(), <[Probe; 2]>::default());
            (0..).zip(&probes).for_each(|(key, probe)| cache.insert(key, probe.small(key)).unwrap());
            cache.read(&0, |_| join(&cache));
            let writer = spawn(&cache, move |cache| assert!(cache.remove(&removed)));
            cache.read(&0, |outer| (cache.read(&1, Value::id), outer.id()));
            writer.join().unwrap();
            drop(cache);
            probes.iter().for_each(Probe::assert_dropped_once);
        });
    }
}

/// The keys collide, so the reader protects another entry on its way, and then goes back to its segment.
#[test]
fn ejection_against_a_resize() {
    for has_membarrier in [true, false] {
        model(2, move || {
            plimsoll::set_membarrier_available(has_membarrier);
            let cache = builder(&Clock::manual()).hasher(Colliding::default()).build().unwrap();
            (0..3).for_each(|key| cache.insert(key, key).unwrap());
            assert!(cache.contains_key(&0));
            let writer = spawn(&cache, |cache| cache.insert(3, 3).unwrap());
            assert_eq!(cache.peek(&1), Some(1));
            writer.join().unwrap();
        });
    }
}

/// Nobody ejects this reader again, so only its own check keeps it out of the old segment.
#[test]
fn resize_against_an_ejected_reader() {
    model(1, || {
        let cache = cache();
        (0..3).for_each(|key| cache.insert(key, key).unwrap());
        assert!(cache.contains_key(&0));
        // Unlike `insert` this leaves no slot of its own to be ejected.
        let overwrite = |cache: &Cache<_, _>| cache.compute(0, |_| (Op::Put(0, InsertOptions::default()), ()));
        spawn(&cache, overwrite).join().unwrap().unwrap();
        let writer = spawn(&cache, |cache| cache.insert(3, 3).unwrap());
        assert_eq!(cache.get(&1), Some(1));
        writer.join().unwrap();
    });
}

/// A key whose comparison loom sees.
struct Key(Value);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The reader protects the entry that goes only to compare its key, and then moves on to the next.
#[test]
fn ejection_against_a_search_past_the_removed_key() {
    model(1, || {
        let (key, probes) = (|id| Key(Probe::default().small(id)), <[Probe; 2]>::default());
        let builder = Cache::builder_with_weigher(|_, _| 0).clock(Clock::manual()).shards(1).seed(1);
        let cache = builder.build().unwrap();
        (0..).zip(&probes).for_each(|(id, probe)| cache.insert(Key(probe.small(id)), id).unwrap());
        assert!(cache.contains_key(&key(0)));
        let writer = spawn(&cache, move |cache| assert!(cache.remove(&key(0))));
        assert_eq!(cache.peek(&key(1)), Some(1));
        writer.join().unwrap();
        drop(cache);
        probes.iter().for_each(Probe::assert_dropped_once);
    });
}

/// Races `read` with `write` on a cache whose writers drop its values themselves.
fn read_against(read: fn(&Cache<u64, Value>), write: fn(&Cache<u64, Value>)) {
    let (cache, probes) = (cache(), <[Probe; 2]>::default());
    cache.config_set("lazyfree-lazy-user-flush", "no").unwrap();
    (0..).zip(&probes).for_each(|(key, probe)| cache.insert(key, probe.small(key)).unwrap());
    join(&cache);
    let writer = spawn(&cache, write);
    read(&cache);
    writer.join().unwrap();
    drop(cache);
    probes.iter().for_each(Probe::assert_dropped_once);
}

#[test]
fn ejection_by_clear_against_a_read() {
    model(2, || read_against(|cache| _ = cache.read(&0, Value::id), Cache::clear));
}

#[test]
fn ejection_against_a_page() {
    model(2, || read_against(|cache| cache.retain(|&key, value| value.id() == key), |cache| _ = cache.remove(&0)));
}

/// One writer may find the other's alert before that has run its fence.
#[test]
fn two_ejections_against_a_read() {
    model(1, || {
        let (cache, probes) = (builder(&Clock::manual()).shards(2).build().unwrap(), <[Probe; 2]>::default());
        APART.iter().zip(&probes).for_each(|(&key, probe)| cache.insert(key, probe.small(key)).unwrap());
        join(&cache);
        let threads =
            [spawn(&cache, |cache| _ = cache.remove(&APART[0])), spawn(&cache, |cache| _ = cache.remove(&APART[1]))];
        cache.read(&APART[0], Value::id);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        drop(cache);
        probes.iter().for_each(Probe::assert_dropped_once);
    });
}

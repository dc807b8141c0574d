//! Retirement against a reader, under each kind of pin.

use crate::support::{Probe, Value, cache, model, spawn};
use plimsoll::{Cache, InsertOptions, Op};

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

/// Leaves this thread's slot awake, so that its next pin runs no fence of its own.
fn wake(cache: &Cache<u64, Value>) {
    assert!(cache.contains_key(&0));
}

#[test]
fn retirement_against_a_first_pin() {
    model(2, || reads_against_overwrites(|_| (), 1, 1));
}

#[test]
fn retirement_against_a_store_only_pin() {
    model(2, || reads_against_overwrites(wake, 1, 1));
}

/// The first overwrite may put the reader to sleep, and the second then trusts the mark.
#[test]
fn retirement_against_a_reader_that_sleeps_and_wakes() {
    model(1, || reads_against_overwrites(wake, 2, 2));
}

#[test]
fn retirement_against_a_dormant_reader() {
    let put_to_sleep = |cache: &Cache<u64, Value>| {
        cache.insert(1, Probe::default().small(1)).unwrap();
        wake(cache);
        spawn(cache, |cache| assert!(cache.remove(&1))).join().unwrap();
    };
    model(2, move || reads_against_overwrites(put_to_sleep, 1, 1));
}

#[test]
fn retirement_against_a_crossbeam_pin() {
    model(2, || {
        plimsoll::set_membarrier_available(false);
        reads_against_overwrites(wake, 1, 1);
    });
}

#[test]
fn retirement_against_nested_pins() {
    model(2, || {
        let (cache, probe) = (cache(), Probe::default());
        cache.insert(0, probe.small(0)).unwrap();
        let writer = spawn(&cache, |cache| assert!(cache.remove(&0)));
        cache.read(&0, |value| {
            assert!(!cache.contains_key(&1));
            value.id()
        });
        writer.join().unwrap();
        drop(cache);
        probe.assert_dropped_once();
    });
}

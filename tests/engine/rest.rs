//! Maintenance leaves an unused budget alone, and nobody can tell. These tests sleep, since a manual
//! clock has no maintenance.

use std::thread;
use std::time::Instant;

use plimsoll::{Cache, Clock};

use crate::support::*;

/// Several cycles.
fn let_it_rest() {
    thread::sleep(SECOND * 3 / 5);
}

#[test]
fn an_entry_expires_during_a_rest() {
    let (tracker, cache) = (Tracker::with_capacity(2), seeded(&Clock::system()).build().unwrap());
    cache.insert_with_ttl(0, tracker.value(10), HOUR).unwrap();
    cache.insert_with_ttl(1, tracker.value(10), SECOND).unwrap();
    wait_until("it is freed", || tracker.is_dropped(1));
}

#[test]
fn any_write_ends_a_rest() {
    let writes: [fn(&Cache<u64, Tracked>); 3] = [
        |cache| assert!(cache.remove(&0)),
        |cache| assert!(cache.expire(&0, MILLISECOND)),
        |cache| cache.set_max_memory(Some(0)),
    ];
    let tracker = Tracker::with_capacity(writes.len());
    let caches = writes.map(|_| seeded(&Clock::system()).build().unwrap());
    caches.iter().for_each(|cache| cache.insert_with_ttl(0, tracker.value(10), HOUR).unwrap());
    let_it_rest();
    writes.iter().zip(&caches).for_each(|(write, cache)| write(cache));
    wait_until("each value is freed", || tracker.alive() == 0);
}

#[test]
fn a_read_after_a_rest_counts_as_recent() {
    let cache = seeded(&Clock::system()).build().unwrap();
    fill(&cache, 0..2, 10);
    let filled = Instant::now();
    // So that the read below finds this thread's slot in use before.
    cache.get(&0);
    (0..2).for_each(|_| let_it_rest());
    let (unused, start) = (filled.elapsed(), Instant::now());
    cache.get(&0);
    let [read, unread] = [0, 1].map(|key| cache.inspect(&key).unwrap().idle);
    assert!(read <= start.elapsed() + SECOND / 5, "the entry that was just read has been idle for {read:?}");
    assert!(unread >= unused * 8 / 10, "the other has been idle for {unread:?}");
}

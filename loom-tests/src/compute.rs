//! `compute` when it must give up the shard lock to find room, and so claims its key.

use crate::support::{builder, model, spawn};
use plimsoll::{Cache, Clock, HeapSize, InsertOptions, Op, Sizer, Ttl, WeakCache};
use std::time::Duration;

/// A number that reports this many bytes: too many to be admitted under the shard lock, and too
/// few for the worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Large(u64);

const LARGE_BYTES: u64 = 32 << 10;

impl HeapSize for Large {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(LARGE_BYTES, 1);
    }
}

fn increment(cache: &Cache<u64, Large>) -> u64 {
    let decide = |old: Option<&Large>| {
        let new = old.map_or(1, |old| old.0 + 1);
        (Op::Put(Large(new), InsertOptions::default().keep_ttl()), new)
    };
    cache.compute(0, decide).unwrap()
}

/// Checks the pair of what `increment` returned and what is left, when it races with `write`.
fn increment_against(write: fn(&Cache<u64, Large>), allowed: [(u64, Option<u64>); 2]) {
    model(2, move || {
        let cache = builder(&Clock::manual()).build().unwrap();
        cache.insert(0, Large(10)).unwrap();
        let other = spawn(&cache, write);
        let returned = increment(&cache);
        other.join().unwrap();
        let outcome = (returned, cache.peek(&0).map(|value| value.0));
        assert!(allowed.contains(&outcome), "{outcome:?}");
    });
}

#[test]
fn claim_against_an_insert() {
    increment_against(|cache| cache.insert(0, Large(20)).unwrap(), [(11, Some(20)), (21, Some(21))]);
}

#[test]
fn claim_against_another_compute() {
    increment_against(|cache| _ = increment(cache), [(11, Some(12)), (12, Some(12))]);
}

#[test]
fn claim_against_clear() {
    let clear = |cache: &Cache<u64, Large>| {
        cache.config_set("lazyfree-lazy-user-flush", "no").unwrap();
        cache.clear();
    };
    increment_against(clear, [(11, None), (1, Some(1))]);
}

#[test]
fn claim_against_expiry() {
    const TTL: Duration = Duration::from_secs(10);
    model(2, || {
        let clock = Clock::manual();
        let cache = builder(&clock).build().unwrap();
        cache.insert_with_ttl(0, Large(10), TTL).unwrap();
        let timer = spawn(&clock, |clock| clock.advance(TTL));
        let returned = increment(&cache);
        timer.join().unwrap();
        // The count expires with the value that it came from, or starts again.
        let outcome = (returned, cache.ttl(&0));
        assert!(matches!(outcome, (11, None) | (1, Some(Ttl::Never))), "{outcome:?}");
    });
}

/// Removes key 0 when it is dropped.
struct Meddler(Option<WeakCache<u64, Meddler>>);

impl HeapSize for Meddler {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(LARGE_BYTES, 1);
    }
}

impl Drop for Meddler {
    fn drop(&mut self) {
        if let Some(cache) = self.0.as_ref().and_then(WeakCache::upgrade) {
            cache.remove(&0);
        }
    }
}

/// On the claiming thread, the destructor would wait for ever for that thread's own claim.
#[test]
fn claim_against_its_victims_destructor() {
    model(2, || {
        let cache = builder(&Clock::manual()).max_entries(1).build().unwrap();
        cache.insert(1, Meddler(Some(cache.downgrade()))).unwrap();
        cache.compute(0, |_| (Op::Put(Meddler(None), InsertOptions::default()), ())).unwrap();
        cache.settle();
        assert_eq!((cache.len(), cache.stats().panics), (0, 0));
    });
}

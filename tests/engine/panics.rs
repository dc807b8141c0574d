//! A panic in the user's code leaves the cache and its threads working.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use plimsoll::{Cache, Clock};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Site {
    Hash,
    Eq,
    Clone,
    Weigher,
    Closure,
}

thread_local! {
    /// Where this thread's next panic happens, and after how many safe visits.
    static FUSE: Cell<Option<(Site, u32)>> = const { Cell::new(None) };
}

/// Unwinds without the panic hook, which would print a message each time.
fn blow_up() {
    resume_unwind(Box::new("deliberate"));
}

fn visit(site: Site) {
    match FUSE.get() {
        Some((armed, 0)) if armed == site => {
            FUSE.set(None);
            blow_up();
        }
        Some((armed, left)) if armed == site => FUSE.set(Some((armed, left - 1))),
        _ => {}
    }
}

/// Wraps a key or a value, and lets each of its traits panic.
struct Touchy<T>(T);

impl<T: Hash> Hash for Touchy<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        visit(Site::Hash);
        self.0.hash(state);
    }
}

impl<T: PartialEq> PartialEq for Touchy<T> {
    fn eq(&self, other: &Self) -> bool {
        visit(Site::Eq);
        self.0 == other.0
    }
}

impl<T: Eq> Eq for Touchy<T> {}

impl<T: Clone> Clone for Touchy<T> {
    fn clone(&self) -> Self {
        visit(Site::Clone);
        Self(self.0.clone())
    }
}

type TouchyCache = Cache<Touchy<u64>, Touchy<Arc<Tracked>>>;

fn call(cache: &TouchyCache, tracker: &Tracker, kind: u64, key: u64) {
    let value = || Touchy(Arc::new(tracker.value(0).labelled(key)));
    let key = Touchy(key);
    match kind {
        0..4 => cache.insert(key, value()).unwrap(),
        4 => cache.insert_with_ttl(key, value(), HOUR).unwrap(),
        5 => _ = cache.get(&key),
        6 => _ = cache.read(&key, |_| visit(Site::Closure)),
        7 => _ = cache.take(&key),
        8 => _ = cache.expire(&key, HOUR) && cache.persist(&key),
        9 => _ = cache.remove(&key),
        10 => _ = cache.iter().take(5).count(),
        11 => _ = (cache.scan(0, 5), cache.random_key()),
        _ => cache.retain(|other, _| {
            visit(Site::Closure);
            other.0 != key.0
        }),
    }
}

fn survives_panics_in(site: Site) {
    let tracker = Tracker::with_capacity(20_000);
    let weigher = |key: &Touchy<u64>, _: &Touchy<Arc<Tracked>>| {
        visit(Site::Weigher);
        key.0 % 5 * 20 * KIB
    };
    let builder = Cache::builder_with_weigher(weigher).clock(Clock::manual()).seed(1);
    let cache: TouchyCache = builder.shards(2).max_memory(2 * MIB).build().unwrap();
    let empty = cache.stats().used_memory;

    let mut panics = 0;
    for n in 0..13_000 {
        // The moduli share no factor, so every call meets every fuse length on many keys.
        FUSE.set(Some((site, n as u32 % 3)));
        let outcome = catch_unwind(AssertUnwindSafe(|| call(&cache, &tracker, n % 13, n * n % 251)));
        FUSE.set(None);
        if let Err(payload) = outcome {
            assert_eq!(payload.downcast_ref(), Some(&"deliberate"));
            panics += 1;
        }
    }
    cache.settle();
    assert!(panics > 100 && cache.stats().evicted > 0);
    assert_eq!(cache.iter().filter(|(key, value)| key.0 == value.0.label).count(), cache.len());
    assert_eq!(tracker.alive(), cache.len());

    (0..251).for_each(|key| _ = cache.remove(&Touchy(key)));
    cache.settle();
    assert_eq!(cache.stats().used_memory, empty);
    tracker.assert_each_dropped_once();
}

#[test]
fn in_hash() {
    survives_panics_in(Site::Hash);
}

#[test]
fn in_eq() {
    survives_panics_in(Site::Eq);
}

#[test]
fn in_clone() {
    survives_panics_in(Site::Clone);
}

#[test]
fn in_the_weigher() {
    survives_panics_in(Site::Weigher);
}

#[test]
fn in_a_read_or_retain_closure() {
    survives_panics_in(Site::Closure);
}

#[test]
fn in_drop_skips_no_other_value_and_is_counted() {
    for bytes in [10, MIB] {
        let (clock, tracker) = (Clock::manual(), Tracker::with_capacity(1_000));
        let cache = seeded(&clock).max_entries(100).build().unwrap();
        let empty = cache.stats().used_memory;
        for n in 0..1_000 {
            let value = tracker.value(bytes);
            let value = if n % 2 == 0 { value.on_drop(blow_up) } else { value };
            cache.insert_with_ttl(n * n % 251, value, SECOND).unwrap();
            match n % 400 {
                200 => cache.clear(),
                399 => pass_time(&cache, &clock, SECOND),
                _ => {}
            }
        }
        pass_time(&cache, &clock, SECOND);
        tracker.assert_each_dropped_once();
        let stats = cache.stats();
        assert_eq!((stats.used_memory, stats.lazyfree_pending_bytes), (empty, 0));
        assert_eq!(stats.panics, 500);
    }
}

#[test]
fn in_drop_leaves_the_background_threads_working() {
    let tracker = Tracker::with_capacity(6);
    let cache = seeded(&Clock::system()).build().unwrap();
    for bytes in [10, MIB].repeat(3) {
        let value = tracker.value(bytes).on_drop(blow_up);
        let id = value.id;
        cache.insert_with_ttl(0, value, MILLISECOND).unwrap();
        wait_until("the value expires", || tracker.is_dropped(id));
        assert!(bytes < MIB || tracker.was_dropped_on_worker(id));
    }
}

#[test]
fn in_drop_under_the_last_handle_skips_no_other_value() {
    let tracker = Tracker::with_capacity(200);
    let cache = seeded(&Clock::manual()).build().unwrap();
    for key in 0..200 {
        cache.insert(key, tracker.value(key * KIB).on_drop(blow_up)).unwrap();
    }
    drop(cache);
    tracker.assert_each_dropped_once();
}

#[test]
fn in_the_weigher_of_compute_drops_the_value_outside_the_lock() {
    struct WritesWhenDropped(Option<plimsoll::WeakCache<u64, Self>>);
    impl Drop for WritesWhenDropped {
        fn drop(&mut self) {
            if let Some(cache) = self.0.take().and_then(|weak| weak.upgrade()) {
                cache.insert(2, Self(None)).unwrap();
            }
        }
    }
    let weigh = |key: &u64, _: &WritesWhenDropped| {
        if *key == 1 {
            blow_up();
        }
        0
    };
    let cache = Cache::builder_with_weigher(weigh).shards(1).build().unwrap();
    let put = plimsoll::Op::Put(WritesWhenDropped(Some(cache.downgrade())), Default::default());
    assert!(catch_unwind(AssertUnwindSafe(|| cache.compute(1, |_| (put, ())))).is_err());
    assert_eq!([1, 2].map(|key| cache.contains_key(&key)), [false, true]);
}

#[test]
fn handles_may_cross_catch_unwind() {
    let budget = plimsoll::Budget::builder().build().unwrap();
    let owned = budget.clone();
    let cache = Cache::<u64, u64>::builder().budget(&budget).build().unwrap();
    let used = std::panic::catch_unwind(|| (drop(owned), cache.len(), budget.used_memory()).2);
    assert_eq!(used.ok(), Some(cache.stats().used_memory));
}

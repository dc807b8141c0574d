//! What the models share: the checker's settings, small caches, and values that notice a free.

use loom::cell::Cell;
use loom::thread::JoinHandle;
use plimsoll::{Cache, CacheBuilder, Clock, HeapSize, Policy, Sizer};
use std::collections::BTreeSet;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

/// Checks every schedule with at most this many preemptions, or `LOOM_MAX_PREEMPTIONS` if set.
pub fn model(preemptions: usize, run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let schedules = Arc::new(AtomicU32::new(0));
    let counted = schedules.clone();
    builder.check(move || {
        counted.fetch_add(1, Ordering::Relaxed);
        run();
    });
    println!("{schedules:?} schedules");
}

/// As [`model`], and returns every distinct result in order, to show which races were reached.
pub fn outcomes(preemptions: usize, run: impl Fn() -> u64 + Send + Sync + 'static) -> Vec<u64> {
    let results = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = results.clone();
    model(preemptions, move || {
        let result = run();
        seen.lock().unwrap().insert(result);
    });
    results.lock().unwrap().iter().copied().collect()
}

/// Runs `run` on another thread, with a handle of its own.
pub fn spawn<C: Clone + 'static, R: 'static>(handle: &C, run: impl FnOnce(&C) -> R + 'static) -> JoinHandle<R> {
    let handle = handle.clone();
    loom::thread::spawn(move || run(&handle))
}

/// A reproducible LRU cache of one shard.
pub fn builder<V: HeapSize + Send + Sync + 'static>(clock: &Clock) -> CacheBuilder<u64, V> {
    Cache::builder().clock(clock.clone()).policy(Policy::AllKeysLru).shards(1).seed(1)
}

/// Keys that live in different shards when a [`builder`] is given two.
pub const APART: [u64; 2] = [0, 2];

pub fn cache<V: HeapSize + Send + Sync + 'static>() -> Cache<u64, V> {
    builder(&Clock::manual()).build().unwrap()
}

/// Gives every key the same bucket and tag.
pub type Colliding = BuildHasherDefault<ConstantHasher>;

#[derive(Default)]
pub struct ConstantHasher;

impl Hasher for ConstantHasher {
    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        1
    }
}

/// The ledger holds exactly what the shards do: no reservation is left, and nothing was lost.
pub fn assert_ledger_balances<V: Send + Sync + 'static>(cache: &Cache<u64, V>, used_when_new: u64) {
    assert_eq!(cache.budget().used_memory(), cache.stats().used_memory);
    cache.retain(|_, _| false);
    assert_eq!(cache.budget().used_memory(), used_when_new);
}

/// Watches one [`Value`] from outside the cache.
#[derive(Clone, Default)]
pub struct Probe(Arc<Watched>);

#[derive(Default)]
struct Watched {
    /// Loom fails the model if a read of this does not happen before the drop's write. It does not
    /// see the mutex, which only makes the cell `Sync`.
    is_dropped: Mutex<Cell<bool>>,
    /// The cache catches a destructor's panic, so a drop that loom objects to shows as one missing.
    drops: AtomicU32,
}

impl Probe {
    /// A value that writers free themselves.
    pub fn small(&self, id: u64) -> Value {
        self.sized(id, 0)
    }

    /// A value that the worker frees.
    pub fn big(&self, id: u64) -> Value {
        self.sized(id, 64 << 10)
    }

    pub fn sized(&self, id: u64, bytes: u64) -> Value {
        Value { id, bytes, probe: self.clone() }
    }

    pub fn is_dropped(&self) -> bool {
        self.0.drops.load(Ordering::Relaxed) != 0
    }

    #[track_caller]
    pub fn assert_dropped_once(&self) {
        assert_eq!(self.0.drops.load(Ordering::Relaxed), 1, "drops that raced with no reader");
    }
}

pub struct Value {
    id: u64,
    bytes: u64,
    probe: Probe,
}

impl Value {
    pub fn id(&self) -> u64 {
        assert!(!self.probe.0.is_dropped.lock().unwrap().get(), "read after drop");
        self.id
    }
}

impl HeapSize for Value {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(self.bytes, 0);
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.probe.0.is_dropped.lock().unwrap().set(true);
        self.probe.0.drops.fetch_add(1, Ordering::Relaxed);
    }
}

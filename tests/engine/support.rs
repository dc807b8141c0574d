//! Values, gates and checks that the tests share.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use plimsoll::{Cache, CacheBuilder, Clock, HeapSize, Policy, RejectReason, Rejected, RemovalCause, Sizer};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const LIMIT: u64 = 64 * MIB;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// How long to wait for something that must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = MINUTE;

pub const WORKER: &str = "plimsoll-free";

pub const ALLKEYS: [Policy; 5] =
    [Policy::AllKeysLru, Policy::AllKeysLfu, Policy::AllKeysLrm, Policy::AllKeysRandom, Policy::AllKeysAdaptive];

pub const VOLATILE: [Policy; 6] = [
    Policy::VolatileLru,
    Policy::VolatileLfu,
    Policy::VolatileLrm,
    Policy::VolatileRandom,
    Policy::VolatileTtl,
    Policy::VolatileAdaptive,
];

pub fn evicting_policies() -> impl Iterator<Item = Policy> {
    ALLKEYS.into_iter().chain(VOLATILE)
}

pub fn all_policies() -> impl Iterator<Item = Policy> {
    evicting_policies().chain([Policy::NoEviction])
}

/// Starts an LRU cache whose single-threaded runs are the same on every machine.
pub fn seeded<V: HeapSize + Send + Sync + 'static>(clock: &Clock) -> CacheBuilder<u64, V> {
    Cache::builder().clock(clock.clone()).seed(1).shards(4).policy(Policy::AllKeysLru)
}

/// Lets `time` pass, and runs the maintenance that a timer would have run.
pub fn pass_time<V: Send + Sync + 'static>(cache: &Cache<u64, V>, clock: &Clock, time: Duration) {
    clock.advance(time);
    cache.settle();
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(2 * MILLISECOND);
    }
}

/// The most that live and waiting bytes may add up to.
pub fn backlog_ceiling(limit: u64, largest_value: u64) -> u64 {
    limit + (limit * 3 / 100).max(MIB) + largest_value + KIB
}

#[track_caller]
pub fn reason<T: std::fmt::Debug>(result: Result<T, Rejected>) -> RejectReason {
    result.expect_err("the insert must be refused").reason()
}

#[track_caller]
pub fn fill(cache: &Cache<u64, Claim>, keys: Range<u64>, bytes: u64) {
    for key in keys {
        cache.insert(key, Claim(bytes)).unwrap();
    }
}

/// Inserts keys from 0 up until one more would pass `level`, and returns how many it inserted.
pub fn fill_to(cache: &Cache<u64, Claim>, level: u64, bytes: u64) -> u64 {
    let mut keys = 0;
    while cache.budget().used_memory() + bytes < level {
        cache.insert(keys, Claim(bytes)).unwrap();
        keys += 1;
    }
    keys
}

pub fn count_present<V: Send + Sync + 'static>(cache: &Cache<u64, V>, keys: Range<u64>) -> u64 {
    keys.filter(|key| cache.contains_key(key)).count() as u64
}

/// A value that reports this many heap bytes without allocating them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim(pub u64);

impl HeapSize for Claim {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(self.0, 1);
    }
}

/// Gives every key the same hash.
#[derive(Clone, Copy, Default)]
pub struct ConstantHash(pub u64);

impl BuildHasher for ConstantHash {
    type Hasher = Self;

    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for ConstantHash {
    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Holds threads at a chosen point until the test lets them go.
#[derive(Clone, Default)]
pub struct Gate(Arc<GateState>);

#[derive(Default)]
struct GateState {
    reached: AtomicBool,
    open: Mutex<bool>,
    opened: Condvar,
    gave_up: AtomicBool,
}

impl Gate {
    /// Blocks until the gate opens. Gives up in the end, so that a failing test does not hang.
    pub fn pass(&self) {
        self.0.reached.store(true, SeqCst);
        let open = self.0.open.lock().unwrap();
        let waited = self.0.opened.wait_timeout_while(open, PATIENCE, |open| !*open);
        if waited.unwrap().1.timed_out() {
            self.0.gave_up.store(true, SeqCst);
        }
    }

    /// A removal listener that stops here.
    pub fn listener<V>(&self) -> impl Fn(&u64, &V, RemovalCause) + Send + Sync + use<V> {
        let gate = self.clone();
        move |_, _, _| gate.pass()
    }

    #[track_caller]
    pub fn wait_for_arrival(&self) {
        wait_until("a thread reaches the gate", || self.0.reached.load(SeqCst));
    }

    /// Opens the gate, and fails if the test got this far only because the held thread gave up.
    #[track_caller]
    pub fn open(&self) {
        *self.0.open.lock().unwrap() = true;
        self.0.opened.notify_all();
        assert!(!self.0.gave_up.load(SeqCst), "a call waited for the held thread");
    }
}

/// Makes [`Tracked`] values, and records how often and where each one is dropped.
#[derive(Clone)]
pub struct Tracker(Arc<Register>);

struct Register {
    made: AtomicUsize,
    dropped: AtomicUsize,
    fates: Box<[Fate]>,
}

#[derive(Default)]
struct Fate {
    drops: AtomicU8,
    on_worker: AtomicBool,
}

impl Tracker {
    pub fn with_capacity(values: usize) -> Self {
        Self(Arc::new(Register {
            made: AtomicUsize::new(0),
            dropped: AtomicUsize::new(0),
            fates: (0..values).map(|_| Fate::default()).collect(),
        }))
    }

    /// Makes a value that reports `bytes` in one allocation. Ids count up from 0.
    pub fn value(&self, bytes: u64) -> Tracked {
        Tracked {
            id: self.0.made.fetch_add(1, SeqCst),
            label: 0,
            bytes,
            allocations: 1,
            last_act: None,
            tracker: self.clone(),
        }
    }

    pub fn dropped(&self) -> usize {
        self.0.dropped.load(SeqCst)
    }

    pub fn alive(&self) -> usize {
        let dropped = self.dropped();
        self.0.made.load(SeqCst) - dropped
    }

    pub fn is_dropped(&self, id: usize) -> bool {
        self.0.fates[id].drops.load(SeqCst) > 0
    }

    #[track_caller]
    pub fn was_dropped_on_worker(&self, id: usize) -> bool {
        assert!(self.is_dropped(id), "value {id} is still alive");
        self.0.fates[id].on_worker.load(SeqCst)
    }

    #[track_caller]
    pub fn assert_each_dropped_once(&self) {
        let made = self.0.made.load(SeqCst);
        for (id, fate) in self.0.fates[..made].iter().enumerate() {
            assert_eq!(fate.drops.load(SeqCst), 1, "drops of value {id} of {made}");
        }
    }
}

pub struct Tracked {
    pub id: usize,
    pub label: u64,
    bytes: u64,
    allocations: u64,
    last_act: Option<Box<dyn FnOnce() + Send + Sync>>,
    tracker: Tracker,
}

impl Tracked {
    pub fn labelled(mut self, label: u64) -> Self {
        self.label = label;
        self
    }

    pub fn in_allocations(mut self, allocations: u64) -> Self {
        self.allocations = allocations;
        self
    }

    /// Runs `act` inside `Drop`, after the drop has been recorded.
    pub fn on_drop(mut self, act: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.last_act = Some(Box::new(act));
        self
    }

    pub fn held_at(self, gate: &Gate) -> Self {
        let gate = gate.clone();
        self.on_drop(move || gate.pass())
    }
}

impl HeapSize for Tracked {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(self.bytes, self.allocations);
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let register = &self.tracker.0;
        let fate = &register.fates[self.id];
        fate.on_worker.store(thread::current().name() == Some(WORKER), SeqCst);
        fate.drops.fetch_add(1, SeqCst);
        register.dropped.fetch_add(1, SeqCst);
        if let Some(act) = self.last_act.take() {
            act();
        }
    }
}

/// Stalls the cache's worker inside the `Drop` of a value of `bytes`, until the gate is opened.
pub fn stall_worker(cache: &Cache<u64, Tracked>, tracker: &Tracker, bytes: u64) -> Gate {
    let gate = Gate::default();
    cache.insert(u64::MAX, tracker.value(bytes).held_at(&gate)).unwrap();
    assert!(cache.remove(&u64::MAX));
    gate.wait_for_arrival();
    gate
}

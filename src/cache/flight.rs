//! One flight: a closure that is making a key's next value under no lock, and those who wait for it.

use super::cycles::{Dependency, FlightId, Inside, this_thread};
use crate::budget::{Manner, Rejected};
use crate::shard::KeyHash;
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, RelaxedU64};
use std::any::Any;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// The generation of a flight that is not current.
const STALE: u64 = u64::MAX;

/// A loader that outlasts this many vetoes is called off, so that they take bounded memory.
const MOST_VETOES: usize = 1024;

pub(super) type SharedError = Arc<dyn Any + Send + Sync>;

/// Says whether a loaded value would have been removed, had it been in the cache.
pub(super) type Veto<K, V> = Arc<dyn Fn(&K, &V) -> bool + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Load,
    Refresh,
    Compute,
}

/// How a flight ended.
#[derive(Clone)]
pub(super) enum Landing<V> {
    Loaded(Arc<V>, Option<Rejected>),
    Failed(SharedError),
    /// Nothing to share: a waiter looks again.
    Abandoned,
}

/// Its atomics are `Relaxed`: the lock of its key's shard orders each store with the loads that decide anything.
pub(super) struct Flight<K, V> {
    pub(super) key: K,
    pub(super) hash: KeyHash,
    pub(super) purpose: Purpose,
    pub(super) id: FlightId,
    /// It is current while this is the cache's.
    generation: AtomicU64,
    /// Whether the key's deadline has been changed meanwhile.
    is_retimed: AtomicBool,
    /// Whether it is a `compute_async` that was given a value.
    has_old_value: AtomicBool,
    /// Where its closure last ran.
    thread: RelaxedU64,
    state: Mutex<State<K, V>>,
}

enum Stage<K, V> {
    /// A refresh whose holder has yet to run it.
    Parked,
    Running(Vec<Veto<K, V>>),
    /// Its value has been put to the vetoes.
    Judged,
}

struct State<K, V> {
    stage: Stage<K, V>,
    landing: Option<Landing<V>>,
    wakers: Vec<Option<Waker>>,
    /// Indices of `wakers` whose waiters were cancelled.
    vacant: Vec<usize>,
}

impl<K, V> Flight<K, V> {
    /// With no generation it is not yet current.
    pub(super) fn new(hash: KeyHash, key: K, purpose: Purpose, generation: Option<u64>) -> Self {
        let stage = if purpose == Purpose::Refresh { Stage::Parked } else { Stage::Running(Vec::new()) };
        Self {
            key,
            hash,
            purpose,
            id: FlightId::new(),
            generation: AtomicU64::new(generation.unwrap_or(STALE)),
            is_retimed: AtomicBool::new(false),
            has_old_value: AtomicBool::new(false),
            thread: RelaxedU64::default(),
            state: Mutex::new(State { stage, landing: None, wakers: Vec::new(), vacant: Vec::new() }),
        }
    }

    pub(super) fn is_of_generation(&self, generation: u64) -> bool {
        self.generation.load(Ordering::Relaxed) == generation
    }

    pub(super) fn make_current(&self, generation: u64, has_old_value: bool) {
        self.generation.store(generation, Ordering::Relaxed);
        self.has_old_value.store(has_old_value, Ordering::Relaxed);
    }

    /// It stores nothing, and nobody joins it, once the caller has had its shard's lock.
    pub(super) fn make_stale(&self) {
        self.generation.store(STALE, Ordering::Relaxed);
    }

    pub(super) fn has_old_value(&self) -> bool {
        self.has_old_value.load(Ordering::Relaxed)
    }

    pub(super) fn note_retimed(&self) {
        self.is_retimed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_retimed(&self) -> bool {
        self.is_retimed.load(Ordering::Relaxed)
    }

    /// If so, it may need this thread to go on.
    pub(super) fn last_ran_on_this_thread(&self) -> bool {
        self.thread.get() == this_thread()
    }

    /// If so, its loader will see all that the caller has done.
    pub(super) fn is_parked(&self) -> bool {
        self.purpose == Purpose::Refresh && matches!(self.state.lock().stage, Stage::Parked)
    }

    pub(super) fn unpark(&self) {
        self.state.lock().stage = Stage::Running(Vec::new());
    }

    /// Keeps its value from being stored if `veto` takes it. Returns false if it is too late for that, or it has too many.
    pub(super) fn add_veto(&self, veto: &Veto<K, V>) -> bool {
        match &mut self.state.lock().stage {
            Stage::Parked => {}
            Stage::Running(vetoes) if vetoes.last().is_some_and(|last| Arc::ptr_eq(last, veto)) => {}
            Stage::Running(vetoes) if vetoes.len() < MOST_VETOES => vetoes.push(veto.clone()),
            _ => return false,
        }
        true
    }

    /// For the leader, once it has its value.
    pub(super) fn take_vetoes(&self) -> Vec<Veto<K, V>> {
        match std::mem::replace(&mut self.state.lock().stage, Stage::Judged) {
            Stage::Running(vetoes) => vetoes,
            _ => Vec::new(),
        }
    }

    /// Runs its closure, so that the waits made in there are known to hold it up.
    ///
    /// # Panics
    /// If it suspends on a wait that closes a cycle.
    pub(super) async fn run<F: Future>(&self, manner: Manner, closure: impl FnOnce() -> F) -> F::Output {
        let mut future = pin!(async { closure().await });
        std::future::poll_fn(|context| {
            self.thread.set(this_thread());
            let inside = Inside::enter(self.id, manner);
            let poll = future.as_mut().poll(context);
            if poll.is_pending() {
                inside.suspend();
            }
            poll
        })
        .await
    }

    /// Wakes the waiters, if it has not landed before.
    pub(super) fn land(&self, landing: Landing<V>) {
        let mut state = self.state.lock();
        if state.landing.is_none() {
            state.landing = Some(landing);
            let wakers = std::mem::take(&mut state.wakers);
            drop(state);
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }

    /// A wait that blocks panics if it would close a cycle.
    pub(super) fn landing(&self, manner: Manner) -> Wait<'_, K, V> {
        Wait { flight: self, index: None, manner, dependency: None }
    }
}

pub(super) struct Wait<'a, K, V> {
    flight: &'a Flight<K, V>,
    index: Option<usize>,
    manner: Manner,
    /// As of the last poll, since a future can change hands.
    dependency: Option<Dependency>,
}

impl<K, V> Future for Wait<'_, K, V>
where
    V: Clone,
{
    type Output = Landing<V>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Landing<V>> {
        self.dependency = Some(Dependency::on(self.flight.id, self.manner));
        let waker = context.waker().clone();
        let mut state = self.flight.state.lock();
        if let Some(landing) = state.landing.clone() {
            self.index = None;
            return Poll::Ready(landing);
        }
        let index = *self.index.get_or_insert_with(|| {
            state.vacant.pop().unwrap_or_else(|| {
                state.wakers.push(None);
                state.wakers.len() - 1
            })
        });
        let _replaced = state.wakers[index].replace(waker);
        drop(state);
        Poll::Pending
    }
}

impl<K, V> Drop for Wait<'_, K, V> {
    fn drop(&mut self) {
        let Some(index) = self.index else { return };
        let mut state = self.flight.state.lock();
        if state.landing.is_none() {
            let _waker = state.wakers[index].take();
            state.vacant.push(index);
            drop(state);
        }
    }
}

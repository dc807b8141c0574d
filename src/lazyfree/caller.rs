//! What the current thread is in the middle of, which decides what it may do.

use crate::sync::const_thread_local;
use std::cell::Cell;

/// How deep in other budgets' closures a re-entry is still recognised.
const TRACKED_LOCKS: usize = 4;

struct State {
    /// Depth of `read` closures.
    reading: Cell<u32>,
    /// Depth of work on the cache's behalf: our own threads, destructors, listeners, closures
    /// under a lock.
    serving: Cell<u32>,
    /// Depth of work that must leave destructors to the workers.
    offloading: Cell<u32>,
    /// The budgets under whose shard locks users' code is running, innermost first.
    locked: Cell<[usize; TRACKED_LOCKS]>,
}

const_thread_local! {
    static STATE: State = State {
        reading: Cell::new(0),
        serving: Cell::new(0),
        offloading: Cell::new(0),
        locked: Cell::new([0; TRACKED_LOCKS]),
    };
}

/// Undoes a mark, also when users' code panics.
struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

#[inline(always)]
fn nested<R>(depth: impl Fn(&State) -> &Cell<u32>, run: impl FnOnce() -> R) -> R {
    STATE.with(|state| depth(state).update(|depth| depth + 1));
    let _exit = OnExit(|| STATE.with(|state| depth(state).update(|depth| depth - 1)));
    run()
}

/// Runs a closure that has been lent an entry.
#[inline(always)]
pub(crate) fn reading<R>(run: impl FnOnce() -> R) -> R {
    nested(|state| &state.reading, run)
}

/// Runs work that others may be waiting for.
pub(crate) fn serving<R>(run: impl FnOnce() -> R) -> R {
    nested(|state| &state.serving, run)
}

/// While it lives, this thread may wait for frees but leaves destructors to the workers. It is for a
/// write that holds a claim, since a destructor that wrote to the claimed key would wait for ever, and
/// for a visitor whom a slow destructor must not hold up.
pub(crate) struct Offloading(());

impl Offloading {
    pub(crate) fn begin() -> Self {
        STATE.with(|state| state.offloading.update(|depth| depth + 1));
        Self(())
    }
}

impl Drop for Offloading {
    fn drop(&mut self) {
        STATE.with(|state| state.offloading.update(|depth| depth - 1));
    }
}

/// Runs users' code under a shard lock of the budget at address `budget`.
pub(crate) fn locked<R>(budget: usize, run: impl FnOnce() -> R) -> R {
    let [first, second, third, _] = STATE.with(|state| state.locked.get());
    with_locks([budget, first, second, third], || serving(run))
}

/// Runs code that takes only locks which this thread cannot be holding.
pub(crate) fn unlocked<R>(run: impl FnOnce() -> R) -> R {
    with_locks([0; TRACKED_LOCKS], run)
}

fn with_locks<R>(locks: [usize; TRACKED_LOCKS], run: impl FnOnce() -> R) -> R {
    let outer = STATE.with(|state| state.locked.replace(locks));
    let _exit = OnExit(|| STATE.with(|state| state.locked.set(outer)));
    run()
}

/// Whether taking one of this budget's shard locks could deadlock.
#[inline]
pub(crate) fn holds_lock_of(budget: usize) -> bool {
    STATE.with(|state| state.serving.get() != 0 && state.locked.get().contains(&budget))
}

pub(super) fn is_offloading() -> bool {
    STATE.with(|state| state.offloading.get() != 0)
}

pub(crate) fn is_serving() -> bool {
    STATE.with(|state| state.serving.get() != 0)
}

/// Whether this thread may wait for frees, and run users' destructors. Otherwise it may itself be
/// what the frees are waiting for.
#[inline]
pub(crate) fn may_wait() -> bool {
    STATE.with(|state| state.reading.get() == 0 && state.serving.get() == 0)
}

/// Whether this thread may run destructors while it waits.
pub(crate) fn may_help() -> bool {
    may_wait() && !is_offloading()
}

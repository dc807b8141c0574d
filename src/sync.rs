//! Synchronisation primitives: the real ones, or loom's under `--cfg plimsoll_loom`.
//!
//! Anything that a correctness argument rests on comes from here. Statistics and hints use
//! [`RelaxedU64`], which loom does not see, so that models spend their branches on what matters.

pub(crate) mod affinity;
#[cfg(plimsoll_loom)]
#[path = "sync/loom_atomic.rs"]
mod atomic;
mod backoff;
pub(crate) mod barrier;
mod block_on;
#[cfg(plimsoll_loom)]
#[path = "sync/loom_channel.rs"]
pub(crate) mod channel;
mod multimap;

use std::sync::PoisonError;
pub(crate) use std::sync::atomic::Ordering;

pub(crate) use atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};
pub(crate) use backoff::Backoff;
pub(crate) use block_on::block_on;
#[cfg(not(plimsoll_loom))]
pub(crate) use crossbeam_channel as channel;
#[cfg(plimsoll_loom)]
use loom::sync as primitives;
#[cfg(plimsoll_loom)]
pub(crate) use loom::thread;
pub(crate) use multimap::MultiMap;
pub(crate) use primitives::MutexGuard;
#[cfg(not(plimsoll_loom))]
use primitives::atomic;
#[cfg(not(plimsoll_loom))]
use std::sync as primitives;
#[cfg(not(plimsoll_loom))]
pub(crate) use std::thread;

/// `thread_local!` with a constant initialiser, which loom's macro does not accept.
macro_rules! const_thread_local {
    (static $name:ident: $kind:ty = $value:expr;) => {
        #[cfg(not(plimsoll_loom))]
        std::thread_local!(static $name: $kind = const { $value });
        #[cfg(plimsoll_loom)]
        loom::thread_local!(static $name: $kind = $value);
    };
}
pub(crate) use const_thread_local;

/// A mutex that ignores poisoning: users' code runs only while the guarded state is consistent.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(primitives::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(primitives::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(std::sync::TryLockError::Poisoned(error)) => Some(error.into_inner()),
            Err(std::sync::TryLockError::WouldBlock) => None,
        }
    }
}

/// A statistic, setting or hint. Every access is `Relaxed` and pairs with nothing: no other
/// memory is ever published through one.
#[derive(Debug, Default)]
pub(crate) struct RelaxedU64(std::sync::atomic::AtomicU64);

impl RelaxedU64 {
    pub(crate) const fn new(value: u64) -> Self {
        Self(std::sync::atomic::AtomicU64::new(value))
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    /// Sets the value without dirtying the cache line when it is already there.
    #[inline]
    pub(crate) fn publish(&self, value: u64) {
        if self.get() != value {
            self.set(value);
        }
    }

    /// Adds without a locked instruction. For values with one writer at a time.
    #[inline]
    pub(crate) fn bump(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    /// Returns the new value.
    #[inline]
    pub(crate) fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Ordering::Relaxed).wrapping_add(amount)
    }

    #[inline]
    pub(crate) fn sub(&self, amount: u64) {
        self.0.fetch_sub(amount, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn raise_to(&self, value: u64) {
        if self.get() < value {
            self.0.fetch_max(value, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn lower_to(&self, value: u64) {
        if self.get() > value {
            self.0.fetch_min(value, Ordering::Relaxed);
        }
    }
}

//! Synchronisation primitives: the real ones, or loom's under `--cfg plimsoll_loom`.
//!
//! Anything that a correctness argument rests on comes from here. Statistics and hints use
//! [`RelaxedU64`], which loom does not see, so that models spend their branches on what matters.

#[cfg(plimsoll_loom)]
#[path = "sync/loom_atomic.rs"]
mod atomic;
mod backoff;
pub(crate) mod barrier;
mod block_on;
#[cfg(plimsoll_loom)]
#[path = "sync/loom_channel.rs"]
pub(crate) mod channel;
#[cfg(plimsoll_loom)]
pub(crate) mod model;
mod multimap;
mod per_process;
mod relaxed;

use std::sync::PoisonError;
pub(crate) use std::sync::atomic::Ordering;

pub(crate) use atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};
pub(crate) use backoff::{Backoff, Stopwatch};
pub(crate) use block_on::block_on;
#[cfg(not(plimsoll_loom))]
pub(crate) use crossbeam_channel as channel;
#[cfg(plimsoll_loom)]
use loom::sync as primitives;
#[cfg(plimsoll_loom)]
pub(crate) use loom::thread;
pub(crate) use multimap::MultiMap;
pub(crate) use per_process::{Birthplace, PerProcess};
#[cfg(not(plimsoll_loom))]
use primitives::atomic;
pub(crate) use primitives::{MutexGuard, RwLock};
pub(crate) use relaxed::{ModelledU64, RelaxedU64};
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

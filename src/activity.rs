//! Whether a budget is in use, so that maintenance can leave an unused one alone.
//!
//! Each cycle makes the budget *drowsy*, and any use makes it active again. A cycle that finds it still
//! drowsy, with nothing left to do, lets it *rest*. The next use then wakes maintenance.
//!
//! A writer notes its use under its shard's lock. A cycle takes each lock between `doze` and `rest`,
//! so it either finds what the writer left, or the writer finds the budget drowsy or resting. Readers
//! note their use only when they rejoin, and each cycle makes them.

use crate::sync::{AtomicU32, Ordering};
use std::sync::OnceLock;

const ACTIVE: u32 = 0;
const DROWSY: u32 = 1;
const RESTING: u32 = 2;
/// With no entries, so that reads do not matter.
const RESTING_EMPTY: u32 = 3;

/// Its orderings are `Relaxed`: the shards' locks, and the fences in `Pin::rejoin` and
/// `Grace::alert_readers`, order it with all else.
#[derive(Default)]
pub(crate) struct Activity {
    state: AtomicU32,
    on_wake: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Activity {
    /// Starts a budget off at rest. Without this call it stays active.
    pub(crate) fn rest_until_used(&self, on_wake: impl Fn() + Send + Sync + 'static) {
        self.on_wake.get_or_init(|| Box::new(on_wake));
        self.state.store(RESTING_EMPTY, Ordering::Relaxed);
    }

    #[inline(always)]
    pub(crate) fn note_write(&self) {
        if self.state.load(Ordering::Relaxed) != ACTIVE {
            self.activate();
        }
    }

    pub(crate) fn note_read(&self) {
        if matches!(self.state.load(Ordering::Relaxed), DROWSY | RESTING) {
            self.activate();
        }
    }

    #[cold]
    fn activate(&self) {
        if self.state.swap(ACTIVE, Ordering::Relaxed) >= RESTING
            && let Some(wake) = self.on_wake.get()
        {
            wake();
        }
    }

    /// Says whether there has been a use since the last call.
    pub(crate) fn doze(&self) -> bool {
        self.state.swap(DROWSY, Ordering::Relaxed) == ACTIVE
    }

    /// Fails if there has been a use since [`doze`](Self::doze).
    pub(crate) fn rest(&self, is_empty: bool) -> bool {
        let resting = if is_empty { RESTING_EMPTY } else { RESTING };
        self.state.compare_exchange(DROWSY, resting, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    #[cfg(plimsoll_loom)]
    pub(crate) fn is_resting(&self) -> bool {
        self.state.load(Ordering::Relaxed) >= RESTING
    }
}

//! Grace periods from crossbeam-epoch, for systems without an asymmetric fence.
//!
//! crossbeam runs deferred work inside any thread's `pin`, so it is never given a user's
//! destructor: the deferred closure only records that a ticket is ripe.

use crate::sync::{AtomicU64, Ordering};
use crossbeam_epoch::{Collector, Guard, LocalHandle};
use std::cell::OnceCell;
use std::sync::Arc;

pub(super) struct Fallback {
    collector: Collector,
    ripe_through: Arc<AtomicU64>,
}

/// One thread's registration with a collector.
#[derive(Default)]
pub(super) struct Participant(OnceCell<LocalHandle>);

// SAFETY: a handle is tied to a thread only by its unsynchronised counters. `Fallback::pin` is the
// sole access and requires one thread at a time; the drop has `&mut`, after every guard is gone.
unsafe impl Send for Participant {}
// SAFETY: as above.
unsafe impl Sync for Participant {}

impl Fallback {
    pub(super) fn new() -> Self {
        Self { collector: Collector::new(), ripe_through: Arc::new(AtomicU64::new(0)) }
    }

    /// # Safety
    /// No other thread may use `participant` until the guard is dropped, and earlier uses must
    /// happen before this one.
    pub(super) unsafe fn pin(&self, participant: &Participant) -> Guard {
        participant.0.get_or_init(|| self.collector.register()).pin()
    }

    pub(super) fn defer(&self, ticket: u64, guard: &Guard) {
        let ripe_through = self.ripe_through.clone();
        // Release: pairs with the Acquire load in `ripe_through`.
        guard.defer(move || ripe_through.fetch_max(ticket, Ordering::Release));
        guard.flush();
    }

    pub(super) fn ripe_through(&self) -> u64 {
        // Acquire: pairs with the Release update in `defer`.
        self.ripe_through.load(Ordering::Acquire)
    }
}

//! The threads that a process's budgets share. They start on need, and end with the last budget.

use super::maintenance::Maintenance;
use crate::lazyfree::Workers;
use crate::sync::PerProcess;
use std::sync::{Arc, Mutex, PoisonError, Weak};

static SHARED: PerProcess<Mutex<Weak<Background>>> = PerProcess::new();

/// Only users' handles to budgets count towards this.
pub(super) struct Background {
    pub(super) workers: Arc<Workers>,
    pub(super) maintenance: Arc<Maintenance>,
}

impl Background {
    pub(super) fn shared() -> Arc<Self> {
        // Nothing may last from one of loom's executions to the next.
        if cfg!(plimsoll_loom) {
            return Self::new();
        }
        let mut shared = SHARED.get().lock().unwrap_or_else(PoisonError::into_inner);
        let background = shared.upgrade().unwrap_or_else(Self::new);
        *shared = Arc::downgrade(&background);
        background
    }

    fn new() -> Arc<Self> {
        let workers = Arc::<Workers>::default();
        Arc::new(Self { maintenance: Arc::new(Maintenance::new(workers.clone())), workers })
    }

    /// Whether its threads stayed behind in the process that this one was forked from. They may have
    /// held any lock of any of its caches.
    pub(super) fn is_inherited(&self) -> bool {
        self.workers.birthplace.is_elsewhere() || self.maintenance.birthplace.is_elsewhere()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Even dropping the threads' handles would touch what is no longer theirs.
            return std::mem::forget((self.workers.clone(), self.maintenance.clone()));
        }
        // In this order, since maintenance sends the workers jobs.
        self.maintenance.stop();
        self.workers.stop();
    }
}

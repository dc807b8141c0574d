//! A cache's statistics on freeing, and the shield that counts users' panics.

use super::audit::Audit;
use crate::sync::RelaxedU64;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Debug, Default)]
pub(crate) struct FreeStats {
    pub(crate) lazy_pending: RelaxedU64,
    pub(crate) lazy_freed: RelaxedU64,
    /// Entries that turned out to have expired before their table was cleared.
    pub(crate) expired: RelaxedU64,
    pub(crate) panics: RelaxedU64,
    pub(crate) audit: Audit,
}

impl FreeStats {
    /// Runs users' code where a panic has no caller to go to.
    #[inline]
    pub(crate) fn shield(&self, run: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
            self.panics.add(1);
            // The payload's own destructor may panic too.
            catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(std::mem::forget);
        }
    }
}

//! Bytes that have left the cache and wait to be freed.

use super::Ledger;
use crate::sync::{ModelledU64, Mutex, PerProcess, RelaxedU64};
use std::time::Duration;

/// How long writes wait for other caches' frees before they take them to be held up. It is a total, or a
/// listener that took a little less for each value would set the pace of every cache.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_millis(10);

/// The backlog of every budget, which the governor discounts from jemalloc's figure.
static PROCESS_BYTES: RelaxedU64 = RelaxedU64::new(0);

/// What that was when this process built its first budget. After a `fork`, nobody will free it.
struct Inherited(u64);

impl Default for Inherited {
    fn default() -> Self {
        Self(PROCESS_BYTES.get())
    }
}

pub(crate) fn process_backlog_bytes() -> u64 {
    static INHERITED: PerProcess<Inherited> = PerProcess::new();
    PROCESS_BYTES.get().saturating_sub(INHERITED.get().0)
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    bytes: ModelledU64,
    largest: ModelledU64,
    /// Nanoseconds that writes have waited for other caches' frees, since the backlog was last well short.
    waited_for_others: RelaxedU64,
    /// The sizes of the waiting values that needed a permit, ascending. The allowance keeps this short.
    sizes: Mutex<Vec<u64>>,
    /// Makes a permit's check and its grant one step.
    granting: Mutex<()>,
}

impl Backlog {
    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    pub(super) fn largest(&self) -> u64 {
        self.largest.get()
    }

    pub(super) fn add(&self, bytes: u64) {
        self.bytes.add(bytes);
        PROCESS_BYTES.add(bytes);
    }

    pub(super) fn add_size(&self, bytes: u64) {
        let mut sizes = self.sizes.lock();
        let index = sizes.partition_point(|&size| size <= bytes);
        sizes.insert(index, bytes);
        self.largest.raise_to(bytes);
    }

    pub(super) fn remove_size(&self, bytes: u64) {
        let mut sizes = self.sizes.lock();
        let index = sizes.partition_point(|&size| size <= bytes);
        sizes.remove(index - 1);
        self.largest.set(sizes.last().copied().unwrap_or(0));
    }

    pub(crate) fn note_wait_for_others(&self, wait: Duration) {
        self.waited_for_others.add(wait.as_nanos() as u64);
    }

    pub(crate) fn is_held_up(&self) -> bool {
        Duration::from_nanos(self.waited_for_others.get()) >= PATIENCE_WITH_OTHERS
    }
}

/// A place in the backlog for a value that is about to join it.
#[derive(Debug)]
pub(crate) struct Permit<'a> {
    backlog: &'a Backlog,
    bytes: u64,
    value_bytes: u64,
}

impl Ledger {
    pub(super) fn backlog_freed(&self, bytes: u64) {
        self.backlog.bytes.sub(bytes);
        PROCESS_BYTES.sub(bytes);
        if self.backlog.waited_for_others.get() != 0 && self.backlog.bytes() <= self.limits.allowance.get() / 4 {
            self.backlog.waited_for_others.set(0);
        }
    }

    /// Keeps `bytes` more of the backlog for a value of `value_bytes`, if the bound allows.
    pub(crate) fn backlog_permit(&self, bytes: u64, value_bytes: u64) -> Option<Permit<'_>> {
        let _one_at_a_time = self.backlog.granting.lock();
        self.backlog_admits(bytes, value_bytes).then(|| {
            self.backlog.add_size(value_bytes);
            self.backlog.bytes.add(bytes);
            Permit { backlog: &self.backlog, bytes, value_bytes }
        })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.backlog.bytes.sub(self.bytes);
        self.backlog.remove_size(self.value_bytes);
    }
}

//! Bytes that have left the cache and wait to be freed.

use super::Ledger;
use crate::sync::{Mutex, RelaxedU64};

/// The backlog of every budget, which the governor discounts from jemalloc's figure.
static PROCESS_BYTES: RelaxedU64 = RelaxedU64::new(0);

pub(crate) fn process_backlog_bytes() -> u64 {
    PROCESS_BYTES.get()
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    bytes: RelaxedU64,
    largest: RelaxedU64,
    /// Counts the times that the backlog has moved.
    moves: RelaxedU64,
    /// One more than `moves` was when a writer last gave up waiting.
    stalled_at: RelaxedU64,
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

    pub(crate) fn add(&self, bytes: u64) {
        self.bytes.add(bytes);
        PROCESS_BYTES.add(bytes);
    }

    pub(crate) fn freed(&self, bytes: u64) {
        self.bytes.sub(bytes);
        PROCESS_BYTES.sub(bytes);
        self.mark_moved();
    }

    pub(crate) fn add_size(&self, bytes: u64) {
        let mut sizes = self.sizes.lock();
        let index = sizes.partition_point(|&size| size <= bytes);
        sizes.insert(index, bytes);
        self.largest.raise_to(bytes);
    }

    pub(crate) fn remove_size(&self, bytes: u64) {
        let mut sizes = self.sizes.lock();
        let index = sizes.partition_point(|&size| size <= bytes);
        sizes.remove(index - 1);
        self.largest.set(sizes.last().copied().unwrap_or(0));
    }

    pub(crate) fn mark_moved(&self) {
        if self.is_stalled() {
            self.moves.add(1);
        }
    }

    pub(crate) fn mark_stalled(&self) {
        self.stalled_at.set(self.moves.get() + 1);
    }

    /// Whether a writer has given up waiting, and nothing has been freed since.
    pub(crate) fn is_stalled(&self) -> bool {
        self.stalled_at.get() == self.moves.get() + 1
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

//! Counts of what the cache has done.

use std::sync::atomic::{AtomicU64, Ordering};

/// Counts since [`connect`](crate::Builder::connect), and the present size. Calls in progress may
/// be counted in part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Reads answered by a fresh local copy, whether of a value or of "not found".
    pub local_hits: u64,
    /// Requests that Redis answered with a value. Callers who share a request count once.
    pub remote_hits: u64,
    /// Requests that Redis answered with "not found". Callers who share a request count once.
    pub misses: u64,
    /// Reads answered under [`serve_stale`](crate::Builder::serve_stale).
    pub stale_hits: u64,
    /// Keys that Redis has reported changed, with or without a local copy. A flush counts once.
    pub invalidations: u64,
    /// Tracking connections that were lost or given up.
    pub disconnects: u64,
    /// Values held locally.
    pub entries: u64,
    /// The bytes of local values and of cached "not found".
    pub used_memory: u64,
}

/// A count that orders nothing.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Local hits have no counter here: the stores count them without a shared write.
#[derive(Default)]
pub(crate) struct Counters {
    /// Hits in a store on a copy that was not fresh.
    pub(crate) unusable: Counter,
    pub(crate) remote_hits: Counter,
    pub(crate) misses: Counter,
    pub(crate) stale_hits: Counter,
    pub(crate) invalidations: Counter,
    pub(crate) disconnects: Counter,
}

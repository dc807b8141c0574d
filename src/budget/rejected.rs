//! The error for a write that was not stored.

use crate::sync::RelaxedU64;
use std::fmt;

/// Why an insert was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectReason {
    /// The entry would not fit even in an empty cache.
    TooLarge,
    /// The cache is full, and the policy is `noeviction`.
    NoEviction,
    /// The cache is full, and the entries with a TTL are too few to make room.
    NoVolatileKeys,
    /// The process is at its limit on resident or allocated memory, and evicting could not make room.
    ProcessLimit,
    /// Removed values are not being freed, or the call may not wait until they are.
    Backlog,
    /// The cache is full, and too many entries are [pinned](crate::CacheBuilder::pinned_if) to make room.
    Pinned,
    /// Another write to the key came in the middle of a [`compute_async`](crate::Cache::compute_async).
    Overtaken,
}

impl RejectReason {
    pub(crate) const ALL: [Self; 7] = [
        Self::TooLarge,
        Self::NoEviction,
        Self::NoVolatileKeys,
        Self::ProcessLimit,
        Self::Backlog,
        Self::Pinned,
        Self::Overtaken,
    ];
}

/// A count for each reason.
#[derive(Debug, Default)]
pub(crate) struct Refusals([RelaxedU64; RejectReason::ALL.len()]);

impl Refusals {
    pub(crate) fn of(&self, reason: RejectReason) -> &RelaxedU64 {
        &self.0[reason as usize]
    }

    #[cold]
    pub(crate) fn count(&self, reason: RejectReason) -> Rejected {
        self.of(reason).add(1);
        Rejected::new(reason)
    }
}

/// An insert that was refused. Its message says what to change.
///
/// ```
/// use plimsoll::{Cache, RejectReason};
///
/// let cache = Cache::builder().max_memory(1 << 20).build()?;
/// let refusal = cache.insert(1, vec![0_u8; 2 << 20]).unwrap_err();
/// assert_eq!(refusal.reason(), RejectReason::TooLarge);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejected {
    reason: RejectReason,
}

impl Rejected {
    pub(crate) fn new(reason: RejectReason) -> Self {
        Self { reason }
    }

    /// The cause.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.reason {
            RejectReason::TooLarge => "the entry is too large for the cache even when empty: raise max_memory or max_entries, or store less",
            RejectReason::NoEviction => "the cache is full and its policy is noeviction: remove entries, raise max_memory or max_entries, or choose a policy that evicts",
            RejectReason::NoVolatileKeys => "the cache is full and its volatile policy finds too few entries with a TTL to evict: set TTLs, raise max_memory or max_entries, or choose an allkeys policy",
            RejectReason::ProcessLimit => "the process is at its memory limit and the cache cannot free enough: raise max_resident_memory or max_process_memory, or use less memory outside the cache",
            RejectReason::Backlog => "the backlog of removed values is not being freed: look for a slow `Drop` or a slow removal listener",
            RejectReason::Pinned => "the cache is full and too many of its entries are pinned: let go of some, or raise max_memory or max_entries",
            RejectReason::Overtaken => "another write to the key came in the middle of a compute_async: call it again, or make every write to that key a compute_async",
        })
    }
}

impl std::error::Error for Rejected {}

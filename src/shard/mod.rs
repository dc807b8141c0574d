//! The partitions of a cache. Each has a table, a writer lock, credit, an LRU clock, an eviction pool
//! and an expiry cursor; a [`Store`] is one cache's set of them. No other module touches a table.
//!
//! No thread holds two shard locks, except `clear`, which takes all of one store's in order.

mod accounts;
mod census;
mod change;
mod claim;
mod compact;
mod drain;
mod evict;
mod expire;
mod follow;
mod locked;
mod member;
mod newcomers;
mod pinned;
mod pool;
mod read;
mod sampler;
mod stats;
mod store;
mod visit;

use crate::ledger::Usage;
use crate::lru_clock::ShardClock;
use crate::policy::Evidence;
pub use crate::table::RemovalCause;
pub(crate) use crate::table::{
    EntryRef, KeyHash, NewEntry, PREFETCH_BATCH, RemovalListener, Stored, Timers, Weight, smallest_table_bytes,
};
pub(crate) use accounts::Clearance;
pub(crate) use census::SMALLEST_COUNTED;
pub use change::Change;
pub(crate) use change::{ChangeHook, KeyLock};
pub(crate) use claim::Claim;
pub(crate) use compact::{Copier, Footprint, Measure, Step, Stepped};
pub(crate) use evict::{Evictions, Spared};
pub(crate) use expire::Sweep;
pub(crate) use locked::{Found, LockedShard, Replaced};
pub(crate) use member::Member;
pub(crate) use pinned::{PinnedIf, Search};
pub(crate) use stats::ShardStats;
pub(crate) use store::{MAX_SHARDS, Store, StoreOptions};
pub(crate) use visit::Visitor;

/// What a shard keeps under its writer lock, beside the table. What an insert writes comes first.
#[repr(C)]
pub(crate) struct State {
    credit: Usage,
    /// The charges of all entries, and of the volatile ones.
    entry_bytes: u64,
    volatile_bytes: u64,
    clock: ShardClock,
    evidence: Evidence,
    sampler: sampler::Sampler,
    claims: claim::Claims,
    scan: pinned::Scan,
    expiry_cursor: u32,
    ageing_cursor: u32,
}

impl State {
    const WRITTEN_BYTES: usize = std::mem::offset_of!(Self, sampler) + sampler::Sampler::WRITTEN_BYTES;

    fn new(index: usize, shards: usize, seed: u64) -> Self {
        Self {
            credit: Usage::ZERO,
            entry_bytes: 0,
            volatile_bytes: 0,
            clock: ShardClock::new(index, shards),
            evidence: Evidence::default(),
            sampler: sampler::Sampler::new(seed.wrapping_add(index as u64)),
            claims: claim::Claims::default(),
            scan: pinned::Scan::default(),
            expiry_cursor: 0,
            ageing_cursor: 0,
        }
    }
}

//! The partitions of a cache. Each has a table, a writer lock, an LRU clock, an eviction pool and
//! an expiry cursor; a [`Store`] is one cache's set of them.
//!
//! No thread holds two shard locks, except `clear`, which takes all of one store's in order.

mod census;
mod change;
mod claim;
mod evict;
mod expire;
mod member;
mod pool;
mod read;
mod stats;
mod store;
mod writer;

use crate::lru_clock;
use crate::policy::Evidence;
use crate::table::Position;
pub(crate) use census::SMALLEST_COUNTED;
pub use change::Change;
pub(crate) use change::ChangeHook;
pub(crate) use evict::{Demand, Evictions};
pub(crate) use expire::Sweep;
pub(crate) use member::Member;
use rand::SeedableRng;
use rand::rngs::SmallRng;
pub(crate) use stats::ShardStats;
pub(crate) use store::{MAX_SHARDS, Store, StoreOptions};
pub(crate) use writer::{Found, LockedShard};

/// What a shard keeps under its writer lock, beside the table.
pub(crate) struct State {
    /// The charges of all entries, and of the volatile ones.
    entry_bytes: u64,
    volatile_bytes: u64,
    clock: lru_clock::ShardClock,
    /// How many more victims a writer may take here before it compares with other shards.
    trust: u32,
    pool: pool::Pool,
    evidence: Evidence,
    sample_cursor: Position,
    claims: Vec<claim::ClaimedKey>,
    expiry_cursor: u32,
    ageing_cursor: u32,
    rng: SmallRng,
}

impl State {
    fn new(index: usize, shards: usize, seed: u64) -> Self {
        Self {
            entry_bytes: 0,
            volatile_bytes: 0,
            clock: lru_clock::ShardClock::new(index, shards),
            trust: 0,
            pool: pool::Pool::default(),
            evidence: Evidence::default(),
            sample_cursor: Position::default(),
            claims: Vec::new(),
            expiry_cursor: 0,
            ageing_cursor: 0,
            rng: SmallRng::seed_from_u64(seed.wrapping_add(index as u64)),
        }
    }
}

/// A pinned shard.
pub(crate) type View<'a, K, V> = crate::table::View<'a, K, V, State>;

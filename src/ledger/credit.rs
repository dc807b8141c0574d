//! Lending shards room ahead of need, so that writers seldom meet on the ledger's cache line.
//!
//! Credit counts as used, so it cannot take the cache past a limit. What it could do is cause an
//! eviction while there is room. So:
//!
//! - Shards get an *advance*, beyond what a write needs, only while a limit is far off. All credit
//!   is recalled before anything is evicted for a limit that there have been advances against.
//! - Near the limit on entries a shard keeps none of them, so that limit is exact.
//! - Near the limit on bytes it keeps the *leftovers* of its victims: a thousandth of the live bytes
//!   among all shards, at most. Those are recalled before a write is given up.

use super::{Ledger, Usage};
use crate::sync::{AtomicU64, Ordering, RelaxedU64, fence};

/// All shards together may keep this part of what is live.
const BYTES_PER_CREDIT: u64 = 1024;
const ENTRIES_PER_CREDIT: u64 = if cfg!(plimsoll_loom) { 1 } else { 256 };

/// A limit is far off while this part of it is free.
const FAR_OFF: u64 = 16;

const BYTES_ADVANCED: u64 = 1;
const ENTRIES_ADVANCED: u64 = 2;
const ONE_RECALL: u64 = 4;

#[derive(Debug, Default)]
pub(super) struct Lending {
    share_of_bytes: RelaxedU64,
    share_of_entries: RelaxedU64,
    /// Which limits have had advances since the last recall began, and how many recalls are under way.
    ///
    /// A shard sets and reads the flags under its lock. A recall clears them and then takes each
    /// lock, so it either finds a shard's credit or is seen by that shard.
    status: AtomicU64,
}

/// What shards may hold ahead of need, at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Advances(u64);

impl Advances {
    #[inline(always)]
    pub(crate) fn may_go_towards(self, shortfall: Usage) -> bool {
        let unless_zero = |amount: u64, flag: u64| if amount == 0 { flag } else { 0 };
        let irrelevant =
            unless_zero(shortfall.bytes, BYTES_ADVANCED) | unless_zero(shortfall.entries, ENTRIES_ADVANCED);
        self.0 & !irrelevant != 0
    }
}

impl Ledger {
    /// Fits the shards' shares to what the budget now holds within its limits.
    pub(crate) fn share_credit_among(&self, shards: u64) {
        let (live, shards) = (self.live().beyond(self.excess()), shards.max(1));
        self.lending.share_of_bytes.publish(coarse(live.bytes / BYTES_PER_CREDIT / shards));
        self.lending.share_of_entries.publish(coarse(live.entries / ENTRIES_PER_CREDIT / shards));
    }

    /// The most credit that an unlocked shard may keep. The caller holds the shard's lock.
    #[inline(always)]
    pub(crate) fn credit_share(&self) -> Usage {
        // Relaxed: see `status`.
        let keeps_entries = self.lending.status.load(Ordering::Relaxed) & ENTRIES_ADVANCED != 0;
        let entries = if keeps_entries { self.lending.share_of_entries.get() } else { 0 };
        Usage { bytes: self.lending.share_of_bytes.get(), entries }
    }

    /// Tops a locked shard's credit up to `need` from the free room, and says whether that sufficed.
    pub(crate) fn lend(&self, credit: &mut Usage, need: Usage) -> bool {
        let (lending, limit) = (&self.lending, self.limit());
        let free = limit.beyond(self.live() + need);
        let advance = |share: &RelaxedU64, free: u64, limit: u64, flag: u64| {
            let advance = share.get().div_ceil(2);
            if advance == 0 || free < advance + limit / FAR_OFF {
                return 0;
            }
            // Relaxed: see `status`.
            if lending.status.load(Ordering::Relaxed) & flag == 0 {
                lending.status.fetch_or(flag, Ordering::Relaxed);
            }
            // Release: pairs with the fence in `must_recall`, by way of the counter that `take` raises.
            fence(Ordering::Release);
            advance
        };
        let bytes = advance(&lending.share_of_bytes, free.bytes, limit.bytes, BYTES_ADVANCED);
        let entries = advance(&lending.share_of_entries, free.entries, limit.entries, ENTRIES_ADVANCED);
        let missing = (need + Usage { bytes, entries }).beyond(*credit);
        let taken = self.take(missing, limit);
        if taken == missing {
            *credit += taken
        } else {
            self.release(taken)
        }
        taken == missing
    }

    /// Where `credit` is above `share`, leaves half of that, so that it can move either way.
    pub(crate) fn take_back(&self, credit: &mut Usage, share: Usage) {
        let surplus = |credit: u64, share: u64| if credit > share { credit - share / 2 } else { 0 };
        let surplus =
            Usage { bytes: surplus(credit.bytes, share.bytes), entries: surplus(credit.entries, share.entries) };
        *credit -= surplus;
        self.release(surplus);
    }

    /// Read it before the free room, which then includes all that a finished recall has released.
    #[inline(always)]
    pub(crate) fn advances(&self) -> Advances {
        // Acquire: pairs with the Release update in `recall`.
        Advances(self.lending.status.load(Ordering::Acquire))
    }

    /// Whether advances may go towards a shortfall that has been read. It misses none that the shortfall reflects.
    pub(crate) fn must_recall(&self, shortfall: Usage) -> bool {
        // Acquire: pairs with the fence in `lend`.
        fence(Ordering::Acquire);
        shortfall != Usage::ZERO && self.advances().may_go_towards(shortfall)
    }

    /// `visit_shards` locks each shard in turn, and releases its credit. It says whether it reached them all.
    pub(crate) fn recall(&self, visit_shards: impl FnOnce() -> bool) {
        let status = &self.lending.status;
        // Relaxed, here and below: see `status`.
        let (Ok(was) | Err(was)) =
            status.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |was| Some(was - was % ONE_RECALL + ONE_RECALL));
        if !visit_shards() {
            status.fetch_or(was % ONE_RECALL, Ordering::Relaxed);
        }
        // Release: pairs with the Acquire load in `advances`.
        status.fetch_sub(ONE_RECALL, Ordering::Release);
    }
}

/// Keeps the top two bits, so that a share seldom changes and its line stays in every writer's cache.
fn coarse(share: u64) -> u64 {
    let shift = share.max(2).ilog2() - 1;
    share >> shift << shift
}

//! What a shard publishes, for statistics and for the choice of a victim shard.

use crate::arch::{prefetch, prefetch_for_write};
use crate::clock::{NEVER, Nanos};
use crate::ledger::Usage;
use crate::policy::{Access, Facts, Tick};
use crate::settings::Scope;
use crate::sync::RelaxedU64;
use std::cell::Cell;

/// Written under the shard's lock, apart from the quota, `is_held_up` and a hint's being forgotten. It shares no
/// cache line with another shard's, even where lines are 128 bytes.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(crate) struct ShardStats {
    pub(crate) entries: RelaxedU64,
    /// Entries and table.
    pub(crate) bytes: RelaxedU64,
    pub(crate) credit_bytes: RelaxedU64,
    pub(crate) evicted: RelaxedU64,
    pub(crate) evicted_bytes: RelaxedU64,
    /// How many more victims writers may take here before the budget compares it with other shards.
    /// A race only moves that moment.
    pub(crate) eviction_quota: RelaxedU64,
    /// The *hint*: the facts of a candidate as cold as the shard has. Facts, as a score could go
    /// stale. This is the access word with the charge above it. A torn hint only misleads one choice.
    hint_access: RelaxedU64,
    hint_deadline: RelaxedU64,
    pub(crate) volatile_entries: RelaxedU64,
    pub(crate) volatile_bytes: RelaxedU64,
    /// No entry is due before this.
    pub(crate) earliest: RelaxedU64,
    pub(crate) expired: RelaxedU64,
    pub(super) upcoming: Upcoming,
    /// Whether the last visitor that tried the lock gave up.
    pub(super) is_held_up: RelaxedU64,
}

/// The addresses that the shard's next eviction is likely to touch. They are only ever prefetched: by
/// the thread that notes them, which brings them from memory, and again by the shard's next writer
/// before it locks, since that may be on another core.
#[derive(Debug, Default)]
pub(super) struct Upcoming {
    /// 0 while the shard is not evicting.
    victim_bucket: RelaxedU64,
    victim: RelaxedU64,
    last_sampled_bucket: RelaxedU64,
}

const BUCKET_BYTES: u64 = 64;

thread_local! {
    /// Fetched as this thread's next write begins. A prefetch can wait for a walk of the page tables,
    /// and there that overlaps the walk for the written bucket, with no lock held.
    static LAST_NOTED_VICTIM: Cell<u64> = const { Cell::new(0) };
}

#[inline(always)]
fn at(address: u64) -> *const u8 {
    std::ptr::without_provenance(address as usize)
}

impl Upcoming {
    #[inline(always)]
    pub(super) fn set_victim(&self, bucket: usize, entry: usize) {
        LAST_NOTED_VICTIM.set(entry as u64);
        self.victim_bucket.set(bucket as u64);
        self.victim.set(entry as u64);
    }

    #[inline(always)]
    pub(super) fn set_cursor(&self, last_sampled_bucket: usize) {
        prefetch(at(last_sampled_bucket as u64 + 2 * BUCKET_BYTES));
        self.last_sampled_bucket.set(last_sampled_bucket as u64);
    }

    #[inline(always)]
    pub(super) fn forget(&self) {
        self.victim_bucket.publish(0);
    }

    /// Says whether there was anything to fetch.
    #[inline(always)]
    pub(super) fn prefetch(&self) -> bool {
        let bucket = self.victim_bucket.get();
        if bucket != 0 {
            prefetch_for_write(at(bucket));
            prefetch(at(self.victim.get()));
            prefetch(at(self.last_sampled_bucket.get() + BUCKET_BYTES));
            prefetch(at(LAST_NOTED_VICTIM.get()));
        }
        bucket != 0
    }
}

/// No entry is charged nothing.
const NO_HINT: u64 = 0;

/// For this many ticks after a shard was found all pinned, it is the last to be asked for a victim.
const PINNED_TICKS: Tick = 16;

impl ShardStats {
    pub(super) fn new() -> Self {
        Self { earliest: RelaxedU64::new(NEVER), ..Self::default() }
    }

    /// How many entries `scope` covers.
    #[inline]
    pub(crate) fn candidates(&self, scope: Scope) -> u64 {
        match scope {
            Scope::Nothing => 0,
            Scope::Volatile => self.volatile_entries.get(),
            Scope::AllKeys => self.entries.get(),
        }
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { bytes: self.bytes.get(), entries: self.entries.get() }
    }

    /// What would be left after evicting all that `scope` covers. An empty table takes nothing.
    pub(crate) fn beyond_eviction(&self, scope: Scope) -> Usage {
        let entries = self.entries.get().saturating_sub(self.candidates(scope));
        let evictable = if scope == Scope::Volatile { self.volatile_bytes.get() } else { 0 };
        Usage { bytes: if entries == 0 { 0 } else { self.bytes.get().saturating_sub(evictable) }, entries }
    }

    /// `None` if somebody must look.
    #[inline]
    pub(crate) fn hint(&self) -> Option<Facts> {
        let word = Some(self.hint_access.get()).filter(|&word| word >> 32 != 0)?;
        Some(Facts { access: Access(word as u32), charge: word >> 32, deadline: self.hint_deadline.get() })
    }

    /// About the soonest deadline in the shard. `earliest` does not rise as entries are evicted.
    pub(super) fn coldest_deadline(&self) -> Nanos {
        let (hinted, earliest) = (self.hint_deadline.get(), self.earliest.get());
        if hinted == NEVER { earliest } else { hinted.max(earliest) }
    }

    #[inline]
    pub(super) fn set_hint(&self, facts: Facts) {
        self.hint_access.set(facts.charge.min(u32::MAX.into()) << 32 | u64::from(facts.access.0));
        self.hint_deadline.set(facts.deadline);
    }

    /// In place of a hint: an access word for `now`, with no charge.
    pub(super) fn set_all_pinned(&self, now: Tick) {
        self.hint_access.set(Access::new(now, 1).0.into());
    }

    #[inline]
    pub(crate) fn is_all_pinned(&self, now: Tick) -> bool {
        u32::try_from(self.hint_access.get()).is_ok_and(|word| word != 0 && Access(word).age(now) < PINNED_TICKS)
    }

    #[inline]
    pub(crate) fn forget_hint(&self) {
        self.hint_access.publish(NO_HINT);
    }
}

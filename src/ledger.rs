//! The budget's one ledger: live bytes and entries, against their limits.
//!
//! The ledger counts what entries and tables hold, plus shards' [credit] and writers'
//! [reservations](Reservation). It rises past a limit only through [`Ledger::overdraw`].
//!
//! Orderings here are `Relaxed` and pair with nothing: each limit is kept by the modification
//! order of its own counter.

mod backlog;
mod cache_backlog;
mod credit;
mod reservation;

use crate::settings::UNLIMITED;
use crate::sync::{AtomicU64, Ordering, RelaxedU64};
pub(crate) use backlog::{Backlog, Permit, process_backlog_bytes};
pub(crate) use cache_backlog::{CacheBacklog, Priority};
use crossbeam_utils::CachePadded;
pub(crate) use reservation::Reservation;
use std::ops::{Add, AddAssign, SubAssign};

const MIN_ALLOWANCE: u64 = 1 << 20;

/// An entry needs a permit from this part of the allowance.
const PERMITS_FROM: u64 = 64;

/// Bounds the time that one caller spends dropping a batch.
const MAX_BATCH_BYTES: u64 = 64 << 10;

/// An amount of both limited things.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
}

impl Usage {
    pub(crate) const ZERO: Self = Self::bytes(0);

    pub(crate) const fn bytes(bytes: u64) -> Self {
        Self { bytes, entries: 0 }
    }

    pub(crate) const fn entry(bytes: u64) -> Self {
        Self { bytes, entries: 1 }
    }

    /// What is left after taking `other`, stopping at zero.
    #[inline]
    pub(crate) fn beyond(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), entries: self.entries.saturating_sub(other.entries) }
    }

    #[inline]
    pub(crate) fn fits_in(self, other: Self) -> bool {
        self.bytes <= other.bytes && self.entries <= other.entries
    }
}

impl Add for Usage {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, entries: self.entries + other.entries }
    }
}

impl AddAssign for Usage {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Usage {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = Self { bytes: self.bytes - other.bytes, entries: self.entries - other.entries };
    }
}

#[derive(Debug, Default)]
struct Live {
    bytes: AtomicU64,
    entries: AtomicU64,
    peak_bytes: RelaxedU64,
}

/// Written only by [`Ledger::set_limits`].
#[derive(Debug, Default)]
struct Limits {
    bytes: RelaxedU64,
    entries: RelaxedU64,
    has_max_memory: RelaxedU64,
    allowance: RelaxedU64,
    batch_bytes: RelaxedU64,
    is_shared: RelaxedU64,
    /// A cache with a longer backlog than this is lagging.
    backlog_share: RelaxedU64,
    /// The largest that fits in the limits and needs no permit.
    largest_plain_entry: RelaxedU64,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    live: CachePadded<Live>,
    limits: Limits,
    lending: credit::Lending,
    pub(crate) backlog: CachePadded<Backlog>,
}

impl Ledger {
    /// `ceiling` is the governor's translation of the process limit into charged bytes.
    pub(crate) fn set_limits(&self, max: Usage, ceiling: u64, caches: u64, shards: u64) {
        let limits = &self.limits;
        limits.bytes.publish(max.bytes.min(ceiling));
        limits.entries.publish(max.entries);
        limits.has_max_memory.publish((max.bytes != UNLIMITED).into());
        let allowance = (self.backlog_base(0) / 100 * 3).max(MIN_ALLOWANCE);
        limits.allowance.publish(allowance);
        limits.is_shared.publish((caches > 1).into());
        limits.backlog_share.publish(allowance / 8 / caches.max(1));
        limits.batch_bytes.publish((allowance / 4 / shards.max(1)).min(allowance / PERMITS_FROM).min(MAX_BATCH_BYTES));
        let fits = if max.entries == 0 { 0 } else { max.bytes.min(ceiling) };
        limits.largest_plain_entry.publish(fits.min(allowance / PERMITS_FROM));
    }

    #[inline]
    pub(crate) fn limit(&self) -> Usage {
        Usage { bytes: self.limits.bytes.get(), entries: self.limits.entries.get() }
    }

    #[inline]
    pub(crate) fn live(&self) -> Usage {
        Usage { bytes: self.live.bytes.load(Ordering::Relaxed), entries: self.live.entries.load(Ordering::Relaxed) }
    }

    /// Whether it has more than one cache.
    pub(crate) fn is_shared(&self) -> bool {
        self.limits.is_shared.get() != 0
    }

    pub(crate) fn has_max_memory(&self) -> bool {
        self.limits.has_max_memory.get() != 0
    }

    pub(crate) fn peak_bytes(&self) -> u64 {
        self.live.peak_bytes.get()
    }

    pub(crate) fn excess(&self) -> Usage {
        self.live().beyond(self.limit())
    }

    #[inline(always)]
    pub(crate) fn is_over_limit(&self) -> bool {
        !self.live().fits_in(self.limit())
    }

    /// `None` if the budget is over a limit.
    #[inline(always)]
    pub(crate) fn free_room(&self) -> Option<Usage> {
        let (live, limit) = (self.live(), self.limit());
        Some(Usage { bytes: limit.bytes.checked_sub(live.bytes)?, entries: limit.entries.checked_sub(live.entries)? })
    }

    /// Whether less than a sixteenth of the bytes are free.
    #[inline]
    pub(crate) fn is_memory_short(&self) -> bool {
        self.live().bytes > self.limit().bytes / 16 * 15
    }

    /// How much must be freed before `more` can be taken.
    #[inline(always)]
    pub(crate) fn shortfall(&self, more: Usage) -> Usage {
        more.beyond(self.limit().beyond(self.live()))
    }

    /// Takes room whatever the limits.
    pub(crate) fn overdraw(&self, usage: Usage) {
        self.take(usage, Usage { bytes: UNLIMITED, entries: UNLIMITED });
    }

    /// Takes the bytes if they fit, and then the entries if they do. Returns what it took.
    fn take(&self, usage: Usage, limit: Usage) -> Usage {
        let add = |counter: &AtomicU64, amount: u64, limit: u64| {
            let within = |used: u64| used.checked_add(amount).filter(|&sum| sum <= limit);
            counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).ok().map(|used| used + amount)
        };
        if usage.bytes != 0 {
            let Some(total) = add(&self.live.bytes, usage.bytes, limit.bytes) else { return Usage::ZERO };
            self.live.peak_bytes.raise_to(total);
        }
        let has_entries = usage.entries == 0 || add(&self.live.entries, usage.entries, limit.entries).is_some();
        if has_entries { usage } else { Usage::bytes(usage.bytes) }
    }

    #[inline]
    pub(crate) fn release(&self, usage: Usage) {
        if usage.bytes != 0 {
            self.live.bytes.fetch_sub(usage.bytes, Ordering::Relaxed);
        }
        if usage.entries != 0 {
            self.live.entries.fetch_sub(usage.entries, Ordering::Relaxed);
        }
    }

    /// The size at which a shard seals its open batch. All open batches together, which the
    /// backlog does not count, come to at most a quarter of the allowance. A value that needs a
    /// permit is always more than this.
    #[inline]
    pub(crate) fn batch_bytes(&self) -> u64 {
        self.limits.batch_bytes.get()
    }

    /// Whether an entry needs a [`Permit`], which is its own place in the backlog. Smaller ones are
    /// checked without a lock, and an eighth of the allowance is left for their races.
    #[inline]
    pub(crate) fn needs_permit(&self, bytes: u64) -> bool {
        bytes > self.limits.allowance.get() / PERMITS_FROM
    }

    /// Whether the backlog is short enough for any small entry, whatever the live bytes.
    #[inline]
    pub(crate) fn backlog_is_short(&self) -> bool {
        self.backlog.bytes() <= self.limits.allowance.get() / 2
    }

    /// Whether an entry may enter with no more than its room: it is small, and need not wait.
    #[inline(always)]
    pub(crate) fn lets_through(&self, charge: u64, own: &CacheBacklog) -> bool {
        charge <= self.limits.largest_plain_entry.get() && (self.backlog_is_short() || own.lets_through(charge))
    }

    /// Whether live and waiting bytes stay within their bound after `more` are added, if a value
    /// of `largest` bytes is among those waiting.
    pub(crate) fn backlog_admits(&self, more: u64, largest: u64) -> bool {
        self.backlog_admits_leaving(more, largest, 0)
    }

    /// As [`backlog_admits`](Self::backlog_admits), with `left` bytes to spare.
    fn backlog_admits_leaving(&self, more: u64, largest: u64, left: u64) -> bool {
        let live = self.live().bytes;
        let bound = (self.backlog_base(more).max(live))
            .saturating_add(self.limits.allowance.get() / 8 * 5)
            .saturating_add(self.backlog.largest().max(largest));
        live + self.backlog.bytes() + more + left <= bound
    }

    /// With no `max_memory`, twice the peak stands in for it, so that the backlog is bounded still.
    fn backlog_base(&self, more: u64) -> u64 {
        let limit = self.limits.bytes.get();
        if self.has_max_memory() {
            return limit;
        }
        limit.min(self.peak_bytes().max(self.live().bytes + more).saturating_mul(2))
    }
}

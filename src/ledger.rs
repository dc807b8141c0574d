//! The budget's one ledger: live bytes and entries, against their limits.
//!
//! The ledger counts what entries and tables hold, plus what writers have reserved. It rises
//! past a limit only through [`Reservation::overdraw`]. A writer that evicts keeps its victims'
//! bytes in its reservation, so nobody can take the room it made, and a one-for-one exchange
//! never writes the ledger's cache line.
//!
//! Orderings here are `Relaxed` and pair with nothing: each limit is kept by the modification
//! order of its own counter.

mod backlog;

use crate::settings::UNLIMITED;
use crate::sync::{AtomicU64, Ordering, RelaxedU64};
pub(crate) use backlog::{Backlog, Permit, process_backlog_bytes};
use crossbeam_utils::CachePadded;
use std::ops::{Add, AddAssign};

const MIN_ALLOWANCE: u64 = 1 << 20;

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
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    live: CachePadded<Live>,
    limits: Limits,
    pub(crate) backlog: CachePadded<Backlog>,
}

impl Ledger {
    /// `ceiling` is the governor's translation of the process limit into charged bytes.
    pub(crate) fn set_limits(&self, max: Usage, ceiling: u64, shards: u64) {
        let limits = &self.limits;
        limits.bytes.publish(max.bytes.min(ceiling));
        limits.entries.publish(max.entries);
        limits.has_max_memory.publish((max.bytes != UNLIMITED).into());
        let allowance = (self.backlog_base(0) / 100 * 3).max(MIN_ALLOWANCE);
        limits.allowance.publish(allowance);
        limits.batch_bytes.publish((allowance / 4 / shards.max(1)).min(MAX_BATCH_BYTES));
    }

    #[inline]
    pub(crate) fn limit(&self) -> Usage {
        Usage { bytes: self.limits.bytes.get(), entries: self.limits.entries.get() }
    }

    #[inline]
    pub(crate) fn live(&self) -> Usage {
        Usage { bytes: self.live.bytes.load(Ordering::Relaxed), entries: self.live.entries.load(Ordering::Relaxed) }
    }

    pub(crate) fn peak_bytes(&self) -> u64 {
        self.live.peak_bytes.get()
    }

    pub(crate) fn excess(&self) -> Usage {
        self.live().beyond(self.limit())
    }

    #[inline]
    pub(crate) fn reservation(&self) -> Reservation<'_> {
        Reservation { ledger: self, held: Usage::ZERO }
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
    /// backlog does not count, come to at most a quarter of the allowance.
    #[inline]
    pub(crate) fn batch_bytes(&self) -> u64 {
        self.limits.batch_bytes.get()
    }

    /// Whether an entry is large enough to need its own place in the backlog. Smaller ones are
    /// checked without a lock, and an eighth of the allowance is left for their races.
    #[inline]
    pub(crate) fn needs_permit(&self, bytes: u64) -> bool {
        bytes > self.limits.allowance.get() / 64
    }

    /// Whether the backlog is short enough for any small entry, whatever the live bytes.
    #[inline]
    pub(crate) fn backlog_is_short(&self) -> bool {
        self.backlog.bytes() <= self.limits.allowance.get() / 2
    }

    /// Whether an entry may enter with no more than its room: it is small, and need not wait.
    #[inline(always)]
    pub(crate) fn lets_through(&self, charge: u64) -> bool {
        !self.needs_permit(charge)
            && Usage::entry(charge).fits_in(self.limit())
            && (self.backlog_is_short() || self.backlog_admits(charge, 0))
    }

    /// Whether live and waiting bytes stay within their bound after `more` are added, if a value
    /// of `largest` bytes is among those waiting.
    pub(crate) fn backlog_admits(&self, more: u64, largest: u64) -> bool {
        let live = self.live().bytes;
        let bound = (self.backlog_base(more).max(live))
            .saturating_add(self.limits.allowance.get() / 8 * 5)
            .saturating_add(self.backlog.largest().max(largest));
        live + self.backlog.bytes() + more <= bound
    }

    /// With no `max_memory`, twice the peak stands in for it, so that the backlog is bounded still.
    fn backlog_base(&self, more: u64) -> u64 {
        let limit = self.limits.bytes.get();
        if self.limits.has_max_memory.get() != 0 {
            return limit;
        }
        limit.min(self.peak_bytes().max(self.live().bytes + more).saturating_mul(2))
    }
}

/// Room that one writer holds in the ledger. What it does not spend goes back when it drops.
#[derive(Debug)]
pub(crate) struct Reservation<'a> {
    ledger: &'a Ledger,
    held: Usage,
}

impl Reservation<'_> {
    #[inline]
    pub(crate) fn held(&self) -> Usage {
        self.held
    }

    /// How much must be freed before `need` can be held.
    #[inline]
    pub(crate) fn shortfall(&self, need: Usage) -> Usage {
        need.beyond(self.held).beyond(self.ledger.limit().beyond(self.ledger.live()))
    }

    /// Tops the reservation up to `need` from the free room, and says whether that sufficed.
    #[inline]
    pub(crate) fn cover(&mut self, need: Usage) -> bool {
        need.fits_in(self.held) || (self.shortfall(need) == Usage::ZERO && self.take(need, self.ledger.limit()))
    }

    /// Tops the reservation up to `need` whatever the limits.
    pub(crate) fn overdraw(&mut self, need: Usage) {
        self.take(need, Usage { bytes: UNLIMITED, entries: UNLIMITED });
    }

    fn take(&mut self, need: Usage, limit: Usage) -> bool {
        let add = |counter: &AtomicU64, amount: u64, limit: u64| {
            let within = |used: u64| used.checked_add(amount).filter(|&sum| sum <= limit);
            counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).ok().map(|used| used + amount)
        };
        let (live, missing) = (&self.ledger.live, need.beyond(self.held));
        if missing.bytes != 0 {
            let Some(total) = add(&live.bytes, missing.bytes, limit.bytes) else { return false };
            live.peak_bytes.raise_to(total);
            self.held.bytes = need.bytes;
        }
        if missing.entries != 0 {
            if add(&live.entries, missing.entries, limit.entries).is_none() {
                return false;
            }
            self.held.entries = need.entries;
        }
        true
    }

    /// Takes over the room of something that has left the cache.
    #[inline]
    pub(crate) fn absorb(&mut self, freed: Usage) {
        self.held += freed;
    }

    /// Hands room to something that has entered the cache.
    #[inline]
    pub(crate) fn spend(&mut self, used: Usage) {
        debug_assert!(used.fits_in(self.held), "spending {used:?} of {:?}", self.held);
        self.held = self.held.beyond(used);
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.ledger.release(std::mem::take(&mut self.held));
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

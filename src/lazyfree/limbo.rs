//! A shard's retired items, from unlinking until somebody takes them to be freed.

use super::disposal::Garbage;
use super::grace::{Holdouts, Ticket};
use super::reclaimer::{Adopted, Batch, Reclaimer};
use super::route::{Contents, Freer, Route};
use super::unheard::Subject;
use crate::ledger::Ledger;
#[cfg(plimsoll_loom)]
use crate::sync::model::patient_batches;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, take};
use std::sync::Arc;

/// For the sanitizer: each retirement ejects every reader and is freed at once.
const ALWAYS_EJECTS: bool = cfg!(plimsoll_always_eject);

/// Enough to spread the cost of a seal, and few enough for jemalloc's thread cache to take.
const MAX_BATCH: usize = if cfg!(plimsoll_loom) || ALWAYS_EJECTS { 1 } else { 32 };

/// Values may own more than they report, so a small shard keeps fewer of them waiting.
const MIN_BATCH: usize = if cfg!(plimsoll_loom) || ALWAYS_EJECTS { 1 } else { 8 };
const ENTRIES_PER_WAITING_ITEM: usize = 256;

/// How many batches wait for busy readers to pass by themselves before a writer insists.
#[cfg(not(plimsoll_loom))]
fn patient_batches() -> usize {
    if ALWAYS_EJECTS { 0 } else { 2 }
}

/// One write frees at most this many, which is more than it seals.
const FREED_PER_WRITE: usize = 2;

/// What every retirement writes comes first.
#[repr(C)]
pub(crate) struct Limbo<G> {
    /// Leaked if the shard goes without a last flush, as readers may see these.
    open: ManuallyDrop<Vec<G>>,
    /// Whether the next unlock is to harvest.
    is_due: bool,
    /// Whether that harvest pays for a heavy fence rather than leave batches behind.
    must_flush: bool,
    contents: Contents,
    /// In ticket order.
    sealed: VecDeque<Batch<G>>,
}

impl<G> Default for Limbo<G> {
    fn default() -> Self {
        let (open, contents, sealed) = Default::default();
        Self { open, is_due: false, must_flush: false, contents, sealed }
    }
}

/// Batches for the caller to free once it has unlocked.
#[must_use]
pub(crate) struct Harvest<G> {
    batches: [Option<Adopted<G>>; FREED_PER_WRITE],
    holdouts: Holdouts,
}

impl<G: Garbage> Harvest<G> {
    pub(crate) fn free(self, reclaimer: &Arc<Reclaimer<G>>) {
        self.batches.into_iter().flatten().for_each(|batch| reclaimer.free_adopted(batch, &self.holdouts));
    }
}

impl<G: Garbage> Limbo<G> {
    /// Takes an item that has been unlinked from a shard of `entries`. It stays put until the next
    /// [`harvest`](Self::harvest).
    #[inline(always)]
    pub(crate) fn retire(
        &mut self,
        item: impl FnOnce() -> G,
        bytes: u64,
        route: Route,
        ledger: &Ledger,
        entries: usize,
    ) {
        if self.open.capacity() == 0 {
            self.open_batch(route, entries);
        }
        // Made in place. One that a failure to grow would have to drop is built on the stack, in two stores, and copied
        // by one load, which waits until every earlier store has reached the cache.
        self.open.extend(std::iter::once_with(item));
        self.contents.bytes += bytes;
        let cannot_wait = !matches!(route, Route::Small) && self.contents.add(route);
        if cannot_wait || self.open.len() == self.open.capacity() || self.contents.bytes > ledger.batch_bytes() {
            self.is_due = true;
        }
    }

    /// A batch is full when its vector is.
    #[cold]
    fn open_batch(&mut self, route: Route, entries: usize) {
        self.open.reserve_exact(match route {
            Route::Lazy(_) | Route::Eager => MIN_BATCH,
            _ if G::HAS_DESTRUCTOR => (entries / ENTRIES_PER_WAITING_ITEM).clamp(MIN_BATCH, MAX_BATCH),
            _ => MAX_BATCH,
        });
    }

    /// Notes that the last item retired is one value, of a size that needs a permit.
    pub(crate) fn note_permit_size(&mut self, bytes: u64) {
        self.contents.largest = self.contents.largest.max(bytes);
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.is_due
    }

    /// Makes a harvest due that leaves as little as it can. Says whether there is anything to harvest.
    pub(crate) fn demand_flush(&mut self) -> bool {
        let has_any = !(self.open.is_empty() && self.sealed.is_empty());
        (self.is_due, self.must_flush) = (has_any, has_any);
        has_any
    }

    /// Whether the cache keeps track of what its listener has yet to hear, and that includes a removal of `key`. If so,
    /// a harvest becomes due.
    pub(crate) fn hasten_removal(&mut self, key: Subject, reclaimer: &Reclaimer<G>) -> bool {
        let (Some(unheard), subjects) = (&reclaimer.unheard, [key, Subject::Everyone]) else { return false };
        let is_unheard =
            self.open.iter().filter_map(G::subject).any(|it| subjects.contains(&it)) || unheard.concerns(subjects);
        if is_unheard {
            self.demand_flush();
        }
        is_unheard
    }

    /// Leaves what is due to a later [`demand_flush`](Self::demand_flush).
    pub(crate) fn put_off_harvest(&mut self) {
        self.is_due = false;
    }

    pub(crate) fn has_batch_before(&self, ticket: Ticket) -> bool {
        self.sealed.front().is_some_and(|batch| batch.ticket < ticket)
    }

    /// Seals the open batch, sends the workers their share, and returns some that are ripe.
    pub(crate) fn harvest(&mut self, reclaimer: &Arc<Reclaimer<G>>) -> Harvest<G> {
        let freer = |batch: &Batch<G>| batch.contents.freer(reclaimer.listener.is_some(), G::HAS_DESTRUCTOR);
        let is_for_worker = |batch: &Batch<G>| freer(batch) == Freer::Worker;
        let insist = take(&mut self.must_flush) || self.contents.is_eager;
        self.is_due = false;
        if !self.open.is_empty() {
            let batch = reclaimer.seal(take(&mut self.open), take(&mut self.contents));
            let goes_now = is_for_worker(&batch) && (reclaimer.listener.is_none() || self.sealed.is_empty());
            self.sealed.extend(if goes_now { reclaimer.offload(batch) } else { Some(batch) });
        }
        while let Some(batch) = self.pop_oldest_if(is_for_worker) {
            if let Some(batch) = reclaimer.offload(batch) {
                self.sealed.push_front(batch);
                break;
            }
        }

        let holdouts = match (self.sealed.front(), self.sealed.back()) {
            (_, Some(newest)) if insist => reclaimer.grace.poll(newest.ticket, true),
            // By the next harvest, another shard's scan will have covered it.
            _ if self.sealed.len() == 1 && !ALWAYS_EJECTS && reclaimer.grace.is_crowded() => Holdouts::default(),
            (Some(oldest), _) => reclaimer.grace.poll(oldest.ticket, self.sealed.len() > patient_batches()),
            _ => Holdouts::default(),
        };
        let is_ripe = |batch: &Batch<G>| holdouts.is_ripe(batch.ticket);
        let is_ours = self.sealed.back().is_some_and(|batch| freer(batch) == Freer::ThisWriter && is_ripe(batch));
        let mut ours = if is_ours { self.sealed.pop_back() } else { None };
        let batches = std::array::from_fn(|_| {
            let batch = ours.take().or_else(|| self.pop_oldest_if(is_ripe));
            batch.map(|batch| reclaimer.adopt(batch))
        });
        if insist && self.sealed.is_empty() {
            self.sealed = VecDeque::new();
        }
        Harvest { batches, holdouts }
    }

    fn pop_oldest_if(&mut self, test: impl FnOnce(&Batch<G>) -> bool) -> Option<Batch<G>> {
        if self.sealed.front().is_some_and(test) { self.sealed.pop_front() } else { None }
    }
}

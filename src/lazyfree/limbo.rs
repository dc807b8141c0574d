//! A shard's retired items, from unlinking until somebody takes them to be freed.

use super::reclaimer::{Batch, Contents, Garbage, Reclaimer, Ripe};
use super::{Ticket, caller};
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, take};
use std::sync::Arc;

/// Enough to spread the cost of a seal, and few enough for jemalloc's thread cache to take.
const MAX_BATCH: usize = if cfg!(plimsoll_loom) { 1 } else { 32 };

/// Values may own more than they report, so a small shard keeps fewer of them waiting.
const MIN_BATCH: usize = if cfg!(plimsoll_loom) { 1 } else { 8 };
const ENTRIES_PER_WAITING_ITEM: usize = 256;

/// How many batches wait for busy readers to pass by themselves before a writer insists.
const PATIENT_BATCHES: usize = if cfg!(plimsoll_loom) { 0 } else { 2 };

/// One write frees at most this many, which is more than it seals.
const FREED_PER_WRITE: usize = 2;

/// Who should drop an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Any writer, with the rest of its batch.
    Small,
    /// The worker, with the rest of its batch: its size is not known.
    Unweighed,
    /// The worker, now. It holds this many values.
    Lazy(u64),
    /// This caller, now, if no reader is in the way.
    Eager,
}

/// What every retirement writes comes first.
#[repr(C)]
pub(crate) struct Limbo<G> {
    /// Leaked if the shard goes without a last flush, as readers may see these.
    open: ManuallyDrop<Vec<G>>,
    contents: Contents,
    is_urgent: bool,
    /// In ticket order.
    sealed: VecDeque<Batch<G>>,
}

impl<G> Default for Limbo<G> {
    fn default() -> Self {
        Self { open: ManuallyDrop::default(), contents: Contents::default(), is_urgent: false, sealed: VecDeque::new() }
    }
}

/// Batches for the caller to free once it has unlocked.
pub(crate) type Harvest<G> = [Option<Ripe<G>>; FREED_PER_WRITE];

impl<G: Garbage> Limbo<G> {
    /// Takes an item that has been unlinked. It stays put until the next [`harvest`](Self::harvest).
    #[inline(always)]
    pub(crate) fn retire(&mut self, item: G, bytes: u64, route: Route) {
        if self.open.capacity() == 0 {
            self.open.reserve_exact(if route == Route::Small { MAX_BATCH } else { MIN_BATCH });
        }
        self.open.push(item);
        self.contents.bytes += bytes;
        match route {
            Route::Small => {}
            Route::Unweighed => self.contents.lazy += 1,
            Route::Lazy(values) => {
                self.contents.lazy += values;
                self.is_urgent = true;
            }
            Route::Eager => {
                self.contents.is_eager = true;
                self.is_urgent = true;
            }
        }
    }

    /// Notes that the last item retired is one value, large by the ledger's measure.
    pub(crate) fn note_large(&mut self, bytes: u64) {
        self.contents.largest = self.contents.largest.max(bytes);
        self.is_urgent = true;
    }

    /// Whether the open batch should be sealed, in a shard of `entries`.
    #[inline]
    pub(crate) fn is_due(&self, reclaimer: &Reclaimer<G>, entries: usize) -> bool {
        let full = if G::HAS_DESTRUCTOR {
            (entries / ENTRIES_PER_WAITING_ITEM).clamp(MIN_BATCH, MAX_BATCH)
        } else {
            MAX_BATCH
        };
        self.is_urgent || self.open.len() >= full || self.contents.bytes > reclaimer.ledger.batch_bytes()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.sealed.is_empty()
    }

    pub(crate) fn has_batch_before(&self, ticket: Ticket) -> bool {
        self.sealed.front().is_some_and(|batch| batch.ticket < ticket)
    }

    /// Seals the open batch, sends the worker its share, and returns some that are ripe.
    /// `insist` pays for a heavy fence rather than leave batches behind.
    pub(crate) fn harvest(&mut self, reclaimer: &Arc<Reclaimer<G>>, insist: bool) -> Harvest<G> {
        let may_drop = !G::HAS_DESTRUCTOR || caller::may_wait();
        // The listener hears of a key's removals in order because they all go through the worker.
        let all_for_worker = reclaimer.listener.is_some() || (G::HAS_DESTRUCTOR && caller::is_claiming());
        let is_for_worker =
            |batch: &Batch<G>| all_for_worker || batch.contents.lazy != 0 || !(may_drop || batch.contents.is_eager);
        let insist = insist || self.contents.is_eager;
        self.is_urgent = false;
        if !self.open.is_empty() {
            let batch = reclaimer.seal(take(&mut self.open), take(&mut self.contents));
            let goes_now = is_for_worker(&batch) && (reclaimer.listener.is_none() || self.sealed.is_empty());
            self.sealed.extend(if goes_now { reclaimer.offload(batch) } else { Some(batch) });
        }
        while let Some(batch) = self.sealed.pop_front_if(|batch| is_for_worker(batch)) {
            if let Some(batch) = reclaimer.offload(batch) {
                self.sealed.push_front(batch);
                break;
            }
        }

        let grace = &reclaimer.grace;
        if let Some(newest) = self.sealed.back().filter(|_| insist) {
            grace.poll(newest.ticket, true);
        } else if let Some(oldest) = self.sealed.front() {
            grace.poll(oldest.ticket, self.sealed.len() > PATIENT_BATCHES);
        }
        // An eager batch is freed by the caller that made it, ahead of older ones.
        let mut eager = self.sealed.pop_back_if(|batch| {
            batch.contents.is_eager && reclaimer.listener.is_none() && grace.is_ripe(batch.ticket)
        });
        let harvest = std::array::from_fn(|_| {
            let batch = eager.take().or_else(|| self.sealed.pop_front_if(|batch| grace.is_ripe(batch.ticket)));
            batch.map(|batch| reclaimer.adopt(batch))
        });
        if insist && self.sealed.is_empty() {
            self.sealed = VecDeque::new();
        }
        harvest
    }
}

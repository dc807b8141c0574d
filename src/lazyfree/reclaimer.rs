//! One cache's side of freeing: its sealed batches, their accounts and their disposal.

use super::audit::Audit;
use super::caller;
use super::grace::{Grace, Ticket};
use super::route::Contents;
use super::worker::{Job, Worker};
use crate::ledger::Ledger;
use crate::sync::{AtomicU64, Ordering, RelaxedU64};
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Names the listener, apart from [`Garbage`] and its bounds: a value that holds a handle to its
/// own cache could not be proved `Send` if the cache's field types depended on that.
pub(crate) trait Heard {
    type Listener: Send + Sync;
}

/// Something that has left the cache.
pub(crate) trait Garbage: Heard + Send + Sized + 'static {
    /// Whether dropping it can run users' code.
    const HAS_DESTRUCTOR: bool;

    /// Starts fetching the thing.
    fn prefetch(&self);

    /// Starts fetching what its destructor will touch.
    fn prefetch_contents(&self);

    /// Tells the listener and frees the thing, running users' code through `disposal`.
    fn dispose(self, listener: Option<&Self::Listener>, disposal: &mut Disposal<'_>);
}

/// Batches handed to the worker, and how many of them are finished. It takes them in order.
#[derive(Debug, Default)]
struct Progress {
    begun: AtomicU64,
    finished: AtomicU64,
}

/// Batches that callers are freeing, which finish in any order. New ones join one of two counts, so
/// that the other can be seen to reach zero however busy the writers are.
#[derive(Debug, Default)]
struct Underway {
    counts: [AtomicU64; 2],
    open: RelaxedU64,
}

/// A cache's statistics on freeing.
#[derive(Debug, Default)]
pub(crate) struct FreeStats {
    pub(crate) pending_bytes: RelaxedU64,
    pub(crate) lazy_pending: RelaxedU64,
    pub(crate) lazy_freed: RelaxedU64,
    pub(crate) panics: RelaxedU64,
    by_callers: Underway,
    by_worker: Progress,
    pub(crate) audit: Audit,
}

impl FreeStats {
    /// Runs users' code where a panic has no caller to go to.
    #[inline]
    pub(crate) fn shield(&self, run: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
            self.panics.add(1);
            // The payload's own destructor may panic too.
            catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(std::mem::forget);
        }
    }

    /// Returns a test of whether the batches that are being freed now have been.
    pub(crate) fn checkpoint(&self) -> impl Fn() -> bool {
        // Acquire, here and below: pairs with the Release updates in `begin` and `finish`.
        let sent = self.by_worker.begun.load(Ordering::Acquire);
        let drained = Cell::new(0);
        move || {
            while let Some(count) = self.by_callers.counts.get(drained.get()) {
                self.by_callers.open.publish(1 - drained.get() as u64);
                if count.load(Ordering::Acquire) != 0 {
                    return false;
                }
                drained.update(|sides| sides + 1);
            }
            self.by_worker.finished.load(Ordering::Acquire) >= sent
        }
    }
}

impl Underway {
    /// Returns the side to finish on.
    fn begin(&self) -> usize {
        let side = self.open.get() as usize;
        // Release: pairs with the Acquire load in `FreeStats::checkpoint`.
        self.counts[side].fetch_add(1, Ordering::Release);
        side
    }

    fn finish(&self, side: usize) {
        // Release: pairs with the Acquire load in `FreeStats::checkpoint`.
        self.counts[side].fetch_sub(1, Ordering::Release);
    }
}

impl Progress {
    fn begin(&self) {
        // Release: pairs with the Acquire load in `FreeStats::checkpoint`.
        self.begun.fetch_add(1, Ordering::Release);
    }

    fn finish(&self) {
        // Release: pairs with the Acquire load in `FreeStats::checkpoint`.
        self.finished.fetch_add(1, Ordering::Release);
    }
}

/// The freeing of one batch.
pub(crate) struct Disposal<'a> {
    pub(crate) stats: &'a FreeStats,
    ledger: &'a Ledger,
    bytes_left: u64,
    /// Whether the next entry is to be dropped under the [`Audit`].
    pub(crate) is_audit_due: bool,
}

impl Disposal<'_> {
    /// Reports progress through a long batch, so that waiting writers can go on.
    pub(crate) fn freed(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes_left);
        self.bytes_left -= bytes;
        self.stats.pending_bytes.sub(bytes);
        self.ledger.backlog.freed(bytes);
    }
}

/// Dropping one leaks its items: only [`Reclaimer::free`] knows that they are out of sight.
pub(crate) struct Batch<G> {
    items: ManuallyDrop<Vec<G>>,
    pub(super) contents: Contents,
    pub(super) ticket: Ticket,
}

pub(crate) struct Reclaimer<G: Heard> {
    pub(crate) grace: Grace,
    pub(crate) stats: CachePadded<FreeStats>,
    pub(crate) ledger: Arc<Ledger>,
    pub(super) listener: Option<G::Listener>,
    worker: Arc<Worker>,
}

impl<G: Garbage> Reclaimer<G> {
    pub(crate) fn new(ledger: Arc<Ledger>, worker: Arc<Worker>, listener: Option<G::Listener>) -> Self {
        Self { grace: Grace::new(), stats: CachePadded::default(), ledger, listener, worker }
    }

    pub(super) fn seal(&self, items: Vec<G>, contents: Contents) -> Batch<G> {
        if contents.largest != 0 {
            self.ledger.backlog.add_size(contents.largest);
        }
        self.ledger.backlog.add(contents.bytes);
        self.stats.pending_bytes.add(contents.bytes);
        Batch { items: ManuallyDrop::new(items), contents, ticket: self.grace.seal() }
    }

    /// Hands a batch to the worker, or gives it back if there can be no worker.
    pub(super) fn offload(self: &Arc<Self>, batch: Batch<G>) -> Option<Batch<G>> {
        let mut batch = Some(batch);
        self.worker.send(|| {
            let batch = batch.take().expect("called once");
            self.stats.by_worker.begin();
            self.stats.lazy_pending.add(batch.contents.lazy);
            Box::new(Offloaded { batch, reclaimer: self.clone() })
        });
        batch
    }

    /// Takes on a ripe batch, to be freed by [`free_ripe`](Self::free_ripe) after unlocking.
    pub(super) fn adopt(&self, batch: Batch<G>) -> Ripe<G> {
        assert!(self.grace.is_ripe(batch.ticket));
        Ripe { batch, side: self.stats.by_callers.begin() }
    }

    pub(crate) fn free_ripe(&self, Ripe { batch, side }: Ripe<G>) {
        caller::serving(|| self.free(batch));
        self.stats.by_callers.finish(side);
    }

    /// Drops a big value that never entered the cache, on the worker if there can be one.
    pub(crate) fn discard(self: &Arc<Self>, item: G, bytes: u64) {
        let batch = self.seal(vec![item], Contents { bytes, largest: bytes, lazy: 1, is_eager: false });
        if let Some(batch) = self.offload(batch) {
            self.free(batch);
        }
    }

    fn free(&self, Batch { items, contents, .. }: Batch<G>) {
        let is_audit_due = G::HAS_DESTRUCTOR && self.stats.audit.wants_next_batch();
        let mut disposal =
            Disposal { stats: &self.stats, ledger: &self.ledger, bytes_left: contents.bytes, is_audit_due };
        // In passes, so that the misses overlap: a destructor often has a locked instruction.
        items.iter().for_each(G::prefetch);
        items.iter().for_each(G::prefetch_contents);
        for item in ManuallyDrop::into_inner(items) {
            item.dispose(self.listener.as_ref(), &mut disposal);
        }
        disposal.freed(contents.bytes);
        if contents.largest != 0 {
            self.ledger.backlog.remove_size(contents.largest);
        }
    }
}

/// A batch that no reader can see.
pub(crate) struct Ripe<G> {
    batch: Batch<G>,
    side: usize,
}

struct Offloaded<G: Garbage> {
    batch: Batch<G>,
    reclaimer: Arc<Reclaimer<G>>,
}

impl<G: Garbage> Job for Offloaded<G> {
    fn cache(&self) -> usize {
        Arc::as_ptr(&self.reclaimer).addr()
    }

    fn is_ripe(&self) -> bool {
        self.reclaimer.grace.poll(self.batch.ticket, true)
    }

    fn run(self: Box<Self>) {
        let Self { batch, reclaimer } = *self;
        let lazy = batch.contents.lazy;
        reclaimer.free(batch);
        reclaimer.stats.lazy_pending.sub(lazy);
        reclaimer.stats.lazy_freed.add(lazy);
        reclaimer.stats.by_worker.finish();
        // This may be the last reference to the listener, whose destructor is users' code too.
        FreeStats::default().shield(|| drop(reclaimer));
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_waits_for_earlier_batches_and_not_for_a_lull() {
        let stats = FreeStats::default();
        let callers = &stats.by_callers;
        let slow = callers.begin();
        let has_passed = stats.checkpoint();
        callers.finish(callers.begin());
        assert!(!has_passed());

        let second = callers.begin();
        callers.finish(slow);
        assert!(!has_passed());
        let _third = callers.begin();
        callers.finish(second);
        assert!(has_passed());
    }
}

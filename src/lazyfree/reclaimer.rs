//! One cache's side of freeing: its sealed batches, from their tickets to their disposal.

use super::caller;
use super::disposal::{Disposal, Garbage, Heard};
use super::grace::{Grace, Holdouts, Ticket};
use super::queue::Queue;
use super::route::Contents;
use super::spared::{Remnant, Spared};
use super::stats::FreeStats;
use super::underway::{Drain, Underway};
use super::unheard::Unheard;
use super::workers::{Job, TURN, Workers};
use crate::activity::Activity;
use crate::ledger::{CacheBacklog, Ledger};
use crate::sync::Backoff;
use crossbeam_utils::CachePadded;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Dropping one leaks its items: only [`Reclaimer::free`] knows that they are out of sight.
pub(crate) struct Batch<G> {
    items: ManuallyDrop<Vec<G>>,
    pub(super) contents: Contents,
    pub(super) ticket: Ticket,
}

/// A ripe batch that a writer has taken on.
pub(super) struct Adopted<G> {
    batch: Batch<G>,
    side: usize,
}

/// Enters whatever users' code needs around it, and runs the work that it is given.
pub(crate) type Context = Box<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

pub(crate) struct Callbacks<L> {
    pub(crate) listener: Option<L>,
    /// Whether to keep track of what the listener has yet to hear.
    pub(crate) is_awaited: bool,
    pub(crate) context: Option<Context>,
}

pub(crate) struct Reclaimer<G: Heard> {
    pub(crate) grace: Grace,
    pub(crate) stats: CachePadded<FreeStats>,
    pub(crate) backlog: CacheBacklog,
    pub(super) listener: Option<G::Listener>,
    pub(super) unheard: Option<Box<Unheard>>,
    context: Option<Context>,
    by_writers: Underway,
    queue: Queue<Batch<G>>,
    spared: Spared<G>,
    workers: Arc<Workers>,
}

impl<G: Garbage> Reclaimer<G> {
    pub(crate) fn new(
        ledger: Arc<Ledger>,
        workers: Arc<Workers>,
        activity: Arc<Activity>,
        Callbacks { listener, is_awaited, context }: Callbacks<G::Listener>,
    ) -> Self {
        Self {
            grace: Grace::new(activity),
            stats: CachePadded::default(),
            backlog: CacheBacklog::new(ledger, listener.is_some()),
            listener,
            unheard: is_awaited.then(Box::default),
            context,
            by_writers: Underway::default(),
            queue: Queue::default(),
            spared: Spared::default(),
            workers,
        }
    }

    /// The bytes that have left the cache and are not yet freed.
    pub(crate) fn pending_bytes(&self) -> u64 {
        self.backlog.bytes() + self.spared.bytes.get()
    }

    /// Whether loads wait for the listener.
    pub(crate) fn is_awaited(&self) -> bool {
        self.unheard.is_some()
    }

    pub(crate) fn has_closures(&self) -> bool {
        self.listener.is_some() || self.context.is_some()
    }

    /// Runs `work` once, whether the context calls it, calls it twice or panics.
    #[inline]
    pub(crate) fn in_context(&self, work: impl FnOnce()) {
        let Some(context) = &self.context else { return work() };
        let mut work = Some(work);
        let mut run = || work.take().map_or((), |work| work());
        self.stats.shield(|| context(&mut run));
        run();
    }

    pub(super) fn seal(&self, items: Vec<G>, contents: Contents) -> Batch<G> {
        self.unheard.as_ref().inspect(|unheard| unheard.add(items.iter().filter_map(G::subject)));
        self.backlog.add(contents.bytes, contents.largest);
        Batch { items: ManuallyDrop::new(items), contents, ticket: self.grace.seal() }
    }

    /// Hands a batch to the workers, or gives it back if there can be none.
    pub(super) fn offload(self: &Arc<Self>, batch: Batch<G>) -> Option<Batch<G>> {
        self.stats.lazy_pending.add(batch.contents.lazy);
        let refused = self.queue.push(batch, || self.workers.send(self.clone()).is_ok());
        refused.inspect(|batch| self.stats.lazy_pending.sub(batch.contents.lazy))
    }

    /// Takes on a ripe batch, to be freed by [`free_adopted`](Self::free_adopted) after unlocking.
    pub(super) fn adopt(&self, batch: Batch<G>) -> Adopted<G> {
        Adopted { batch, side: self.by_writers.begin() }
    }

    pub(super) fn free_adopted(self: &Arc<Self>, Adopted { batch, side }: Adopted<G>, holdouts: &Holdouts) {
        caller::serving(|| self.free(batch, holdouts));
        self.by_writers.finish(side);
    }

    /// Drops a big value that never entered the cache, on a worker if there can be one.
    pub(crate) fn discard(self: &Arc<Self>, item: G, bytes: u64) {
        let batch = self.out_of_sight(vec![item], Contents { bytes, largest: bytes, lazy: 1, is_eager: false });
        if let Some(batch) = self.offload(batch) {
            self.free(batch, &Holdouts::default());
        }
    }

    /// A batch of what no reader can see. Its ticket is ripe from the start.
    fn out_of_sight(&self, items: Vec<G>, contents: Contents) -> Batch<G> {
        self.backlog.add(contents.bytes, contents.largest);
        Batch { items: ManuallyDrop::new(items), contents, ticket: Ticket::default() }
    }

    /// For a writer that would otherwise wait: frees the workers' next batch, and says whether it did.
    /// A listener hears of removals in order, and so from one worker.
    pub(crate) fn help(self: &Arc<Self>) -> bool {
        self.listener.is_none() && caller::serving(|| self.free_first_queued(&mut Holdouts::default()))
    }

    /// `holdouts` is from an earlier poll, and is renewed if that does not suffice.
    fn free_first_queued(self: &Arc<Self>, holdouts: &mut Holdouts) -> bool {
        let Some((first, last)) = self.queue.ends(|batch| batch.ticket) else { return false };
        if !holdouts.is_ripe(first) {
            *holdouts = self.grace.poll(first.max(last), true);
        }
        let free = |batch: Batch<G>| {
            let lazy = batch.contents.lazy;
            self.free(batch, holdouts);
            self.stats.lazy_pending.sub(lazy);
            self.stats.lazy_freed.add(lazy);
        };
        self.queue.run_first(|batch| holdouts.is_ripe(batch.ticket), free)
    }

    fn free(self: &Arc<Self>, batch: Batch<G>, holdouts: &Holdouts) {
        let heard = self.unheard.as_ref().map(|unheard| (unheard, batch.items.iter().filter_map(G::subject).collect()));
        if G::HAS_DESTRUCTOR || self.listener.is_some() {
            self.in_context(|| self.dispose(batch, holdouts));
        } else {
            // Maintenance may be the caller, which runs none of users' code.
            self.dispose(batch, holdouts);
        }
        if let Some((unheard, subjects)) = heard {
            unheard.remove(subjects);
        }
    }

    #[inline(never)]
    fn dispose(self: &Arc<Self>, Batch { items, contents, ticket }: Batch<G>, holdouts: &Holdouts) {
        assert!(holdouts.is_ripe(ticket));
        // An old poll may still list what a later one has released, and would spare it for ever.
        let (nobody, was_in_sight) = (Holdouts::default(), ticket != Ticket::default());
        let holdouts = if was_in_sight { holdouts } else { &nobody };
        let mut disposal = Disposal {
            stats: &self.stats,
            ticket,
            holdouts,
            is_audit_due: G::HAS_DESTRUCTOR && self.stats.audit.wants_next_batch(),
            backlog: &self.backlog,
            bytes_left: contents.bytes,
            unreported: 0,
            spared: Vec::new(),
        };
        // In passes, so that the misses overlap: a destructor often has a locked instruction.
        items.iter().for_each(G::prefetch);
        // This pass loads from the values, which a reader could be changing.
        if holdouts.protects_nothing() {
            items.iter().for_each(G::prefetch_contents);
        }
        for item in ManuallyDrop::into_inner(items) {
            item.dispose(self.listener.as_ref(), &mut disposal);
        }
        // Sifting is worth its time when it is cheap, or the batch was not.
        let may_release = || self.spared.bytes.get() != 0 && (holdouts.protects_nothing() || contents.largest != 0);
        if !disposal.spared.is_empty() || was_in_sight && may_release() {
            self.sift_spared(std::mem::take(&mut disposal.spared), holdouts);
        }
        self.backlog.freed(disposal.bytes_left);
        self.backlog.batch_done(contents.largest);
    }

    /// Frees what was spared for readers that have since left. Says whether anything had been spared.
    pub(crate) fn collect_spared(self: &Arc<Self>) -> bool {
        let Some(newest) = self.spared.newest() else { return false };
        self.sift_spared(Vec::new(), &self.grace.poll_afresh(newest, true));
        true
    }

    pub(crate) fn has_spared_before(&self, ticket: Ticket) -> bool {
        self.spared.has_any_before(ticket)
    }

    /// Destructors go to the workers: the value may be big, and this thread may be one that must run none.
    #[cold]
    fn sift_spared(self: &Arc<Self>, new: Vec<Remnant<G>>, holdouts: &Holdouts) {
        let has_grown = !new.is_empty();
        let ours = self.spared.sift(new, holdouts, |items, bytes| {
            if has_grown {
                // Under the list's lock, as a writer does under its shard's: maintenance must come back for these.
                self.grace.activity.note_write();
            }
            let contents = Contents { bytes, ..Contents::default() };
            let batch = (!items.is_empty()).then(|| self.out_of_sight(items, contents))?;
            Some(self.adopt(if G::HAS_DESTRUCTOR { self.offload(batch)? } else { batch }))
        });
        if let Some(batch) = ours {
            self.free_adopted(batch, &Holdouts::default());
        }
        // The list's lock orders us before the closer's last look, or the closing before us.
        if has_grown && self.grace.is_closed() {
            self.collect_spared();
        }
    }

    /// Marks the batches that are being freed now, or are with the workers.
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint { queued: self.queue.end(), by_writers: Drain::default() }
    }

    pub(crate) fn has_passed(&self, checkpoint: &Checkpoint) -> bool {
        self.by_writers.has_drained(&checkpoint.by_writers) && self.queue.has_finished_before(checkpoint.queued)
    }
}

/// See [`Reclaimer::checkpoint`].
pub(crate) struct Checkpoint {
    queued: u64,
    by_writers: Drain,
}

impl<G: Garbage> Job for Reclaimer<G> {
    /// Frees batches until none is left, or it has had a turn and another job is waiting.
    fn run(self: Arc<Self>) {
        let (mut holdouts, mut backoff, mut turn) = (Holdouts::default(), Backoff::default(), Backoff::default());
        loop {
            let has_freed = self.free_first_queued(&mut holdouts);
            // Our poll may be old, and maintenance may be a period away.
            if self.spared.bytes.get() != 0 && self.queue.ends(|_| ()).is_none() {
                self.collect_spared();
            }
            if self.queue.try_unschedule() {
                return;
            }
            if has_freed {
                backoff = Backoff::default();
            } else {
                backoff.pause();
            }
            if turn.has_lasted(TURN) && self.workers.has_waiting_jobs() && self.workers.send(self.clone()).is_ok() {
                return;
            }
        }
    }
}

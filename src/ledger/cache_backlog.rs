//! One cache's part of the backlog, by which a budget tells who is holding it up.

use super::Ledger;
use crate::sync::{ModelledU64, RelaxedU64};
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct CacheBacklog {
    ledger: Arc<Ledger>,
    has_listener: bool,
    counts: CachePadded<Counts>,
}

#[derive(Default)]
struct Counts {
    bytes: ModelledU64,
    /// Changes whenever some of them are freed, or users' code returns. Races lose counts.
    moves: RelaxedU64,
    /// Whether a writer has [`Priority`]. A hint, so its orderings are `Relaxed` and pair with nothing.
    has_priority_writer: AtomicBool,
    /// One more than `moves` was when a writer last gave up waiting.
    stalled_at: RelaxedU64,
}

/// Without it, small writes could take each byte as it was freed, and a big one would wait for ever.
pub(crate) struct Priority<'a>(&'a AtomicBool);

impl Drop for Priority<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl CacheBacklog {
    pub(crate) fn new(ledger: Arc<Ledger>, has_listener: bool) -> Self {
        Self { ledger, has_listener, counts: CachePadded::default() }
    }

    #[inline(always)]
    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.counts.bytes.get()
    }

    pub(crate) fn moves(&self) -> u64 {
        self.counts.moves.get()
    }

    /// Only a worker can free what a listener is to hear of.
    pub(crate) fn has_listener(&self) -> bool {
        self.has_listener
    }

    /// Adds a batch. `largest` is the size of its largest value if that needs a permit, or else 0.
    pub(crate) fn add(&self, bytes: u64, largest: u64) {
        if largest != 0 {
            self.ledger.backlog.add_size(largest);
        }
        self.ledger.backlog.add(bytes);
        self.counts.bytes.add(bytes);
    }

    #[inline]
    pub(crate) fn note_move(&self) {
        self.counts.moves.bump(1);
    }

    pub(crate) fn freed(&self, bytes: u64) {
        self.counts.bytes.sub(bytes);
        self.note_move();
        self.ledger.backlog_freed(bytes);
    }

    pub(crate) fn batch_done(&self, largest: u64) {
        if largest != 0 {
            self.ledger.backlog.remove_size(largest);
        }
    }

    /// Whether it is too long to go unnoticed by the budget's other caches.
    pub(crate) fn is_lagging(&self) -> bool {
        self.bytes() > self.ledger.limits.backlog_share.get()
    }

    /// Gives one waiting writer at a time the first use of what is freed.
    pub(crate) fn take_priority(&self) -> Option<Priority<'_>> {
        let flag = &self.counts.has_priority_writer;
        (!flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed)).then(|| Priority(flag))
    }

    /// Whether a writer with no [`Priority`] is to let the backlog shorten for one that has.
    pub(crate) fn is_spoken_for(&self) -> bool {
        self.counts.has_priority_writer.load(Ordering::Relaxed) && self.is_lagging() && !self.ledger.backlog_is_short()
    }

    /// [`Ledger::backlog_admits`] for this cache's writers. On a shared budget a cache that lags
    /// leaves the others an eighth of the allowance. With a listener, which nobody can help, it also
    /// leaves them half of the free room.
    pub(crate) fn admits(&self, more: u64, largest: u64) -> bool {
        let ledger = &*self.ledger;
        if !(ledger.is_shared() && self.is_lagging()) {
            return ledger.backlog_admits(more, largest);
        }
        let allowance = ledger.limits.allowance.get();
        let in_free_room = self.bytes().saturating_sub(allowance / 2 + ledger.backlog.largest().max(largest));
        let left = allowance / 8 + if self.has_listener { in_free_room } else { 0 };
        ledger.backlog_admits_leaving(more, largest, left)
    }

    /// For a small write's first try, when the backlog is not short.
    #[cold]
    pub(super) fn lets_through(&self, charge: u64) -> bool {
        !self.is_spoken_for() && self.admits(charge, 0)
    }

    pub(crate) fn mark_stalled(&self) {
        if self.bytes() != 0 {
            self.counts.stalled_at.set(self.moves() + 1);
        }
    }

    /// Whether a writer has given up waiting, and nothing has been freed since.
    pub(crate) fn is_stalled(&self) -> bool {
        self.bytes() != 0 && self.counts.stalled_at.get() == self.moves() + 1
    }
}

//! The freeing of one batch, as its items see it.

use super::grace::{Holdouts, Ticket};
use super::spared::Remnant;
use super::stats::FreeStats;
use super::unheard::Subject;
use crate::ledger::CacheBacklog;
use std::mem::ManuallyDrop;

/// Waiting writers hear of progress this often.
const REPORT_BYTES: u64 = 64 << 10;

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

    /// `None` if the listener is not to hear of it.
    fn subject(&self) -> Option<Subject>;

    /// Tells the listener and frees the thing, but for what readers still use. Its ticket is ripe.
    fn dispose(self, listener: Option<&Self::Listener>, disposal: &mut Disposal<'_, Self>);

    /// Whether a reader may still use what was [spared](Disposal::spare). Its ticket is ripe.
    fn is_in_use(&self, ticket: Ticket, holdouts: &Holdouts) -> bool;
}

pub(crate) struct Disposal<'a, G> {
    pub(crate) stats: &'a FreeStats,
    pub(crate) ticket: Ticket,
    pub(crate) holdouts: &'a Holdouts,
    /// Whether the next entry is to be dropped under the [`Audit`](super::audit::Audit).
    pub(crate) is_audit_due: bool,
    pub(super) backlog: &'a CacheBacklog,
    /// The batch's bytes that are still in the backlog, and those of them that have been freed.
    pub(super) bytes_left: u64,
    pub(super) unreported: u64,
    pub(super) spared: Vec<Remnant<G>>,
}

impl<G> Disposal<'_, G> {
    /// Notes that users' code has returned, which shows that it is not stuck.
    #[inline]
    pub(crate) fn step(&self) {
        self.backlog.note_move();
    }

    /// Notes progress through the batch, so that waiting writers need not wait for all of a long one.
    #[inline]
    pub(crate) fn freed(&mut self, bytes: u64) {
        self.unreported += bytes;
        if self.unreported >= REPORT_BYTES {
            self.report();
        }
    }

    #[cold]
    fn report(&mut self) {
        let bytes = std::mem::take(&mut self.unreported).min(self.bytes_left);
        self.bytes_left -= bytes;
        self.backlog.freed(bytes);
    }

    /// Keeps something that a reader uses, to be disposed of again when it has done.
    #[cold]
    pub(crate) fn spare(&mut self, item: G, bytes: u64) {
        self.spared.push(Remnant { item: ManuallyDrop::new(item), ticket: self.ticket, bytes });
    }
}

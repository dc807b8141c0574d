//! What a table hands to its limbo, and how each kind is freed.

use super::Stored;
use super::entry::{NewEntry, OwnedEntry};
use super::segment::{Directory, Segment};
use crate::clock::Nanos;
use crate::lazyfree::{Disposal, Garbage, Heard, Holdouts, Subject, Ticket};

/// Why an entry left the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemovalCause {
    /// The policy chose it, to make room.
    Evicted,
    /// Its deadline passed, or it was idle for too long.
    Expired,
    /// A new value was stored under its key.
    Replaced,
    /// A call removed it, or its replacement was rejected.
    Removed,
    /// The cache was cleared.
    Cleared,
}

pub(crate) type RemovalListener<K, V> = Box<dyn Fn(&K, &V, RemovalCause) + Send + Sync>;

/// Opaque, so that only the table can make one.
pub(crate) struct Retired<K, V>(pub(super) Kind<K, V>);

pub(super) enum Kind<K, V> {
    /// With no cause, the listener is not told.
    Entry(OwnedEntry<K, V>, Option<RemovalCause>),
    /// Its entries have moved to another segment, or have been dealt with.
    Segment(Segment<'static, K, V>),
    /// Likewise its segments.
    Directory(Directory<'static, K, V>),
    /// Boxed, so that the other kinds stay at two words.
    Table(Box<WholeTable<K, V>>),
}

/// A directory with all its segments and entries.
pub(super) struct WholeTable<K, V> {
    pub(super) directory: Directory<'static, K, V>,
    /// Entries that were due by then had expired. With no time, the listener is not told.
    pub(super) cleared_at: Option<Nanos>,
}

// SAFETY: nobody writes a retired block, and the entries that a whole table owns are `Send`.
unsafe impl<K: Send, V: Send> Send for Retired<K, V> {}

impl<K, V> From<NewEntry<K, V>> for Retired<K, V> {
    fn from(entry: NewEntry<K, V>) -> Self {
        Self(Kind::Entry(entry.owned, None))
    }
}

impl<K, V> Heard for Retired<K, V> {
    type Listener = RemovalListener<K, V>;
}

impl<K: Stored, V: Stored> Garbage for Retired<K, V> {
    const HAS_DESTRUCTOR: bool = std::mem::needs_drop::<(K, V)>();

    #[inline]
    fn prefetch(&self) {
        if let Kind::Entry(entry, _) = &self.0 {
            entry.prefetch();
        }
    }

    #[inline]
    fn prefetch_contents(&self) {
        if let Kind::Entry(entry, _) = &self.0 {
            crate::arch::prefetch_pointees(entry.borrow().value());
        }
    }

    fn subject(&self) -> Option<Subject> {
        match &self.0 {
            Kind::Entry(entry, Some(_)) => Some(Subject::Key(entry.borrow().prefix())),
            Kind::Table(table) if table.cleared_at.is_some() => Some(Subject::Everyone),
            _ => None,
        }
    }

    #[inline]
    fn dispose(self, listener: Option<&Self::Listener>, disposal: &mut Disposal<'_, Self>) {
        match self.0 {
            Kind::Entry(entry, cause) => dispose_entry::<K, V, false>(entry, listener.zip(cause), disposal),
            Kind::Segment(segment) => dispose_segment(segment, disposal),
            Kind::Directory(directory) => dispose_directory(directory, disposal),
            Kind::Table(table) => dispose_table(*table, listener, disposal),
        }
    }

    fn is_in_use(&self, ticket: Ticket, holdouts: &Holdouts) -> bool {
        match &self.0 {
            Kind::Entry(entry, _) => holdouts.protects(entry.borrow().address()),
            _ => holdouts.may_search(ticket),
        }
    }
}

/// The listener hears even of an entry that is spared, so that it hears of each key in order.
#[inline(always)]
fn dispose_entry<K, V, const IS_IN_TABLE: bool>(
    entry: OwnedEntry<K, V>,
    notice: Option<(&RemovalListener<K, V>, RemovalCause)>,
    disposal: &mut Disposal<'_, Retired<K, V>>,
) {
    let (stats, borrowed) = (disposal.stats, entry.borrow());
    if let Some((listener, cause)) = notice {
        stats.shield(|| listener(borrowed.key(), borrowed.value(), cause));
    }
    let (has_destructor, charge) = (std::mem::needs_drop::<(K, V)>(), borrowed.charge());
    if disposal.holdouts.protects(borrowed.address()) {
        return disposal.spare(Retired(Kind::Entry(entry, None)), charge);
    }
    if has_destructor && std::mem::take(&mut disposal.is_audit_due) {
        stats.audit.check(charge, || entry.drop_shielded(stats));
    } else {
        entry.drop_shielded(stats);
    }
    // Without users' code, only a whole table takes long enough for its progress to matter.
    if has_destructor || notice.is_some() || IS_IN_TABLE {
        disposal.step();
        disposal.freed(charge);
    }
}

#[cold]
fn dispose_segment<K: Stored, V: Stored>(segment: Segment<'static, K, V>, disposal: &mut Disposal<'_, Retired<K, V>>) {
    if disposal.holdouts.may_search(disposal.ticket) {
        return disposal.spare(Retired(Kind::Segment(segment)), Segment::<K, V>::bytes(segment.len()));
    }
    disposal.freed(Segment::<K, V>::bytes(segment.len()));
    // SAFETY: table rule 3: it was retired once, and no pin from before that is still searching.
    unsafe { segment.free() };
}

#[cold]
fn dispose_directory<K: Stored, V: Stored>(
    directory: Directory<'static, K, V>,
    disposal: &mut Disposal<'_, Retired<K, V>>,
) {
    if disposal.holdouts.may_search(disposal.ticket) {
        return disposal.spare(Retired(Kind::Directory(directory)), Directory::<K, V>::bytes(directory.len()));
    }
    // SAFETY: as in `dispose_segment`.
    unsafe { directory.free() };
}

#[cold]
fn dispose_table<K: Stored, V: Stored>(
    WholeTable { directory, cleared_at }: WholeTable<K, V>,
    listener: Option<&RemovalListener<K, V>>,
    disposal: &mut Disposal<'_, Retired<K, V>>,
) {
    // A shared segment's pointers are neighbours, so each comes up once.
    let mut segments: Vec<_> = (0..directory.len()).map(|index| directory.segment(index)).collect();
    segments.dedup_by_key(|segment| segment.raw());
    for segment in segments {
        for (.., link) in segment.prefetched_slots(false) {
            let borrowed = link.entry();
            let has_expired = |time| borrowed.due(borrowed.deadline()) <= time;
            let cause =
                cleared_at.map(|time| if has_expired(time) { RemovalCause::Expired } else { RemovalCause::Cleared });
            if cause == Some(RemovalCause::Expired) {
                disposal.stats.expired.add(1);
            }
            // SAFETY: the retired table owns its entries, and links each from one slot only.
            // `dispose_entry` spares one that a reader protects.
            dispose_entry::<K, V, true>(unsafe { OwnedEntry::from_raw(link.pointer()) }, listener.zip(cause), disposal);
        }
        dispose_segment(segment, disposal);
    }
    dispose_directory(directory, disposal);
}

//! What a table hands to its limbo, and how each kind is freed.

use super::Stored;
use super::entry::{NewEntry, OwnedEntry};
use super::segment::{Directory, Segment};
use crate::lazyfree::{Disposal, Garbage, Heard};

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

/// Opaque, so that only the table can make one. With no cause, the listener is not told.
pub(crate) struct Retired<K, V>(pub(super) Kind<K, V>);

pub(super) enum Kind<K, V> {
    Entry(OwnedEntry<K, V>, Option<RemovalCause>),
    /// Its entries have moved to another segment.
    Segment(Segment<'static, K, V>),
    /// Its segments have moved to another directory.
    Directory(Directory<'static, K, V>),
    /// A directory with all its segments and entries.
    Table(Directory<'static, K, V>, Option<RemovalCause>),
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

    #[inline]
    fn dispose(self, listener: Option<&Self::Listener>, disposal: &mut Disposal<'_>) {
        match self.0 {
            Kind::Entry(entry, cause) => dispose_entry(entry, listener.zip(cause), disposal),
            // SAFETY: table rule 3: the grace period is over, and this was retired once.
            Kind::Segment(segment) => unsafe { segment.free() },
            // SAFETY: as above.
            Kind::Directory(directory) => unsafe { directory.free() },
            // SAFETY: as above.
            Kind::Table(directory, cause) => unsafe { dispose_table::<K, V>(directory, listener.zip(cause), disposal) },
        }
    }
}

type Notice<'a, K, V> = Option<(&'a RemovalListener<K, V>, RemovalCause)>;

#[inline]
fn dispose_entry<K, V>(entry: OwnedEntry<K, V>, notice: Notice<'_, K, V>, disposal: &mut Disposal<'_>) {
    if let Some((listener, cause)) = notice {
        let entry = entry.borrow();
        disposal.stats.shield(|| listener(entry.key(), entry.value(), cause));
    }
    let stats = disposal.stats;
    if std::mem::needs_drop::<(K, V)>() && std::mem::take(&mut disposal.is_audit_due) {
        let charge = entry.borrow().charge();
        stats.audit.check(charge, || entry.drop_shielded(stats));
    } else {
        entry.drop_shielded(stats);
    }
}

/// # Safety
/// The caller owns the directory, its segments and their entries, and nobody else can see them.
#[cold]
unsafe fn dispose_table<K, V>(directory: Directory<'_, K, V>, notice: Notice<'_, K, V>, disposal: &mut Disposal<'_>) {
    /// Waiting writers hear of progress this often.
    const REPORT_BYTES: u64 = 64 << 10;
    let mut segments: Vec<_> = (0..directory.len()).map(|index| directory.segment(index)).collect();
    segments.dedup_by_key(|segment| segment.raw());
    let mut bytes = 0;
    for segment in segments {
        for (.., link) in segment.prefetched_slots(false) {
            // SAFETY: the caller's guarantee; an entry is linked from one slot only.
            let entry = unsafe { OwnedEntry::from_raw(link.pointer()) };
            bytes += entry.borrow().charge();
            dispose_entry(entry, notice, disposal);
            if bytes >= REPORT_BYTES {
                disposal.freed(std::mem::take(&mut bytes));
            }
        }
        bytes += Segment::<K, V>::bytes(segment.len());
        // SAFETY: the caller's guarantee; a shared segment's pointers are neighbours, so it comes up once.
        unsafe { segment.free() };
    }
    // SAFETY: the caller's guarantee.
    unsafe { directory.free() };
}

//! The writer's side of the table: finding, linking and unlinking entries.

use super::bucket::Link;
use super::entry::OwnedEntry;
use super::resize::Occupancy;
use super::retired::Kind;
use super::segment::{Directory, Place, Segment};
use super::{EntryRef, KeyHash, NewEntry, RemovalCause, Retired, Stored, Table, WriterState};
use crate::clock::{NEVER, Nanos};
use crate::lazyfree::{Route, Ticket};
use crate::sync::{MutexGuard, Ordering};
use equivalent::Equivalent;
use std::mem::ManuallyDrop;

/// A slot of the table. It holds the same entry until that is removed, or the table grows or is
/// tidied; after that it may hold any entry or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    /// Any prefix that leads to the segment.
    pub(super) prefix: u32,
    pub(super) place: Place,
}

/// The writer lock. Dropping it frees, after unlocking, what has become ripe.
pub(crate) struct Locked<'a, K: Stored, V: Stored, X> {
    table: &'a Table<K, V, X>,
    pub(super) state: ManuallyDrop<MutexGuard<'a, WriterState<K, V, X>>>,
    on_unlock: OnUnlock,
}

/// What the unlock does about the limbo.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnUnlock {
    SealIfDue,
    Flush,
    Keep,
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_, K, V, X> {
        Locked { table: self, state: ManuallyDrop::new(self.writer.lock()), on_unlock: OnUnlock::SealIfDue }
    }
}

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    /// Fetches the writer's state in one go. Its last writer was probably on another core.
    #[inline(always)]
    pub(crate) fn prefetch_state(&self) {
        let state: *const WriterState<K, V, X> = &raw const **self.state;
        for offset in (64..size_of::<WriterState<K, V, X>>() + 63).step_by(64) {
            super::prefetch(state.wrapping_byte_add(offset));
        }
    }

    #[inline]
    pub(crate) fn owner(&self) -> &X {
        &self.state.owner
    }

    #[inline]
    pub(crate) fn owner_mut(&mut self) -> &mut X {
        &mut self.state.owner
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.state.occupancy.len
    }

    #[inline]
    pub(crate) fn volatile_len(&self) -> usize {
        self.state.occupancy.volatile
    }

    /// The bytes of the directory and segments.
    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.state.occupancy.bytes
    }

    /// No entry is due before this.
    #[inline]
    pub(crate) fn earliest(&self) -> Nanos {
        self.state.occupancy.earliest
    }

    /// The lifetime is the caller's to keep short: the result is valid until the lock is given up.
    #[inline]
    pub(super) fn directory<'d>(&self) -> Option<Directory<'d>> {
        // SAFETY: we hold the lock, and this module's callers keep the result within their own call.
        unsafe { self.table.directory() }
    }

    pub(super) fn set_directory(&mut self, directory: Option<Directory<'_>>) {
        // Release: pairs with the Acquire load in `Table::directory`.
        self.table.directory.store(directory.map_or(std::ptr::null_mut(), Directory::raw), Ordering::Release);
    }

    #[inline]
    pub(super) fn entry_of(&self, link: Link) -> EntryRef<'_, K, V> {
        // SAFETY: table rule 3: the link was loaded under the lock, which the result borrows.
        unsafe { EntryRef::new(link.entry(), self.table.bare_charge) }
    }

    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: KeyHash,
        key: &Q,
    ) -> Option<(Position, EntryRef<'_, K, V>)> {
        let prefix = hash.prefix();
        let (_, segment) = self.directory()?.segment_for(prefix);
        let (place, link) = segment.find(prefix, hash.tag(), |link| key.equivalent(self.entry_of(link).key()))?;
        Some((Position { prefix, place }, self.entry_of(link)))
    }

    /// Where an entry that a reader found is, if it is still linked.
    pub(crate) fn position_of(&self, entry: EntryRef<'_, K, V>) -> Option<Position> {
        let prefix = entry.prefix();
        let (_, segment) = self.directory()?.segment_for(prefix);
        let (home, _) = segment.home(prefix);
        let buckets = segment.items().len();
        let mut places = (0..buckets)
            .flat_map(|step| (0..super::bucket::SLOTS).map(move |slot| Place::new((home + step) % buckets, slot)));
        let place = places
            .find(|&place| segment.link(place).is_some_and(|link| link.entry().addr().get() == entry.address()))?;
        Some(Position { prefix, place })
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: Position) -> Option<EntryRef<'_, K, V>> {
        let (_, segment) = self.directory()?.segment_for(position.prefix);
        segment.link(position.place).map(|link| self.entry_of(link))
    }

    #[inline(always)]
    pub(crate) fn entry(&self, position: Position) -> EntryRef<'_, K, V> {
        self.get(position).expect("the position is of this critical section")
    }

    #[inline(always)]
    fn occupied<'d>(&self, position: Position) -> (usize, Segment<'d>, Link) {
        let found = self.directory().and_then(|directory| {
            let (index, segment) = directory.segment_for(position.prefix);
            Some((index, segment, segment.link(position.place)?))
        });
        found.expect("the position is of this critical section")
    }

    /// Links an entry whose key is absent. Any growth that [`plan`](Self::plan) asked for is done.
    #[inline(always)]
    pub(crate) fn insert(&mut self, entry: NewEntry<K, V>) -> Position {
        let (hash, due) = (entry.hash, entry.borrow().due(entry.borrow().deadline()));
        let (index, segment) = self.directory().expect("the table has grown").segment_for(hash.prefix());
        self.state.occupancy.count_in(index, due);
        let link = Link::new(entry.into_raw(), due != NEVER);
        Position { prefix: hash.prefix(), place: segment.insert(hash.prefix(), hash.tag(), link) }
    }

    /// Puts an entry in the place of another with the same key.
    #[inline(always)]
    pub(crate) fn replace(&mut self, position: Position, entry: NewEntry<K, V>, route: Route) -> EntryRef<'_, K, V> {
        let due = entry.borrow().due(entry.borrow().deadline());
        let (index, segment, old) = self.occupied(position);
        self.state.occupancy.recount(index, old.is_volatile(), due);
        let link = Link::new(entry.into_raw(), due != NEVER);
        segment.items()[position.place.bucket()].set_link(position.place.slot(), Some(link));
        self.retire(old, RemovalCause::Replaced, route);
        self.entry_of(link)
    }

    /// Unlinks an entry. Other positions stay as they are. Says whether it was volatile.
    #[inline(always)]
    pub(crate) fn remove(&mut self, position: Position, cause: RemovalCause, route: Route) -> bool {
        let (index, segment, link) = self.occupied(position);
        segment.remove(self.entry_of(link).prefix(), position.place);
        self.state.occupancy.count_out(index, link.is_volatile(), segment.size(), position.prefix);
        self.retire(link, cause, route);
        link.is_volatile()
    }

    /// Records that an entry's deadline has changed.
    pub(crate) fn set_due(&mut self, position: Position, due: Nanos) {
        let (index, segment, old) = self.occupied(position);
        self.state.occupancy.recount(index, old.is_volatile(), due);
        let link = Link::new(old.entry(), due != NEVER);
        segment.items()[position.place.bucket()].set_link(position.place.slot(), Some(link));
    }

    #[inline(always)]
    fn retire(&mut self, link: Link, cause: RemovalCause, route: Route) {
        let charge = self.entry_of(link).charge();
        // SAFETY: the entry has just been unlinked, and the limbo keeps table rule 3.
        let entry = unsafe { OwnedEntry::from_raw(link.entry()) };
        self.retire_owned(entry, charge, cause, route);
    }

    /// Retires an entry that was never linked, so that the listener hears of it in its turn.
    pub(crate) fn retire_unlinked(&mut self, entry: NewEntry<K, V>, cause: RemovalCause, route: Route) {
        let charge = entry.borrow().charge();
        self.retire_owned(entry.owned, charge, cause, route);
    }

    #[inline(always)]
    fn retire_owned(&mut self, entry: OwnedEntry<K, V>, charge: u64, cause: RemovalCause, route: Route) {
        self.state.limbo.retire(Retired(Kind::Entry(entry, Some(cause))), charge, route);
        if self.table.reclaimer.ledger.needs_permit(charge) {
            self.state.limbo.note_large(charge);
        }
    }

    /// Retires the whole table in constant time. Its entries are charged `entry_bytes` in all.
    pub(crate) fn clear(&mut self, entry_bytes: u64, cause: Option<RemovalCause>, route: Route) {
        if let Some(directory) = self.directory() {
            self.set_directory(None);
            let occupancy: Occupancy = std::mem::take(&mut self.state.occupancy);
            self.state.limbo.retire(Retired(Kind::Table(directory, cause)), occupancy.bytes + entry_bytes, route);
        }
    }

    /// Makes the unlock seal the open batch, and pay for a grace period if it must.
    /// Says whether anything waits in the limbo.
    pub(crate) fn flush_on_unlock(&mut self) -> bool {
        let has_any = !self.state.limbo.is_empty();
        self.on_unlock = if has_any { OnUnlock::Flush } else { OnUnlock::Keep };
        has_any
    }

    /// Makes the unlock free nothing.
    pub(crate) fn keep_on_unlock(&mut self) {
        self.on_unlock = OnUnlock::Keep;
    }

    pub(crate) fn has_batch_before(&self, ticket: Ticket) -> bool {
        self.state.limbo.has_batch_before(ticket)
    }

    #[cold]
    fn unlock_and_free(&mut self) {
        let reclaimer = &self.table.reclaimer;
        let harvest = self.state.limbo.harvest(reclaimer, self.on_unlock == OnUnlock::Flush);
        // SAFETY: only `drop` calls this, as its last use of the guard.
        unsafe { ManuallyDrop::drop(&mut self.state) };
        harvest.into_iter().flatten().for_each(|batch| reclaimer.free_ripe(batch));
    }
}

impl<K: Stored, V: Stored, X> Drop for Locked<'_, K, V, X> {
    #[inline(always)]
    fn drop(&mut self) {
        let harvests = match self.on_unlock {
            OnUnlock::SealIfDue => self.state.limbo.is_due(&self.table.reclaimer, self.len()),
            OnUnlock::Flush => true,
            OnUnlock::Keep => false,
        };
        if harvests {
            self.unlock_and_free();
        } else {
            // SAFETY: this is the last use of the guard.
            unsafe { ManuallyDrop::drop(&mut self.state) };
        }
    }
}

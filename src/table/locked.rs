//! The writer's side of the table: finding, linking and unlinking entries.

use super::bucket::{Bucket, Link, SLOTS};
use super::entry::OwnedEntry;
use super::retired::{Kind, WholeTable};
use super::segment::{Directory, Segment};
use super::{
    BucketRef, Buckets, EntryRef, KeyHash, NewEntry, Position, RemovalCause, Retired, Stored, Table, WriterState,
};
use crate::clock::{NEVER, Nanos};
use crate::lazyfree::{Route, Subject, Ticket};
use crate::sync::{MutexGuard, Ordering, barrier};
use equivalent::Equivalent;
use std::mem::ManuallyDrop;

/// The writer lock. Dropping it frees, after unlocking, what has become ripe.
pub(crate) struct Locked<'a, K: Stored, V: Stored, X> {
    pub(super) root: Root<'a, K, V, X>,
    pub(super) state: ManuallyDrop<MutexGuard<'a, WriterState<K, V, X>>>,
}

/// A table whose lock is held. It exists only inside a [`Locked`], as a field of its own so that
/// the directory can be borrowed beside the writer's state.
pub(super) struct Root<'a, K: Stored, V: Stored, X>(&'a Table<K, V, X>);

/// The way to an entry: its segment's index, that segment, its bucket and its link.
type Resolved<'a, K, V> = (usize, Segment<'a, K, V>, &'a Bucket<K, V>, Link<'a, K, V>);

impl<K: Stored, V: Stored, X> Root<'_, K, V, X> {
    #[inline(always)]
    pub(super) fn directory(&self) -> Option<Directory<'_, K, V>> {
        // SAFETY: the result borrows a part of the lock's guard.
        unsafe { self.0.directory() }
    }

    pub(super) fn set_directory(&self, directory: Option<Directory<'_, K, V>>) {
        // Release: pairs with the load in `Table::directory`.
        self.0.directory.store(directory.map_or(std::ptr::null_mut(), Directory::raw), Ordering::Release);
    }

    /// For a position of this critical section.
    #[inline(always)]
    fn occupied(&self, position: Position) -> Resolved<'_, K, V> {
        let found = self.directory().and_then(|directory| {
            let (segment, bucket) = directory.resolve(position)?;
            Some((directory.index_for(position.prefix()), segment, bucket, bucket.link(position.slot())?))
        });
        found.expect("the position holds an entry")
    }
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_, K, V, X> {
        Locked { state: ManuallyDrop::new(self.writer.lock()), root: Root(self) }
    }

    pub(crate) fn try_lock(&self) -> Option<Locked<'_, K, V, X>> {
        Some(Locked { state: ManuallyDrop::new(self.writer.try_lock()?), root: Root(self) })
    }

    /// Fetches the writer's state in one go, as far as the first `owner_bytes` of its owner's part. Its
    /// last writer was probably on another core.
    #[inline(always)]
    pub(crate) fn prefetch_state(&self, owner_bytes: usize) {
        for offset in (64..std::mem::offset_of!(WriterState<K, V, X>, owner) + owner_bytes).step_by(64) {
            crate::arch::prefetch_for_write((&raw const self.writer).wrapping_byte_add(offset));
        }
    }
}

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    #[inline]
    pub(crate) fn owner(&self) -> &X {
        &self.state.owner
    }

    #[inline]
    pub(crate) fn owner_mut(&mut self) -> &mut X {
        &mut self.state.owner
    }

    /// The buckets, unless the table is empty, beside the owner's state.
    #[inline(always)]
    pub(crate) fn buckets(&mut self) -> Option<(Buckets<'_, K, V>, &mut X)> {
        let WriterState { occupancy, owner, .. } = &mut **self.state;
        Some((Buckets { directory: self.root.directory()?, occupancy }, owner))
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

    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: KeyHash,
        key: &Q,
    ) -> Option<(Position, EntryRef<'_, K, V>)> {
        let (_, segment) = self.root.directory()?.segment_for(hash.prefix());
        let (bucket, slot, link) = segment.find(hash.prefix(), hash.tag(), |link| key.equivalent(link.key()))?;
        Some((Position::new(hash.prefix(), bucket, slot), link.entry()))
    }

    /// Where an entry that a reader found is, if it is still linked.
    pub(crate) fn position_of(&self, entry: EntryRef<'_, K, V>) -> Option<Position> {
        let (_, segment) = self.root.directory()?.segment_for(entry.prefix());
        let (home, _) = segment.home(entry.prefix());
        (home..segment.len()).chain(0..home).find_map(|bucket| {
            let is_it = |link: Link<'_, K, V>| link.pointer().addr().get() == entry.address();
            let slot = (0..SLOTS).find(|&slot| segment.items()[bucket].link(slot).is_some_and(is_it))?;
            Some(Position::new(entry.prefix(), bucket, slot))
        })
    }

    /// For a position of this critical section.
    #[inline(always)]
    pub(crate) fn entry(&self, position: Position) -> EntryRef<'_, K, V> {
        self.root.occupied(position).3.entry()
    }

    /// Links an entry whose key is absent, once any growth that [`plan`](Self::plan) asked for is done.
    /// First it gives `prepare` the entry, and the note of the key's ghost if there was one.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        entry: NewEntry<K, V>,
        due: Nanos,
        prepare: impl FnOnce(EntryRef<'_, K, V>, Option<u8>, &mut X),
    ) -> (Buckets<'_, K, V>, BucketRef<'_, K, V>, &mut X) {
        let (hash, state) = (entry.hash, &mut **self.state);
        let directory = self.root.directory().expect("the table has grown");
        let (index, segment) = directory.segment_for(hash.prefix());
        prepare(entry.borrow(), segment.home(hash.prefix()).1.notes.take_ghost(hash.prefix()), &mut state.owner);
        state.occupancy.count_in(index, due);
        // SAFETY: the table takes the entry over.
        let link = unsafe { Link::new(entry.into_raw(), due != NEVER) };
        let (bucket, number, slot) = segment.insert(hash.prefix(), hash.tag(), link);
        let position = Position::new(hash.prefix(), number, slot);
        (Buckets { directory, occupancy: &state.occupancy }, BucketRef { bucket, position }, &mut state.owner)
    }

    /// Puts an entry in the place of another with the same key. First it gives `prepare` the old
    /// and the new, to say who frees the old.
    #[inline(always)]
    pub(crate) fn replace(
        &mut self,
        position: Position,
        entry: NewEntry<K, V>,
        due: Nanos,
        prepare: impl FnOnce(EntryRef<'_, K, V>, EntryRef<'_, K, V>, &mut X) -> Route,
    ) -> (BucketRef<'_, K, V>, &mut X) {
        let (table, state) = (self.root.0, &mut **self.state);
        let (index, _, bucket, old) = self.root.occupied(position);
        let route = prepare(old.entry(), entry.borrow(), &mut state.owner);
        state.occupancy.recount(index, old.is_volatile(), due);
        // SAFETY: the table takes the entry over.
        bucket.set_link(position.slot(), Some(unsafe { Link::new(entry.into_raw(), due != NEVER) }));
        // SAFETY: it has just been unlinked.
        state.retire(
            table,
            unsafe { OwnedEntry::from_raw(old.pointer()) },
            old.entry().charge(),
            Some(RemovalCause::Replaced),
            route,
        );
        (BucketRef { bucket, position }, &mut state.owner)
    }

    /// Puts a copy in an entry's place, and tells the listener nothing. Says whether it is volatile.
    pub(crate) fn relocate(&mut self, position: Position, copy: NewEntry<K, V>, route: Route) -> bool {
        let (_, _, bucket, old) = self.root.occupied(position);
        // SAFETY: the table takes the copy over.
        bucket.set_link(position.slot(), Some(unsafe { Link::new(copy.into_raw(), old.is_volatile()) }));
        // SAFETY: it has just been unlinked.
        self.state.retire(
            self.root.0,
            unsafe { OwnedEntry::from_raw(old.pointer()) },
            old.entry().charge(),
            None,
            route,
        );
        old.is_volatile()
    }

    /// Unlinks an entry, and leaves a ghost of it if there is a note for one. First it gives
    /// `prepare` the entry, to say who frees it. Returns its charge, and whether it was volatile.
    /// Other positions stay as they are. Nothing happens unless `within`, which is lent the key, calls for it.
    #[inline(always)]
    pub(crate) fn remove(
        &mut self,
        position: Position,
        cause: RemovalCause,
        ghost_note: Option<u8>,
        prepare: impl FnOnce(EntryRef<'_, K, V>) -> Route,
        within: impl FnOnce(&K, &mut dyn FnMut()),
    ) -> Option<(u64, bool)> {
        let (table, state) = (self.root.0, &mut **self.state);
        let (index, segment, bucket, link) = self.root.occupied(position);
        let (prefix, charge) = (link.prefix(), link.entry().charge());
        let (mut prepare, mut route) = (Some(prepare), None);
        // Only an argument can have the attribute.
        let mut unlink = std::convert::identity(
            #[inline(always)]
            || {
                let Some(chosen) = prepare.take().map(|prepare| prepare(link.entry())) else { return };
                bucket.notes.set_rank(position.slot(), 0);
                let home = segment.remove(prefix, bucket, position.slot());
                if let Some(note) = ghost_note {
                    home.notes.leave_ghost(prefix, note);
                }
                route = Some(chosen);
            },
        );
        within(link.entry().key(), &mut unlink);
        let route = route?;
        state.occupancy.count_out(index, link.is_volatile(), segment.len(), prefix);
        // SAFETY: it has just been unlinked, and the key is no longer lent.
        state.retire(table, unsafe { OwnedEntry::from_raw(link.pointer()) }, charge, Some(cause), route);
        Some((charge, link.is_volatile()))
    }

    /// Records that an entry's deadline has changed.
    pub(crate) fn set_due(&mut self, position: Position, due: Nanos) {
        let (index, _, bucket, old) = self.root.occupied(position);
        self.state.occupancy.recount(index, old.is_volatile(), due);
        // SAFETY: it is the entry that the slot holds.
        bucket.set_link(position.slot(), Some(unsafe { Link::new(old.pointer(), due != NEVER) }));
    }

    /// Retires an entry that was never linked, so that the listener hears of it in its turn.
    pub(crate) fn retire_unlinked(&mut self, entry: NewEntry<K, V>, cause: RemovalCause, route: Route) {
        let charge = entry.charge();
        self.state.retire(self.root.0, entry.owned, charge, Some(cause), route);
    }

    /// Retires the whole table in constant time. Its entries are charged `entry_bytes` in all. Those due
    /// by `cleared_at` have expired; with no time, the listener hears of none.
    pub(crate) fn clear(&mut self, entry_bytes: u64, cleared_at: Option<Nanos>, route: Route) {
        if let Some(directory) = self.root.directory() {
            self.root.set_directory(None);
            let bytes = std::mem::take(&mut self.state.occupancy).bytes + entry_bytes;
            // SAFETY: it has just been unlinked.
            let table = Kind::Table(Box::new(WholeTable { directory: unsafe { directory.into_owned() }, cleared_at }));
            self.retire_part(table, bytes, route);
        }
    }

    /// Retires what is not one entry.
    pub(super) fn retire_part(&mut self, part: Kind<K, V>, bytes: u64, route: Route) {
        let entries = self.len();
        self.state.limbo.retire(|| Retired(part), bytes, route, self.root.0.reclaimer.backlog.ledger(), entries);
    }

    /// Makes the unlock seal the open batch, and pay for a grace period if it must.
    /// Says whether anything waits in the limbo.
    pub(crate) fn flush_on_unlock(&mut self) -> bool {
        self.state.limbo.demand_flush()
    }

    /// See [`Limbo::hasten_removal`](crate::lazyfree::Limbo::hasten_removal).
    pub(crate) fn hasten_removal(&mut self, hash: KeyHash) -> bool {
        self.state.limbo.hasten_removal(Subject::Key(hash.prefix()), &self.root.0.reclaimer)
    }

    /// Makes the unlock free nothing.
    pub(crate) fn keep_on_unlock(&mut self) {
        self.state.limbo.put_off_harvest();
    }

    pub(crate) fn has_batch_before(&self, ticket: Ticket) -> bool {
        self.state.limbo.has_batch_before(ticket)
    }
}

impl<K: Stored, V: Stored, X> WriterState<K, V, X> {
    /// The limbo keeps table rule 3.
    #[inline(always)]
    fn retire(
        &mut self,
        table: &Table<K, V, X>,
        entry: OwnedEntry<K, V>,
        charge: u64,
        cause: Option<RemovalCause>,
        route: Route,
    ) {
        let ledger = table.reclaimer.backlog.ledger();
        self.limbo.retire(|| Retired(Kind::Entry(entry, cause)), charge, route, ledger, self.occupancy.len);
        if self.limbo.is_due() && ledger.needs_permit(charge) {
            self.limbo.note_permit_size(charge);
        }
    }
}

impl<K: Stored, V: Stored, X> Drop for Locked<'_, K, V, X> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is the last use of the guard.
        let state = unsafe { ManuallyDrop::take(&mut self.state) };
        if state.limbo.is_due() { unlock_and_free(self.root.0, state) } else { barrier::unlock_and_publish(state) }
    }
}

#[cold]
fn unlock_and_free<K: Stored, V: Stored, X>(table: &Table<K, V, X>, mut state: MutexGuard<'_, WriterState<K, V, X>>) {
    let harvest = state.limbo.harvest(&table.reclaimer);
    barrier::unlock_and_publish(state);
    harvest.free(&table.reclaimer);
}

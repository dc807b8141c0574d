//! A locked shard: every change to its entries, with the hooks that go with it.

use super::{Change, KeyLock, ShardStats, State, Store};
use crate::clock::{DEAD, Deadline, NEVER, Nanos};
use crate::lazyfree::Route;
use crate::ledger::Usage;
use crate::policy::{Access, Facts, Tick, Touch};
use crate::settings::Ranking;
use crate::table::{EntryRef, KeyHash, Locked, NewEntry, Position, RemovalCause, Stored, Weight};
use equivalent::Equivalent;

/// Dropping it [balances the accounts](super::accounts) if they have changed, unlocks, and frees
/// what is ripe.
pub(crate) struct LockedShard<'a, K: Stored, V: Stored> {
    pub(super) store: &'a Store<K, V>,
    pub(super) stats: &'a ShardStats,
    pub(super) table: Locked<'a, K, V, State>,
    pub(super) is_unbalanced: bool,
}

/// An entry as a writer found it. It means nothing after the unlock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found {
    hash: KeyHash,
    position: Position,
    pub(super) address: usize,
    pub(super) charge: u64,
    pub(crate) deadline: Deadline,
    pub(crate) own_idle_time: Option<u64>,
    /// False only on a replica, which keeps expired entries until its primary removes them.
    pub(crate) is_live: bool,
}

impl Found {
    #[inline]
    pub(crate) fn is_volatile(&self) -> bool {
        self.deadline != NEVER
    }
}

/// What the budget needs to know of an entry that a write is to replace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replaced {
    pub(crate) address: usize,
    pub(crate) charge: u64,
    pub(crate) is_volatile: bool,
}

impl From<Found> for Replaced {
    #[inline(always)]
    fn from(found: Found) -> Self {
        Self { address: found.address, charge: found.charge, is_volatile: found.is_volatile() }
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Finds a key's entry. One that has expired is removed on the way.
    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(&mut self, hash: KeyHash, key: &Q) -> Option<Found> {
        let found = self.locate(hash, key)?;
        if self.has_lapsed(found) {
            self.remove_at(found.position, RemovalCause::Expired);
            return None;
        }
        Some(found)
    }

    /// As [`find`](Self::find), but it removes nothing, so it is for callers who may not hold the key's lock.
    pub(crate) fn peek<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<Found> {
        self.locate(hash, key).filter(|&found| !self.has_lapsed(found))
    }

    #[inline(always)]
    fn has_lapsed(&self, found: Found) -> bool {
        found.deadline == DEAD || !found.is_live && !self.store.is_replica()
    }

    #[inline(always)]
    fn locate<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<Found> {
        let (position, entry) = self.table.find(hash, key)?;
        let is_live = self.store.is_live(entry);
        Some(Found {
            hash,
            position,
            address: entry.address(),
            charge: entry.charge(),
            deadline: entry.deadline(),
            own_idle_time: entry.own_idle_time(),
            is_live,
        })
    }

    #[inline]
    pub(crate) fn entry(&self, found: Found) -> EntryRef<'_, K, V> {
        self.table.entry(found.position)
    }

    pub(crate) fn may_evict(&self, found: Found) -> bool {
        self.store.may_evict(self.entry(found))
    }

    /// Whether loads wait for the listener, and it has yet to hear of a removal of this key. If so the unlock
    /// sends that on its way.
    pub(crate) fn hasten_removal(&mut self, hash: KeyHash) -> bool {
        self.table.hasten_removal(hash)
    }

    /// Stores an entry that [`reserve`](Self::reserve) has found room for, with a deadline that
    /// [fits it](EntryRef::fit_deadline). Returns the ticks that made.
    #[inline(always)]
    pub(crate) fn store(&mut self, mut new: NewEntry<K, V>, deadline: Deadline, old: Option<Found>) -> u64 {
        let charge = new.charge();
        if deadline != NEVER {
            new.set_deadline(deadline);
            self.store.restart_idle_time(new.borrow(), || self.store.budget.clock.approximate());
        }
        self.store.tell_write(new.hash(), new.borrow(), deadline);
        self.doubt_hint();
        // The clock runs first, or a big entry would be aged by its own admission.
        match old {
            Some(old) => {
                let ticks = self.count_growth(old, charge);
                self.replace(old, new, deadline);
                self.recount(old, charge, deadline);
                ticks
            }
            None => {
                let ticks = self.count_admitted(self.store.budget.lru_clock.bytes_for(charge));
                self.insert(new, charge, deadline);
                self.count_in(charge, deadline != NEVER);
                ticks
            }
        }
    }

    #[inline(always)]
    fn replace(&mut self, old: Found, new: NewEntry<K, V>, deadline: Deadline) {
        let (store, entries) = (self.store, self.table.len());
        let due = new.borrow().due(deadline);
        let (bucket, state) = self.table.replace(
            old.position,
            new,
            due,
            #[inline(always)]
            |old, new, state| {
                new.set_access(store.budget.touched(old.access(), Touch::Write, || state.sampler.draw()));
                store.route(RemovalCause::Replaced, old.is_big(), 1)
            },
        );
        state.sampler.note_change(bucket, &store.budget, entries);
        store.announce(|| store.put_of(bucket.entry().expect("it has just been linked"), deadline));
    }

    #[inline(always)]
    fn insert(&mut self, new: NewEntry<K, V>, charge: u64, deadline: Deadline) {
        let (store, budget) = (self.store, &*self.store.budget);
        let due = new.borrow().due(deadline);
        let mut access = Access::default();
        let (buckets, bucket, state) = self.table.insert(new, due, |entry, ghost, state| {
            access = budget.admitted(ghost, charge, &mut state.evidence, || state.sampler.draw());
            entry.set_access(access);
        });
        state.sampler.note_insert(buckets, bucket, Facts { access, deadline: due, charge }, budget, self.stats);
        store.announce(|| store.put_of(bucket.entry().expect("it has just been linked"), deadline));
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, found: Found, cause: RemovalCause) {
        self.remove_at(found.position, cause);
    }

    #[inline(never)]
    fn remove_at(&mut self, position: Position, cause: RemovalCause) {
        self.unlink(
            position,
            cause,
            None,
            #[inline(always)]
            |_, unlink| unlink(),
        );
    }

    /// Removes an entry that a reader found, if it is still there and no write has claimed it.
    /// Returns false if it must be tried again.
    pub(crate) fn remove_seen(&mut self, entry: EntryRef<'_, K, V>) -> bool {
        if self.table.owner().claims.has_entry(entry.address()) {
            return false;
        }
        if let Some(position) = self.table.position_of(entry) {
            self.remove_at(position, RemovalCause::Removed);
        }
        true
    }

    /// Where an entry that a reader found is, if it is still there and no write has claimed it.
    pub(super) fn unclaimed_position_of(&self, entry: EntryRef<'_, K, V>) -> Option<Position> {
        self.table.position_of(entry).filter(|_| !self.table.owner().claims.has_entry(entry.address()))
    }

    /// Removes an entry that no caller has named, unless its key is locked. Returns its room, which has become the
    /// shard's credit.
    #[inline(always)]
    pub(super) fn expel(&mut self, position: Position, cause: RemovalCause, ghost_note: Option<u8>) -> Option<Usage> {
        match &self.store.key_lock {
            None => self.unlink(
                position,
                cause,
                ghost_note,
                #[inline(always)]
                |_, unlink| unlink(),
            ),
            Some(key_lock) => self.expel_under(key_lock, position, cause, ghost_note),
        }
    }

    /// If `key_lock` panics the entry goes, or it could stay for ever.
    #[inline(never)]
    fn expel_under(
        &mut self,
        key_lock: &KeyLock<K>,
        position: Position,
        cause: RemovalCause,
        ghost_note: Option<u8>,
    ) -> Option<Usage> {
        let store = self.store;
        self.unlink(position, cause, ghost_note, |key, unlink| {
            let mut has_returned = false;
            store.under_lock(|| {
                store.reclaimer().stats.shield(|| {
                    key_lock(key, unlink);
                    has_returned = true;
                });
            });
            if !has_returned {
                unlink();
            }
        })
    }

    #[inline(always)]
    fn unlink(
        &mut self,
        position: Position,
        cause: RemovalCause,
        ghost_note: Option<u8>,
        within: impl FnOnce(&K, &mut dyn FnMut()),
    ) -> Option<Usage> {
        let store = self.store;
        let prepare = |entry: EntryRef<'_, K, V>| {
            store.announce(|| Change::Remove { key: entry.key(), cause });
            store.route(cause, entry.is_big(), 1)
        };
        let (charge, was_volatile) = self.table.remove(position, cause, ghost_note, prepare, within)?;
        self.count_out(charge, was_volatile);
        match cause {
            RemovalCause::Evicted => {
                self.stats.evicted.bump(1);
                self.stats.evicted_bytes.bump(charge);
            }
            RemovalCause::Expired => self.stats.expired.bump(1),
            _ => {}
        }
        Some(Usage::entry(charge))
    }

    /// Retires an entry as if it had been stored and then cleared.
    pub(super) fn retire_cleared(&mut self, entry: NewEntry<K, V>) {
        let route = self.store.route(RemovalCause::Cleared, entry.borrow().is_big(), 1);
        self.table.retire_unlinked(entry, RemovalCause::Cleared, route);
    }

    /// Changes an entry's deadline, unless a reader has seen it expired since it was found.
    pub(crate) fn set_deadline(&mut self, found: Found, deadline: Deadline) -> bool {
        let (store, deadline) = (self.store, self.entry(found).fit_deadline(deadline));
        let due = self.table.entry(found.position).due(deadline);
        if !found.is_volatile() {
            // First, since a reader does not look at the deadline of an entry that is not marked volatile.
            self.table.set_due(found.position, due);
        }
        // Writers hold the lock, so the only other change is a reader's, to `DEAD`.
        if self.table.entry(found.position).swap_deadline(found.deadline, deadline).is_err() {
            self.remove(found, RemovalCause::Expired);
            return false;
        }
        self.touch(found, Touch::Write);
        let entry = self.table.entry(found.position);
        store.announce(|| Change::Deadline { key: entry.key(), expires_at: store.wall_deadline(deadline) });
        self.table.set_due(found.position, entry.due(deadline));
        self.rank_again(found.position);
        self.recount(found, found.charge, deadline);
        true
    }

    /// Records that a value changed in place, whatever the limits. Returns the ticks that made.
    pub(crate) fn reweigh(&mut self, found: Found, weight: Option<Weight>) -> u64 {
        let (store, entry) = (self.store, self.entry(found));
        if let Some(weight) = weight {
            entry.set_weight(weight);
        }
        let charge = entry.charge();
        let ticks = self.count_growth(found, charge);
        self.touch(found, Touch::Write);
        store.announce(|| store.put_of(self.entry(found), found.deadline));
        self.overdraw(Usage::bytes(charge.saturating_sub(found.charge)));
        self.rank_again(found.position);
        self.recount(found, charge, found.deadline);
        ticks
    }

    pub(crate) fn touch(&mut self, found: Found, touch: Touch) {
        let (store, random) = (self.store, self.table.owner_mut().sampler.draw());
        let entry = self.table.entry(found.position);
        entry.set_access(store.budget.touched(entry.access(), touch, || random));
        store.restart_idle_time(entry, || store.budget.clock.approximate());
        store.tell_write(found.hash, entry, entry.deadline());
    }

    pub(crate) fn set_access(&mut self, found: Found, tick: Option<Tick>, count: Option<u8>) {
        let (entry, now) = (self.table.entry(found.position), self.store.budget.lru_clock.now());
        let old = entry.access();
        entry.set_access(Access::new(tick.unwrap_or(old.tick(now)), count.unwrap_or(old.count())));
        self.rank_again(found.position);
        // Under any ranking it may now be the shard's coldest.
        self.stats.forget_hint();
    }

    pub(super) fn clear(&mut self, cleared_at: Option<Nanos>, route: Route) {
        let entry_bytes = self.table.owner().entry_bytes;
        self.deposit_credit(Usage { bytes: entry_bytes + self.table.bytes(), entries: self.table.len() as u64 });
        self.table.clear(entry_bytes, cleared_at, route);
        let state = self.table.owner_mut();
        (state.entry_bytes, state.volatile_bytes) = (0, 0);
        state.sampler.clear();
        state.claims.mark_cleared();
        self.stats.eviction_quota.set(0);
        self.stats.forget_hint();
    }

    pub(super) fn rank_again(&mut self, position: Position) {
        if let Some((buckets, state)) = self.table.buckets()
            && let Some(bucket) = buckets.get(position)
        {
            state.sampler.note_change(bucket, &self.store.budget, buckets.entries(false));
        }
        self.doubt_hint();
    }

    /// Unless recency alone decides, what is being written may be the shard's coldest entry. A
    /// shard that is evicting finds that out by itself.
    #[inline]
    fn doubt_hint(&self) {
        if self.stats.eviction_quota.get() == 0
            && !matches!(self.store.budget.settings.ranking(), Ranking::Lru | Ranking::Lrm)
        {
            self.stats.forget_hint();
        }
    }
}

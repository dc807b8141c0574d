//! A locked shard: every change to its entries, with the accounts and hooks that go with it.

use super::{Change, ShardStats, State, Store};
use crate::clock::{DEAD, IDLE_ONLY, NEVER, Nanos};
use crate::lazyfree::Route;
use crate::ledger::{Reservation, Usage};
use crate::policy::{Access, Facts, Touch};
use crate::settings::{Ranking, Setting};
use crate::table::{EntryRef, Growth, KeyHash, Locked, NewEntry, Position, RemovalCause, Stored, Weight};
use equivalent::Equivalent;
use rand::Rng;

/// Dropping it tidies the table and publishes the stats if need be, unlocks, and frees what is ripe.
pub(crate) struct LockedShard<'a, K: Stored, V: Stored> {
    pub(super) store: &'a Store<K, V>,
    pub(super) stats: &'a ShardStats,
    pub(crate) table: Locked<'a, K, V, State>,
    /// Set by a last write that changed nothing which the stats show.
    pub(super) is_as_published: bool,
}

/// An entry as a writer found it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found {
    pub(crate) position: Position,
    pub(crate) address: usize,
    pub(crate) charge: u64,
    pub(crate) deadline: Nanos,
    access: Access,
    is_big: bool,
    /// False only on a replica, which keeps expired entries until its primary removes them.
    pub(crate) is_live: bool,
}

impl Found {
    #[inline]
    pub(crate) fn is_volatile(&self) -> bool {
        self.deadline != NEVER
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Finds a key's entry. One that has expired is removed on the way.
    #[inline(always)]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(&mut self, hash: KeyHash, key: &Q) -> Option<Found> {
        let (position, entry) = self.table.find(hash, key)?;
        let is_live = self.store.is_live(entry);
        let deadline = entry.deadline();
        if deadline == DEAD {
            self.discard(position, RemovalCause::Expired);
            return None;
        }
        let (address, charge, access, is_big) = (entry.address(), entry.charge(), entry.access(), entry.is_big());
        Some(Found { position, address, charge, deadline, access, is_big, is_live })
    }

    /// Stores an entry, paying from `room`, and returns the ticks that made. `growth` is the
    /// table's plan for a new key.
    #[inline(always)]
    pub(crate) fn put(
        &mut self,
        mut new: NewEntry<K, V>,
        deadline: Nanos,
        old: Option<Found>,
        growth: Option<Growth>,
        room: &mut Reservation<'_>,
    ) -> u64 {
        let (store, charge) = (self.store, new.borrow().charge());
        let deadline = self.stored_deadline(deadline);
        if let Some(growth) = growth {
            self.grow(new.hash(), growth, room);
        }
        new.set_deadline(deadline);
        store.restart_idle_time(new.borrow());
        if let Some(old) = old {
            room.absorb(Usage::entry(old.charge));
            self.replace(old, new, deadline);
            self.count_out(old.charge, old.is_volatile());
        } else {
            let position = self.insert(new, charge, deadline);
            store.announce(|| store.put_of(self.table.entry(position), deadline));
        }
        room.spend(Usage::entry(charge));
        self.doubt_hint();
        self.count_in(charge, deadline != NEVER);
        // An overwrite pushes nothing out, so only what it adds counts.
        self.count_admitted(charge.saturating_sub(old.map_or(0, |old| old.charge)))
    }

    /// Whether [`exchange`](Self::exchange) can stand for [`put`](Self::put).
    #[inline(always)]
    pub(crate) fn are_alike(&self, old: Found, new: &NewEntry<K, V>, deadline: Nanos) -> bool {
        old.is_live
            && old.charge == new.borrow().charge()
            && old.is_volatile() == (self.stored_deadline(deadline) != NEVER)
    }

    /// Overwrites like with like. That needs no room, and the shard's totals stay in every
    /// writer's cache. It must be the writer's only change.
    #[inline(always)]
    pub(crate) fn exchange(mut self, old: Found, mut new: NewEntry<K, V>, deadline: Nanos) {
        let deadline = self.stored_deadline(deadline);
        new.set_deadline(deadline);
        self.store.restart_idle_time(new.borrow());
        self.replace(old, new, deadline);
        self.doubt_hint();
        self.is_as_published = deadline == NEVER || self.table.earliest() == self.stats.earliest.get();
    }

    #[inline(always)]
    fn replace(&mut self, old: Found, new: NewEntry<K, V>, deadline: Nanos) {
        let store = self.store;
        new.borrow().set_access(self.touched(old.access, Touch::Write));
        let entry = self.table.replace(old.position, new, store.route(RemovalCause::Replaced, old.is_big, 1));
        store.announce(|| store.put_of(entry, deadline));
    }

    #[inline(always)]
    fn insert(&mut self, new: NewEntry<K, V>, charge: u64, deadline: Nanos) -> Position {
        let budget = &self.store.budget;
        let now = budget.lru_clock.now();
        if budget.settings.ranking() != Ranking::Adaptive {
            new.borrow().set_access(Access::new(now, Access::INITIAL_COUNT));
            return self.table.insert(new);
        }
        let ghost = self.table.take_ghost(new.hash());
        let State { evidence, rng, .. } = self.table.owner_mut();
        let access = budget.adaptive.admit(ghost, evidence, now, rng.next_u32());
        new.borrow().set_access(access);
        let position = self.table.insert(new);
        self.nominate(position, Facts { access, deadline, charge: charge as i64 as f32 });
        position
    }

    /// Runs the shard's clock, and returns the ticks that it made.
    #[inline(always)]
    fn count_admitted(&mut self, bytes: u64) -> u64 {
        let (budget, state) = (&self.store.budget, self.table.owner_mut());
        let ticks = state.clock.admit(bytes, &budget.lru_clock);
        if ticks != 0 && budget.settings.ranking() == Ranking::Adaptive {
            budget.adaptive.learn(std::mem::take(&mut state.evidence), ticks, budget.lru_clock.now());
        }
        ticks
    }

    #[cold]
    fn grow(&mut self, hash: KeyHash, growth: Growth, room: &mut Reservation<'_>) {
        let budget = &self.store.budget;
        if self.table.bytes() == 0 {
            // Maintenance sleeps while a budget is empty, so the LRU clock may be long out of date.
            budget.observe_time(budget.clock.nanos(), None);
        }
        self.table.grow(hash, growth);
        room.spend(Usage::bytes(growth.bytes));
    }

    /// Removes an entry, and returns its room for the caller to release or reuse.
    #[inline(always)]
    pub(super) fn remove(&mut self, position: Position, cause: RemovalCause) -> Usage {
        let entry = self.table.entry(position);
        let (charge, route) = (entry.charge(), self.store.route(cause, entry.is_big(), 1));
        self.store.announce(|| Change::Remove { key: entry.key(), cause });
        let was_volatile = self.table.remove(position, cause, route);
        self.count_out(charge, was_volatile);
        match cause {
            RemovalCause::Evicted => {
                self.stats.evicted.bump(1);
                self.stats.evicted_bytes.bump(charge);
            }
            RemovalCause::Expired => self.stats.expired.bump(1),
            _ => {}
        }
        Usage::entry(charge)
    }

    /// Removes an entry, and releases its room.
    pub(crate) fn discard(&mut self, position: Position, cause: RemovalCause) {
        let freed = self.remove(position, cause);
        self.store.budget.ledger.release(freed);
    }

    /// Removes an entry that a reader found, if it is still there and no write has claimed it.
    /// Returns false if it must be tried again.
    pub(crate) fn discard_seen(&mut self, entry: EntryRef<'_, K, V>) -> bool {
        if self.is_entry_claimed(entry.address()) {
            return false;
        }
        if let Some(position) = self.table.position_of(entry) {
            self.discard(position, RemovalCause::Removed);
        }
        true
    }

    /// Changes an entry's deadline, unless a reader has seen it expired since it was found.
    pub(crate) fn set_deadline(&mut self, found: Found, deadline: Nanos) -> bool {
        let (store, deadline) = (self.store, self.stored_deadline(deadline));
        // Writers hold the lock, so the only other change is a reader's, to `DEAD`.
        if self.table.entry(found.position).swap_deadline(found.deadline, deadline).is_err() {
            self.discard(found.position, RemovalCause::Expired);
            return false;
        }
        self.touch(found.position, Touch::Write);
        let entry = self.table.entry(found.position);
        store.announce(|| Change::Deadline { key: entry.key(), expires_at: store.wall_deadline(deadline) });
        self.table.set_due(found.position, entry.due(deadline));
        self.count_out(found.charge, found.is_volatile());
        self.count_in(found.charge, deadline != NEVER);
        self.doubt_hint();
        true
    }

    /// Records that a value changed in place, whatever the limits. Returns the ticks that made.
    pub(crate) fn reweigh(&mut self, found: Found, weight: Option<Weight>) -> u64 {
        let store = self.store;
        self.touch(found.position, Touch::Write);
        let entry = self.table.entry(found.position);
        if let Some(weight) = weight {
            entry.set_weight(weight);
        }
        let charge = entry.charge();
        store.announce(|| store.put_of(entry, found.deadline));
        let mut room = store.budget.ledger.reservation();
        room.absorb(Usage::bytes(found.charge));
        room.overdraw(Usage::bytes(charge));
        room.spend(Usage::bytes(charge));
        self.count_out(found.charge, found.is_volatile());
        self.count_in(charge, found.is_volatile());
        self.count_admitted(charge.saturating_sub(found.charge))
    }

    pub(crate) fn touch(&mut self, position: Position, touch: Touch) {
        let access = self.touched(self.table.entry(position).access(), touch);
        let entry = self.table.entry(position);
        entry.set_access(access);
        self.store.restart_idle_time(entry);
    }

    pub(super) fn clear(&mut self, cause: Option<RemovalCause>, route: Route) {
        let entry_bytes = self.table.owner().entry_bytes;
        let usage = Usage { bytes: entry_bytes + self.table.bytes(), entries: self.table.len() as u64 };
        self.table.clear(entry_bytes, cause, route);
        let state = self.table.owner_mut();
        (state.entry_bytes, state.volatile_bytes, state.trust) = (0, 0, 0);
        state.pool.clear();
        state.claims.iter_mut().for_each(|held| held.was_cleared = true);
        self.stats.forget_hint();
        self.store.budget.ledger.release(usage);
    }

    #[inline(always)]
    fn touched(&mut self, access: Access, touch: Touch) -> Access {
        let (budget, rng) = (&self.store.budget, &mut self.table.owner_mut().rng);
        budget.ranker().touched(access, touch, budget.settings.get(Setting::LfuLogFactor), || rng.next_u32())
    }

    /// Under `time_to_idle` every entry can expire.
    #[inline]
    fn stored_deadline(&self, deadline: Nanos) -> Nanos {
        if self.store.time_to_idle.is_some() { deadline.min(IDLE_ONLY) } else { deadline }
    }

    /// Unless recency alone decides, what was just written may be the shard's coldest entry. A
    /// shard that is evicting finds that out by itself.
    #[inline]
    fn doubt_hint(&self) {
        if self.table.owner().trust == 0 && !matches!(self.store.budget.settings.ranking(), Ranking::Lru | Ranking::Lrm)
        {
            self.stats.forget_hint();
        }
    }

    #[inline]
    fn count_in(&mut self, charge: u64, is_volatile: bool) {
        self.store.census.count_in(charge);
        let state = self.table.owner_mut();
        state.entry_bytes += charge;
        state.volatile_bytes += if is_volatile { charge } else { 0 };
    }

    #[inline]
    fn count_out(&mut self, charge: u64, was_volatile: bool) {
        self.store.census.count_out(charge);
        let state = self.table.owner_mut();
        state.entry_bytes -= charge;
        state.volatile_bytes -= if was_volatile { charge } else { 0 };
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    fn publish(&mut self) {
        let (budget, stats) = (&self.store.budget, self.stats);
        budget.ledger.release(Usage::bytes(self.table.tidy()));
        let (table, state) = (&self.table, self.table.owner());
        stats.entries.publish(table.len() as u64);
        stats.volatile_entries.publish(table.volatile_len() as u64);
        stats.bytes.publish(state.entry_bytes + table.bytes());
        stats.volatile_bytes.publish(state.volatile_bytes);
        if stats.earliest.get() != table.earliest() {
            stats.earliest.set(table.earliest());
            budget.next_due.lower_to(table.earliest());
        }
    }
}

impl<K: Stored, V: Stored> Drop for LockedShard<'_, K, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_as_published {
            self.publish();
        }
    }
}

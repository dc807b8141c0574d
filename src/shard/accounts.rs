//! A shard's accounts: what its entries are charged, and its credit.
//!
//! *Credit* is room that the ledger counts as used and no entry has. Whatever leaves the shard adds
//! to it, and whatever enters is paid for from it. So a shard that exchanges entries of mixed sizes
//! seldom writes the ledger's cache line. It keeps no more than [its share](crate::ledger::Ledger::credit_share)
//! when it is unlocked.

use super::{Found, LockedShard};
use crate::clock::{NEVER, Nanos};
use crate::ledger::{Reservation, Usage};
use crate::table::{Growth, KeyHash, Stored};

/// How far a write has been cleared to take its room.
pub(crate) enum Clearance<'r, 'a> {
    /// Not at all: it must be small and need no wait, and may evict on the shard's quota.
    FirstTry,
    /// The budget has admitted it, and this holds what it last needed.
    Admitted(&'r mut Reservation<'a>),
    /// It takes its room whatever the limits.
    Overdraft,
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Gets the credit and the slot for an entry of `charge`, if that takes no waiting and no other
    /// shard. Otherwise it returns what the entry needs.
    #[inline(always)]
    pub(crate) fn reserve(
        &mut self,
        hash: KeyHash,
        charge: u64,
        old: Option<Found>,
        clearance: Clearance<'_, '_>,
    ) -> Result<(), Usage> {
        let mut growth = None;
        let need = match old {
            Some(old) => Usage::bytes(charge.saturating_sub(old.charge)),
            None => {
                growth = self.table.plan(hash, || self.store.budget.ledger.is_memory_short());
                Usage::entry(charge + growth.map_or(0, |growth| growth.bytes))
            }
        };
        let is_covered = match clearance {
            Clearance::FirstTry => {
                self.store.budget.ledger.lets_through(charge, &self.store.reclaimer().backlog)
                    && (need == Usage::ZERO || self.raise_credit(need, old.map_or(0, |old| old.address)))
            }
            Clearance::Admitted(room) => self.draw_on(room, need),
            Clearance::Overdraft => {
                self.overdraw(need);
                true
            }
        };
        if !is_covered {
            return Err(need);
        }
        if let Some(growth) = growth {
            self.grow(hash, growth);
        }
        Ok(())
    }

    /// Tops the credit up to `need`, from the free room or else by evicting. Says whether that sufficed.
    #[inline(never)]
    fn raise_credit(&mut self, need: Usage, replaced: usize) -> bool {
        let ledger = &*self.store.budget.ledger;
        let advances = ledger.advances();
        let free = ledger.free_room().unwrap_or_else(|| self.give_up_credit());
        loop {
            let credit = &mut self.table.owner_mut().credit;
            if need.fits_in(*credit) {
                return true;
            }
            let shortfall = need.beyond(*credit).beyond(free);
            if shortfall == Usage::ZERO {
                return ledger.lend(credit, need);
            }
            if advances.may_go_towards(shortfall) || !self.evict_on_quota(shortfall, replaced) {
                return false;
            }
        }
    }

    /// Over a limit, a write that spent credit would raise what the cache holds. Returns the free room.
    #[cold]
    fn give_up_credit(&mut self) -> Usage {
        let ledger = &self.store.budget.ledger;
        ledger.release(self.withdraw_credit());
        ledger.limit().beyond(ledger.live())
    }

    /// Tops the credit up to `need` from a reservation, unless it falls short.
    fn draw_on(&mut self, room: &mut Reservation<'_>, need: Usage) -> bool {
        room.want(need);
        let is_met = room.is_met();
        if is_met {
            self.deposit_credit(room.take_held());
        }
        is_met
    }

    /// Tops the credit up to `need` whatever the limits.
    pub(super) fn overdraw(&mut self, need: Usage) {
        let (ledger, credit) = (&self.store.budget.ledger, &mut self.table.owner_mut().credit);
        let missing = need.beyond(*credit);
        if missing != Usage::ZERO && !(ledger.shortfall(missing) == Usage::ZERO && ledger.lend(credit, need)) {
            ledger.overdraw(missing);
            *credit += missing;
        }
    }

    #[cold]
    fn grow(&mut self, hash: KeyHash, growth: Growth) {
        self.table.grow(hash, growth);
        self.spend_credit(Usage::bytes(growth.bytes));
    }

    #[inline(always)]
    pub(super) fn deposit_credit(&mut self, usage: Usage) {
        self.table.owner_mut().credit += usage;
        self.is_unbalanced = true;
    }

    #[inline(always)]
    fn spend_credit(&mut self, usage: Usage) {
        self.table.owner_mut().credit -= usage;
        self.is_unbalanced = true;
    }

    /// Passes on the room of something that was removed for another's sake.
    pub(super) fn pay_into(&mut self, room: &mut Reservation<'_>, freed: Usage) {
        self.spend_credit(freed);
        room.absorb(freed);
    }

    pub(super) fn withdraw_credit(&mut self) -> Usage {
        let credit = std::mem::take(&mut self.table.owner_mut().credit);
        self.is_unbalanced |= credit != Usage::ZERO;
        credit
    }

    #[inline(always)]
    pub(super) fn count_in(&mut self, charge: u64, is_volatile: bool) {
        self.store.census.count_in(charge);
        self.spend_credit(Usage::entry(charge));
        let state = self.table.owner_mut();
        state.entry_bytes += charge;
        state.volatile_bytes += if is_volatile { charge } else { 0 };
    }

    #[inline(always)]
    pub(super) fn count_out(&mut self, charge: u64, was_volatile: bool) {
        self.store.census.count_out(charge);
        self.deposit_credit(Usage::entry(charge));
        let state = self.table.owner_mut();
        state.entry_bytes -= charge;
        state.volatile_bytes -= if was_volatile { charge } else { 0 };
    }

    /// Counts an entry's new charge and deadline. Like for like writes nothing, so the shard's totals stay in every
    /// writer's cache.
    #[inline(always)]
    pub(super) fn recount(&mut self, old: Found, charge: u64, deadline: Nanos) {
        let is_volatile = deadline != NEVER;
        if charge == old.charge && is_volatile == old.is_volatile() {
            self.is_unbalanced |= is_volatile && self.table.earliest() != self.stats.earliest.get();
        } else {
            self.count_out(old.charge, old.is_volatile());
            self.count_in(charge, is_volatile);
        }
    }

    /// As [`count_admitted`](Self::count_admitted), for an entry's new charge: it pushes out only what it adds.
    #[inline(always)]
    pub(super) fn count_growth(&mut self, old: Found, charge: u64) -> u64 {
        if charge > old.charge { self.count_admitted(charge - old.charge) } else { 0 }
    }

    /// Runs the shard's clock, and returns the ticks that it made.
    #[inline(always)]
    pub(super) fn count_admitted(&mut self, bytes: u64) -> u64 {
        let (budget, state) = (&self.store.budget, self.table.owner_mut());
        let ticks = state.clock.admit(bytes, &budget.lru_clock);
        if ticks != 0 {
            budget.learn(&mut state.evidence, ticks);
            // Only here is there a survey to check the scale by, before the entry's rank brings the sampler up to date.
            if self.stats.eviction_quota.get() != 0 {
                self.catch_up();
            }
        }
        ticks
    }

    /// Tidies the table, returns surplus credit, and publishes the totals.
    #[inline(always)]
    fn balance(&mut self) {
        let (budget, stats) = (&self.store.budget, self.stats);
        let saved = self.table.tidy();
        let share = if self.table.len() == 0 { Usage::ZERO } else { budget.ledger.credit_share() };
        let credit = &mut self.table.owner_mut().credit;
        credit.bytes += saved;
        if !credit.fits_in(share) {
            budget.ledger.take_back(credit, share);
        }
        let (table, state) = (&self.table, self.table.owner());
        stats.entries.set(table.len() as u64);
        stats.bytes.set(state.entry_bytes + table.bytes());
        stats.credit_bytes.set(state.credit.bytes);
        stats.volatile_entries.publish(table.volatile_len() as u64);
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
        if self.is_unbalanced {
            self.balance();
        }
    }
}

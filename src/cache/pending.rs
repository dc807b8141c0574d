//! The one way in which an entry is stored, whether by an insert, `compute` or a load.
//!
//! A write tries under its shard's lock. If it needs a wait, or room from another shard, it unlocks,
//! has the budget admit it, and tries again. Most are done at the first try.

use super::flights::Flight;
use super::options::Expiry;
use super::{Inner, InsertOptions, Written};
use crate::budget::{RejectReason, Rejected};
use crate::clock::{DEAD, NEVER, Nanos, after};
use crate::lazyfree::caller;
use crate::ledger::Reservation;
use crate::policy::Touch;
use crate::shard::{Claim, Clearance, Found, KeyHash, LockedShard, Member, NewEntry, RemovalCause, Stored, Weight};
use crate::sync::Backoff;
use std::hash::{BuildHasher, Hash};

/// An entry on its way in. It must outlive any shard lock, since dropping it can run users' code.
pub(super) struct PendingWrite<'a, K: Stored, V: Stored> {
    /// First, so that a claim ends before the entry is dropped.
    source: Source<'a, K, V>,
    /// `None` once it is stored.
    entry: Option<NewEntry<K, V>>,
    options: InsertOptions,
    /// The deadline, unless an old one is kept. `DEAD` if it has come already.
    deadline: Nanos,
    room: Reservation<'a>,
}

/// Who is writing, which decides what may happen while the shard is unlocked.
pub(super) enum Source<'a, K: Stored, V: Stored> {
    /// Other writes may come first.
    Insert,
    /// Another write calls it off, and it makes no other load stale.
    Load(&'a Flight<K, V>),
    /// No other write may come between, so it claims its key before it unlocks.
    Compute(Option<Claim<'a, K, V>>),
}

/// A locked shard, and the key's entry in it.
pub(super) type Lookup<'a, K, V> = (LockedShard<'a, K, V>, Option<Found>);

impl<K: Stored, V: Stored> PendingWrite<'_, K, V> {
    #[inline(always)]
    fn entry(&self) -> &NewEntry<K, V> {
        self.entry.as_ref().expect("the entry is not stored yet")
    }

    /// The deadline to store in place of `live`.
    #[inline(always)]
    fn deadline_after(&self, live: Option<Found>) -> Nanos {
        live.filter(|_| self.options.expiry == Expiry::Kept).map_or(self.deadline, |old| old.deadline)
    }
}

impl<K: Hash + Eq + Stored, V: Stored, S: BuildHasher> Inner<K, V, S> {
    #[inline(always)]
    pub(super) fn insert(&self, key: K, value: V, options: InsertOptions) -> Result<Written, Rejected> {
        let hash = self.hash(&key);
        self.store.prefetch_for_write(hash);
        let appraisal = self.appraise(&key, &value, options);
        self.commit(&mut self.pending(Source::Insert, hash, key, value, options, appraisal), None)
    }

    /// A pair's weight and deadline, for which users' weigher and `expire_after` run.
    #[inline(always)]
    pub(super) fn appraise(&self, key: &K, value: &V, options: InsertOptions) -> (Option<Weight>, Nanos) {
        let budget = &self.store.budget;
        let expiry = match options.expiry {
            Expiry::Inherited | Expiry::Kept => {
                let chosen = self.expire_after.as_ref().and_then(|ttl| ttl(key, value));
                chosen.or(self.time_to_live).map_or(Expiry::Never, Expiry::After)
            }
            given => given,
        };
        let deadline = match expiry {
            Expiry::After(ttl) if ttl.is_zero() => DEAD,
            Expiry::After(ttl) => after(budget.clock.nanos(), ttl),
            Expiry::At(time) => {
                let deadline = budget.clock.wall_to_nanos(time);
                // A replica stores it still: its primary may extend the deadline before deleting it.
                if budget.clock.has_reached(deadline) && !self.store.is_replica() { DEAD } else { deadline }
            }
            _ => NEVER,
        };
        let weight = self.weigher.weigh(key, value);
        if weight.is_some_and(|weight| weight.is_big) {
            budget.worker.start();
        }
        (weight, deadline)
    }

    /// Allocates the entry. It runs none of users' code.
    #[inline(always)]
    pub(super) fn pending<'a>(
        &'a self,
        source: Source<'a, K, V>,
        hash: KeyHash,
        key: K,
        value: V,
        options: InsertOptions,
        (weight, deadline): (Option<Weight>, Nanos),
    ) -> PendingWrite<'a, K, V> {
        let entry = Some(self.store.new_entry(hash, key, value, weight));
        PendingWrite { source, entry, options, deadline, room: self.store.budget.ledger.reservation() }
    }

    /// Tries until the write is stored, skipped or refused. `first` is a lookup that the caller has
    /// made already.
    #[inline(always)]
    pub(super) fn commit<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        mut first: Option<Lookup<'a, K, V>>,
    ) -> Result<Written, Rejected> {
        let (store, core) = (&*self.store, self.budget.core());
        let (hash, charge) = (write.entry().hash(), write.entry().borrow().charge());
        let (mut clearance, mut backoff, mut permit) = (Clearance::None, Backoff::default(), None);
        let (mut ticks, mut was_unused) = (0, false);
        let result = loop {
            let Some((mut shard, old)) = first.take().or_else(|| self.look_up_for(write)) else {
                break Ok(Written::Skipped);
            };
            let live = old.filter(|old| old.is_live);
            if write.options.requires_presence.is_some_and(|required| required != live.is_some()) {
                live.inspect(|&old| shard.touch(old, Touch::Read));
                break Ok(Written::Skipped);
            }
            if !matches!(write.source, Source::Load(_)) {
                self.flights.invalidate(hash, write.entry().borrow().key());
            }
            let deadline = write.deadline_after(live);
            if deadline == DEAD {
                old.inspect(|&old| shard.remove(old, RemovalCause::Expired));
                break Ok(Written::Expired);
            }
            if write.options.overdraft || store.ignores_limit() {
                clearance = Clearance::Overdraft;
            }
            was_unused = shard.is_unused();
            if shard.reserve(hash, charge, old, clearance, &mut write.room) {
                ticks = shard.store(write.entry.take().expect("the entry is not stored yet"), deadline, old);
                break Ok(if live.is_some() { Written::Replaced } else { Written::Inserted });
            }

            if let Source::Compute(claim @ None) = &mut write.source {
                *claim = Some(shard.claim(hash, old));
                // The old entry may expire before the next try, so fix what depends on it.
                (write.options.requires_presence, write.deadline) = (None, deadline);
            }
            drop((shard, permit.take()));
            match core.admit(store, store.index_of(hash), charge, old, &mut write.room, &mut backoff) {
                Ok(granted) => (clearance, permit) = (Clearance::Admitted, granted),
                Err(reason) => break Err(reason),
            }
        };
        if write.entry.is_some() {
            self.abandon(write, result);
        }
        drop(permit);
        if was_unused {
            core.wake_if_asleep();
        }
        if ticks != 0 {
            core.after_ticks(ticks, store);
        }
        result.map_err(|reason| self.counters.rejected.count(reason))
    }

    /// Locks the key's shard and finds its entry, unless the write has been called off.
    #[inline(always)]
    fn look_up_for<'a>(&'a self, write: &PendingWrite<'a, K, V>) -> Option<Lookup<'a, K, V>> {
        let hash = write.entry().hash();
        let mut shard = match &write.source {
            Source::Compute(Some(claim)) => claim.resume()?,
            _ => self.store.lock_key(hash),
        };
        if matches!(write.source, Source::Load(flight) if !self.flights.is_current(flight)) {
            return None;
        }
        shard.anticipate_eviction();
        let old = shard.find(hash, write.entry().borrow().key());
        Some((shard, old))
    }

    /// Winds up a write that stored nothing.
    #[cold]
    fn abandon<'a>(&'a self, write: &mut PendingWrite<'a, K, V>, result: Result<Written, RejectReason>) {
        let (store, core) = (&*self.store, self.budget.core());
        write.room.release();
        if result.is_err()
            && write.options.requires_presence != Some(false)
            && let Some((mut shard, Some(old))) = self.look_up_for(write)
            && store.budget.settings.scope().covers(old.is_volatile())
        {
            // After a refused overwrite a cache serves nothing stale, and a store loses nothing.
            shard.remove(old, RemovalCause::Removed);
        }
        let entry = write.entry.take().expect("the entry is not stored");
        // A claimed write has no condition left, so only a `clear` can have called it off.
        if let Source::Compute(Some(claim)) = std::mem::replace(&mut write.source, Source::Insert)
            && result == Ok(Written::Skipped)
        {
            claim.yield_to_clear(entry);
            return core.wake();
        }
        // A big value goes to the worker like any other, unless the backlog has no place for it.
        let may_wait = result != Err(RejectReason::Backlog) && caller::may_wait();
        if store.is_for_worker(&entry)
            && let Some(_permit) = core.await_permit(store, entry.borrow().charge(), may_wait)
        {
            store.hand_to_worker(entry);
            core.wake_if_asleep();
        }
    }
}

//! The one way in which an entry is stored, whether by an insert, `compute` or a flight.
//!
//! A write tries under its shard's lock. If it needs a wait, or room from another shard, it unlocks,
//! has the budget admit it, and tries again. Most are done at the first try.

use super::flight::{Flight, Purpose};
use super::options::Expiry;
use super::{Inner, InsertOptions, Written};
use crate::budget::{Manner, RejectReason, Rejected, Wait, count_written};
use crate::clock::{DEAD, Deadline, IDLE_ONLY};
use crate::lazyfree::caller;
use crate::ledger::{Reservation, Usage};
use crate::policy::Touch;
use crate::shard::{
    Claim, Clearance, Found, KeyHash, LockedShard, Member, NewEntry, RemovalCause, Replaced, Stored, Timers, Weight,
};
use crate::sync::block_on;
use std::hash::{BuildHasher, Hash};

/// An entry on its way in. It must outlive any shard lock, since dropping it can run users' code.
pub(super) struct PendingWrite<'a, K: Stored, V: Stored> {
    /// Held by a `compute` that has had to unlock. It comes first, so that it ends before the entry is dropped.
    claim: Option<Claim<'a, K, V>>,
    /// `None` once it is stored.
    entry: Option<NewEntry<K, V>>,
    source: Source<'a, K, V>,
    terms: Terms,
    /// The deadline, unless an old one is kept. `DEAD` if it has come already.
    deadline: Deadline,
    pub(super) check_in: CheckIn,
}

/// What is left of a write's options once its entry is made.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    requires_presence: Option<bool>,
    keeps_ttl: bool,
    overdraft: bool,
}

impl From<InsertOptions> for Terms {
    #[inline(always)]
    fn from(InsertOptions { requires_presence, expiry, overdraft, idle_time }: InsertOptions) -> Self {
        Self { requires_presence, keeps_ttl: matches!(expiry, Expiry::Kept) && idle_time != Some(0), overdraft }
    }
}

/// What the budget is to hear of a stored write, after the unlock.
#[derive(Clone, Copy, Default)]
pub(super) struct CheckIn {
    ticks: u64,
    /// Whether it used up this thread's tally.
    ends_stride: bool,
}

impl CheckIn {
    #[inline(always)]
    fn is_due(self) -> bool {
        self.ticks != 0 || self.ends_stride
    }
}

/// Why a try failed.
pub(super) enum Obstacle {
    /// The write needs this much room, or a wait, from the budget.
    Shortage { need: Usage, replaces: Option<Replaced> },
    /// A `compute` has claimed the key.
    Claim,
}

/// Who is writing, which decides what may happen while the shard is unlocked.
pub(super) enum Source<'a, K, V> {
    /// Other writes may come first.
    Insert,
    /// Another write calls it off. It leaves the check-in to its leader, who lands first.
    Flight(&'a Flight<K, V>),
    /// No other write may come between, so it claims its key before it unlocks.
    Compute,
}

impl<K, V> Clone for Source<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Source<'_, K, V> {}

impl<K, V> Source<'_, K, V> {
    /// Whether a claim on the key is this write's own. A `compute` makes its first try under the lock
    /// that its closure ran under, so it never meets another's.
    #[inline(always)]
    fn is_claimant(self) -> bool {
        matches!(self, Self::Compute)
    }
}

impl<K: Stored, V: Stored> PendingWrite<'_, K, V> {
    #[inline(always)]
    fn entry(&self) -> &NewEntry<K, V> {
        self.entry.as_ref().expect("the entry is not stored yet")
    }

    /// Whether a try that succeeded has left nothing to follow up.
    #[inline(always)]
    fn is_done(&self) -> bool {
        self.entry.is_none() && !self.check_in.is_due()
    }

    /// In place of the cache's TTL, for a `keep_ttl` that finds no entry.
    pub(super) fn set_deadline(&mut self, deadline: Deadline) {
        if self.terms.keeps_ttl {
            self.deadline = self.entry().borrow().fit_deadline(deadline);
        }
    }
}

impl<K: Hash + Eq + Stored, V: Stored, S: BuildHasher> Inner<K, V, S> {
    /// `manner` is not [`Manner::Suspend`].
    #[inline(always)]
    pub(super) fn insert(&self, key: K, value: V, options: InsertOptions, manner: Manner) -> Result<Written, Rejected> {
        let hash = self.hash(&key);
        self.store.prefetch_for_write(hash);
        let mut write = self.begin(Source::Insert, hash, key, value, options);
        let first = self.lock_and_try(&mut write, None);
        if let Ok(written) = first
            && write.is_done()
        {
            // It owns nothing now, and this spares a call to find that out.
            std::mem::forget(write);
            return Ok(written);
        }
        self.finish_here(&mut write, first, manner)
    }

    /// A write for a caller that may be a task.
    #[inline(always)]
    pub(super) async fn write<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        manner: Manner,
    ) -> Result<Written, Rejected> {
        match self.lock_and_try(write, None) {
            Ok(written) if write.is_done() => Ok(written),
            // Boxed, so that the futures of the many calls that never wait stay small.
            first if manner == Manner::Suspend => Box::pin(self.finish(write, first, manner)).await,
            first => self.finish_here(write, first, manner),
        }
    }

    #[inline(always)]
    pub(super) fn begin<'a>(
        &'a self,
        source: Source<'a, K, V>,
        hash: KeyHash,
        key: K,
        value: V,
        options: InsertOptions,
    ) -> PendingWrite<'a, K, V> {
        let appraisal = self.appraise(hash, &key, &value, options);
        self.pending(source, hash, key, value, options, appraisal)
    }

    /// A pair's weight and deadline, for which users' weigher and `expire_after` run.
    #[inline(always)]
    pub(super) fn appraise(
        &self,
        hash: KeyHash,
        key: &K,
        value: &V,
        options: InsertOptions,
    ) -> (Option<Weight>, Deadline) {
        let deadline = if options.idle_time == Some(0) { DEAD } else { self.deadline_for(hash, key, value, options) };
        let weight = self.weigher.weigh(key, value);
        if weight.is_some_and(|weight| weight.is_big) {
            self.store.budget.workers.start();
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
        (weight, deadline): (Option<Weight>, Deadline),
    ) -> PendingWrite<'a, K, V> {
        let (entry, deadline) = if self.lifetimes.timers == Timers::None && options.idle_time.is_none() {
            (NewEntry::new(hash, key, value, weight), deadline)
        } else {
            let entry = self.timed_entry(hash, key, value, weight, options.idle_time);
            let deadline = entry.borrow().fit_deadline(deadline);
            (entry, deadline)
        };
        PendingWrite {
            claim: None,
            entry: Some(entry),
            source,
            terms: options.into(),
            deadline,
            check_in: CheckIn::default(),
        }
    }

    /// Sees a write through, given the outcome of its first try. The caller holds no lock.
    #[inline(always)]
    pub(super) fn commit<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        first: Result<Written, Obstacle>,
        manner: Manner,
    ) -> Result<Written, Rejected> {
        match first {
            Ok(written) if write.is_done() => Ok(written),
            _ => self.finish_here(write, first, manner),
        }
    }

    #[cold]
    #[inline(never)]
    fn finish_here<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        first: Result<Written, Obstacle>,
        manner: Manner,
    ) -> Result<Written, Rejected> {
        block_on(self.finish(write, first, manner))
    }

    /// Alternates admission and tries until the write is stored, skipped or refused, and follows it up.
    async fn finish<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        mut outcome: Result<Written, Obstacle>,
        manner: Manner,
    ) -> Result<Written, Rejected> {
        let (store, core) = (&*self.store, self.budget.core());
        let (mut room, mut wait, mut permit) =
            (store.budget.ledger.reservation(), core.wait(manner, Some(store)), None);
        let result = loop {
            drop(permit.take());
            match outcome {
                Ok(written) => break Ok(written),
                Err(Obstacle::Claim) => {
                    // The claimant may need this room.
                    room.release();
                    if !wait.pause_for_claim().await {
                        break Err(RejectReason::Backlog);
                    }
                    outcome = self.try_again(write, None);
                }
                Err(Obstacle::Shortage { need, replaces }) => {
                    room.want(need);
                    let (shard, charge) = (store.index_of(write.entry().hash()), write.entry().charge());
                    match core.admit(store, shard, charge, replaces, &mut room, &mut wait).await {
                        Ok(granted) => permit = granted,
                        Err(reason) => break Err(reason),
                    }
                    outcome = self.try_again(write, Some(&mut room));
                }
            }
        };
        drop(room);
        if write.entry.is_some() {
            self.abandon(write, result, &mut wait).await;
        }
        drop(write.claim.take());
        drop((permit, wait));
        if !matches!(write.source, Source::Flight(_)) {
            self.check_in(write.check_in, manner).await;
        }
        result.map_err(Rejected::new)
    }

    pub(super) async fn check_in(&self, check_in: CheckIn, manner: Manner) {
        let core = self.budget.core();
        if let Some(delay) = check_in.is_due().then(|| core.check_in(check_in.ticks, &*self.store)).flatten() {
            // Boxed, so that callers' futures stay small.
            Box::pin(core.wait_out(delay, manner)).await;
        }
    }

    #[inline(never)]
    fn try_again<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        room: Option<&mut Reservation<'_>>,
    ) -> Result<Written, Obstacle> {
        self.lock_and_try(write, room)
    }

    /// One try. `room` is present once the budget has admitted the write.
    #[inline(always)]
    fn lock_and_try<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        room: Option<&mut Reservation<'_>>,
    ) -> Result<Written, Obstacle> {
        // Read before the lock, where the compiler still knows them.
        let (hash, source, mut terms) = (write.entry().hash(), write.source, write.terms);
        let mut shard = self.store.lock_home(hash);
        if !source.is_claimant() && shard.is_claimed(hash) {
            // The `compute` is a write during the flight, which calls that off.
            return if matches!(source, Source::Flight(_)) { Ok(Written::Skipped) } else { Err(Obstacle::Claim) };
        }
        if self.is_called_off(source, hash, &shard) {
            return Ok(Written::Skipped);
        }
        if let Source::Flight(flight) = source {
            // A deadline that was set meanwhile is a later write, and a refresh makes no entry last for ever.
            terms.keeps_ttl |=
                flight.purpose == Purpose::Refresh && (flight.is_retimed() || write.deadline >= IDLE_ONLY);
            terms.requires_presence = if flight.is_retimed() { Some(true) } else { terms.requires_presence };
        }
        // In two arms, so that each is compiled for its own case.
        match shard.find(hash, write.entry().borrow().key()) {
            Some(old) => self.try_locked(&mut shard, Some(old), write, source, terms, room),
            None => self.try_locked(&mut shard, None, write, source, terms, room),
        }
    }

    #[inline(always)]
    fn is_called_off(&self, source: Source<'_, K, V>, hash: KeyHash, shard: &LockedShard<'_, K, V>) -> bool {
        match source {
            Source::Insert => false,
            Source::Flight(flight) => !self.flights.may_store(flight),
            Source::Compute => shard.was_cleared_under_claim(hash),
        }
    }

    /// One try, in place of `old`. It is long, and copies of it would slow a debug build.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn try_locked<'a>(
        &'a self,
        shard: &mut LockedShard<'a, K, V>,
        old: Option<Found>,
        write: &mut PendingWrite<'a, K, V>,
        source: Source<'a, K, V>,
        terms: Terms,
        room: Option<&mut Reservation<'_>>,
    ) -> Result<Written, Obstacle> {
        let (hash, live) = (write.entry().hash(), old.filter(|old| old.is_live));
        if terms.requires_presence.is_some_and(|required| required != live.is_some()) {
            live.inspect(|&old| shard.touch(old, Touch::Read));
            return Ok(Written::Skipped);
        }
        self.overtake_flights(source, write.entry());
        let deadline = match live {
            Some(old) if terms.keeps_ttl => {
                old.own_idle_time.inspect(|&idle_time| self.keep_idle_time(write, idle_time));
                write.entry().borrow().fit_deadline(old.deadline)
            }
            _ => write.deadline,
        };
        if deadline == DEAD {
            self.store.tell_removal(hash);
            old.inspect(|&old| shard.remove(old, RemovalCause::Expired));
            return Ok(Written::Expired);
        }
        let charge = write.entry().charge();
        let clearance = match room {
            _ if terms.overdraft || self.store.ignores_limit() => Clearance::Overdraft,
            Some(room) => Clearance::Admitted(room),
            None => Clearance::FirstTry,
        };
        if let Err(need) = shard.reserve(hash, charge, old, clearance) {
            let replaces = old.map(Replaced::from);
            if source.is_claimant() && write.claim.is_none() {
                write.claim = Some(shard.claim(hash, replaces));
                // The old entry may expire before the next try, so fix what depends on it.
                (write.terms.requires_presence, write.deadline) = (None, deadline);
            }
            return Err(Obstacle::Shortage { need, replaces });
        }
        write.check_in.ticks = shard.store(write.entry.take().expect("the entry is not stored yet"), deadline, old);
        write.check_in.ends_stride = count_written(charge);
        Ok(if live.is_some() { Written::Replaced } else { Written::Inserted })
    }

    /// The caller holds the shard's lock.
    #[inline(always)]
    fn overtake_flights(&self, source: Source<'_, K, V>, entry: &NewEntry<K, V>) {
        match source {
            Source::Flight(flight) if flight.purpose == Purpose::Compute => self.flights.invalidate_load(flight),
            Source::Flight(_) => {}
            Source::Insert | Source::Compute => self.flights.invalidate(entry.hash(), entry.borrow().key()),
        }
    }

    /// Makes the entry again with an idle time, unless it has its own.
    #[cold]
    fn keep_idle_time(&self, write: &mut PendingWrite<'_, K, V>, idle_time: u64) {
        if let Some(entry) = write.entry.take_if(|entry| entry.borrow().own_idle_time().is_none()) {
            let (hash, (key, value, weight)) = (entry.hash(), entry.into_parts());
            write.entry = Some(self.timed_entry(hash, key, value, Some(weight), Some(idle_time)));
            write.set_deadline(write.deadline);
        }
    }

    /// Deals with an entry that was not stored. The caller holds no lock.
    async fn abandon<'a>(
        &'a self,
        write: &mut PendingWrite<'a, K, V>,
        result: Result<Written, RejectReason>,
        wait: &mut Wait<'_>,
    ) {
        if let Err(reason) = result {
            self.counters.rejected.count(reason);
            self.store.tell_write(write.entry().hash(), write.entry().borrow(), write.deadline);
            while !self.forget_stale(write) && wait.pause_for_claim().await {}
        }
        let (store, entry) = (&*self.store, write.entry.take().expect("the entry is not stored"));
        // A claimed write has no condition left, so only a `clear` can have called it off.
        if let Some(claim) = write.claim.take().filter(|_| result == Ok(Written::Skipped)) {
            return claim.yield_to_clear(entry);
        }
        // A big value goes to a worker like any other, unless the backlog has no place for it.
        let wait = Some(wait).filter(|_| result != Err(RejectReason::Backlog) && caller::may_wait());
        if store.is_for_worker(&entry)
            && let Some(_permit) = self.budget.core().await_permit(store, entry.charge(), wait).await
        {
            store.hand_to_worker(entry);
        }
    }

    /// After a refused overwrite: a cache serves nothing stale, and a store loses nothing. Returns false
    /// if it must be tried again, because of a claim.
    fn forget_stale<'a>(&'a self, write: &PendingWrite<'a, K, V>) -> bool {
        let is_refresh = matches!(write.source, Source::Flight(flight) if flight.purpose == Purpose::Refresh);
        if is_refresh || write.terms.requires_presence == Some(false) {
            return true;
        }
        let hash = write.entry().hash();
        let mut shard = self.store.lock_home(hash);
        if !write.source.is_claimant() && shard.is_claimed(hash) {
            return false;
        }
        if !self.is_called_off(write.source, hash, &shard)
            && let Some(old) = shard.find(hash, write.entry().borrow().key())
            && shard.may_evict(old)
        {
            self.overtake_flights(write.source, write.entry());
            shard.remove(old, RemovalCause::Removed);
        }
        true
    }
}

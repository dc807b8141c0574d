//! Storing an entry, for inserts, `compute` and loads. Only an insert that overwrites like with
//! like takes a short cut.

use super::options::Expiry;
use super::{Inner, InsertOptions, Written};
use crate::budget::{Admission, RejectReason, Rejected, Request};
use crate::clock::{NEVER, Nanos, after};
use crate::lazyfree::{Route, caller};
use crate::policy::Touch;
use crate::shard::{Found, LockedShard, Member};
use crate::table::{KeyHash, NewEntry, RemovalCause, Weight};
use std::hash::{BuildHasher, Hash};

/// What users' code and the options say of a pair.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    options: InsertOptions,
    weight: Option<Weight>,
    deadline: Nanos,
    has_lapsed: bool,
}

/// An entry on its way in.
pub(super) struct Put<'a, K, V> {
    /// `None` once it is stored.
    entry: Option<NewEntry<K, V>>,
    options: InsertOptions,
    /// The deadline, unless an old one is kept.
    deadline: Nanos,
    has_lapsed: bool,
    /// A load overtakes no other.
    pub(super) is_a_load: bool,
    admission: Admission<'a>,
    ticks: u64,
    is_first_in_shard: bool,
}

/// The outcome of one attempt under the lock.
pub(super) enum Attempt {
    Done(Written),
    /// Unlock, [`prepare`](Inner::prepare), and try again.
    Blocked(Request),
}

impl<K, V> Put<'_, K, V> {
    #[inline]
    fn entry(&self) -> &NewEntry<K, V> {
        self.entry.as_ref().expect("the entry is not stored yet")
    }

    /// Fixes what depends on the old entry, which may expire before a claimed write is stored.
    pub(super) fn commit_to(&mut self, live: Option<Found>) {
        self.options.requires_presence = None;
        if let Some(old) = live.filter(|_| self.options.expiry == Expiry::Kept) {
            (self.deadline, self.has_lapsed) = (old.deadline, false);
        }
    }

    #[inline]
    pub(super) fn key(&self) -> &K {
        self.entry().borrow().key()
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Inner<K, V, S> {
    #[inline(always)]
    pub(super) fn put(&self, key: K, value: V, options: InsertOptions) -> Result<Written, Rejected> {
        let hash = self.hash(&key);
        self.store.prefetch(hash);
        let terms = self.terms(&key, &value, options);
        // Declared before the writer, so that a panic drops the value after the unlock.
        let entry = self.store.new_entry(hash, key, value, terms.weight);
        let mut put;
        let mut writer = self.store.write(hash);
        writer.anticipate_eviction();
        let old = writer.find(hash, entry.borrow().key());
        if let Some(old) = old
            && options.requires_presence != Some(false)
            && options.expiry != Expiry::Kept
            && !terms.has_lapsed
            && writer.are_alike(old, &entry, terms.deadline)
            && self.store.budget.ledger.lets_through(old.charge)
        {
            self.flights.invalidate(hash, entry.borrow().key());
            writer.exchange(old, entry, terms.deadline);
            return Ok(Written::Replaced);
        }
        put = self.start(entry, terms);
        let attempt = self.attempt(&mut writer, &mut put, old);
        drop(writer);
        let result = match attempt {
            Attempt::Done(written) => Ok(written),
            Attempt::Blocked(request) => self.persevere(&mut put, request, |_| Some(self.store.write(hash))),
        };
        self.finish(put, result)
    }

    /// Runs users' weigher and `expire_after`.
    #[inline(always)]
    pub(super) fn terms(&self, key: &K, value: &V, options: InsertOptions) -> Terms {
        let clock = &self.store.budget.clock;
        let expiry = match options.expiry {
            Expiry::Inherited | Expiry::Kept => {
                let chosen = self.expire_after.as_ref().and_then(|ttl| ttl(key, value));
                chosen.or(self.time_to_live).map_or(Expiry::Never, Expiry::After)
            }
            given => given,
        };
        let (deadline, has_lapsed) = match expiry {
            Expiry::After(ttl) => (after(clock.nanos(), ttl), ttl.is_zero()),
            Expiry::At(time) => {
                let deadline = clock.wall_to_nanos(time);
                // A replica stores it still: its primary may extend the deadline before deleting it.
                (deadline, clock.has_reached(deadline) && !self.store.is_replica())
            }
            _ => (NEVER, false),
        };
        let weight = self.weigher.weigh(key, value);
        if weight.is_some_and(|weight| weight.is_big) {
            self.store.budget.worker.start();
        }
        Terms { options, weight, deadline, has_lapsed }
    }

    /// Allocates the entry.
    #[inline]
    pub(super) fn begin(&self, hash: KeyHash, key: K, value: V, terms: Terms) -> Put<'_, K, V> {
        self.start(self.store.new_entry(hash, key, value, terms.weight), terms)
    }

    #[inline(always)]
    fn start(&self, entry: NewEntry<K, V>, Terms { options, deadline, has_lapsed, .. }: Terms) -> Put<'_, K, V> {
        Put {
            entry: Some(entry),
            options,
            deadline,
            has_lapsed,
            is_a_load: false,
            admission: Admission::new(self.budget.core()),
            ticks: 0,
            is_first_in_shard: false,
        }
    }

    /// Tries until the entry is stored or refused. `lock` gives `None` to call the write off.
    pub(super) fn drive<'a>(
        &'a self,
        put: &mut Put<'a, K, V>,
        mut lock: impl FnMut(&K) -> Option<LockedShard<'a, K, V>>,
    ) -> Result<Written, RejectReason> {
        loop {
            let Some(mut writer) = lock(put.key()) else { return Ok(Written::Skipped) };
            writer.anticipate_eviction();
            let old = writer.find(put.entry().hash(), put.key());
            let request = match self.attempt(&mut writer, put, old) {
                Attempt::Done(written) => return Ok(written),
                Attempt::Blocked(request) => request,
            };
            drop(writer);
            self.prepare(put, &request, &mut lock)?;
        }
    }

    /// As [`drive`](Self::drive), after a first attempt that was blocked.
    #[cold]
    fn persevere<'a>(
        &'a self,
        put: &mut Put<'a, K, V>,
        request: Request,
        mut lock: impl FnMut(&K) -> Option<LockedShard<'a, K, V>>,
    ) -> Result<Written, RejectReason> {
        self.prepare(put, &request, &mut lock)?;
        self.drive(put, lock)
    }

    /// Makes room with no lock held, or settles a refusal.
    fn prepare<'a>(
        &'a self,
        put: &mut Put<'a, K, V>,
        request: &Request,
        lock: impl FnOnce(&K) -> Option<LockedShard<'a, K, V>>,
    ) -> Result<(), RejectReason> {
        put.admission.prepare(&*self.store, request).inspect_err(|_| {
            put.admission.room.release();
            if put.options.requires_presence != Some(false)
                && let Some(writer) = lock(put.key())
            {
                self.forget_stale(writer, put);
            }
        })
    }

    #[inline(always)]
    pub(super) fn attempt(
        &self,
        writer: &mut LockedShard<'_, K, V>,
        put: &mut Put<'_, K, V>,
        old: Option<Found>,
    ) -> Attempt {
        let (hash, live) = (put.entry().hash(), old.filter(|old| old.is_live));
        if put.options.requires_presence.is_some_and(|required| required != live.is_some()) {
            if let Some(old) = live {
                writer.touch(old.position, Touch::Read);
            }
            return Attempt::Done(Written::Skipped);
        }
        if !put.is_a_load {
            self.flights.invalidate(hash, put.key());
        }
        let kept = live.filter(|_| put.options.expiry == Expiry::Kept);
        if put.has_lapsed && kept.is_none() {
            if let Some(old) = old {
                writer.discard(old.position, RemovalCause::Expired);
            }
            return Attempt::Done(Written::Expired);
        }

        let growth = if old.is_none() { writer.table.plan(hash) } else { None };
        let request = Request {
            shard: self.store.index_of(hash),
            charge: put.entry().borrow().charge(),
            growth: growth.map_or(0, |growth| growth.bytes),
            replaces: old,
        };
        if put.options.overdraft || self.store.ignores_limit() {
            put.admission.overdraw(&request);
        } else if !put.admission.try_locked(writer, &request) {
            return Attempt::Blocked(request);
        }
        put.is_first_in_shard = writer.table.bytes() == 0;
        let entry = put.entry.take().expect("the entry is not stored yet");
        put.ticks =
            writer.put(entry, kept.map_or(put.deadline, |old| old.deadline), old, growth, &mut put.admission.room);
        put.admission.room.release();
        Attempt::Done(if live.is_some() { Written::Replaced } else { Written::Inserted })
    }

    /// After a refused overwrite: a cache serves nothing stale, and a store loses nothing.
    #[cold]
    fn forget_stale(&self, mut writer: LockedShard<'_, K, V>, put: &Put<'_, K, V>) {
        let scope = self.store.budget.settings.scope();
        if let Some(old) = writer.find(put.entry().hash(), put.key()).filter(|old| scope.covers(old.is_volatile())) {
            writer.discard(old.position, RemovalCause::Removed);
        }
    }

    /// For a claimed write that a `clear` overtook. It counts as stored and then cleared.
    #[cold]
    pub(super) fn retire_cleared(&self, put: &mut Put<'_, K, V>) {
        let entry = put.entry.take().expect("the entry is not stored yet");
        let route = self.store.route(RemovalCause::Cleared, entry.borrow().is_big(), 1);
        self.store.lock(self.store.index_of(entry.hash())).table.retire_unlinked(entry, RemovalCause::Cleared, route);
        self.budget.core().wake();
    }

    /// What is left to do with no lock held.
    #[inline(always)]
    pub(super) fn finish(
        &self,
        put: Put<'_, K, V>,
        result: Result<Written, RejectReason>,
    ) -> Result<Written, Rejected> {
        let Put { entry, admission, ticks, is_first_in_shard, .. } = put;
        drop(admission);
        let core = self.budget.core();
        if is_first_in_shard {
            core.wake_if_asleep();
        }
        if ticks != 0 {
            core.after_ticks(ticks, &*self.store);
        }
        if let Some(entry) = entry {
            self.drop_unstored(entry, result != Err(RejectReason::Backlog));
        }
        result.map_err(|reason| self.counters.rejected.count(reason))
    }

    /// A big value goes to the worker like any other, unless the backlog has no place for it.
    #[cold]
    fn drop_unstored(&self, entry: NewEntry<K, V>, may_wait: bool) {
        let (charge, is_big) = (entry.borrow().charge(), entry.borrow().is_big());
        if matches!(self.store.route(RemovalCause::Replaced, is_big, 1), Route::Lazy(_) | Route::Unweighed)
            && let Some(_place) = self.budget.core().await_place(&*self.store, charge, may_wait && caller::may_wait())
        {
            self.store.reclaimer.discard(entry.into(), charge);
            self.budget.core().wake_if_asleep();
        }
    }
}

//! Removing by a predicate, from the entries and from what flights are about to store.
//!
//! A flight may have read its source before the change that the caller is invalidating, or have read an entry that is
//! about to go. Its value cannot be judged until it exists, so a borrowed predicate must wait for it, and an owned
//! one is left with it.

use super::flight::{Flight, Veto};
use super::{Cache, Inner};
use crate::lazyfree::caller;
use crate::shard::{EntryRef, LockedShard, Stored};
use crate::sync::Backoff;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

/// How long `retain` waits for flights, in all.
const LONGEST_WAIT: Duration = Duration::from_millis(if cfg!(plimsoll_loom) { 1 } else { 1000 });

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// Removes the entries for which `keep` says no. It runs under no lock, and may miss entries
    /// that are written meanwhile, or see them twice.
    ///
    /// Then it waits for the loads and `compute_async`s that are in flight, so that `keep` sees their values too. One that
    /// takes over a second more, or that was last polled on this thread, stores nothing. On an executor, with slow
    /// loaders, or under a lock that they need, use [`remove_where`](Self::remove_where).
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let (inner, mut backoff) = (&*self.inner, Backoff::default());
        let mut flights = inner.current_flights();
        flights.extend(inner.sift(&mut keep));
        flights.sort_unstable_by_key(|flight| flight.id);
        flights.dedup_by_key(|flight| flight.id);
        flights.retain(|flight| !flight.is_parked());
        while !flights.is_empty() {
            let may_wait = caller::may_wait() && !backoff.has_lasted(LONGEST_WAIT);
            flights.retain(|flight| {
                let is_awaited = may_wait && inner.flights.is_current(flight) && !flight.last_ran_on_this_thread();
                if !is_awaited {
                    inner.end_and_judge(flight, &mut keep);
                }
                is_awaited
            });
            if !flights.is_empty() {
                backoff.pause();
            }
        }
    }

    /// Removes the entries for which `matches` says yes, as [`retain`](Self::retain) would, but does not wait. Each load or
    /// `compute_async` in flight puts its own value to `matches`, and stores it unless it matches.
    ///
    /// ```
    /// let pages = plimsoll::Cache::<String, u32>::with_max_entries(100);
    /// pages.insert("/users/1".into(), 1)?;
    /// pages.insert("/about".into(), 2)?;
    /// let prefix = String::from("/users/");
    /// pages.remove_where(move |path, _| path.starts_with(&prefix));
    /// assert_eq!(pages.len(), 1);
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    pub fn remove_where(&self, matches: impl Fn(&K, &V) -> bool + Send + Sync + 'static) {
        let (inner, veto): (_, Veto<K, V>) = (&*self.inner, Arc::new(matches));
        let mut keep = |key: &K, value: &V| !veto(key, value);
        let mut leave_veto = |flights: Vec<Arc<Flight<K, V>>>| {
            for flight in flights.iter().filter(|flight| !flight.add_veto(&veto)) {
                inner.end_and_judge(flight, &mut keep);
            }
        };
        leave_veto(inner.current_flights());
        leave_veto(inner.sift(&mut |key, value| !veto(key, value)));
    }
}

impl<K: Hash + Eq + Stored, V: Stored, S: BuildHasher> Inner<K, V, S> {
    /// A flight that is not among them has either stored its value, or sees all that the caller has done.
    fn current_flights(&self) -> Vec<Arc<Flight<K, V>>> {
        (0..self.store.shard_count()).for_each(|shard| drop(self.store.lock(shard)));
        self.flights.current()
    }

    /// Removes what `keep` refuses, and returns the flights that are current afterwards.
    fn sift(&self, keep: &mut impl FnMut(&K, &V) -> bool) -> Vec<Arc<Flight<K, V>>> {
        let store = &*self.store;
        // Entries are told apart by address, and one that had moved would be taken for a newer value.
        let still = store.hold_still();
        let (mut judged, mut refused) = (0_u64, 0_u64);
        let keep = &mut |key: &K, value: &V| {
            let is_kept = keep(key, value);
            (judged, refused) = (judged + 1, refused + u64::from(!is_kept));
            is_kept
        };
        for shard in 0..store.shard_count() {
            // A flight that has landed stored its value under the lock, and a move is made under it.
            drop(store.lock(shard));
            let mut next = Some(0);
            while let Some(start) = next {
                let page = store.page(shard, start, usize::MAX);
                next = page.next;
                let locked = self.remove_refused(shard, page.entries(), keep);
                // In this order, or the unlock would have to spare these entries for us.
                drop(page);
                drop(locked);
            }
        }
        drop(still);
        store.tell_sift(refused as f32 / judged.max(1) as f32);
        let flights = self.current_flights();
        // `keep` has not seen a value that was evicted after a `compute_async` had read it.
        for compute in flights.iter().filter(|flight| flight.has_old_value()) {
            let shard = store.lock_home(compute.hash);
            if shard.peek(compute.hash, &compute.key).is_none() {
                compute.make_stale();
            }
        }
        flights
    }

    /// Keeps a flight from storing a value from now on, and judges any that it has stored.
    fn end_and_judge(&self, flight: &Flight<K, V>, keep: &mut impl FnMut(&K, &V) -> bool) {
        let (store, _still) = (&*self.store, self.store.hold_still());
        flight.make_stale();
        drop(store.lock_home(flight.hash));
        if let Some(hit) = store.find(flight.hash, &flight.key) {
            let locked = self.remove_refused(store.index_of(flight.hash), std::iter::once(hit.entry()), keep);
            drop(hit);
            drop(locked);
        }
    }

    /// Gives the shard's lock, if it had to take it.
    fn remove_refused<'e>(
        &self,
        shard: usize,
        entries: impl Iterator<Item = EntryRef<'e, K, V>>,
        keep: &mut impl FnMut(&K, &V) -> bool,
    ) -> Option<LockedShard<'_, K, V>> {
        let goes = |entry: &EntryRef<'_, K, V>| self.store.is_live(*entry) && !keep(entry.key(), entry.value());
        let mut refused: Vec<_> =
            caller::reading(|| entries.filter(goes).map(|entry| (entry, self.hash(entry.key()))).collect());
        let mut backoff = Backoff::default();
        while !refused.is_empty() {
            let mut locked = self.store.lock(shard);
            refused.retain(|&(entry, hash)| {
                // A flight may be working from this value, or still be offering it to waiters.
                self.flights.invalidate(hash, entry.key());
                self.store.tell_removal(hash);
                !locked.remove_seen(entry)
            });
            if refused.is_empty() {
                return Some(locked);
            }
            drop(locked);
            backoff.pause();
        }
        None
    }
}

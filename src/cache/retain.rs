//! Removing by a predicate, from the entries and from what loads in flight are about to store.
//!
//! Such a load may have read its source before the change that the caller is invalidating. Its value cannot be
//! judged until it exists, so a borrowed predicate must wait for it, and an owned one is left with it.

use super::flight::{Flight, Purpose, Veto};
use super::{Cache, Inner};
use crate::lazyfree::caller;
use crate::shard::{EntryRef, Stored};
use crate::sync::Backoff;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

/// How long `retain` waits for loads, in all.
const PATIENCE: Duration = Duration::from_millis(if cfg!(plimsoll_loom) { 2 } else { 1000 });

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// Removes the entries for which `keep` says no. It runs under no lock, and may miss entries
    /// that are written meanwhile.
    ///
    /// First it waits for the loads that are in flight, so that `keep` sees their values too. One that takes over a
    /// second more, or that was last polled on this thread, is not stored. On an executor, or with slow loaders, use
    /// [`remove_where`](Self::remove_where).
    pub fn retain(&self, keep: impl FnMut(&K, &V) -> bool) {
        let (flights, mut backoff) = (&self.inner.flights, Backoff::default());
        self.inner.remove_unless(keep, |load| {
            let may_land = || flights.is_current(load) && !load.last_ran_on_this_thread() && caller::may_wait();
            if !load.is_parked() {
                while may_land() && backoff.pause_within(PATIENCE) {}
                load.make_stale();
            }
        });
    }

    /// Removes the entries for which `matches` says yes, as [`retain`](Self::retain) would, but waits for no load.
    /// Each load in flight puts its own value to `matches`, and stores it unless it matches.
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
        let veto: Veto<K, V> = Arc::new(matches);
        self.inner.remove_unless(|key, value| !veto(key, value), |load| load.add_veto(&veto));
    }
}

impl<K: Hash + Eq + Stored, V: Stored, S: BuildHasher> Inner<K, V, S> {
    /// First `deal_with` is given each load in flight.
    fn remove_unless(&self, mut keep: impl FnMut(&K, &V) -> bool, mut deal_with: impl FnMut(&Flight<K, V>)) {
        let (store, shards) = (&*self.store, 0..self.store.shard_count());
        // A flight that begins after we have had its lock sees all that our caller has done.
        shards.clone().for_each(|shard| drop(store.lock(shard)));
        let (computes, loads): (Vec<_>, Vec<_>) =
            self.flights.current().into_iter().partition(|flight| flight.purpose == Purpose::Compute);
        loads.into_iter().for_each(|load| deal_with(&load));

        // Entries are told apart by address, and one that had moved would be taken for a newer value.
        let _still = store.hold_still();
        shards.for_each(|shard| self.sift(shard, &mut keep));

        // `keep` has not seen a value that was evicted after a `compute_async` had read it.
        for compute in computes.iter().filter(|compute| compute.has_old_value()) {
            let mut shard = store.lock_home(compute.hash);
            if shard.find(compute.hash, &compute.key).is_none() {
                compute.make_stale();
            }
        }
    }

    fn sift(&self, shard: usize, keep: &mut impl FnMut(&K, &V) -> bool) {
        let store = &*self.store;
        // A load that passed its check before it was dealt with has stored its value once we have had the lock.
        drop(store.lock(shard));
        let mut next = Some(0);
        while let Some(start) = next {
            let page = store.page(shard, start, usize::MAX);
            next = page.next;
            let goes = |entry: &EntryRef<'_, K, V>| store.is_live(*entry) && !keep(entry.key(), entry.value());
            let mut entries: Vec<_> =
                caller::reading(|| page.entries().filter(goes).map(|entry| (entry, self.hash(entry.key()))).collect());
            if entries.is_empty() {
                continue;
            }
            let mut backoff = Backoff::default();
            let locked = loop {
                let mut locked = store.lock(shard);
                entries.retain(|&(entry, hash)| {
                    // Its flight may be working from this value, or still be offering it to waiters.
                    self.flights.invalidate(hash, entry.key());
                    !locked.remove_seen(entry)
                });
                if entries.is_empty() {
                    break locked;
                }
                drop(locked);
                backoff.pause();
            };
            // In this order, or the unlock would have to spare these entries for us.
            drop(page);
            drop(locked);
        }
    }
}

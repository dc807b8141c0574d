//! Reloading a value before it expires, while other callers go on getting the old one.

use super::flight::{Flight, Landing, Purpose};
use super::flights::Role;
use super::leader::Leader;
use super::{Cache, DefaultHashBuilder, Inner, InsertOptions, ToKey};
use crate::budget::Manner;
use crate::shard::{KeyHash, Stored};
use crate::sync::block_on;
use equivalent::Equivalent;
use std::fmt;
use std::future::ready;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

/// The job of reloading one key, from [`Cache::get_with_refresh`]. Run it on any thread or executor.
///
/// Nobody else refreshes the key while it exists. If it is dropped, a later caller is given the job.
#[must_use = "nothing is reloaded unless it is run"]
pub struct Refresh<K: Send + Sync + 'static, V: Send + Sync + 'static, S = DefaultHashBuilder> {
    cache: Cache<K, V, S>,
    /// `None` once it has been run.
    job: Option<(Arc<Flight<K, V>>, K)>,
    options: InsertOptions,
}

impl<K, V, S> Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// As [`get`](Self::get), and for one caller also the job of reloading a value that is older than
    /// [`refresh_after`](crate::CacheBuilder::refresh_after). Hand that to another thread or task, and nobody waits.
    ///
    /// A miss is not counted, since the load that follows it counts one.
    ///
    /// ```
    /// use plimsoll::Cache;
    /// use std::time::Duration;
    ///
    /// fn fetch() -> std::io::Result<u64> {
    ///     Ok(7)
    /// }
    ///
    /// fn rate(rates: &Cache<String, u64>) -> std::io::Result<u64> {
    ///     let Some((rate, refresh)) = rates.get_with_refresh("EUR") else {
    ///         return Ok(rates.load("EUR", fetch)?.into_value());
    ///     };
    ///     if let Some(refresh) = refresh {
    ///         std::thread::spawn(|| refresh.run(fetch));
    ///     }
    ///     Ok(rate)
    /// }
    ///
    /// assert_eq!(rate(&Cache::builder().refresh_after(Duration::from_secs(60)).build()?)?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[allow(clippy::type_complexity)]
    pub fn get_with_refresh<Q>(&self, key: &Q) -> Option<(V, Option<Refresh<K, V, S>>)>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
    {
        let (inner, hash) = (&*self.inner, self.inner.hash(key));
        let (value, is_due) =
            inner.store.read_if_present(hash, key, |entry| (entry.value().clone(), inner.is_refresh_due(entry)))?;
        let refresh = is_due.then(|| key.to_key()).and_then(|owned| {
            let (flight, options) = inner.begin_refresh(hash, key)?;
            Some(Refresh { cache: self.clone(), job: Some((flight, owned)), options })
        });
        Some((value, refresh))
    }
}

impl<K, V, S> Refresh<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Runs `loader` and stores its value, as a [`load`](Cache::load) would. If a write or a load has already
    /// overtaken the refresh, it does nothing.
    ///
    /// # Errors
    /// The loader's. The old value stays, and the next refresh comes after a back-off.
    pub fn run<E>(self, loader: impl FnOnce() -> Result<V, E>) -> Result<(), E> {
        block_on(self.reload(|| ready(loader()), Manner::Block))
    }

    /// [`run`](Self::run) for any executor. Dropping the future cancels it safely.
    ///
    /// # Errors
    /// As for `run`.
    pub async fn run_async<E, F: Future<Output = Result<V, E>>>(self, loader: impl FnOnce() -> F) -> Result<(), E> {
        self.reload(loader, Manner::Suspend).await
    }

    async fn reload<E, F>(mut self, loader: impl FnOnce() -> F, manner: Manner) -> Result<(), E>
    where
        F: Future<Output = Result<V, E>>,
    {
        let (inner, (flight, key)) = (&*self.cache.inner, self.job.take().expect("it is run once"));
        let mut leader = Leader::new(inner, flight);
        if inner.flights.is_current(&leader.flight) {
            leader.load(|| key, self.options, loader, |_| Landing::Abandoned, manner).await?;
        }
        Ok(())
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Drop for Refresh<K, V, S> {
    fn drop(&mut self) {
        if let Some((flight, _)) = &self.job {
            self.cache.inner.flights.land(flight, || Landing::Abandoned);
        }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> fmt::Debug for Refresh<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refresh").finish_non_exhaustive()
    }
}

impl<K: Eq + Stored, V: Stored, S> Inner<K, V, S> {
    /// Gives a refresh that is due to this caller, with the options to store its value by, unless the key has a flight.
    ///
    /// The entry is put off as if it had failed already. That keeps other callers from the lock, and leaves nothing to
    /// undo however the flight ends.
    pub(super) fn begin_refresh<Q>(&self, hash: KeyHash, key: &Q) -> Option<(Arc<Flight<K, V>>, InsertOptions)>
    where
        Q: Equivalent<K> + ToKey<K> + ?Sized,
    {
        // Declared before the lock, so that they are dropped after it.
        let (owned, role) = (key.to_key(), &mut None);
        let mut shard = self.store.try_lock_home(hash)?;
        let found = shard.peek(hash, key).filter(|&found| found.is_live && self.is_refresh_due(shard.entry(found)))?;
        if self.awaits_listener(&mut shard, hash) {
            self.put_off_refresh(shard.entry(found), false);
            return None;
        }
        let role = role.insert(self.flights.board(hash, owned, Purpose::Refresh, |_| true));
        self.put_off_refresh(shard.entry(found), matches!(role, Role::Leader(_)));
        let Role::Leader(flight) = role else { return None };
        let (idle_time, requires_presence) = (found.own_idle_time, self.needs_old_entry(true));
        let options = InsertOptions { idle_time, requires_presence, ..InsertOptions::default() };
        Some((flight.clone(), options))
    }

    /// Counts a refresh as failed, and its back-off from now.
    pub(super) fn back_off(&self, flight: &Flight<K, V>) {
        self.counters.refresh_failures.add(1);
        // A second panic, in the key's `Eq`, would abort.
        if !std::thread::panicking()
            && let Some(shard) = self.store.try_lock_home(flight.hash)
            && self.flights.is_current(flight)
            && let Some(found) = shard.peek(flight.hash, &flight.key)
        {
            self.put_off_refresh(shard.entry(found), false);
        }
    }
}

//! Reading through the cache: on a miss one caller loads, and the others wait for it.

use super::flight::{Flight, Landing, Purpose, SharedError};
use super::flights::Role;
use super::leader::Leader;
use super::{Cache, Inner, InsertOptions, ToKey};
use crate::budget::{Manner, Rejected};
use crate::shard::KeyHash;
use crate::sync::block_on;
use equivalent::Equivalent;
use std::convert::Infallible;
use std::future::ready;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

/// A value from [`Cache::load`], and how it was come by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loaded<V> {
    value: V,
    was_hit: bool,
    rejected: Option<Rejected>,
}

impl<V> Loaded<V> {
    #[inline]
    fn hit(value: V) -> Self {
        Self { value, was_hit: true, rejected: None }
    }

    pub(super) fn fresh(value: V, rejected: Option<Rejected>) -> Self {
        Self { value, was_hit: false, rejected }
    }

    /// The value.
    pub fn into_value(self) -> V {
        self.value
    }

    /// Whether it was in the cache. It was not if it came from a loader that this call ran or waited for.
    pub fn was_hit(&self) -> bool {
        self.was_hit
    }

    /// Why the cache refused to store it, if it did.
    pub fn rejected(&self) -> Option<Rejected> {
        self.rejected
    }
}

/// Why a call may have to load.
struct Need<V> {
    hash: KeyHash,
    /// A value that is due for a refresh, unless the key has none.
    old: Option<V>,
}

/// What a caller that has missed finds under the lock.
enum Boarding<K, V> {
    HasValue,
    AwaitsListener,
    Boarded(Role<K, V>),
}

/// How one kind of call treats errors.
struct Errors<E> {
    /// What the waiters get of our loader's error.
    share: fn(&E) -> Option<SharedError>,
    /// Another caller's error as ours. With `None` we load for ourselves.
    adopt: fn(SharedError) -> Option<E>,
}

impl<E> Errors<E> {
    const PRIVATE: Self = Self { share: |_| None, adopt: |_| None };
}

impl<E: Send + Sync + 'static> Errors<Arc<E>> {
    const SHARED: Self = Self { share: |error| Some(error.clone()), adopt: |error| error.downcast().ok() };
}

impl<K, V, S> Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// The key's value, made by `make` if there is none. See [`load`](Self::load).
    #[inline]
    pub fn get_or_insert_with<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> V
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
    {
        let Ok(loaded) = self.load(key, || Ok::<V, Infallible>(make()));
        loaded.value
    }

    /// The key's value, from `loader` if there is none.
    ///
    /// One caller loads a key at a time, under no lock, and the others wait for its value. If it
    /// fails, panics or is cancelled, one of them runs its own loader. A write to the key, or a
    /// `clear`, during a load keeps its result from being stored, and later callers do not wait for it.
    ///
    /// One caller also reloads a value that is older than [`refresh_after`](crate::CacheBuilder::refresh_after). If that
    /// fails, it gets the old value as the others do.
    ///
    /// ```
    /// let sizes: plimsoll::Cache<String, u32> = plimsoll::Cache::builder().build()?;
    /// let first = sizes.load("42", || "42".parse())?;
    /// assert!(!first.was_hit());
    /// assert_eq!(sizes.load("42", || "never run".parse())?.into_value(), 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The error of this call's own loader. Errors are not cached.
    ///
    /// # Panics
    /// If a loader waits for its own key, directly or through a cycle of loads, which could never end. A wait
    /// is not followed through a channel, a join handle or a nested executor.
    #[inline]
    pub fn load<Q, E>(&self, key: &Q, loader: impl FnOnce() -> Result<V, E>) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
    {
        self.inner.load_blocking(key, loader, Errors::PRIVATE)
    }

    /// As [`load`](Self::load), but a failure is shared with the callers that wait for it, so a
    /// struggling source is asked once and not by each in turn.
    ///
    /// # Errors
    /// The error of the loader that this call ran or waited for.
    #[inline]
    pub fn load_shared<Q, E>(&self, key: &Q, loader: impl FnOnce() -> Result<V, E>) -> Result<Loaded<V>, Arc<E>>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
        E: Send + Sync + 'static,
    {
        self.inner.load_blocking(key, || loader().map_err(Arc::new), Errors::SHARED)
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for any executor.
    pub async fn get_or_insert_with_async<Q, F>(&self, key: &Q, make: impl FnOnce() -> F) -> V
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
        F: Future<Output = V>,
    {
        let Ok(loaded) = self.load_async(key, || async { Ok::<V, Infallible>(make().await) }).await;
        loaded.value
    }

    /// [`load`](Self::load) for any executor. Where that would wait for a loader or for frees, this
    /// awaits. Dropping the future cancels it safely.
    ///
    /// Blocking and async callers of one key wait for each other.
    ///
    /// # Errors
    /// The error of this call's own loader.
    ///
    /// # Panics
    /// As for `load`.
    pub async fn load_async<Q, E, F>(&self, key: &Q, loader: impl FnOnce() -> F) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
        F: Future<Output = Result<V, E>>,
    {
        match self.inner.look_up(key) {
            Ok(hit) => Ok(hit),
            Err(need) => self.inner.supply(need, key, loader, Errors::PRIVATE, Manner::Suspend).await,
        }
    }

    /// [`load_shared`](Self::load_shared) for any executor.
    ///
    /// # Errors
    /// The error of the loader that this call ran or waited for.
    pub async fn load_shared_async<Q, E, F>(&self, key: &Q, loader: impl FnOnce() -> F) -> Result<Loaded<V>, Arc<E>>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<V, E>>,
    {
        let loader = || async { loader().await.map_err(Arc::new) };
        match self.inner.look_up(key) {
            Ok(hit) => Ok(hit),
            Err(need) => self.inner.supply(need, key, loader, Errors::SHARED, Manner::Suspend).await,
        }
    }
}

impl<K, V, S> Inner<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    #[inline(always)]
    fn look_up<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Result<Loaded<V>, Need<V>> {
        let hash = self.hash(key);
        match self.store.read(hash, key, |entry| (entry.value().clone(), self.is_refresh_due(entry))) {
            Some((value, false)) => Ok(Loaded::hit(value)),
            found => Err(Need { hash, old: found.map(|(value, _)| value) }),
        }
    }

    #[inline]
    fn load_blocking<Q, E>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> Result<V, E>,
        errors: Errors<E>,
    ) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToKey<K> + ?Sized,
    {
        self.look_up(key).or_else(|need| block_on(self.supply(need, key, || ready(loader()), errors, Manner::Block)))
    }

    async fn supply<Q, E, F>(
        &self,
        Need { hash, old }: Need<V>,
        key: &Q,
        loader: impl FnOnce() -> F,
        errors: Errors<E>,
        manner: Manner,
    ) -> Result<Loaded<V>, E>
    where
        Q: Equivalent<K> + ToKey<K> + ?Sized,
        F: Future<Output = Result<V, E>>,
    {
        let peek = || self.store.peek(hash, key, |entry| entry.value().clone());
        let (mut has_waited, mut wait) = (false, None);
        let (flight, options) = match old.as_ref().and_then(|_| self.begin_refresh(hash, key)) {
            Some(refresh) => refresh,
            None => loop {
                if let Some(old) = old {
                    return Ok(Loaded::hit(old));
                }
                match self.board(hash, key) {
                    Boarding::HasValue => match peek() {
                        Some(value) => return Ok(Loaded { value, was_hit: !has_waited, rejected: None }),
                        None => continue,
                    },
                    Boarding::AwaitsListener => {
                        wait.get_or_insert_with(|| Box::new(self.budget.core().wait(manner, None))).pause().await;
                    }
                    Boarding::Boarded(Role::Leader(flight)) => break (flight, InsertOptions::default().if_absent()),
                    Boarding::Boarded(Role::Waiter(flight, _key)) => {
                        has_waited = true;
                        match flight.landing(manner).await {
                            Landing::Loaded(value, rejected) => return Ok(Loaded::fresh(V::clone(&value), rejected)),
                            Landing::Failed(error) => (errors.adopt)(error).map_or(Ok(()), Err)?,
                            Landing::Abandoned => {}
                        }
                    }
                }
            },
        };
        let mut leader = Leader::new(self, flight);
        drop(old);
        let landing_of = |error: &E| (errors.share)(error).map_or(Landing::Abandoned, Landing::Failed);
        let result = leader.load(|| key.to_key(), options, loader, landing_of, manner).await;
        // The old value is looked up again, since it may have expired meanwhile.
        result.or_else(|error| {
            (leader.flight.purpose == Purpose::Refresh).then(peek).flatten().map(Loaded::hit).ok_or(error)
        })
    }

    fn board<Q: Equivalent<K> + ToKey<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Boarding<K, V> {
        let owned = key.to_key();
        let mut shard = self.store.lock_home(hash);
        if shard.find(hash, key).is_some_and(|found| found.is_live) {
            return Boarding::HasValue;
        }
        if self.awaits_listener(&mut shard, hash) {
            return Boarding::AwaitsListener;
        }
        // A refresh may never be run, or may have begun before a removal that the listener must hear of first.
        let is_awaited = self.store.reclaimer().is_awaited();
        let joins = |flight: &Flight<K, V>| flight.purpose != Purpose::Refresh || !(is_awaited || flight.is_parked());
        Boarding::Boarded(self.flights.board(hash, owned, Purpose::Load, joins))
    }
}

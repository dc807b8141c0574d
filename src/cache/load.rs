//! Reading through the cache: on a miss one caller loads, and the others wait for it.

use super::flights::{Flight, Landing, Role, SharedError};
use super::pending::Source;
use super::{Cache, Inner, InsertOptions};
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

    /// The value.
    pub fn into_value(self) -> V {
        self.value
    }

    /// Whether it was in the cache. It was not if this call ran a loader or waited for one.
    pub fn was_hit(&self) -> bool {
        self.was_hit
    }

    /// Why the cache refused to store it, if it did.
    pub fn rejected(&self) -> Option<Rejected> {
        self.rejected
    }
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
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        let Ok(loaded) = self.load(key, || Ok::<V, Infallible>(make()));
        loaded.value
    }

    /// The key's value, from `loader` if there is none.
    ///
    /// One caller loads a key at a time, under no lock, and the others wait for its value. If it
    /// fails, panics or is cancelled, one of them runs its own loader. An `insert` or `remove` of
    /// the key, or a `retain` or `clear`, during a load keeps its result from being stored, and
    /// later callers do not wait for it.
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
    /// If a loader loads its own key, which could never end.
    #[inline]
    pub fn load<Q, E>(&self, key: &Q, loader: impl FnOnce() -> Result<V, E>) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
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
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
    {
        self.inner.load_blocking(key, || loader().map_err(Arc::new), Errors::SHARED)
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for any executor.
    pub async fn get_or_insert_with_async<Q, F>(&self, key: &Q, make: impl FnOnce() -> F) -> V
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = V>,
    {
        let Ok(loaded) = self.load_async(key, || async { Ok::<V, Infallible>(make().await) }).await;
        loaded.value
    }

    /// [`load`](Self::load) for any executor. Where that would wait for a loader or for frees, this
    /// awaits. Dropping the future cancels it safely.
    ///
    /// Blocking and async callers of one key wait for each other. A loader must not load its own key.
    ///
    /// # Errors
    /// The error of this call's own loader.
    pub async fn load_async<Q, E, F>(&self, key: &Q, loader: impl FnOnce() -> F) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V, E>>,
    {
        match self.inner.look_up(key) {
            Ok(hit) => Ok(hit),
            Err(hash) => self.inner.load_missing(hash, key, loader, Errors::PRIVATE, Manner::Suspend).await,
        }
    }

    /// [`load_shared`](Self::load_shared) for any executor.
    ///
    /// # Errors
    /// The error of the loader that this call ran or waited for.
    pub async fn load_shared_async<Q, E, F>(&self, key: &Q, loader: impl FnOnce() -> F) -> Result<Loaded<V>, Arc<E>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<V, E>>,
    {
        let loader = || async { loader().await.map_err(Arc::new) };
        match self.inner.look_up(key) {
            Ok(hit) => Ok(hit),
            Err(hash) => self.inner.load_missing(hash, key, loader, Errors::SHARED, Manner::Suspend).await,
        }
    }
}

impl<K, V, S> Inner<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// A hit, or the key's hash.
    #[inline(always)]
    fn look_up<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Result<Loaded<V>, KeyHash> {
        let hash = self.hash(key);
        self.store.read(hash, key, |entry| Loaded::hit(entry.value().clone())).ok_or(hash)
    }

    #[inline]
    fn load_blocking<Q, E>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> Result<V, E>,
        errors: Errors<E>,
    ) -> Result<Loaded<V>, E>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        self.look_up(key)
            .or_else(|hash| block_on(self.load_missing(hash, key, || ready(loader()), errors, Manner::Block)))
    }

    async fn load_missing<Q, E, F>(
        &self,
        hash: KeyHash,
        key: &Q,
        loader: impl FnOnce() -> F,
        errors: Errors<E>,
        manner: Manner,
    ) -> Result<Loaded<V>, E>
    where
        Q: Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V, E>>,
    {
        let (blocks, mut has_waited) = (manner == Manner::Block, false);
        loop {
            let flight = match self.board(hash, key, blocks) {
                Some(Role::Leader(flight)) => {
                    let mut leader = Leader { cache: self, hash, flight, is_registered: true, has_loaded: false };
                    self.counters.loads.add(1);
                    // In a statement of its own, so that no error is held across an await.
                    let value = loader().await.inspect_err(|error| {
                        leader.land(|| (errors.share)(error).map_or(Landing::Abandoned, Landing::Failed));
                    })?;
                    return Ok(leader.deliver(key.to_owned(), value, manner).await);
                }
                Some(Role::Waiter(flight, _key)) => flight,
                None => match self.store.peek(hash, key, |entry| entry.value().clone()) {
                    Some(value) => return Ok(Loaded { value, was_hit: !has_waited, rejected: None }),
                    None => continue,
                },
            };
            assert!(!(blocks && flight.is_led_by_this_thread()), "plimsoll: a loader must not load its own key");
            has_waited = true;
            match flight.landing().await {
                Landing::Loaded(value, rejected) => {
                    return Ok(Loaded { value: V::clone(&value), was_hit: false, rejected });
                }
                Landing::Failed(error) => (errors.adopt)(error).map_or(Ok(()), Err)?,
                Landing::Abandoned => {}
            }
        }
    }

    /// `None` if the key has a value after all.
    fn board<Q>(&self, hash: KeyHash, key: &Q, blocks: bool) -> Option<Role<K, V>>
    where
        Q: Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        let owned = key.to_owned();
        let mut shard = self.store.lock_home(hash);
        let is_missing = shard.find(hash, key).is_none_or(|found| !found.is_live);
        if is_missing { Some(self.flights.board(hash, owned, self.store.shard_count(), blocks)) } else { None }
    }
}

/// The caller that runs the loader. However it ends, the waiters are woken.
struct Leader<'a, K: Send + Sync + 'static, V: Send + Sync + 'static, S> {
    cache: &'a Inner<K, V, S>,
    hash: KeyHash,
    flight: Arc<Flight<K, V>>,
    is_registered: bool,
    has_loaded: bool,
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Leader<'_, K, V, S> {
    async fn deliver(&mut self, key: K, value: V, manner: Manner) -> Loaded<V>
    where
        K: Hash + Eq,
        V: Clone,
        S: BuildHasher,
    {
        let (cache, hash) = (self.cache, self.hash);
        self.has_loaded = true;
        let options = InsertOptions::default().if_absent();
        let (rejected, delay) = {
            let mut write = cache.begin(Source::Load(&self.flight), hash, key, value.clone(), options);
            (cache.write(&mut write, manner).await.err(), write.delay)
        };
        self.land(|| Landing::Loaded(Arc::new(value.clone()), rejected));
        if let Some(delay) = delay {
            // Boxed, so that the future stays small.
            Box::pin(cache.budget.core().wait_out(delay, manner)).await;
        }
        Loaded { value, was_hit: false, rejected }
    }

    /// `landing` is called only if somebody waits.
    fn land(&mut self, landing: impl FnOnce() -> Landing<V>) {
        if std::mem::take(&mut self.is_registered) {
            self.cache.flights.deregister(self.hash, &self.flight);
        }
        // Waiters took their references under the map's lock, which `deregister` has just held.
        if Arc::strong_count(&self.flight) > 1 {
            self.flight.land(landing());
        }
    }
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Drop for Leader<'_, K, V, S> {
    fn drop(&mut self) {
        if !self.has_loaded {
            self.cache.counters.load_failures.add(1);
        }
        self.land(|| Landing::Abandoned);
    }
}

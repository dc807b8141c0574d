//! Reading through both tiers to the caller's loader.

use crate::cache::{Inner, NearCache, Written};
use crate::codec::Codec;
use crate::error::{Error, LoadError};
use crate::flights::Seat;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// Failures of Redis are shared with the waiters. A loader's own leaves the cell to the next one.
pub(crate) type Load<T> = OnceCell<Result<Arc<T>, Error>>;

impl<C: Codec> NearCache<C> {
    /// The key's value: from a local copy, else from Redis, else from `loader`, whose value is then
    /// stored in Redis with `ttl`. A zero `ttl` stores nothing.
    ///
    /// Callers of one cache run one loader for a key at a time, and if it fails or is cancelled a
    /// waiter runs its own. The timeout does not cover the loader, which must not load its own key.
    ///
    /// A load never overwrites a value: if any client stored one meanwhile, that one is returned.
    /// A [`remove`](Self::remove) through this cache during a load keeps its value from being stored.
    ///
    /// ```no_run
    /// # use plimsoll_near::{LoadError, NearCache, Utf8};
    /// # async fn run(cache: NearCache<Utf8>) -> Result<(), LoadError<std::io::Error>> {
    /// let motd = cache.load("motd", None, || async { std::fs::read_to_string("motd.txt") }).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As for [`get`](Self::get) and [`set`](Self::set), or with the error of this call's loader.
    /// The loader does not run if the read fails.
    pub async fn load<V, E, F>(
        &self,
        key: impl AsRef<[u8]>,
        ttl: Option<Duration>,
        loader: impl FnOnce() -> F,
    ) -> Result<Arc<C::Value>, LoadError<E>>
    where
        V: Into<Arc<C::Value>>,
        F: Future<Output = Result<V, E>>,
    {
        let key = key.as_ref();
        if let Some(value) = self.inner.local.get_value(key) {
            return Ok(value);
        }
        // Boarding comes first, so that any other load is either joined or seen by the read.
        let load = self.inner.loads.board(key);
        if let Some(value) = Box::pin(self.inner.fetch(key)).await? {
            return Ok(value);
        }
        let shared = load.get_or_try_init(|| async {
            let value = loader().await?.into();
            let outcome = Box::pin(self.publish(key, value, ttl, &load)).await;
            load.land();
            Ok(outcome)
        });
        Ok(shared.await.map_err(LoadError::Loader)?.clone()?)
    }

    async fn publish(
        &self,
        key: &[u8],
        value: Arc<C::Value>,
        ttl: Option<Duration>,
        load: &Seat<'_, Load<C::Value>>,
    ) -> Result<Arc<C::Value>, Error> {
        let inner = &*self.inner;
        if ttl == Some(Duration::ZERO) {
            return Ok(value);
        }
        let deadline = inner.remote.deadline();
        let store = async {
            let bytes = inner.encode(key, &value)?;
            let gate = inner.gates.board(key);
            let _held = gate.lock().await;
            if !load.is_current() {
                return Ok(false);
            }
            let _written = Written { inner, key };
            inner.remote.set_if_absent(key, &bytes, ttl, deadline).await
        };
        let is_stored = inner.remote.within(deadline, key, store).await?;
        Ok(if is_stored { value } else { self.get(key).await?.unwrap_or(value) })
    }
}

impl<C: Codec> Inner<C> {
    /// Makes sure that no load under way reaches Redis after the write that follows: each either
    /// finds itself overtaken, or holds the gate and is waited for.
    pub(crate) async fn overtake_loads(&self, key: &[u8], deadline: Instant) -> Result<(), Error> {
        self.loads.overtake(key);
        let pass = async {
            drop(self.gates.board(key).lock().await);
            Ok(())
        };
        self.remote.within(deadline, key, pass).await
    }
}

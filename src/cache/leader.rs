//! The caller that runs a flight. However it ends, the waiters are woken.

use super::flight::{Flight, Landing, Purpose};
use super::pending::{CheckIn, Source};
use super::{Inner, InsertOptions, Loaded, Written, cycles};
use crate::budget::{Manner, Rejected};
use crate::clock::Deadline;
use crate::shard::{KeyHash, LockedShard, Stored};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

pub(super) struct Leader<'a, K: Eq + Stored, V: Stored, S> {
    cache: &'a Inner<K, V, S>,
    pub(super) flight: Arc<Flight<K, V>>,
    /// Whether a loader has begun, and given no value yet.
    is_loading: bool,
    has_landed: bool,
}

impl<'a, K: Eq + Stored, V: Stored, S> Leader<'a, K, V, S> {
    pub(super) fn new(cache: &'a Inner<K, V, S>, flight: Arc<Flight<K, V>>) -> Self {
        Self { cache, flight, is_loading: false, has_landed: false }
    }

    /// `landing` is called only if somebody waits.
    pub(super) fn land(&mut self, landing: impl FnOnce() -> Landing<V>) {
        if std::mem::take(&mut self.is_loading) {
            self.cache.counters.load_failures.add(1);
            self.note_failure();
        }
        if !self.has_landed {
            self.cache.flights.land(&self.flight, landing);
            // Last, since `landing` may panic.
            self.has_landed = true;
        }
    }

    fn note_failure(&self) {
        if self.flight.purpose == Purpose::Refresh {
            self.cache.back_off(&self.flight);
        }
    }
}

impl<K: Hash + Eq + Stored, V: Stored, S: BuildHasher> Leader<'_, K, V, S> {
    /// Runs a loader, and stores its value. `landing_of` says what the waiters get of an error.
    pub(super) async fn load<E, F: Future<Output = Result<V, E>>>(
        &mut self,
        key: impl FnOnce() -> K,
        options: InsertOptions,
        loader: impl FnOnce() -> F,
        landing_of: impl FnOnce(&E) -> Landing<V>,
        manner: Manner,
    ) -> Result<Loaded<V>, E>
    where
        V: Clone,
    {
        self.is_loading = true;
        self.cache.counters.loads.add(1);
        if self.flight.purpose == Purpose::Refresh {
            self.cache.counters.refreshes.add(1);
            self.flight.unpark();
        }
        // In a statement of its own, so that no error is held across an await.
        let value = self.flight.run(manner, loader).await.inspect_err(|error| self.land(|| landing_of(error)))?;
        self.is_loading = false;
        if self.is_vetoed(&value) {
            return Ok(Loaded::fresh(value, None));
        }
        let (rejected, check_in) = {
            let (result, check_in) = self.store(key(), value.clone(), options, None, manner).await;
            (result.err(), check_in)
        };
        rejected.inspect(|_| self.note_failure());
        self.land(|| Landing::Loaded(Arc::new(value.clone()), rejected));
        self.cache.check_in(check_in, manner).await;
        Ok(Loaded::fresh(value, rejected))
    }

    /// A veto that panics counts as cast. Waiters then load again, since some may have come after it.
    pub(super) fn is_vetoed(&self, value: &V) -> bool {
        self.flight.take_vetoes().iter().any(|veto| {
            let mut is_cast = true;
            self.cache.store.reclaimer().stats.shield(|| is_cast = veto(&self.flight.key, value));
            is_cast
        })
    }

    /// The caller is to make the check-in once it has landed. `kept` is the deadline for a `keep_ttl` whose entry has gone.
    pub(super) async fn store(
        &self,
        key: K,
        value: V,
        options: InsertOptions,
        kept: Option<Deadline>,
        manner: Manner,
    ) -> (Result<Written, Rejected>, CheckIn) {
        let mut write = self.cache.begin(Source::Flight(&self.flight), self.flight.hash, key, value, options);
        kept.inspect(|&deadline| write.set_deadline(deadline));
        (self.cache.write(&mut write, manner).await, write.check_in)
    }
}

impl<K: Eq + Stored, V: Stored, S> Drop for Leader<'_, K, V, S> {
    fn drop(&mut self) {
        self.land(|| Landing::Abandoned);
    }
}

impl<K: Stored, V: Stored, S> Inner<K, V, S> {
    /// Whether a flight must not begin yet, because the listener has still to hear of a removal of its key. It does not
    /// wait if it holds up a listener or a destructor, since that may be what it would wait for.
    pub(super) fn awaits_listener(&self, shard: &mut LockedShard<'_, K, V>, hash: KeyHash) -> bool {
        shard.hasten_removal(hash) && !cycles::holds_up_a_callback()
    }

    /// The condition of a flight's write. If an old entry goes meanwhile, the listener may release what the new value needs.
    pub(super) fn needs_old_entry(&self, had_one: bool) -> Option<bool> {
        (had_one && self.store.reclaimer().is_awaited()).then_some(true)
    }
}

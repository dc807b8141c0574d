//! Reading and changing deadlines.

use super::Cache;
use crate::clock::{Deadline, IDLE_ONLY, NEVER, after, nanos};
use crate::shard::RemovalCause;
use equivalent::Equivalent;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, SystemTime};

/// How long an entry has left. [`time_to_idle`](crate::CacheBuilder::time_to_idle) may end it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ttl {
    /// It has no deadline.
    Never,
    /// It expires after this long.
    In(Duration),
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// As [`get`](Self::get), with the time that the value has left.
    pub fn get_with_ttl<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<(V, Ttl)>
    where
        V: Clone,
    {
        self.inner
            .store
            .read(self.inner.hash(key), key, |entry| (entry.value().clone(), self.time_left(entry.deadline())))
    }

    /// The time that a key has left, or `None` if it has no value. It counts as no access.
    pub fn ttl<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<Ttl> {
        self.inner.store.peek(self.inner.hash(key), key, |entry| self.time_left(entry.deadline()))
    }

    /// Gives a key a new TTL, and says whether it had a value. Zero removes it.
    pub fn expire<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q, ttl: Duration) -> bool {
        self.set_deadline(key, after(self.inner.store.budget.clock.present(), nanos(ttl)))
    }

    /// Gives a key a deadline on the wall clock, and says whether it had a value. A past one removes it.
    pub fn expire_at<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q, deadline: SystemTime) -> bool {
        self.set_deadline(key, self.inner.store.budget.clock.deadline_at(deadline))
    }

    /// Lifts a key's TTL, and says whether it had one.
    pub fn persist<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        let hash = self.inner.hash(key);
        let mut shard = self.inner.store.lock_key(hash);
        let Some(found) = shard.find(hash, key).filter(|found| found.deadline < IDLE_ONLY) else { return false };
        self.inner.flights.note_retimed(hash, key);
        shard.set_deadline(found, NEVER)
    }

    fn set_deadline<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q, deadline: Deadline) -> bool {
        let (store, hash) = (&self.inner.store, self.inner.hash(key));
        let mut shard = store.lock_key(hash);
        let removes = store.budget.clock.has_reached(deadline) && !store.is_replica();
        if removes {
            self.inner.flights.invalidate(hash, key);
            store.tell_removal(hash);
        }
        let Some(found) = shard.find(hash, key) else { return false };
        if removes {
            shard.remove(found, RemovalCause::Expired);
            return true;
        }
        self.inner.flights.note_retimed(hash, key);
        shard.set_deadline(found, deadline)
    }

    fn time_left(&self, deadline: Deadline) -> Ttl {
        if deadline >= IDLE_ONLY {
            return Ttl::Never;
        }
        Ttl::In(self.inner.store.budget.clock.time_until(deadline))
    }
}

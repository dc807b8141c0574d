//! Atomic read-modify-write.

use super::pending::Source;
use super::{Cache, InsertOptions};
use crate::budget::{Manner, Rejected};
use crate::policy::Touch;
use crate::shard::RemovalCause;
use crate::sync::block_on;
use equivalent::Equivalent;
use std::hash::{BuildHasher, Hash};

/// What [`Cache::compute`] should do with a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op<V> {
    /// Leave it as it is.
    Keep,
    /// Remove it.
    Remove,
    /// Store this value.
    Put(V, InsertOptions),
}

impl<K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// Reads a key and decides its next state, with no other write to it in between.
    ///
    /// `decide` runs once, under a shard's lock, so keep it short. It may read the cache.
    ///
    /// ```
    /// use plimsoll::{Cache, InsertOptions, Op};
    ///
    /// let visits: Cache<&str, u64> = Cache::with_max_entries(1000);
    /// let count = visits.compute("home", |old| {
    ///     let count = old.map_or(1, |count| count + 1);
    ///     (Op::Put(count, InsertOptions::default().keep_ttl()), count)
    /// })?;
    /// assert_eq!(count, 1);
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    ///
    /// # Errors
    /// If the new value is refused, as for [`insert`](Self::insert).
    ///
    /// # Panics
    /// If `decide` writes to this cache, or to another on the same budget.
    pub fn compute<R>(&self, key: K, decide: impl FnOnce(Option<&V>) -> (Op<V>, R)) -> Result<R, Rejected> {
        let (inner, store) = (&*self.inner, &*self.inner.store);
        let hash = inner.hash(&key);
        // Declared before the lock, so that a panic drops them after it.
        let (mut write, op, output, value, options);
        let mut shard = store.lock_key(hash);
        let old = shard.find(hash, &key);
        let live = old.filter(|old| old.is_live);
        (op, output) = store.under_lock(|| decide(live.map(|old| shard.entry(old).value())));

        (value, options) = match op {
            Op::Put(value, options) => (value, options),
            Op::Remove => {
                inner.flights.invalidate(hash, &key);
                store.tell_removal(hash);
                if let Some(old) = old {
                    shard.remove(old, RemovalCause::Removed);
                }
                return Ok(output);
            }
            Op::Keep => {
                if let Some(old) = live {
                    shard.touch(old, Touch::Read);
                }
                return Ok(output);
            }
        };
        let appraisal = store.under_lock(|| inner.appraise(hash, &key, &value, options));
        write = inner.pending(Source::Compute, hash, key, value, options, appraisal);
        let first = inner.try_locked(&mut shard, old, &mut write, Source::Compute, options.into(), None);
        drop(shard);
        inner.commit(&mut write, first, Manner::Block).map(|_| output)
    }

    /// Changes a value in place, through its interior mutability, and weighs it again. Gives `None`
    /// if the key has no value.
    ///
    /// `change` runs once, under a shard's lock, with no other write to the key meanwhile; readers
    /// can still see the value. Growth is never refused: the excess goes in the next maintenance
    /// cycle, or in [`Budget::make_room`](crate::Budget::make_room).
    ///
    /// ```
    /// use plimsoll::Cache;
    /// use std::sync::Mutex;
    ///
    /// let logs: Cache<u64, Mutex<Vec<u8>>> = Cache::builder().build()?;
    /// logs.insert(7, Mutex::default())?;
    /// logs.update(&7, |log| log.lock().unwrap().extend([0; 4096]));
    /// assert!(logs.inspect(&7).unwrap().bytes > 4096);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If `change` writes to this cache, or to another on the same budget.
    pub fn update<Q: Hash + Equivalent<K> + ?Sized, R>(&self, key: &Q, change: impl FnOnce(&V) -> R) -> Option<R> {
        let (inner, store) = (&*self.inner, &*self.inner.store);
        let hash = inner.hash(key);
        // Declared before the lock, so that a weigher's panic drops it after it.
        let changed;
        let mut shard = store.lock_key(hash);
        let found = shard.find(hash, key).filter(|found| found.is_live)?;
        inner.flights.invalidate(hash, key);
        // A panic may leave the value changed, so it is weighed and announced in either case.
        changed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            store.under_lock(|| change(shard.entry(found).value()))
        }));
        let entry = shard.entry(found);
        inner.restart_refresh_time(hash, entry);
        let weight = store.under_lock(|| inner.weigher.weigh(entry.key(), entry.value()));
        let ticks = shard.reweigh(found, weight);
        drop(shard);
        if weight.is_some_and(|weight| weight.is_big) {
            store.budget.workers.start();
        }
        let core = inner.budget.core();
        if let Some(delay) = (ticks != 0).then(|| core.check_in(ticks, store)).flatten() {
            block_on(core.wait_out(delay, Manner::Block));
        }
        Some(changed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

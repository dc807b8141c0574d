//! The local copies, and the fetches that are about to add to them.
//!
//! An invalidation first overtakes the key's fetch and then removes its copy. A fetch checks that
//! it is current and stores its reply in one atomic step. So in whichever order the two come, no
//! copy is left.

use crate::error::Error;
use crate::flights::{Flights, Seat};
use crate::lease::Stamp;
use crate::stats::{Counters, Stats};
use plimsoll::{Cache, HeapSize, InsertOptions, Op, Sizer};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::OnceCell;

/// What Redis holds for a key: `None` is "not found".
pub(crate) type Answer<T> = Option<Arc<T>>;
pub(crate) type Fetch<T> = OnceCell<Result<Answer<T>, Error>>;
pub(crate) type Store<T> = Cache<Box<[u8]>, Entry<T>>;

pub(crate) struct Entry<T: ?Sized> {
    answer: Answer<T>,
    stamp: Stamp,
}

impl<T: HeapSize + ?Sized> HeapSize for Entry<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.answer.heap_size(sizer);
    }
}

/// What connections report, without the type of the values.
pub(crate) trait Copies: Send + Sync {
    fn invalidate(&self, key: &[u8]);
    fn flush(&self);
    /// Frees, in the background, the copies that can never be served again.
    fn sweep(self: Arc<Self>);
    fn counters(&self) -> &Counters;
}

pub(crate) struct Local<T: Send + Sync + ?Sized + 'static> {
    values: Store<T>,
    not_found: Option<Store<T>>,
    pub(crate) fetches: Flights<Fetch<T>>,
    max_staleness: Option<Duration>,
    is_sweep_queued: AtomicBool,
    counters: Counters,
}

impl<T: Send + Sync + ?Sized + 'static> Local<T> {
    pub(crate) fn new(
        values: Store<T>,
        not_found: Option<Store<T>>,
        heartbeat_deadline: Duration,
        max_staleness: Option<Duration>,
    ) -> Self {
        // The reply to an older request could be staler than the guarantee allows.
        let fetches = Flights::new(heartbeat_deadline);
        let (is_sweep_queued, counters) = Default::default();
        Self { values, not_found, fetches, max_staleness, is_sweep_queued, counters }
    }

    /// The answer of a fresh copy.
    #[inline]
    pub(crate) fn get(&self, key: &[u8]) -> Option<Answer<T>> {
        self.get_value(key).map(Some).or_else(|| self.read_fresh(self.not_found.as_ref()?, key))
    }

    /// The value of a fresh copy.
    #[inline]
    pub(crate) fn get_value(&self, key: &[u8]) -> Option<Arc<T>> {
        self.read_fresh(&self.values, key)?
    }

    #[inline]
    fn read_fresh(&self, store: &Store<T>, key: &[u8]) -> Option<Answer<T>> {
        store.read(key, |entry| {
            if entry.stamp.is_fresh() {
                return Some(entry.answer.clone());
            }
            self.counters.unusable.increment();
            None
        })?
    }

    /// The answer of a copy that the user has chosen to accept while Redis is down.
    pub(crate) fn get_stale(&self, key: &[u8]) -> Option<Answer<T>> {
        let staleness = self.max_staleness?;
        let if_recent = |entry: &Entry<T>| entry.stamp.is_within(staleness).then(|| entry.answer.clone());
        self.stores()
            .find_map(|store| store.peek_with(key, if_recent))?
            .inspect(|_| self.counters.stale_hits.increment())
    }

    /// Removes the copies that a reply to `fetch` has superseded.
    pub(crate) fn supersede(&self, key: &[u8], fetch: &Seat<'_, Fetch<T>>) {
        if fetch.is_current() {
            self.remove(key);
        }
    }

    /// Stores a reply, unless it may already have missed an invalidation.
    pub(crate) fn store(&self, key: &[u8], answer: Answer<T>, stamp: Stamp, fetch: &Seat<'_, Fetch<T>>) {
        let Some(store) = (if answer.is_some() { Some(&self.values) } else { self.not_found.as_ref() }) else { return };
        let options = InsertOptions::default().ttl(stamp.time_left());
        // A refusal only means that the next read asks Redis again.
        let _ = store.compute(key.into(), |_| {
            let is_wanted = fetch.is_current() && stamp.is_tracked();
            (if is_wanted { Op::Put(Entry { answer, stamp }, options) } else { Op::Keep }, ())
        });
    }

    pub(crate) fn stats(&self) -> Stats {
        let counters = &self.counters;
        let values = self.values.stats();
        let not_found = self.not_found.as_ref().map(Cache::stats).unwrap_or_default();
        Stats {
            local_hits: (values.hits + not_found.hits).saturating_sub(counters.unusable.get()),
            remote_hits: counters.remote_hits.get(),
            misses: counters.misses.get(),
            stale_hits: counters.stale_hits.get(),
            invalidations: counters.invalidations.get(),
            disconnects: counters.disconnects.get(),
            entries: values.entries,
            used_memory: values.used_memory + not_found.used_memory,
        }
    }

    fn remove(&self, key: &[u8]) {
        for store in self.stores() {
            store.remove(key);
        }
    }

    fn stores(&self) -> impl Iterator<Item = &Store<T>> {
        std::iter::once(&self.values).chain(&self.not_found)
    }
}

impl<T: Send + Sync + ?Sized + 'static> Copies for Local<T> {
    fn invalidate(&self, key: &[u8]) {
        self.fetches.overtake(key);
        self.remove(key);
    }

    fn flush(&self) {
        self.fetches.overtake_all();
        self.stores().for_each(Cache::clear);
    }

    fn sweep(self: Arc<Self>) {
        // AcqRel: pairs with the swap below, so that the queued sweep sees what this caller revoked.
        if self.is_sweep_queued.swap(true, Ordering::AcqRel) {
            return;
        }
        tokio::task::spawn_blocking(move || {
            // AcqRel: pairs with the swap above.
            self.is_sweep_queued.swap(false, Ordering::AcqRel);
            let may_serve =
                |stamp: &Stamp| stamp.is_tracked() || self.max_staleness.is_some_and(|s| stamp.is_within(s));
            self.stores().for_each(|store| store.retain(|_, entry| may_serve(&entry.stamp)));
        });
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }
}

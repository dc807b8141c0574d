//! Each workload's operations.
//!
//! Every operation is a call of its own, as in a program that serves requests. Inlined into the
//! loop, a subject could share its setup among a whole batch.

use std::hint::black_box;
use std::marker::PhantomData;

use super::adapters::Store;
use super::keys::{Batch, Key};
use super::values::Value;
use super::{BATCH, Rig, Streams, Workload};

/// Batches that bring an evicting cache to its steady state: twice the largest such capacity.
const SETTLING_BATCHES: u64 = 2048;

/// What the threads of a run share.
struct Target<'a, K, V, S> {
    store: S,
    types: PhantomData<(K, V)>,
    workload: Workload,
    streams: &'a Streams,
}

pub fn fill<'a, K: Key, V: Value>(store: impl Store<K, V> + 'a, workload: Workload, streams: &'a Streams) -> Rig<'a> {
    let target = Target { store, types: PhantomData, workload, streams };
    if workload.evicts() {
        for batch in 0..SETTLING_BATCHES {
            target.run_batch(0, batch);
        }
    } else {
        (0..u64::from(workload.keys())).for_each(|id| target.insert(K::of(id), id));
    }
    target.store.settle();
    Rig::new(streams.threads(), move |thread, batch| target.run_batch(thread, SETTLING_BATCHES + batch))
}

impl<K: Key, V: Value, S: Store<K, V>> Target<'_, K, V, S> {
    #[inline(never)]
    fn get(&self, key: &K::Query) -> Option<u64> {
        self.store.get(key).map(V::glance)
    }

    #[inline(never)]
    fn insert(&self, key: K, id: u64) {
        self.store.insert(key, V::of(id));
    }

    /// Looks each key up and inserts it on a miss, unless its place `is_overwrite`.
    #[inline(always)]
    fn serve(&self, batch: Batch, is_overwrite: impl Fn(usize) -> bool) -> u64 {
        let mut misses = 0;
        for (place, &id) in batch.ids.iter().enumerate() {
            let id = u64::from(id);
            let key = K::query(batch, place, &id);
            if is_overwrite(place) {
                self.insert(key.to_owned(), id);
            } else if black_box(self.get(key)).is_none() {
                self.insert(key.to_owned(), id);
                misses += 1;
            }
        }
        misses
    }

    /// Returns the number of misses.
    fn run_batch(&self, thread: usize, batch: u64) -> u64 {
        match self.workload {
            Workload::Churn => {
                let first = ((thread as u64) << 48) + batch * BATCH as u64;
                (first..first + BATCH as u64).for_each(|id| self.insert(K::of(id), id));
                0
            }
            Workload::Update => self.serve(self.streams.batch(thread, batch), |place| place % 4 == 3),
            _ => self.serve(self.streams.batch(thread, batch), |_| false),
        }
    }
}

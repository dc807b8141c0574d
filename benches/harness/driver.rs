//! Each workload's operations. A batch is compiled for each subject, so no operation is a dynamic call.

use std::hint::black_box;
use std::marker::PhantomData;

use super::adapters::Store;
use super::keys::Key;
use super::values::Value;
use super::{BATCH, Rig, Streams, Workload};

/// Batches that bring an evicting cache to its steady state: twice the largest such capacity.
const SETTLING_BATCHES: u64 = 2048;

/// What the threads of a run share.
struct Target<'a, K: Key, V, S> {
    store: S,
    values: PhantomData<V>,
    workload: Workload,
    names: K::Names,
    streams: &'a Streams,
}

pub fn fill<'a, K: Key, V: Value>(store: impl Store<K, V> + 'a, workload: Workload, streams: &'a Streams) -> Rig<'a> {
    let target = Target { store, values: PhantomData, workload, names: K::names(workload.keys()), streams };
    if workload.evicts() {
        for batch in 0..SETTLING_BATCHES {
            target.run_batch(0, batch);
        }
    } else {
        (0..u64::from(workload.keys())).for_each(|id| target.insert(id));
    }
    target.store.settle();
    Rig::new(streams.threads(), move |thread, batch| target.run_batch(thread, SETTLING_BATCHES + batch))
}

impl<K: Key, V: Value, S: Store<K, V>> Target<'_, K, V, S> {
    #[inline(always)]
    fn insert(&self, id: u64) {
        self.store.insert(K::query(&self.names, &id).to_owned(), V::of(id));
    }

    /// Returns the number of misses, 0 or 1.
    #[inline(always)]
    fn look_up(&self, id: u32) -> u64 {
        let id = u64::from(id);
        if let Some(value) = self.store.get(K::query(&self.names, &id)) {
            black_box(value.glance());
            return 0;
        }
        self.insert(id);
        1
    }

    /// Returns the number of misses.
    fn run_batch(&self, thread: usize, batch: u64) -> u64 {
        let mut misses = 0;
        match self.workload {
            Workload::Churn => {
                let first = ((thread as u64) << 48) + batch * BATCH as u64;
                for id in first..first + BATCH as u64 {
                    self.insert(id);
                }
            }
            Workload::Update => {
                for [reads @ .., write] in self.streams.batch(thread, batch).as_chunks::<4>().0 {
                    for &id in reads {
                        misses += self.look_up(id);
                    }
                    self.insert(u64::from(*write));
                }
            }
            _ => {
                for &id in self.streams.batch(thread, batch) {
                    misses += self.look_up(id);
                }
            }
        }
        misses
    }
}

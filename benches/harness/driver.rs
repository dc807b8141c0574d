//! The timed loop. A batch is compiled for each subject, so no operation is a dynamic call.

use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use super::adapters::Store;
use super::keys::Key;
use super::values::Value;
use super::{Streams, Workload, on_pinned_threads};

/// Operations between looks at the clock.
pub const BATCH: usize = 1024;
/// Batches that bring an evicting cache to its steady state: twice the largest such capacity.
const SETTLING_BATCHES: u64 = 2048;

/// Each thread stops at whichever bound it meets first.
#[derive(Clone, Copy)]
pub struct Stop {
    pub batches: u64,
    pub time: Duration,
}

pub struct Sample {
    pub operations: u64,
    /// Lookups that found nothing, and so inserted.
    pub misses: u64,
    /// From the first thread's start to the last one's end.
    pub elapsed: Duration,
}

/// A filled subject. Each run carries on in the key streams where the last one stopped.
pub trait Rig {
    fn run(&mut self, threads: usize, stop: Stop) -> Sample;
}

struct Filled<'a, K: Key, V, S> {
    target: Target<'a, K, V, S>,
    /// Batches done so far by each thread.
    positions: Vec<u64>,
}

/// What the threads of a run share.
struct Target<'a, K: Key, V, S> {
    store: S,
    values: PhantomData<V>,
    workload: Workload,
    names: K::Names,
    streams: &'a Streams,
}

pub fn fill<'a, K: Key, V: Value>(
    store: impl Store<K, V> + 'a,
    workload: Workload,
    streams: &'a Streams,
) -> Box<dyn Rig + 'a> {
    let target = Target { store, values: PhantomData, workload, names: K::names(workload.keys()), streams };
    let mut positions = vec![0; streams.threads()];
    if workload.evicts() {
        for batch in 0..SETTLING_BATCHES {
            target.run_batch(0, batch);
        }
        positions[0] = SETTLING_BATCHES;
    } else {
        (0..u64::from(workload.keys())).for_each(|id| target.insert(id));
    }
    target.store.settle();
    Box::new(Filled { target, positions })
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

impl<K: Key, V: Value, S: Store<K, V>> Rig for Filled<'_, K, V, S> {
    fn run(&mut self, threads: usize, stop: Stop) -> Sample {
        let target = &self.target;
        time_laps(&mut self.positions[..threads], stop, &|thread, batch| target.run_batch(thread, batch))
    }
}

fn time_laps(positions: &mut [u64], stop: Stop, run_batch: &(dyn Fn(usize, u64) -> u64 + Sync)) -> Sample {
    let ready = Barrier::new(positions.len());
    // Threads that share a core leave the barrier far apart, but must stop together.
    let first_start = OnceLock::new();
    let inputs = positions.iter_mut().enumerate();
    let laps = on_pinned_threads("caller", inputs, |(thread, position)| {
        ready.wait();
        let start = *first_start.get_or_init(Instant::now);
        let first_batch = *position;
        let (mut batches, mut misses) = (0, 0);
        loop {
            misses += run_batch(thread, first_batch + batches);
            batches += 1;
            let elapsed = start.elapsed();
            if batches >= stop.batches || elapsed >= stop.time {
                *position += batches;
                let operations = batches * BATCH as u64;
                return Sample { operations, misses, elapsed };
            }
        }
    });
    Sample {
        operations: laps.iter().map(|lap| lap.operations).sum(),
        misses: laps.iter().map(|lap| lap.misses).sum(),
        elapsed: laps.iter().map(|lap| lap.elapsed).max().unwrap_or_default(),
    }
}

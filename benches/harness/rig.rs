//! The timed loop: batches of work on pinned threads, with a look at the clock after each.

use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use super::on_pinned_threads;

/// Operations between looks at the clock.
pub const BATCH: usize = 1024;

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

/// Something ready to be timed. Each run carries on from the batch where the last one stopped.
pub struct Rig<'a> {
    run_batch: Box<dyn Fn(usize, u64) -> u64 + Sync + 'a>,
    /// Batches done so far by each thread.
    positions: Vec<u64>,
}

impl<'a> Rig<'a> {
    /// `run_batch(thread, batch)` does `BATCH` operations, and returns the number of misses.
    pub fn new(most_threads: usize, run_batch: impl Fn(usize, u64) -> u64 + Sync + 'a) -> Self {
        Self { run_batch: Box::new(run_batch), positions: vec![0; most_threads] }
    }

    pub fn run(&mut self, threads: usize, stop: Stop) -> Sample {
        let ready = Barrier::new(threads);
        // Threads that share a core leave the barrier far apart, but must stop together.
        let first_start = OnceLock::new();
        let inputs = self.positions[..threads].iter_mut().enumerate();
        let laps = on_pinned_threads("caller", inputs, |(thread, position)| {
            ready.wait();
            let start = *first_start.get_or_init(Instant::now);
            let first_batch = *position;
            let lap = timed_lap(start, stop, &|batch| (self.run_batch)(thread, first_batch + batch));
            *position += lap.operations / BATCH as u64;
            lap
        });
        Sample {
            operations: laps.iter().map(|lap| lap.operations).sum(),
            misses: laps.iter().map(|lap| lap.misses).sum(),
            elapsed: laps.iter().map(|lap| lap.elapsed).max().unwrap_or_default(),
        }
    }
}

/// One thread's share of a run. `perf/instructions` finds it by name.
#[inline(never)]
fn timed_lap(start: Instant, stop: Stop, run_batch: &dyn Fn(u64) -> u64) -> Sample {
    let (mut batches, mut misses) = (0, 0);
    loop {
        misses += run_batch(batches);
        batches += 1;
        let elapsed = start.elapsed();
        if batches >= stop.batches || elapsed >= stop.time {
            return Sample { operations: batches * BATCH as u64, misses, elapsed };
        }
    }
}

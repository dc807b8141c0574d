//! Short rounds in which the contestants take turns, so that a machine's drift falls on all alike.

use std::time::Duration;

use crate::harness::rig::Sample;
use crate::harness::{Rig, Stop};
use crate::report::median;

pub struct Round {
    /// Millions of operations a second, over all threads.
    pub mops: f64,
    pub misses_per_operation: f64,
}

impl From<Sample> for Round {
    fn from(sample: Sample) -> Self {
        Self {
            mops: sample.operations as f64 / sample.elapsed.as_secs_f64() / 1e6,
            misses_per_operation: sample.misses as f64 / sample.operations as f64,
        }
    }
}

fn run_for(rig: &mut Rig, threads: usize, time: Duration) -> Round {
    rig.run(threads, Stop { batches: u64::MAX, time }).into()
}

/// Times one turn, after an untimed lead-in that wins the CPU's caches back from the last subject.
pub fn turn(rig: &mut Rig, threads: usize, time: Duration) -> Round {
    run_for(rig, threads, time / 4);
    run_for(rig, threads, time)
}

/// Returns the rounds of each contestant. Who goes first changes with every round.
pub fn interleave(contestants: usize, rounds: usize, mut take_turn: impl FnMut(usize) -> Round) -> Vec<Vec<Round>> {
    let mut results: Vec<Vec<Round>> = (0..contestants).map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for contestant in (0..contestants).map(|place| (place + round) % contestants) {
            results[contestant].push(take_turn(contestant));
        }
    }
    results
}

pub fn median_mops(rounds: &[Round]) -> f64 {
    median(rounds.iter().map(|round| round.mops))
}

/// The median of the ratios within each round, which drift disturbs less than a ratio of medians.
pub fn median_ratio(rounds: &[Round], baseline: &[Round]) -> f64 {
    median(rounds.iter().zip(baseline).map(|(a, b)| a.mops / b.mops))
}

//! The LFU counter of a key after so many hits, for several values of `lfu-log-factor`.

use crate::engine::{Engine, Limit, Subject, Tuning};
use crate::report::align;
use crate::units::grouped;
use anyhow::{Context, Result};
use plimsoll::Policy;
use rayon::prelude::*;

const FACTORS: [u32; 4] = [0, 1, 10, 100];
const HITS: [u64; 6] = [100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// The counter rises by chance, so each cell is the median of this many runs.
const RUNS: u64 = 9;

pub(crate) fn table(seed: u64) -> Result<String> {
    let mut lines = vec![["factor".to_owned()].into_iter().chain(HITS.map(|hits| grouped(hits) + " hits")).collect()];
    for factor in FACTORS {
        let seeds = (0..RUNS).into_par_iter().map(|run| seed.wrapping_mul(RUNS).wrapping_add(run));
        let mut runs = seeds.map(|seed| counters(factor, seed)).collect::<Result<Vec<_>>>()?;
        let mut line = vec![factor.to_string()];
        for column in 0..HITS.len() {
            runs.sort_by_key(|run| run[column]);
            line.push(runs[runs.len() / 2][column].to_string());
        }
        lines.push(line);
    }
    Ok(align(&lines, &[0]))
}

fn counters(factor: u32, seed: u64) -> Result<Vec<u8>> {
    let tuning = Tuning::with_seed(seed).and("lfu-log-factor", factor);
    let mut engine = Engine::new(Limit::Entries(1), Policy::AllKeysLfu, &tuning)?;
    engine.try_store(0, 0, None)?;
    let (mut counters, mut done) = (Vec::new(), 0);
    let counter = |engine: &Engine| engine.cache.inspect(&0).map(|entry| entry.frequency).context("the key is gone");
    for hits in HITS {
        // The clock stands still, so a full counter stays full.
        while done < hits && counter(&engine)? < u8::MAX {
            for _ in 0..HITS[0] {
                engine.read(0);
            }
            done += HITS[0];
        }
        counters.push(counter(&engine)?);
    }
    Ok(counters)
}

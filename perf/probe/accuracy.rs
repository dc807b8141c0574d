//! How closely the approximate policies follow their definitions.

use std::hint::black_box;

use plimsoll::{Cache, Clock, Policy};

use crate::harness::adapters::sized_builder;
use crate::report::{lowest, table, verdict};

const FILLED: u64 = 50_000;
const ADDED: u64 = 25_000;
const LRU_RUNS: u64 = 10;

const LFU_RUNS: u64 = 100;
const HITS: [u64; 4] = [100, 1_000, 100_000, 1_000_000];
const NEW_KEY_COUNTER: usize = 5;

/// The percentage of victims that are among the oldest `ADDED` keys, which exact LRU would evict.
fn lru_agreement(samples: usize, pool_size: usize, seed: u64) -> f64 {
    let builder = sized_builder::<u64, u64>(FILLED).policy(Policy::AllKeysLru);
    let cache = builder.samples(samples).seed(seed).build().expect("valid settings");
    cache.config_set("eviction-pool-size", &pool_size.to_string()).expect("a valid pool size");
    for key in 0..FILLED + ADDED {
        cache.insert(key, key).expect("the insert is admitted");
    }
    let victims: Vec<u64> = (0..FILLED + ADDED).filter(|key| !cache.contains_key(key)).collect();
    100.0 * victims.partition_point(|&key| key < ADDED) as f64 / victims.len() as f64
}

pub fn lru() {
    table(
        &format!("Victims that exact LRU would also pick, {LRU_RUNS} runs"),
        &["Samples", "Pool", "Mean", "Lowest", "Target"],
    );
    let cases = [(5, 16, Some(90.0)), (10, 16, Some(91.0)), (5, 0, None), (10, 0, None)];
    for (samples, pool_size, target) in cases {
        let runs: Vec<_> = (0..LRU_RUNS).map(|seed| lru_agreement(samples, pool_size, seed)).collect();
        let mean = runs.iter().sum::<f64>() / LRU_RUNS as f64;
        let target = target.map(|least| verdict(format!("at least {least}%"), mean >= least));
        println!("| {samples} | {pool_size} | {mean:.1}% | {:.1}% | {} |", lowest(runs), target.unwrap_or_default(),);
    }
}

/// The exact mean of the counter after `hits`, when each hit adds one with probability
/// `1 / ((counter - 5) * factor + 1)`, up to 255.
fn expected_counter(factor: u32, hits: u64) -> f64 {
    let mut chance = [0.0; 256];
    chance[NEW_KEY_COUNTER] = 1.0;
    for _ in 0..hits {
        for counter in (NEW_KEY_COUNTER..255).rev() {
            // Skipping what cannot show in the result keeps clear of slow subnormal arithmetic.
            if chance[counter] > 1e-18 {
                let odds = (counter - NEW_KEY_COUNTER) as f64 * f64::from(factor) + 1.0;
                let rising = chance[counter] / odds;
                chance[counter] -= rising;
                chance[counter + 1] += rising;
            }
        }
    }
    (0..).zip(chance).map(|(counter, chance)| f64::from(counter) * chance).sum()
}

/// One new key's counter after each number of `HITS`. The clock stands still, so nothing decays.
fn measured_counters(factor: u32, seed: u64) -> [u8; HITS.len()] {
    let builder = Cache::builder().policy(Policy::AllKeysLfu).clock(Clock::manual());
    let cache: Cache<u64, u64> = builder.max_entries(16).seed(seed).build().expect("valid settings");
    cache.config_set("lfu-log-factor", &factor.to_string()).expect("a valid factor");
    cache.insert(0, 0).expect("the insert is admitted");
    let mut done = 0;
    HITS.map(|hits| {
        for _ in done..hits {
            black_box(cache.get(&0));
        }
        done = hits;
        cache.inspect(&0).expect("the key is present").frequency
    })
}

pub fn lfu() {
    table(
        &format!("LFU counter after N hits, mean of {LFU_RUNS} seeded runs"),
        &["`lfu-log-factor`", "Hits", "Measured", "Formula", "Error", "Target"],
    );
    for factor in [0, 1, 10, 100] {
        let runs: Vec<_> = (0..LFU_RUNS).map(|seed| measured_counters(factor, seed)).collect();
        for (column, hits) in HITS.into_iter().enumerate() {
            let mean = runs.iter().map(|run| f64::from(run[column])).sum::<f64>() / LFU_RUNS as f64;
            let expected = expected_counter(factor, hits);
            let error = 100.0 * (mean / expected - 1.0);
            println!(
                "| {factor} | {hits} | {mean:.2} | {expected:.2} | {error:+.1}% | {} |",
                verdict("within 5%", error.abs() <= 5.0),
            );
        }
    }
}

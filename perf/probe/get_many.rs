//! `get_many` against loops that fetch the same keys into a `Vec`.

use std::hint::black_box;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::harness::adapters::{quick_cache, sized_builder};
use crate::harness::{BATCH, Rig, Streams, Workload};
use crate::report::{table, verdict};
use crate::rounds::{interleave, median_mops, median_ratio, turn};

const WORKLOAD: Workload = Workload::ReadLarge;
const KEYS_PER_CALL: usize = 32;
const STREAM_BATCHES: usize = 4096;
const ROUNDS: usize = 9;
const TURN: Duration = Duration::from_millis(200);
const TARGET: f64 = 3.0;

type Fetch<'a> = &'a (dyn Fn(&[u64]) -> Vec<Option<u64>> + Sync);

fn uniform_keys() -> Vec<u64> {
    let mut rng = SmallRng::seed_from_u64(0);
    (0..STREAM_BATCHES * BATCH).map(|_| rng.random_range(0..WORKLOAD.keys()).into()).collect()
}

fn zipf_keys() -> Vec<u64> {
    let streams = Streams::generate(WORKLOAD, 1);
    (0..STREAM_BATCHES as u64).flat_map(|batch| streams.batch(0, batch).ids).map(|&id| id.into()).collect()
}

/// Starts at the batch `first`, so that two rigs on one cache do not warm it for each other.
fn rig<'a>(fetch: Fetch<'a>, keys: &'a [u64], first: usize) -> Rig<'a> {
    Rig::new(1, move |_, batch| {
        let keys = &keys[(first + batch as usize) % STREAM_BATCHES * BATCH..][..BATCH];
        let misses = |keys| black_box(fetch)(keys).iter().filter(|value| value.is_none()).count() as u64;
        keys.chunks(KEYS_PER_CALL).map(misses).sum()
    })
}

pub fn run() {
    let ours = sized_builder::<u64, u64>(WORKLOAD.capacity() as u64).build().expect("valid settings");
    let peer = quick_cache::<u64>(WORKLOAD.capacity());
    let all_keys = 0..u64::from(WORKLOAD.keys());
    all_keys.clone().for_each(|key| ours.insert(key, key).expect("the insert is admitted"));
    all_keys.for_each(|key| peer.insert(key, key));
    ours.settle();
    let batched: Fetch = &|keys| ours.get_many(keys);
    let our_loop: Fetch = &|keys| keys.iter().map(|key| ours.get(key)).collect();
    let peer_loop: Fetch = &|keys| keys.iter().map(|key| peer.get(key)).collect();

    table(
        &format!("Million keys a second, {KEYS_PER_CALL} at a time among a million, on one thread"),
        &["Keys", "`get_many`", "Loop over `get`", "Loop over quick_cache", "÷ `get`", "÷ quick_cache", "Target"],
    );
    for (name, keys) in [("uniform", uniform_keys()), ("Zipf", zipf_keys())] {
        let mut rigs = [rig(batched, &keys, 0), rig(our_loop, &keys, STREAM_BATCHES / 2), rig(peer_loop, &keys, 0)];
        let results = interleave(rigs.len(), ROUNDS, |index| turn(&mut rigs[index], 1, TURN));
        // A miss is cheaper than a hit, and must not pass for one.
        assert!(results.iter().flatten().all(|round| round.misses_per_operation == 0.0), "every key is present");
        let [over_get, over_peer] = [1, 2].map(|index| median_ratio(&results[0], &results[index]));
        let rates: Vec<_> = results.iter().map(|rounds| format!("{:.1}", median_mops(rounds))).collect();
        println!(
            "| {name} | {} | {over_get:.2}× | {over_peer:.2}× | {} |",
            rates.join(" | "),
            verdict(format!("{TARGET:.2}×"), over_peer >= TARGET),
        );
    }
}

//! The cost of an evicting insert as more caches share one full budget.

use std::time::Duration;

use plimsoll::{Budget, Cache, Policy};

use crate::harness::adapters::TTL;
use crate::harness::{BATCH, Rig, Stop};
use crate::report::{highest, median, table, verdict};
use crate::rounds::{Round, interleave, median_ratio};

const CACHE_COUNTS: [usize; 4] = [1, 10, 100, 1000];
/// Over all the caches, so that their number is all that changes along a row.
const ENTRIES: u64 = 100_000;
const ROUNDS: usize = 5;
/// A quarter of the entries at most, so that idle caches are still mostly full at the end.
const STOP: Stop = Stop { batches: ENTRIES / 4 / BATCH as u64, time: Duration::from_millis(50) };
/// Leaves room for a thousand tables being colder in the processor's caches than one.
const MOST_GROWTH: f64 = 2.0;

/// Which caches hold the first entries, and which take the timed inserts.
#[derive(Clone, Copy)]
struct Traffic {
    name: &'static str,
    fills_all: bool,
    writes_all: bool,
}

const TRAFFIC: [Traffic; 3] = [
    Traffic { name: "spread over all", fills_all: true, writes_all: true },
    Traffic { name: "into one, the rest full", fills_all: true, writes_all: false },
    Traffic { name: "into one, the rest empty", fills_all: false, writes_all: false },
];

/// Builds new caches for each turn, since a busy cache drains the idle ones.
fn turn(cache_count: usize, traffic: Traffic, policy: Policy, with_ttl: bool) -> Round {
    let budget = Budget::builder().max_entries(ENTRIES).policy(policy).build().expect("valid settings");
    let build = |_| {
        let builder = Cache::builder().budget(&budget);
        if with_ttl { builder.time_to_live(TTL) } else { builder }.build().expect("valid settings")
    };
    let caches: Vec<Cache<u64, u64>> = (0..cache_count).map(build).collect();
    let insert = |key: u64, among_all: bool| {
        let cache = &caches[if among_all { key as usize % cache_count } else { 0 }];
        cache.insert(key, key).expect("the insert is admitted");
    };
    (0..ENTRIES).for_each(|key| insert(key, traffic.fills_all));
    // Each cache has a fixed cost, so no one figure in bytes would be full for every count.
    budget.set_max_memory(Some(budget.used_memory()));

    let mut rig = Rig::new(1, |_, batch| {
        let first = ENTRIES + batch * BATCH as u64;
        (first..first + BATCH as u64).for_each(|key| insert(key, traffic.writes_all));
        0
    });
    // The first evictions also fill the pools of candidates.
    rig.run(1, Stop { batches: 1, ..STOP });
    rig.run(1, STOP).into()
}

pub fn run() {
    let mut header = ["Policy", "TTL", "Inserts"].map(String::from).to_vec();
    header.extend(CACHE_COUNTS.map(|count| count.to_string()));
    header.extend(["Most growth", "Target"].map(String::from));
    table("Nanoseconds for an evicting insert, by the number of caches that share a full budget", &header);

    let nanos = |rounds: &Vec<Round>| format!("{:.0}", median(rounds.iter().map(|round| 1e3 / round.mops)));
    for policy in [Policy::default(), Policy::AllKeysLru, Policy::AllKeysRandom] {
        for with_ttl in [false, true] {
            for traffic in TRAFFIC {
                let take_turn = |index| turn(CACHE_COUNTS[index], traffic, policy, with_ttl);
                let results = interleave(CACHE_COUNTS.len(), ROUNDS, take_turn);
                let growth = highest(results[1..].iter().map(|rounds| median_ratio(&results[0], rounds)));
                println!(
                    "| {policy} | {} | {} | {} | {growth:.1}× | {} |",
                    if with_ttl { "yes" } else { "no" },
                    traffic.name,
                    results.iter().map(nanos).collect::<Vec<_>>().join(" | "),
                    verdict(format!("at most {MOST_GROWTH}×"), growth <= MOST_GROWTH),
                );
            }
        }
    }
}

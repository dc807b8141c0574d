//! How near the forecast comes to real runs, and what it costs.

use std::io;
use std::time::Duration;

use plimsoll::Policy::{AllKeysAdaptive, AllKeysLfu, AllKeysLru};

use crate::harness::{Streams, Subject, Workload, core_count};
use crate::report::{highest, median, table, two_places, verdict};
use crate::rounds::{interleave, median_ratio, turn};
use crate::traces::Options;

const FEWEST_ENTRIES: u64 = 8_000;

/// Each follows other keys.
const SEEDS: [u64; 5] = [1, 2, 3, 4, 5];

pub fn accuracy(options: &Options) -> io::Result<()> {
    let columns = ["Trace", "Mode", "Capacity", "Seed", "¼", "½", "2", "4", "LRU", "LFU"];
    table("The forecast less a real run, in points of hit ratio", &columns);
    let mut errors = Vec::new();
    options.each_row(|row| {
        if row.entries < FEWEST_ENTRIES {
            return;
        }
        let sizes = [0.25, 0.5, 2.0, 4.0].map(|multiple| (multiple, AllKeysAdaptive));
        let trials = sizes.into_iter().chain([(1.0, AllKeysLru), (1.0, AllKeysLfu)]);
        let real: Vec<_> =
            trials.map(|(multiple, policy)| row.replay(row.builder(multiple).policy(policy)).0).collect();
        for seed in SEEDS {
            match row.replay(row.builder(1.0).seed(seed).forecast(true)).1.forecast() {
                Ok(it) => {
                    let forecast = [it.quarter, it.half, it.double, it.quadruple, it.lru, it.lfu];
                    let error: [f64; 6] = std::array::from_fn(|trial| forecast[trial] * 100.0 - real[trial]);
                    println!("| {} | {seed} | {} |", row.label, two_places(error));
                    errors.push(error.map(f64::abs));
                }
                Err(none) => println!("| {} | {seed} | {none} |", row.label),
            }
        }
    })?;
    let column = |trial: usize| errors.iter().map(move |error| error[trial]);
    let means: [f64; 6] = std::array::from_fn(|trial| column(trial).sum::<f64>() / errors.len() as f64);
    let worst: [f64; 6] = std::array::from_fn(|trial| highest(column(trial)));
    for (name, figures, target) in [("Mean", means, 1.0), ("Worst", worst, 2.5)] {
        let verdict = verdict(format_args!("at most {target}"), highest(figures) <= target);
        println!("| {name} of {} | {verdict} | | | {} |", errors.len(), two_places(figures));
    }
    Ok(())
}

pub fn cost() {
    table("Throughput with the forecast on ÷ off", &["Workload", "Threads", "Each pair of caches", "Median", "Target"]);
    for workload in [Workload::Service, Workload::CacheAside, Workload::ReadHot] {
        for threads in [1, core_count()] {
            let streams = Streams::generate(workload, threads);
            // Each cache has a seed of its own, which decides whether a hot key is followed.
            let ratios = [(); 5].map(|()| {
                let mut rigs = [Subject::PlimsollForecast, Subject::Plimsoll].map(|it| it.prepare(workload, &streams));
                let results = interleave(2, 11, |index| turn(&mut rigs[index], threads, Duration::from_millis(100)));
                median_ratio(&results[0], &results[1])
            });
            let target = (workload == Workload::Service).then(|| verdict("at least 0.95", median(ratios) >= 0.95));
            let each = two_places(ratios).replace(" |", ",");
            println!("| {workload} | {threads} | {each} | {:.2} | {} |", median(ratios), target.unwrap_or_default());
        }
    }
}

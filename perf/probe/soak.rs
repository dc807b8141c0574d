//! A long run of shifting sizes, TTLs, policies and limits: the books must balance at the end, and
//! resident memory must level off.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use plimsoll::{Cache, InsertOptions, Policy};
use rand::prelude::*;

use crate::harness::{core_count, on_pinned_threads};
use crate::report::{MIB, highest, median, table, verdict};
use crate::resident::resident_mib;

const KEYS: u64 = 8_000_000;
const STAGE_TIME: Duration = Duration::from_secs(10);
const READINGS_PER_STAGE: u32 = 1000;

/// One value in this many is of a size that the worker frees.
const BIG_ONE_IN: u32 = 20_000;
const BIG_SIZES: Range<usize> = 64 << 10..4 << 20;

struct Stage {
    limit: u64,
    sizes: Range<usize>,
    ttl_share: f64,
}

/// A minute's worth. Survivors of one stage pin pages that the next stage's sizes cannot use.
const STAGES: [Stage; 6] = [
    Stage { limit: 256 * MIB, sizes: 16..128, ttl_share: 0.3 },
    Stage { limit: 256 * MIB, sizes: 2000..16_000, ttl_share: 0.9 },
    Stage { limit: 128 * MIB, sizes: 200..1000, ttl_share: 0.5 },
    Stage { limit: 192 * MIB, sizes: 16..32_000, ttl_share: 0.1 },
    Stage { limit: 384 * MIB, sizes: 500..2000, ttl_share: 1.0 },
    Stage { limit: 256 * MIB, sizes: 100..4000, ttl_share: 0.5 },
];

#[derive(clap::Args)]
pub struct Options {
    /// How many times to go through the six stages
    #[arg(long, default_value = "10")]
    minutes: NonZeroUsize,
    /// Give the limits to `maxmemory-resident`, not `maxmemory`
    #[arg(long)]
    resident: bool,
}

impl Options {
    fn setting(&self) -> &'static str {
        if self.resident { "maxmemory-resident" } else { "maxmemory" }
    }
}

type BytesCache = Cache<u64, Vec<u8>>;

/// One call, to a key from a skewed distribution.
fn call(cache: &BytesCache, stage: &Stage, rng: &mut SmallRng) {
    let key = (rng.random::<f64>().powi(4) * KEYS as f64) as u64;
    let action = rng.random_range(0..100);
    let is_intact = |value: &Vec<u8>| value[0] == key as u8 && value[value.len() - 1] == key as u8;
    if action == 0 {
        cache.remove(&key);
    } else if action > 10
        && let Some(is_intact) = cache.read(&key, is_intact)
    {
        assert!(is_intact, "key {key} has another's value");
    } else {
        let sizes = if rng.random_ratio(1, BIG_ONE_IN) { BIG_SIZES } else { stage.sizes.clone() };
        let mut options = InsertOptions::default();
        if rng.random_bool(stage.ttl_share) {
            options = options.ttl(Duration::from_millis(rng.random_range(1..20_000)));
        }
        // Some policies refuse, which the statistics count.
        let _ = cache.insert_with_options(key, vec![key as u8; rng.random_range(sizes)], options);
    }
}

/// Goes through the stages, and returns the highest resident MiB of each minute.
fn conduct(cache: &BytesCache, options: &Options, stage_number: &AtomicUsize) -> Vec<f64> {
    let one_minute = |minute: usize| {
        let (mut peak, mut ratios, mut stage_ends) = (0.0, Vec::new(), Vec::new());
        let (mut once_reached, mut longest_fall) = (Vec::new(), Duration::ZERO);
        for (index, stage) in STAGES.iter().enumerate() {
            // Shifted each minute, so that every policy meets several stages.
            cache.set_policy(Policy::ALL[(minute * (STAGES.len() + 1) + index) % Policy::ALL.len()]);
            cache.config_set(options.setting(), &stage.limit.to_string()).expect("valid settings");
            let (began, mut is_reached) = (Instant::now(), false);
            // Relaxed: it publishes nothing.
            stage_number.store(index, Ordering::Relaxed);
            for _ in 0..READINGS_PER_STAGE {
                thread::sleep(STAGE_TIME / READINGS_PER_STAGE);
                let mib = resident_mib();
                let ratio = mib / (stage.limit / MIB) as f64;
                peak = mib.max(peak);
                ratios.push(ratio);
                is_reached |= ratio <= 1.0;
                once_reached.extend(is_reached.then_some(ratio));
                if !is_reached && cache.policy().to_string().starts_with("allkeys") {
                    longest_fall = longest_fall.max(began.elapsed());
                }
            }
            stage_ends.push(format!("{:.2}", ratios[ratios.len() - 1]));
        }
        let (middle, top) = (median(ratios.clone()), highest(ratios));
        println!(
            "| {} | {peak:.0} | {middle:.2} | {top:.2} | {:.3} | {longest_fall:.1?} | {} |",
            minute + 1,
            highest(once_reached),
            stage_ends.join(", ")
        );
        peak
    };
    (0..options.minutes.get()).map(one_minute).collect()
}

/// The tables' share cannot be read by itself. So values are emptied first, which leaves the tables as
/// they are and must take exactly the charges' difference off the ledger, and then the tables.
fn check_books(cache: &BytesCache, empty: u64) -> io::Result<()> {
    // With no limit and no deadline left, nothing moves while the books are checked.
    cache.set_max_memory(None);
    cache.config_set("maxmemory-resident", "0").expect("valid settings");
    (0..KEYS).for_each(|key| _ = cache.persist(&key));
    cache.settle();
    let charges: Vec<u64> = (0..KEYS).filter_map(|key| Some(cache.inspect(&key)?.bytes)).collect();
    let (charged, ledger, stats) = (charges.iter().sum::<u64>(), cache.budget().used_memory(), cache.stats());
    (0..KEYS).filter(|key| cache.contains_key(key)).for_each(|key| cache.insert(key, Vec::new()).expect("no limit"));
    cache.settle();
    let bare: u64 = (0..KEYS).filter_map(|key| Some(cache.inspect(&key)?.bytes)).sum();
    let has_followed_charges = cache.budget().used_memory() + charged == ledger + bare;
    (0..KEYS).for_each(|key| _ = cache.remove(&key));
    cache.settle();
    let left = cache.budget().used_memory();

    println!("\n{stats:?}");
    println!("{} entries were charged {charged} bytes, and the ledger held {ledger}.", charges.len());
    println!("Removing them one by one left {left}; the new cache held {empty}.");
    let balance = stats.entries == charges.len() as u64 && stats.used_memory == ledger && has_followed_charges;
    if balance && left == empty { Ok(()) } else { Err(io::Error::other("the books do not balance")) }
}

pub fn run(options: &Options) -> io::Result<()> {
    let cache: BytesCache = Cache::builder().build().expect("valid settings");
    let (empty, stage_number) = (cache.budget().used_memory(), AtomicUsize::new(0));
    table(
        "Resident memory under shifting sizes, TTLs, policies and limits",
        &[
            "Minute",
            "Highest MiB",
            "Median ÷ limit",
            "Highest ÷ limit",
            "Highest once under it",
            "Longest to get under it, with `allkeys-*`",
            "÷ limit at the end of each stage",
        ],
    );
    let peaks = thread::scope(|scope| {
        let conductor = scope.spawn(|| conduct(&cache, options, &stage_number));
        on_pinned_threads("caller", 0..core_count().max(2), |seed| {
            let mut rng = SmallRng::seed_from_u64(seed as u64);
            while !conductor.is_finished() {
                let stage = &STAGES[stage_number.load(Ordering::Relaxed)];
                (0..256).for_each(|_| call(&cache, stage, &mut rng));
            }
        });
        conductor.join().expect("the conductor does not panic")
    });
    if peaks.len() > 1 {
        let (early, late) = peaks.split_at(peaks.len() / 2);
        let growth = highest(late.iter().copied()) / highest(early.iter().copied());
        println!("\nSecond half's peak ÷ the first's: {growth:.2} ({})", verdict("at most 1.1", growth <= 1.1));
    }
    check_books(&cache, empty)
}

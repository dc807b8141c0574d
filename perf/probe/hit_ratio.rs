//! Hit ratios over trace files: the real engine beside exact LRU and quick_cache.

use std::hash::{BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use plimsoll::{Cache, Clock, Policy};

use crate::report::table;

/// Capacities, in percent of a trace's distinct keys or bytes.
const SHARES: [u64; 4] = [1, 5, 10, 25];
const COLUMNS: [&str; 7] = ["Trace", "Mode", "Capacity", "allkeys-adaptive", "allkeys-lru", "Exact LRU", "quick_cache"];

#[derive(clap::Args)]
pub struct Options {
    /// Files of `key` or `key,size` lines, both whole numbers; a key always has the same size
    #[arg(required = true)]
    traces: Vec<PathBuf>,
}

/// A key, and its size or 1.
type Request = (u64, u64);

/// `entries` is what the capacity is expected to hold.
#[derive(Clone, Copy)]
enum Capacity {
    Count(u64),
    Weighted { bytes: u64, entries: u64 },
}

pub fn run(options: &Options) -> io::Result<()> {
    table("Hit ratio in percent, from an empty cache, inserting on each miss", &COLUMNS);
    let mut modes = [("count", Vec::new()), ("weighted", Vec::new())];
    for path in &options.traces {
        let sized = read(path)?;
        let counted: Vec<Request> = sized.iter().map(|&(key, _)| (key, 1)).collect();
        let distinct: foldhash::HashMap<u64, u64> = sized.iter().copied().collect();
        let (keys, bytes) = (distinct.len() as u64, distinct.values().sum::<u64>());
        let name = path.file_stem().unwrap_or_default().display();
        for (weighted, (mode, rows)) in [false, true].into_iter().zip(&mut modes) {
            for share in SHARES.into_iter().filter(|_| !weighted || bytes != keys) {
                let entries = (keys * share / 100).max(1);
                let row = if weighted {
                    measure(&sized, Capacity::Weighted { bytes: bytes * share / 100, entries })
                } else {
                    measure(&counted, Capacity::Count(entries))
                };
                println!("| {name} | {mode} | {share}% | {} |", cells(row));
                rows.push(row);
            }
        }
    }
    for (mode, rows) in modes.iter().filter(|(_, rows)| !rows.is_empty()) {
        let mean = std::array::from_fn(|column| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64);
        println!("| Mean of {} | {mode} | | {} |", rows.len(), cells(mean));
    }
    Ok(())
}

fn cells(row: [f64; 4]) -> String {
    row.map(|ratio| format!("{ratio:.2}")).join(" | ")
}

fn read(path: &Path) -> io::Result<Vec<Request>> {
    let fault = |cause: String| io::Error::other(format!("{}: {cause}", path.display()));
    let text = fs::read_to_string(path).map_err(|error| fault(error.to_string()))?;
    let parse = |(index, line): (usize, &str)| {
        let (key, size) = line.split_once(',').unwrap_or((line, "1"));
        key.parse()
            .and_then(|key| Ok((key, size.parse()?)))
            .map_err(|error| fault(format!("line {}: {error}", index + 1)))
    };
    text.lines().enumerate().map(parse).collect()
}

fn measure(requests: &[Request], capacity: Capacity) -> [f64; 4] {
    let (weight, entries) = match capacity {
        Capacity::Count(entries) => (entries, entries),
        Capacity::Weighted { bytes, entries } => (bytes, entries),
    };
    [
        plimsoll(requests, capacity, Policy::AllKeysAdaptive),
        plimsoll(requests, capacity, Policy::AllKeysLru),
        exact_lru(requests, weight),
        quick_cache(requests, weight, entries),
    ]
}

fn percent_of(requests: &[Request], mut hits: impl FnMut(u64, u64) -> bool) -> f64 {
    requests.iter().filter(|&&(key, size)| hits(key, size)).count() as f64 * 100.0 / requests.len() as f64
}

/// The others are charged sizes alone, so our byte limit is raised by what the entries cost us.
fn plimsoll(requests: &[Request], capacity: Capacity, policy: Policy) -> f64 {
    let builder =
        || Cache::builder_with_weigher(|_: &u64, size: &u64| *size).clock(Clock::manual()).seed(1).policy(policy);
    let limited = match capacity {
        Capacity::Count(entries) => builder().max_entries(entries),
        Capacity::Weighted { bytes, entries } => {
            let weightless = builder().build().expect("valid settings");
            let empty = weightless.stats().used_memory;
            (0..entries).for_each(|key| weightless.insert(key, 0).expect("there is no limit"));
            builder().max_memory(bytes + weightless.stats().used_memory - empty)
        }
    };
    let cache = limited.build().expect("valid settings");
    percent_of(requests, |key, size| {
        // An entry larger than the cache is refused, and stays a miss.
        cache.get(&key).ok_or_else(|| cache.insert(key, size)).is_ok()
    })
}

fn exact_lru(requests: &[Request], capacity: u64) -> f64 {
    let (mut cache, mut used) = (lru::LruCache::unbounded(), 0);
    percent_of(requests, |key, size| {
        let is_hit = cache.get(&key).is_some();
        if !is_hit && size <= capacity {
            cache.put(key, size);
            used += size;
            while used > capacity {
                used -= cache.pop_lru().map_or(0, |(_, size)| size);
            }
        }
        is_hit
    })
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<u64, u64> for BySize {
    fn weight(&self, _: &u64, size: &u64) -> u64 {
        *size
    }
}

/// With one shard, which is its best.
fn quick_cache(requests: &[Request], capacity: u64, entries: u64) -> f64 {
    let mut options = quick_cache::OptionsBuilder::new();
    let options = options.shards(1).estimated_items_capacity(entries as usize).weight_capacity(capacity).build();
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let lifecycle = quick_cache::sync::DefaultLifecycle::default();
    let cache = quick_cache::sync::Cache::with_options(options.expect("valid options"), BySize, hasher, lifecycle);
    percent_of(requests, |key, size| cache.get(&key).ok_or_else(|| cache.insert(key, size)).is_ok())
}

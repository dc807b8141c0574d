//! Hit ratios over trace files: the real engine beside exact LRU and quick_cache.

use std::hash::{BuildHasherDefault, DefaultHasher};
use std::io;

use plimsoll::Policy;

use crate::report::{table, two_places};
use crate::traces::{Options, Row};

const COLUMNS: [&str; 7] = ["Trace", "Mode", "Capacity", "allkeys-adaptive", "allkeys-lru", "Exact LRU", "quick_cache"];

pub fn run(options: &Options) -> io::Result<()> {
    table("Hit ratio in percent, from an empty cache, inserting on each miss", &COLUMNS);
    let mut modes = [("count", Vec::new()), ("weighted", Vec::new())];
    options.each_row(|row| {
        let (ours, capacity) =
            (|policy| row.replay(row.builder(1.0).policy(policy)).0, row.bytes.unwrap_or(row.entries));
        let ratios = [
            ours(Policy::AllKeysAdaptive),
            ours(Policy::AllKeysLru),
            exact_lru(row, capacity),
            quick_cache(row, capacity),
        ];
        println!("| {} | {} |", row.label, two_places(ratios));
        modes[usize::from(row.bytes.is_some())].1.push(ratios);
    })?;
    for (mode, rows) in modes.iter().filter(|(_, rows)| !rows.is_empty()) {
        let mean: [f64; 4] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64);
        println!("| Mean of {} | {mode} | | {} |", rows.len(), two_places(mean));
    }
    Ok(())
}

fn exact_lru(row: &Row<'_>, capacity: u64) -> f64 {
    let (mut cache, mut used) = (lru::LruCache::unbounded(), 0);
    row.percent(|key, size| {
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
fn quick_cache(row: &Row<'_>, capacity: u64) -> f64 {
    let mut options = quick_cache::OptionsBuilder::new();
    let options = options.shards(1).estimated_items_capacity(row.entries as usize).weight_capacity(capacity).build();
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let lifecycle = quick_cache::sync::DefaultLifecycle::default();
    let cache = quick_cache::sync::Cache::with_options(options.expect("valid options"), BySize, hasher, lifecycle);
    row.percent(|key, size| cache.get(&key).ok_or_else(|| cache.insert(key, size)).is_ok())
}

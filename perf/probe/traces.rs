//! Trace files, the capacities at which they are replayed, and replaying them through the real engine.

use std::path::{Path, PathBuf};
use std::{fs, io};

use plimsoll::{Cache, CacheBuilder, Clock};

/// Capacities, in percent of a trace's distinct keys or bytes.
const SHARES: [u64; 4] = [1, 5, 10, 25];

#[derive(clap::Args)]
pub struct Options {
    /// Files of `key` or `key,size` lines, both whole numbers; a key always has the same size
    #[arg(required = true)]
    traces: Vec<PathBuf>,
}

/// A key, and its size or 1.
type Request = (u64, u64);

/// A trace at one capacity.
pub struct Row<'a> {
    /// The first cells of its line in a table.
    pub label: String,
    requests: &'a [Request],
    /// The limit if it is by weight. `entries` is then what that is expected to hold.
    pub bytes: Option<u64>,
    pub entries: u64,
}

impl Options {
    pub fn each_row(&self, mut visit: impl FnMut(&Row<'_>)) -> io::Result<()> {
        for path in &self.traces {
            let sized = read(path)?;
            let counted: Vec<Request> = sized.iter().map(|&(key, _)| (key, 1)).collect();
            let distinct: foldhash::HashMap<u64, u64> = sized.iter().copied().collect();
            let (keys, bytes) = (distinct.len() as u64, distinct.values().sum::<u64>());
            let name = path.file_stem().unwrap_or_default().display();
            let modes = [("count", &counted, None), ("weighted", &sized, Some(bytes))];
            for (mode, requests, bytes) in modes.into_iter().filter(|&(.., bytes)| bytes != Some(keys)) {
                for share in SHARES {
                    let (label, entries) = (format!("{name} | {mode} | {share}%"), (keys * share / 100).max(1));
                    visit(&Row { label, requests, bytes: bytes.map(|bytes| bytes * share / 100), entries });
                }
            }
        }
        Ok(())
    }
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

impl Row<'_> {
    /// The percentage of the requests for which `hits` is true.
    pub fn percent(&self, mut hits: impl FnMut(u64, u64) -> bool) -> f64 {
        self.requests.iter().filter(|&&(key, size)| hits(key, size)).count() as f64 * 100.0 / self.requests.len() as f64
    }

    /// For a multiple of its capacity. Other caches are charged sizes alone, so our byte limit is raised by what the
    /// entries cost us.
    pub fn builder(&self, multiple: f64) -> CacheBuilder<u64, u64> {
        let builder = || Cache::builder_with_weigher(|_: &u64, size: &u64| *size).clock(Clock::manual()).seed(1);
        let scaled = |limit: u64| (limit as f64 * multiple) as u64;
        let Some(bytes) = self.bytes else { return builder().max_entries(scaled(self.entries)) };
        let weightless = builder().build().expect("valid settings");
        let empty = weightless.stats().used_memory;
        (0..self.entries).for_each(|key| weightless.insert(key, 0).expect("there is no limit"));
        builder().max_memory(scaled(bytes + weightless.stats().used_memory - empty))
    }

    /// Inserts on each miss, and gives the hit ratio in percent with the cache.
    pub fn replay(&self, builder: CacheBuilder<u64, u64>) -> (f64, Cache<u64, u64>) {
        let cache = builder.build().expect("valid settings");
        // An entry larger than the cache is refused, and stays a miss.
        (self.percent(|key, size| cache.get(&key).ok_or_else(|| cache.insert(key, size)).is_ok()), cache)
    }
}

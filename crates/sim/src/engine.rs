//! The real cache, set up so that a run depends on nothing but its arguments.

use crate::trace::KeyId;
use crate::units::{grouped, redis_size};
use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use plimsoll::{Cache, Clock, InsertOptions, Policy, Rejected};
use std::fmt;
use std::time::Duration;

/// An entry's value is the number of bytes that it stands for, so no real memory is spent on them.
pub(crate) type Model = Cache<u64, u64>;

/// The library's choice on a machine of four cores, where the limit is large enough.
const MOST_SHARDS: usize = 16;

/// With these on, the path of an insert would depend on how far the worker thread had got.
const LAZYFREE: &str = "lazyfree-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Memory(u64),
    Entries(u64),
}

impl Limit {
    pub(crate) fn amount(self) -> u64 {
        let (Self::Memory(amount) | Self::Entries(amount)) = self;
        amount
    }

    pub(crate) fn doubled(self) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(bytes * 2),
            Self::Entries(entries) => Self::Entries(entries * 2),
        }
    }

    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Memory(_) => "bytes",
            Self::Entries(_) => "entries",
        }
    }

    pub(crate) fn config_line(self) -> String {
        match self {
            Self::Memory(bytes) => format!("maxmemory {}", redis_size(bytes)),
            Self::Entries(entries) => format!("maxentries {entries}"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match *self {
            Self::Memory(bytes) => redis_size(bytes),
            Self::Entries(entries) => grouped(entries),
        })
    }
}

/// What every cache of a run has in common.
#[derive(Args, Clone)]
pub(crate) struct Tuning {
    /// Any other setting, such as lfu-log-factor=1; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub(crate) settings: Vec<(String, String)>,
    /// Shards of each cache [default: 16, fewer for small limits]
    #[arg(long, value_parser = value_parser!(u64).range(1..=256))]
    pub(crate) shards: Option<u64>,
    /// Fixes hashing and sampling
    #[arg(long, default_value_t = 1)]
    pub(crate) seed: u64,
}

fn parse_setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE, such as lfu-log-factor=1")?;
    let name = name.trim().to_ascii_lowercase();
    match name.as_str() {
        "maxmemory" => bail!("use --memory"),
        "maxentries" => bail!("use --entries"),
        "maxmemory-policy" => bail!("use --policy"),
        "maxmemory-samples" => bail!("use --samples"),
        "maxmemory-process" | "maxmemory-resident" => bail!("the process limit is not simulated; use --memory"),
        name if name.starts_with(LAZYFREE) => bail!("lazy freeing is not simulated"),
        _ => Ok((name, value.trim().to_owned())),
    }
}

impl Tuning {
    pub(crate) fn with_seed(seed: u64) -> Self {
        Self { settings: Vec::new(), shards: None, seed }
    }

    pub(crate) fn and(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        Engine::new(Limit::Entries(1), Policy::default(), self).map(drop)
    }

    /// The value that `--set` gave last for `name`.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.settings.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }
}

pub(crate) struct Engine {
    pub(crate) cache: Model,
    pub(crate) clock: Clock,
}

impl Engine {
    pub(crate) fn new(limit: Limit, policy: Policy, tuning: &Tuning) -> Result<Self> {
        let clock = Clock::manual();
        let builder = Model::builder_with_weigher(|_, &bytes| bytes)
            // The default would tie results to the machine.
            .max_resident_memory(u64::MAX)
            .policy(policy)
            .clock(clock.clone())
            .seed(tuning.seed);
        let builder = match tuning.shards {
            Some(shards) => builder.shards(shards as usize),
            None => builder.shards_up_to(MOST_SHARDS),
        };
        let cache = match limit {
            Limit::Memory(bytes) => builder.max_memory(bytes),
            Limit::Entries(entries) => builder.max_entries(entries),
        }
        .build()?;
        for name in plimsoll::Budget::config_names().filter(|name| name.starts_with(LAZYFREE)) {
            cache.config_set(name, "no")?;
        }
        for (name, value) in &tuning.settings {
            cache.config_set(name, value)?;
        }
        Ok(Self { cache, clock })
    }

    pub(crate) fn try_store(&self, key: KeyId, bytes: u64, ttl: Option<Duration>) -> Result<(), Rejected> {
        let options = InsertOptions::default();
        self.cache.insert_with_options(key.into(), bytes, ttl.map_or(options, |ttl| options.ttl(ttl))).map(drop)
    }
}

/// A cache that requests can be played through.
pub(crate) trait Subject {
    /// For what needs no ranking: time, deletions and deadlines.
    fn engine(&self) -> &Engine;
    /// Says whether it was a hit.
    fn read(&mut self, key: KeyId) -> bool;
    /// Says whether it was accepted.
    fn store(&mut self, key: KeyId, bytes: u64, ttl: Option<Duration>) -> bool;
    fn evictions(&self) -> u64;
}

impl Subject for Engine {
    fn engine(&self) -> &Engine {
        self
    }

    fn read(&mut self, key: KeyId) -> bool {
        self.cache.get(&u64::from(key)).is_some()
    }

    fn store(&mut self, key: KeyId, bytes: u64, ttl: Option<Duration>) -> bool {
        self.try_store(key, bytes, ttl).is_ok()
    }

    fn evictions(&self) -> u64 {
        self.cache.stats().evicted
    }
}

//! The command line.

use crate::engine::Tuning;
use crate::input::Source;
use crate::units::parse_bytes;
use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use plimsoll::Policy;
use std::path::PathBuf;

/// Tries plimsoll's eviction policies on your traffic, and says what to configure.
#[derive(Parser)]
#[command(name = "plimsoll-sim", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Replay a trace under each policy and size, beside exact LRU and the optimum
    Replay(Box<ReplayArgs>),
    /// Show how near sampled LRU comes to exact LRU
    LruPicture {
        /// The keys that the cache holds
        #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(100..=1_000_000))]
        keys: u32,
        /// With more than one, the choice of a victim shard adds its own error to that of sampling
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..=256))]
        shards: u64,
        /// Fixes hashing and sampling
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Draw the picture as SVG
        #[arg(long, value_name = "FILE.svg")]
        plot: Option<PathBuf>,
    },
    /// Show the LFU counter by lfu-log-factor and number of hits
    LfuTable {
        /// Fixes the counter's random draws
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// Memory limits in Redis's units, such as 8mb,32mb [default: a sweep that suits the trace]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = parse_limit, conflicts_with = "entries")]
    pub(crate) memory: Vec<u64>,
    /// Limits on the number of entries, in place of --memory
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', value_parser = value_parser!(u64).range(1..=1 << 40))]
    pub(crate) entries: Vec<u64>,
    /// Policies, such as allkeys-lru,allkeys-lfu [default: all]
    #[arg(long, value_name = "POLICIES", value_delimiter = ',')]
    pub(crate) policy: Vec<Policy>,
    /// Values of maxmemory-samples to try
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', default_value = "5")]
    #[arg(value_parser = value_parser!(u8).range(1..=64))]
    pub(crate) samples: Vec<u8>,
    #[command(flatten)]
    pub(crate) tuning: Tuning,
    /// Leave out Belady's optimum, which takes 4 bytes of memory for each request
    #[arg(long)]
    pub(crate) no_optimum: bool,
    /// CSV and JSON hold results only
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(crate) format: Format,
    /// Draw hit ratio against size as SVG
    #[arg(long, value_name = "FILE.svg")]
    pub(crate) plot: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Reading the trace")]
    pub(crate) input: Source,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Json,
}

impl ReplayArgs {
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(Ok(plot)) = self.plot.as_ref().map(|plot| plot.canonicalize()) {
            ensure!(self.input.trace.canonicalize().ok() != Some(plot), "--plot would overwrite the trace");
        }
        self.tuning.check()
    }
}

fn parse_limit(text: &str) -> Result<u64> {
    let bytes = parse_bytes(text)?;
    ensure!(bytes != 0, "a limit must be above zero");
    Ok(bytes)
}

//! Measurements that criterion does not suit: `cargo bench --bench probe -- help`.

#[path = "../../benches/harness/mod.rs"]
mod harness;

mod accuracy;
mod calls;
mod chart;
mod compare;
mod crowds;
mod drift;
mod expiry;
mod forecast;
mod get_many;
mod hit_ratio;
mod isolation;
mod memory;
mod pinning;
mod report;
mod resident;
mod resident_limit;
mod rounds;
mod shared_budget;
mod soak;
mod speed;
mod stalls;
mod traces;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, io};

use clap::{CommandFactory, Parser, Subcommand};

/// Measures plimsoll, and prints each figure beside its target as Markdown
#[derive(Parser)]
#[command(name = "probe", bin_name = "cargo bench --bench probe --")]
struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Throughput beside other caches, in interleaved rounds
    Compare(compare::Options),
    /// Run one workload for a while, for a profiler to record
    Run(speed::RunOptions),
    /// Hit ratios over trace files, beside exact LRU and quick_cache
    HitRatio(traces::Options),
    /// The forecast's errors over trace files, against real runs
    Forecast(traces::Options),
    /// Ten minutes of shifting sizes, TTLs, policies and limits
    Soak(soak::Options),
    /// One load of `resident-limit`, for twenty seconds
    Drift(resident_limit::Options),
    /// Draw resident memory over time, beside quick_cache and moka
    ResidentChart { svg: PathBuf },
    /// Every probe below, each in a process of its own
    All,
    #[command(flatten)]
    Probe(Probe),
}

#[derive(Subcommand)]
enum Probe {
    /// The allocator's peak against a 128 MiB limit
    PeakMemory,
    /// A weigher that reports 1/40 of the truth, under a process limit
    Weigher,
    /// Resident memory against its limit, under many histories of sizes
    ResidentLimit,
    /// Bytes for each u64 pair, after churn
    EntrySize,
    /// The caller's time when a map of a million fields leaves the cache
    BigValue,
    /// The worst insert while growing to ten million entries
    Growth,
    /// The share of victims that exact LRU would also pick
    LruAccuracy,
    /// The LFU counter against its formula
    LfuCounter,
    /// A caller's latency while a million keys expire together
    ExpiryLatency,
    /// Resident memory after mass expiry with no traffic
    ExpiryMemory,
    /// What a TTL adds to a read
    TtlRead,
    /// Throughput with the forecast on, against off
    ForecastCost,
    /// Throughput with four threads to a core, against one
    Oversubscribed,
    /// `get_many` against loops over `get` and quick_cache
    GetMany,
    /// An evicting insert as 1 to 1,000 caches share a budget
    SharedBudget,
    /// An evicting insert as more of the cache is pinned
    Pinning,
    /// Inserts among 12 and 124 busy readers
    BusyReaders,
    /// Up to 256 writers of values that are a large part of the limit
    BigWriters,
    /// Calls while a reader is parked, or another cache's listener or lock is stuck
    Isolation,
    /// The threads and processor time of 1,000 idle caches
    IdleCaches,
}

impl Probe {
    fn run(self) {
        match self {
            Self::PeakMemory => memory::peak(),
            Self::Weigher => memory::weigher(),
            Self::ResidentLimit => resident_limit::all_loads(),
            Self::EntrySize => memory::entry_size(),
            Self::BigValue => stalls::big_value(),
            Self::Growth => stalls::growth(),
            Self::LruAccuracy => accuracy::lru(),
            Self::LfuCounter => accuracy::lfu(),
            Self::ExpiryLatency => expiry::latency(),
            Self::ExpiryMemory => expiry::resident_memory(),
            Self::TtlRead => speed::ttl_read(),
            Self::ForecastCost => forecast::cost(),
            Self::Oversubscribed => speed::oversubscribed(),
            Self::GetMany => get_many::run(),
            Self::SharedBudget => shared_budget::run(),
            Self::Pinning => pinning::run(),
            Self::BusyReaders => crowds::busy_readers(),
            Self::BigWriters => crowds::big_writers(),
            Self::Isolation => isolation::run(),
            Self::IdleCaches => isolation::idle_caches(),
        }
    }
}

/// Separate processes keep one probe's heap out of the next one's figures.
fn run_all() -> io::Result<()> {
    let mut failed = Vec::new();
    for probe in Probe::augment_subcommands(clap::Command::default()).get_subcommands() {
        let name = probe.get_name();
        if !Command::new(env::current_exe()?).arg(name).status()?.success() {
            failed.push(name.to_owned());
        }
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(io::Error::other(format!("did not finish: {}", failed.join(", "))))
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().action {
        // A bare `cargo bench` runs every bench target, and should not fail on this one.
        None => Arguments::command().print_help(),
        Some(Action::Compare(options)) => compare::run(&options),
        Some(Action::Run(options)) => speed::run(&options),
        Some(Action::HitRatio(options)) => hit_ratio::run(&options),
        Some(Action::Forecast(options)) => forecast::accuracy(&options),
        Some(Action::Soak(options)) => soak::run(&options),
        Some(Action::Drift(options)) => resident_limit::run(&options),
        Some(Action::ResidentChart { svg }) => resident_limit::chart(&svg),
        Some(Action::All) => run_all(),
        Some(Action::Probe(probe)) => {
            probe.run();
            Ok(())
        }
    };
    if let Err(error) = outcome {
        eprintln!("probe: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

//! Resident memory under `maxmemory-resident`, as a table of loads and as a picture beside other caches.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use clap::ValueEnum;
use plimsoll::Cache;

use crate::chart::{Line, draw_lines};
use crate::drift::{Load, Outcome, Sizes, Store};
use crate::report::{MIB, highest, median, table, verdict};

/// What the other caches weigh an entry as beyond its value, as in the `service` workload.
const ENTRY_BYTES: usize = 80;

/// The picture has the highest of this many samples at each point.
const SAMPLES_PER_POINT: usize = 50;

const LOADS: [&str; 15] = [
    "--sizes log-normal",
    "--sizes growing",
    "--sizes pages",
    "--sizes log-normal --threads 256",
    "--sizes huge",
    "--sizes shrinking",
    "--sizes swinging",
    "--sizes growing --limit-mib 32",
    "--sizes growing --subject weigher",
    "--sizes growing --subject defragmenting",
    "--sizes growing --full-speed",
    "--sizes swinging --full-speed",
    "--sizes huge --full-speed",
    "--sizes log-normal --threads 256 --full-speed",
    "--sizes log-normal --limit-mib 1024 --full-speed",
];

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    Plimsoll,
    /// With a weigher, which tells no addresses
    Weigher,
    /// With `defragment_with`
    Defragmenting,
    QuickCache,
    Moka,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    load: Load,
    #[arg(long, default_value = "plimsoll")]
    subject: Subject,
    /// The setting that the limit is given to
    #[arg(long, default_value = "maxmemory-resident")]
    setting: String,
    /// Print seconds and resident MiB, in place of a row of the table
    #[arg(long)]
    series: bool,
}

#[derive(Clone)]
struct ByLength;

impl quick_cache::Weighter<u64, Vec<u8>> for ByLength {
    fn weight(&self, _: &u64, value: &Vec<u8>) -> u64 {
        (value.len() + ENTRY_BYTES) as u64
    }
}

impl Store for quick_cache::sync::Cache<u64, Vec<u8>, ByLength> {
    fn insert(&self, key: u64, value: Vec<u8>) -> bool {
        self.insert(key, value);
        true
    }

    fn has(&self, key: u64) -> bool {
        self.get(&key).is_some()
    }

    fn cached_bytes(&self) -> u64 {
        self.weight()
    }
}

impl Store for moka::sync::Cache<u64, Vec<u8>> {
    fn insert(&self, key: u64, value: Vec<u8>) -> bool {
        self.insert(key, value);
        true
    }

    fn has(&self, key: u64) -> bool {
        self.get(&key).is_some()
    }

    fn cached_bytes(&self) -> u64 {
        self.weighted_size()
    }
}

fn measure(Options { load, subject, setting, .. }: &Options) -> io::Result<Outcome> {
    let builder = match subject {
        Subject::Plimsoll => Cache::builder(),
        Subject::Weigher => Cache::builder_with_weigher(|_, value: &Vec<u8>| value.len() as u64),
        Subject::Defragmenting => {
            Cache::<u64, Vec<u8>>::builder().defragment_with(|key, value| Some((*key, value.clone())))
        }
        Subject::QuickCache => {
            return Ok(load.run(&quick_cache::sync::Cache::with_weighter(
                load.limit() as usize / 1000,
                load.limit(),
                ByLength,
            )));
        }
        Subject::Moka => {
            let builder = moka::sync::Cache::builder().weigher(|_, value: &Vec<u8>| (value.len() + ENTRY_BYTES) as u32);
            return Ok(load.run(&builder.max_capacity(load.limit()).build()));
        }
    };
    let cache = builder.build().map_err(io::Error::other)?;
    cache.config_set(setting, &load.limit().to_string()).map_err(io::Error::other)?;
    Ok(load.run(&cache))
}

/// One load, in this process.
pub fn run(options: &Options) -> io::Result<()> {
    let (outcome, load) = (measure(options)?, options.load);
    if options.series {
        for samples in outcome.samples.chunks(SAMPLES_PER_POINT) {
            let mib = highest(samples.iter().map(|sample| sample.resident as f64 / MIB as f64));
            println!("{} {mib}", samples[0].time.as_secs_f64());
        }
        return Ok(());
    }
    let (of_limit, totals) = (|bytes: u64| bytes as f64 / load.limit() as f64, &outcome.totals);
    let peak = of_limit(outcome.peak);
    let less_in_hand = highest(outcome.samples.iter().map(|it| of_limit(it.resident.saturating_sub(it.in_hand))));
    let cached = median(outcome.once_full().map(|sample| of_limit(sample.cached)));
    let hits = totals.hits as f64 / totals.reads as f64;
    let (judged, peaks) = match load.sizes {
        Sizes::Huge => (less_in_hand, format!("{peak:.3}; {less_in_hand:.3} less the values in hand")),
        _ => (peak, format!("{peak:.3}")),
    };
    let least_cached = if load.threads >= 256 { 0.5 } else { 0.7 };
    let is_met = judged <= 1.05 && cached >= least_cached && hits >= 0.95 && totals.refused == 0;
    println!(
        "{peaks} | {cached:.2} | {:.1}% | {} | {:.0} | {:.0?} | {} |",
        hits * 100.0,
        totals.refused,
        outcome.megabytes_per_second(),
        totals.longest_insert,
        verdict(format_args!("1.05, {least_cached}, 95%, none"), is_met)
    );
    Ok(())
}

/// A process keeps the marks of its history, so each load has its own.
fn in_a_process(arguments: &str) -> io::Result<String> {
    let mut command = Command::new(env::current_exe()?);
    let output = command.arg("drift").args(arguments.split(' ')).stderr(Stdio::inherit()).output()?;
    let text = output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned());
    text.ok_or_else(|| io::Error::other(format!("`drift {arguments}` failed")))
}

pub fn all_loads() {
    let columns = [
        "Load",
        "Peak ÷ limit",
        "Median cached ÷ limit",
        "Hot reads that hit",
        "Refused",
        "MB/s",
        "Longest insert",
        "Targets",
    ];
    table("Anonymous resident memory under maxmemory-resident", &columns);
    for load in LOADS {
        print!("| `{load}` | {}", in_a_process(load).expect("the load runs"));
    }
}

pub fn chart(file: &Path) -> io::Result<()> {
    let line = |(name, colour): (&'static str, &'static str)| {
        let series = in_a_process(&format!("--series --subject {}", name.replace('_', "-")))?;
        let point = |line: &str| line.split_once(' ').and_then(|(time, mib)| time.parse().ok().zip(mib.parse().ok()));
        let points: Vec<(f64, f64)> = series.lines().filter_map(point).collect();
        println!("{name} peaks at {:.0} MiB", highest(points.iter().map(|point| point.1)));
        Ok(Line { name, colour, points })
    };
    let subjects = [("moka", "#d55e00"), ("quick_cache", "#767676"), ("plimsoll", "#0072b2")];
    let lines: Vec<Line> = subjects.into_iter().map(line).collect::<io::Result<_>>()?;
    let title = "Resident MiB under a 128 MiB limit, as values grow from 200 to 2,000 bytes";
    svg::save(file, &draw_lines(title, &lines, 128.0))
}

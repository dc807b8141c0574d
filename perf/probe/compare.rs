//! Throughput of several subjects in one table, with each one's ratio to quick_cache.

use std::fs::File;
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::chart::{self, Bar, Panel};
use crate::harness::{Streams, Subject, Workload, default_thread_counts};
use crate::report::{highest, lowest, median, table, verdict};
use crate::rounds::{Round, interleave, median_mops, median_ratio, turn};

const CSV_HEADER: &str = "workload,threads,subject,median_mops,min_mops,max_mops,ratio_to_quick_cache,misses_per_op";

#[derive(Args)]
pub struct Options {
    /// Workloads, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// plimsoll, plimsoll-ttl, quick_cache, moka, scc, dashmap, papaya, mutex-lru, or all
    #[arg(short, long, value_delimiter = ',', value_parser = parse_subjects)]
    #[arg(default_value = "plimsoll,quick_cache,scc")]
    subjects: Vec<Subjects>,
    /// Adds a column for plimsoll under each of these policies, or all
    #[arg(short, long, value_delimiter = ',', value_parser = parse_policies)]
    policy: Vec<Subjects>,
    /// Thread counts, which may exceed the cores [default: 1 and all cores]
    #[arg(short, long, value_delimiter = ',')]
    threads: Vec<NonZeroUsize>,
    /// Turns for each subject
    #[arg(short, long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Length of a turn in milliseconds
    #[arg(short, long, default_value = "80")]
    millis: NonZeroU64,
    /// Also writes the figures to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Also draws them in this file
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

/// What one word on the command line stands for.
type Subjects = Vec<Subject>;

fn find(name: &str, known: impl Iterator<Item = Subject>) -> Result<Subject, String> {
    let mut names = Vec::new();
    for subject in known {
        if subject.to_string() == name {
            return Ok(subject);
        }
        names.push(subject.to_string());
    }
    Err(format!("expected one of {}", names.join(", ")))
}

pub fn parse_subject(name: &str) -> Result<Subject, String> {
    let field = Subject::FIELD.iter().copied();
    find(name, field.chain([Subject::PlimsollTtl, Subject::PlimsollForecast]).chain(Subject::each_policy()))
}

fn parse_subjects(name: &str) -> Result<Subjects, String> {
    match name {
        "all" => Ok(Subject::FIELD.to_vec()),
        _ => Ok(vec![parse_subject(name)?]),
    }
}

fn parse_policies(name: &str) -> Result<Subjects, String> {
    match name {
        "all" => Ok(Subject::each_policy().collect()),
        _ => Ok(vec![find(name, Subject::each_policy())?]),
    }
}

/// The least ratio to quick_cache that plimsoll aims for. Targets exist for one and two threads.
fn target_ratio(workload: Workload, threads: usize) -> Option<f64> {
    let targets = match workload {
        Workload::ReadHot => [1.0, 2.0],
        Workload::ReadLarge => [1.0, 1.3],
        Workload::ReadString => [0.9, 1.25],
        Workload::ReadTtl => [0.7, 1.1],
        Workload::Update => [0.75, 1.15],
        Workload::CacheAside => [1.0, 1.7],
        Workload::Churn => [1.0, 1.45],
        Workload::Service => [1.0, 1.25],
    };
    targets.get(threads - 1).copied()
}

/// One subject's result for one workload and thread count.
struct Figure {
    subject: Subject,
    rounds: Vec<Round>,
    ratio: Option<f64>,
}

impl Figure {
    fn misses_per_operation(&self) -> f64 {
        median(self.rounds.iter().map(|round| round.misses_per_operation))
    }

    fn cell(&self) -> String {
        let mut cell = format!("{:.1}", median_mops(&self.rounds));
        if let Some(ratio) = self.ratio.filter(|_| self.subject != Subject::QuickCache) {
            cell += &format!(" ({ratio:.2}×)");
        }
        let miss_percent = 100.0 * self.misses_per_operation();
        if miss_percent >= 0.05 {
            cell += &format!(", {miss_percent:.1}% miss");
        }
        cell
    }

    fn csv_fields(&self) -> String {
        let mops = || self.rounds.iter().map(|round| round.mops);
        format!(
            "{},{:.3},{:.3},{:.3},{},{:.4}",
            self.subject,
            median(mops()),
            lowest(mops()),
            highest(mops()),
            self.ratio.map(|ratio| format!("{ratio:.3}")).unwrap_or_default(),
            self.misses_per_operation(),
        )
    }
}

fn figures(subjects: &[Subject], results: Vec<Vec<Round>>) -> Vec<Figure> {
    let baseline = subjects.iter().position(|&s| s == Subject::QuickCache);
    let ratios: Vec<_> =
        results.iter().map(|rounds| baseline.map(|index| median_ratio(rounds, &results[index]))).collect();
    let parts = subjects.iter().zip(results).zip(ratios);
    parts.map(|((&subject, rounds), ratio)| Figure { subject, rounds, ratio }).collect()
}

fn print_row(workload: Workload, threads: usize, columns: &[Subject], figures: &[Figure]) {
    let of = |subject| figures.iter().find(|figure| figure.subject == subject);
    let cells: Vec<_> = columns.iter().map(|&subject| of(subject).map(Figure::cell).unwrap_or_default()).collect();
    let target = of(Subject::Plimsoll)
        .and_then(|figure| figure.ratio)
        .zip(target_ratio(workload, threads))
        .map(|(ratio, target)| verdict(format!("{target:.2}×"), ratio >= target))
        .unwrap_or_default();
    println!("| {workload} | {threads} | {} | {target} |", cells.join(" | "));
}

fn panel(workload: Workload, threads: usize, figures: &[Figure]) -> Panel {
    let bar = |Figure { subject, rounds, .. }: &Figure| Bar {
        name: subject.to_string(),
        mops: median_mops(rounds),
        is_ours: matches!(subject, Subject::Plimsoll | Subject::PlimsollTtl | Subject::PlimsollUnder(_)),
    };
    let plural = if threads == 1 { "" } else { "s" };
    Panel { title: format!("{workload}, {threads} thread{plural}"), bars: figures.iter().map(bar).collect() }
}

/// Called before measuring, so that a bad path costs no time.
fn create(path: Option<&Path>) -> io::Result<Box<dyn Write>> {
    let Some(path) = path else {
        return Ok(Box::new(io::sink()));
    };
    let file =
        File::create(path).map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))?;
    Ok(Box::new(file))
}

pub fn run(options: &Options) -> io::Result<()> {
    let workloads = match &options.workloads[..] {
        [] => Workload::value_variants(),
        chosen => chosen,
    };
    let thread_counts = match &options.threads[..] {
        [] => default_thread_counts(),
        chosen => chosen.iter().map(|count| count.get()).collect(),
    };
    let most_threads = thread_counts.iter().copied().fold(1, usize::max);
    let time = Duration::from_millis(options.millis.get());
    let mut columns = Vec::new();
    for &subject in options.subjects.iter().chain(&options.policy).flatten() {
        if !columns.contains(&subject) {
            columns.push(subject);
        }
    }
    let (mut csv, chart_file) = (create(options.csv.as_deref())?, create(options.chart.as_deref())?);
    writeln!(csv, "{CSV_HEADER}")?;

    let mut header = vec!["Workload".to_owned(), "Threads".to_owned()];
    header.extend(columns.iter().map(Subject::to_string));
    header.push("Target".to_owned());
    let title =
        format!("Million operations a second (ratio to quick_cache), median of {} rounds of {time:?}", options.rounds);
    table(&title, &header);

    let mut rows = Vec::new();
    for &workload in workloads {
        let mut panels = Vec::new();
        let streams = Streams::generate(workload, most_threads);
        let mut subjects = columns.clone();
        subjects.retain(|subject| subject.supports(workload));
        let mut rigs: Vec<_> = subjects.iter().map(|s| s.prepare(workload, &streams)).collect();
        for &threads in &thread_counts {
            let results = interleave(rigs.len(), options.rounds.get(), |index| turn(&mut rigs[index], threads, time));
            let figures = figures(&subjects, results);
            print_row(workload, threads, &columns, &figures);
            for figure in &figures {
                writeln!(csv, "{workload},{threads},{}", figure.csv_fields())?;
            }
            panels.push(panel(workload, threads, &figures));
        }
        rows.push(panels);
    }
    svg::write(chart_file, &chart::draw("Million operations a second", &rows))
}

//! Throughput of plimsoll against itself.

use std::io;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::compare::parse_subject;
use crate::harness::{BATCH, Stop, Streams, Subject, Workload, core_count};
use crate::report::{median, table, verdict};
use crate::rounds::{Round, interleave, median_mops, median_ratio, turn};

#[derive(Args)]
pub struct RunOptions {
    workload: Workload,
    /// plimsoll, plimsoll-ttl, plimsoll-forecast, a policy's name for plimsoll under it, or a peer
    #[arg(short, long, default_value = "plimsoll", value_parser = parse_subject)]
    subject: Subject,
    /// [default: all cores]
    #[arg(short, long)]
    threads: Option<NonZeroUsize>,
    #[arg(long, default_value = "5")]
    seconds: NonZeroU64,
    /// Stops after this many on each thread instead, rounded up to whole batches of 1,024
    #[arg(long, conflicts_with = "seconds")]
    operations: Option<NonZeroU64>,
}

pub fn run(options: &RunOptions) -> io::Result<()> {
    let &RunOptions { workload, subject, threads, seconds, operations } = options;
    if !subject.supports(workload) {
        let need = if workload.byte_limit().is_some() { "eviction by bytes" } else { "eviction" };
        return Err(io::Error::other(format!("{workload} needs {need}, which {subject} lacks")));
    }
    let threads = threads.map_or_else(core_count, NonZeroUsize::get);
    let streams = Streams::generate(workload, threads);
    let mut rig = subject.prepare(workload, &streams);
    let stop = match operations {
        Some(count) => Stop { batches: count.get().div_ceil(BATCH as u64), time: Duration::MAX },
        None => Stop { batches: u64::MAX, time: Duration::from_secs(seconds.get()) },
    };
    let round = Round::from(rig.run(threads, stop));
    println!(
        "{workload}, {subject}, threads: {threads}: {:.1} million operations a second, {:.1}% miss",
        round.mops,
        100.0 * round.misses_per_operation,
    );
    Ok(())
}

pub fn ttl_read() {
    table("Nanoseconds for a read on one thread", &["Workload", "No TTL", "TTL", "Added", "Target"]);
    let nanos = |round: &Round| 1e3 / round.mops;
    for workload in [Workload::ReadHot, Workload::ReadLarge] {
        let streams = Streams::generate(workload, 1);
        let mut rigs = [Subject::Plimsoll, Subject::PlimsollTtl].map(|s| s.prepare(workload, &streams));
        let results = interleave(rigs.len(), 9, |index| turn(&mut rigs[index], 1, Duration::from_millis(80)));
        let (plain, with_ttl) = (&results[0], &results[1]);
        let added = median(with_ttl.iter().zip(plain).map(|(a, b)| nanos(a) - nanos(b)));
        println!(
            "| {workload} | {:.1} | {:.1} | {added:.1} | {} |",
            median(plain.iter().map(nanos)),
            median(with_ttl.iter().map(nanos)),
            verdict("at most 12", added <= 12.0),
        );
    }
}

pub fn oversubscribed() {
    let counts = [core_count(), 4 * core_count()];
    let [few, many] = counts.map(|count| format!("{count} threads"));
    table("Million operations a second with more threads than cores", &["Workload", &few, &many, "Kept", "Target"]);
    for &workload in Workload::value_variants() {
        let streams = Streams::generate(workload, counts[1]);
        let mut rig = Subject::Plimsoll.prepare(workload, &streams);
        // A turn spans many time slices, so that threads are preempted while they hold locks.
        let results = interleave(counts.len(), 5, |index| turn(&mut rig, counts[index], Duration::from_millis(200)));
        let kept = 100.0 * median_ratio(&results[1], &results[0]);
        println!(
            "| {workload} | {:.1} | {:.1} | {kept:.0}% | {} |",
            median_mops(&results[0]),
            median_mops(&results[1]),
            verdict("at least 80%", kept >= 80.0),
        );
    }
}

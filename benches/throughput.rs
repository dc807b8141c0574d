//! Criterion suites, at one thread and at all cores:
//!
//! - `peers/WORKLOAD/SUBJECT/THREADS`: each workload beside other caches and maps
//! - `policy/WORKLOAD/POLICY/THREADS`: the cost of each eviction policy
//! - `ttl/WORKLOAD/SUBJECT/THREADS`: reads of entries without and with a TTL

mod harness;

use std::cell::LazyCell;
use std::time::Duration;

use clap::ValueEnum;
use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use criterion::{criterion_group, criterion_main};

use harness::{BATCH, Stop, Streams, Subject, Workload, core_count, default_thread_counts};

/// One iteration is one batch on every thread; criterion's "elements" are operations.
fn suite(criterion: &mut Criterion, name: &str, workloads: &[Workload], subjects: &[Subject]) {
    for &workload in workloads {
        let mut group = criterion.benchmark_group(format!("{name}/{workload}"));
        group.sampling_mode(SamplingMode::Flat);
        // Lazy, so that a filter on the command line also skips the filling.
        let streams = LazyCell::new(|| Streams::generate(workload, core_count()));
        for subject in subjects.iter().filter(|subject| subject.supports(workload)) {
            let mut rig = None;
            for threads in default_thread_counts() {
                group.throughput(Throughput::Elements((threads * BATCH) as u64));
                group.bench_function(BenchmarkId::new(subject.to_string(), threads), |bencher| {
                    let rig = rig.get_or_insert_with(|| subject.prepare(workload, &streams));
                    let time = Duration::MAX;
                    bencher.iter_custom(|batches| rig.run(threads, Stop { batches, time }).elapsed);
                });
            }
        }
        group.finish();
    }
}

fn peers(criterion: &mut Criterion) {
    suite(criterion, "peers", Workload::value_variants(), Subject::FIELD);
}

fn policies(criterion: &mut Criterion) {
    let workloads = [Workload::ReadHot, Workload::CacheAside, Workload::Churn];
    let subjects: Vec<_> = Subject::each_policy().collect();
    suite(criterion, "policy", &workloads, &subjects);
}

fn ttl(criterion: &mut Criterion) {
    let workloads = [Workload::ReadHot, Workload::ReadLarge];
    suite(criterion, "ttl", &workloads, &[Subject::Plimsoll, Subject::PlimsollTtl]);
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = peers, policies, ttl
}
criterion_main!(benches);

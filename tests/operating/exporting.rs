//! The `metrics` feature, through a global recorder for each version of the facade. Each test has a cache name of its
//! own.

use crate::{KIB, MIB, alone, builder, fill};
use plimsoll::{Cache, PrometheusText};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

struct Records {
    /// By cache and metric.
    cells: Mutex<BTreeMap<(String, String), Arc<AtomicU64>>>,
    /// In the words of Prometheus text.
    descriptions: Mutex<BTreeSet<String>>,
}

static RECORDS: [Records; 2] =
    [const { Records { cells: Mutex::new(BTreeMap::new()), descriptions: Mutex::new(BTreeSet::new()) } }; 2];

impl Records {
    fn describe(&self, name: &str, kind: &str, help: &str) {
        self.descriptions.lock().unwrap().extend([format!("# HELP {name} {help}"), format!("# TYPE {name} {kind}")]);
    }

    fn read(&self, cache: &str, metric: &str) -> Option<u64> {
        let key = (cache.to_owned(), format!("plimsoll_{metric}"));
        let bits = self.cells.lock().unwrap().get(&key)?.load(Ordering::Relaxed);
        Some(if metric.ends_with("_total") { bits } else { f64::from_bits(bits) as u64 })
    }
}

macro_rules! install {
    ($facade:ident, $records:expr) => {{
        use $facade::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

        struct Cells;

        fn cell(key: &Key) -> Arc<AtomicU64> {
            let cache = key.labels().find(|label| label.key() == "cache").unwrap().value();
            $records.cells.lock().unwrap().entry((cache.to_owned(), key.name().to_owned())).or_default().clone()
        }

        impl Recorder for Cells {
            fn describe_counter(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
                $records.describe(name.as_str(), "counter", &help);
            }

            fn describe_gauge(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
                $records.describe(name.as_str(), "gauge", &help);
            }

            fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

            fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
                Counter::from_arc(cell(key))
            }

            fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
                Gauge::from_arc(cell(key))
            }

            fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
                Histogram::noop()
            }
        }

        $facade::set_global_recorder(Cells).unwrap();
    }};
}

fn recording() -> MutexGuard<'static, ()> {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        install!(metrics_0_24, RECORDS[0]);
        install!(metrics_0_25, RECORDS[1]);
    });
    alone()
}

fn read_both(cache: &str, metric: &str) -> [Option<u64>; 2] {
    RECORDS.each_ref().map(|records| records.read(cache, metric))
}

#[track_caller]
fn read(cache: &str, metric: &str) -> Option<u64> {
    let [older, newer] = read_both(cache, metric);
    assert_eq!(older, newer, "{metric} in 0.24 and in 0.25");
    newer
}

#[test]
fn the_facades_and_prometheus_text_describe_the_same_metrics() {
    let _recording = recording();
    let cache = builder::<u64>().name("described").forecast(true).build().unwrap();
    (0..1_000).for_each(|key| assert_eq!(cache.get(&key), None));
    cache.publish_metrics();
    let text = PrometheusText::new().with(&cache).to_string();
    let comments: BTreeSet<_> = text.lines().filter(|line| line.starts_with('#')).map(str::to_owned).collect();
    for records in &RECORDS {
        assert_eq!(*records.descriptions.lock().unwrap(), comments);
    }
}

#[test]
fn a_forecast_is_published_once_there_is_one_and_is_not_a_number_after_it() {
    let _recording = recording();
    let cache = builder::<u64>().name("foretold").max_entries(100).forecast(true).build().unwrap();
    let published = || {
        cache.publish_metrics();
        let key = ("foretold".to_owned(), "plimsoll_forecast_hit_ratio_double".to_owned());
        RECORDS[1].cells.lock().unwrap().get(&key).map(|cell| f64::from_bits(cell.load(Ordering::Relaxed)))
    };
    assert_eq!(published(), None);
    (0..3_000).for_each(|step| _ = cache.get_or_insert_with(&(step % 150), || 0));
    assert_eq!(published(), Some(cache.forecast().unwrap().double));
    cache.reset_stats();
    assert!(published().is_some_and(f64::is_nan));
}

#[test]
fn every_statistic_is_published_under_the_caches_name() {
    let _recording = recording();
    let cache = builder().name("pages").max_memory(MIB).build().unwrap();
    fill(&cache, 0..2000, KIB);
    (0..2000).for_each(|key| drop(cache.get(&key)));
    (0..3).for_each(|_| assert!(cache.load(&5000, || Err(())).is_err()));
    cache.get_or_insert_with(&5000, Vec::new);
    cache.expire(&5000, Duration::from_secs(60));
    (0..2).for_each(|_| assert!(cache.insert(6000, vec![0; 2048 * KIB]).is_err()));
    cache.settle();
    cache.publish_metrics();
    let stats = cache.stats();
    for (metric, value) in [
        ("hits_total", stats.hits),
        ("misses_total", stats.misses),
        ("evicted_total", stats.evicted),
        ("evicted_bytes_total", stats.evicted_bytes),
        ("expired_total", stats.expired),
        ("rejected_total", 2),
        ("lazyfreed_total", stats.lazyfreed),
        ("loads_total", 4),
        ("load_failures_total", 3),
        ("refreshes_total", 0),
        ("refresh_failures_total", 0),
        ("panics_total", 0),
        ("moved_total", 0),
        ("evicted_for_fragmentation_total", 0),
        ("entries", stats.entries),
        ("entries_with_ttl", 1),
        ("used_memory_bytes", stats.used_memory),
        ("lazyfree_pending_bytes", 0),
        ("max_memory_bytes", MIB),
    ] {
        assert_eq!(read("pages", metric), Some(value), "{metric}");
    }
}

#[test]
fn counters_rise_through_a_reset_and_a_rebuild() {
    let _recording = recording();
    for round in 1..=2 {
        let cache = builder::<u64>().name("rebuilt").build().unwrap();
        cache.get(&0);
        cache.publish_metrics();
        cache.get(&0);
        cache.reset_stats();
        cache.publish_metrics();
        assert_eq!(read("rebuilt", "misses_total"), Some(2 * round));
    }
}

#[test]
fn the_timer_publishes_an_empty_cache_too() {
    let _recording = recording();
    let cache = Cache::<u64, u64>::builder().name("timed").export_metrics(Duration::from_millis(1)).build().unwrap();
    let started = Instant::now();
    for misses in 1..=2 {
        cache.get(&0);
        while read_both("timed", "misses_total") != [Some(misses); 2] {
            assert!(started.elapsed() < Duration::from_secs(30));
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn the_last_handle_ends_the_timer_and_leaves_final_figures() {
    let _recording = recording();
    let token = Arc::new(());
    let hooks_token = token.clone();
    let timed = Cache::builder().name("dropped").export_metrics(Duration::MAX);
    let cache = timed.on_change(move |_| drop(hooks_token.clone())).build().unwrap();
    cache.insert(0u64, token.clone()).unwrap();
    cache.publish_metrics();
    assert_eq!(read("dropped", "entries"), Some(1));
    cache.get(&0);
    drop(cache);
    assert_eq!(Arc::strong_count(&token), 1);
    assert_eq!(["hits_total", "entries", "used_memory_bytes"].map(|name| read("dropped", name)), [1, 0, 0].map(Some));
}

#[test]
fn no_timer_runs_under_a_manual_clock() {
    let _recording = recording();
    let cache = builder::<u64>().name("manual").export_metrics(Duration::from_nanos(1)).build().unwrap();
    std::thread::sleep(Duration::from_millis(20));
    drop(cache);
    assert_eq!(read("manual", "entries"), None);
}

#[test]
fn a_period_of_zero_is_refused_and_charges_the_budget_nothing() {
    let _recording = recording();
    let budget = plimsoll::Budget::builder().build().unwrap();
    let error = Cache::<u64, u64>::builder().budget(&budget).export_metrics(Duration::ZERO).build().unwrap_err();
    assert!(error.to_string().contains("above zero"), "{error}");
    assert_eq!(budget.used_memory(), 0);
}

//! The longest that a single call takes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use plimsoll::{Cache, Clock};

use crate::harness::adapters::sized_builder;
use crate::report::{highest, median, table, verdict};

type Fields = HashMap<u64, String>;
type MapCache = Cache<u64, Fields>;

const BIG_KEY: u64 = 0;
const BIG_TTL: Duration = Duration::from_secs(60);
const RUNS: usize = 5;

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

fn wall_micros(call: impl FnOnce()) -> f64 {
    let start = Instant::now();
    call();
    micros(start.elapsed())
}

/// The thread's CPU time for each of `calls` calls, which leaves out time spent preempted.
fn cpu_micros(calls: u64, mut call: impl FnMut(u64)) -> impl Iterator<Item = f64> {
    (0..calls).map(move |index| {
        let start = ThreadTime::now();
        call(index);
        micros(start.elapsed())
    })
}

fn million_fields() -> Fields {
    (0..1_000_000).map(|field| (field, format!("value {field}"))).collect()
}

fn insert_small(cache: &MapCache, key: u64) {
    cache.insert(key, Fields::new()).expect("the insert is admitted");
}

#[derive(Clone, Copy, Debug)]
enum Departure {
    Removed,
    Replaced,
    Evicted,
    Expired,
    Cleared,
}

/// In microseconds.
struct Stall {
    wall: f64,
    cpu: f64,
    worst_later_cpu: f64,
}

impl Departure {
    /// Uses a new cache, so the figure includes whatever is started on first need.
    fn measure(self) -> Stall {
        // A manual clock keeps the active cycle from finding the expired map before the caller.
        let clock = match self {
            Self::Expired => Clock::manual(),
            _ => Clock::system(),
        };
        let builder = Cache::builder().max_entries(1).max_memory(1 << 30);
        let cache: MapCache = builder.clock(clock.clone()).build().expect("valid settings");
        cache.insert_with_ttl(BIG_KEY, million_fields(), BIG_TTL).expect("the insert is admitted");
        if let Self::Expired = self {
            clock.advance(BIG_TTL);
        }

        let cpu_start = ThreadTime::now();
        let wall = wall_micros(|| match self {
            Self::Removed => assert!(cache.remove(&BIG_KEY)),
            Self::Replaced => insert_small(&cache, BIG_KEY),
            Self::Evicted => insert_small(&cache, BIG_KEY + 1),
            // A read only hides an expired entry; the write that follows the miss removes it.
            Self::Expired => {
                assert!(cache.read(&BIG_KEY, |_| ()).is_none());
                insert_small(&cache, BIG_KEY);
            }
            Self::Cleared => cache.clear(),
        });
        let cpu = micros(cpu_start.elapsed());
        assert_eq!(cache.peek_with(&BIG_KEY, Fields::len).unwrap_or(0), 0, "the map is gone");

        // A drop that was merely put off would land on one of these.
        let worst_later_cpu = highest(cpu_micros(10_000, |key| insert_small(&cache, key)));
        cache.settle();
        Stall { wall, cpu, worst_later_cpu }
    }
}

pub fn big_value() {
    use Departure::{Cleared, Evicted, Expired, Removed, Replaced};
    table(
        &format!("Caller's microseconds when a map of a million fields goes, {RUNS} runs"),
        &["The map is", "Median", "Worst", "Median CPU", "Worst later insert, CPU", "Target"],
    );
    for departure in [Removed, Replaced, Evicted, Expired, Cleared] {
        let stalls: Vec<_> = (0..RUNS).map(|_| departure.measure()).collect();
        let typical = median(stalls.iter().map(|stall| stall.wall));
        println!(
            "| {departure:?} | {typical:.1} | {:.1} | {:.1} | {:.1} | {} |",
            highest(stalls.iter().map(|stall| stall.wall)),
            median(stalls.iter().map(|stall| stall.cpu)),
            highest(stalls.iter().map(|stall| stall.worst_later_cpu)),
            verdict("median under 100", typical < 100.0),
        );
    }
    let fields = million_fields();
    println!("\nDropping the map in place takes {:.0} µs.", wall_micros(|| drop(fields)));
}

pub fn growth() {
    const ENTRIES: u64 = 10_000_000;
    table(
        "Inserts while growing to ten million entries, in thread CPU time",
        &["Loop", "Worst, µs", "At call", "Calls over 100 µs", "Over 1 ms", "Target"],
    );
    let cache = sized_builder::<u64, u64>(ENTRIES).build().expect("valid settings");
    let inserts = Tail::of(cpu_micros(ENTRIES, |key| {
        cache.insert(key, key).expect("the insert is admitted");
    }));
    assert_eq!(cache.len() as u64, ENTRIES, "nothing was evicted");
    inserts.print("Insert", &verdict("under 1,000", inserts.worst < 1000.0));
    // Interrupts and a hypervisor's pauses are billed to whichever thread was running.
    Tail::of(cpu_micros(ENTRIES, |_| ())).print("Empty (the machine's noise)", "");
}

#[derive(Default)]
struct Tail {
    worst: f64,
    worst_at: usize,
    over_100_micros: u64,
    over_1_milli: u64,
}

impl Tail {
    fn of(micros: impl Iterator<Item = f64>) -> Self {
        let mut tail = Self::default();
        for (index, time) in micros.enumerate() {
            if time > tail.worst {
                (tail.worst, tail.worst_at) = (time, index);
            }
            tail.over_100_micros += u64::from(time > 100.0);
            tail.over_1_milli += u64::from(time > 1000.0);
        }
        tail
    }

    fn print(&self, name: &str, target: &str) {
        println!(
            "| {name} | {:.0} | {} | {} | {} | {target} |",
            self.worst, self.worst_at, self.over_100_micros, self.over_1_milli
        );
    }
}

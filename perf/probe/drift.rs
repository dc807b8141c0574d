//! A stream of new values whose sizes may drift, with a few keys that stay hot, and the memory that it takes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rand::prelude::*;
use rand_distr::LogNormal;

use crate::resident::status;

const STAGE_TIME: Duration = Duration::from_secs(4);
const STAGES: usize = 5;
const SAMPLE_PERIOD: Duration = Duration::from_millis(1);

/// The cache has filled by then, at the slowest rate.
const WARM_UP: Duration = Duration::from_secs(3);

/// One new key in this many becomes hot. The oldest go cold when they are over a third of the limit.
const HOT_ONE_IN: u32 = 32;
const LIMIT_PER_HOT_SET: u64 = 3;

/// A hot key is read this often while a limit's worth of bytes is inserted. It is loaded again if it misses.
const READS_PER_TURNOVER: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Sizes {
    /// Log-normal about 2 kB, from 50 B to 100 kB
    LogNormal,
    /// 200, 400, 700, 1,200 and 2,000 bytes, for four seconds each
    Growing,
    /// The same, backwards
    Shrinking,
    /// 30, 9,000, 100, 40,000 and 500 bytes
    Swinging,
    /// 16 KiB
    Pages,
    /// 1 to 10 MB
    Huge,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Load {
    #[arg(long, default_value = "growing")]
    pub sizes: Sizes,
    #[arg(long, default_value = "128")]
    pub limit_mib: u64,
    #[arg(long, default_value = "4")]
    pub threads: u64,
    /// Insert without pause, not half the limit each second
    #[arg(long)]
    pub full_speed: bool,
}

pub trait Store: Sync {
    /// Says whether it was stored.
    fn insert(&self, key: u64, value: Vec<u8>) -> bool;
    fn has(&self, key: u64) -> bool;
    fn cached_bytes(&self) -> u64;
}

pub struct Sample {
    pub time: Duration,
    pub resident: u64,
    /// Values that threads have made and not yet handed over.
    pub in_hand: u64,
    pub cached: u64,
}

#[derive(Default)]
pub struct Totals {
    pub inserted_bytes: u64,
    pub refused: u64,
    pub reads: u64,
    pub hits: u64,
    pub longest_insert: Duration,
}

pub struct Outcome {
    pub samples: Vec<Sample>,
    /// By the kernel's high-water mark, which no sampling can miss.
    pub peak: u64,
    pub totals: Totals,
}

impl Sizes {
    fn draw(self, stage: usize, rng: &mut SmallRng) -> usize {
        const GROWING: [usize; STAGES] = [200, 400, 700, 1200, 2000];
        match self {
            Self::LogNormal => {
                let size: f64 = rng.sample(LogNormal::new(2000_f64.ln(), 1.3).expect("valid parameters"));
                (size as usize).clamp(50, 100_000)
            }
            Self::Growing => GROWING[stage],
            Self::Shrinking => GROWING[STAGES - 1 - stage],
            Self::Swinging => [30, 9000, 100, 40_000, 500][stage],
            Self::Pages => 16 << 10,
            Self::Huge => rng.random_range(1_000_000..=10_000_000),
        }
    }
}

impl Load {
    pub fn limit(&self) -> u64 {
        self.limit_mib << 20
    }

    fn write(&self, store: &impl Store, number: u64, start: Instant, in_hand: &AtomicU64) -> Totals {
        let (mut rng, mut totals) = (SmallRng::seed_from_u64(number), Totals::default());
        let (mut hot, mut hot_bytes, mut next_read, mut reads_due) = (VecDeque::<(u32, u32)>::new(), 0, 0, 0.0);
        let key = |serial: u32| number << 32 | u64::from(serial);
        let insert = |serial: u32, size: usize, totals: &mut Totals| {
            // Relaxed, here and below: it publishes nothing.
            in_hand.fetch_add(size as u64, Relaxed);
            let (value, began) = (vec![1; size], Instant::now());
            totals.refused += u64::from(!store.insert(key(serial), value));
            totals.longest_insert = totals.longest_insert.max(began.elapsed());
            in_hand.fetch_sub(size as u64, Relaxed);
        };
        let own_limit = self.limit() as f64 / self.threads as f64;
        for serial in 0.. {
            let now = start.elapsed();
            let stage = (now.as_secs() / STAGE_TIME.as_secs()) as usize;
            if stage >= STAGES {
                break;
            }
            let size = self.sizes.draw(stage, &mut rng);
            insert(serial, size, &mut totals);
            totals.inserted_bytes += size as u64;
            if serial % HOT_ONE_IN == 0 {
                hot.push_back((serial, size as u32));
                hot_bytes += size as u64 + 64;
            }
            while hot_bytes > own_limit as u64 / LIMIT_PER_HOT_SET {
                hot_bytes -= hot.pop_front().map_or(0, |(_, size)| u64::from(size) + 64);
            }
            reads_due += hot.len() as f64 * READS_PER_TURNOVER * (size + 64) as f64 / own_limit;
            while reads_due >= 1.0 && !hot.is_empty() {
                (reads_due, next_read) = (reads_due - 1.0, (next_read + 1) % hot.len());
                let (serial, size) = hot[next_read];
                totals.reads += 1;
                if store.has(key(serial)) { totals.hits += 1 } else { insert(serial, size as usize, &mut totals) }
            }
            let due = Duration::from_secs_f64(totals.inserted_bytes as f64 * 2.0 / own_limit);
            if !self.full_speed && due > now + SAMPLE_PERIOD {
                thread::sleep(due - now);
            }
        }
        totals
    }

    pub fn run(&self, store: &impl Store) -> Outcome {
        let (start, in_hand, mut samples) = (Instant::now(), &AtomicU64::new(0), Vec::with_capacity(20_000));
        let totals = thread::scope(|scope| {
            let writers: Vec<_> = (0..self.threads)
                .map(|number| scope.spawn(move || self.write(store, number, start, in_hand)))
                .collect();
            while start.elapsed() < STAGE_TIME * STAGES as u32 {
                thread::sleep(SAMPLE_PERIOD);
                let (before, [resident]) = (in_hand.load(Relaxed), status(["RssAnon"]));
                let in_hand = in_hand.load(Relaxed).max(before);
                samples.push(Sample { time: start.elapsed(), resident, in_hand, cached: store.cached_bytes() });
            }
            writers
                .into_iter()
                .map(|writer| writer.join().expect("writers do not panic"))
                .fold(Totals::default(), Totals::plus)
        });
        let [high_water, files] = status(["VmHWM", "RssFile"]);
        let peak = samples.iter().map(|sample| sample.resident).fold(high_water.saturating_sub(files), u64::max);
        Outcome { samples, peak, totals }
    }
}

impl Totals {
    fn plus(self, other: Self) -> Self {
        Self {
            inserted_bytes: self.inserted_bytes + other.inserted_bytes,
            refused: self.refused + other.refused,
            reads: self.reads + other.reads,
            hits: self.hits + other.hits,
            longest_insert: self.longest_insert.max(other.longest_insert),
        }
    }
}

impl Outcome {
    pub fn once_full(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.time >= WARM_UP)
    }

    pub fn megabytes_per_second(&self) -> f64 {
        self.totals.inserted_bytes as f64 / 1e6 / (STAGE_TIME * STAGES as u32).as_secs_f64()
    }
}

impl Store for plimsoll::Cache<u64, Vec<u8>> {
    fn insert(&self, key: u64, value: Vec<u8>) -> bool {
        self.insert(key, value).is_ok()
    }

    fn has(&self, key: u64) -> bool {
        self.read(&key, |_| ()).is_some()
    }

    fn cached_bytes(&self) -> u64 {
        self.budget().used_memory()
    }
}

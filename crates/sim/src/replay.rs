//! Playing a trace through every policy and size.

use crate::cli::ReplayArgs;
use crate::engine::{Engine, Limit, Subject, Tuning};
use crate::exact_lru::ExactLru;
use crate::optimum::Foresight;
use crate::progress;
use crate::trace::{Millis, Op, Summary, Trace};
use crate::units::MAX_BYTES;
use anyhow::Result;
use indicatif::ProgressBar;
use plimsoll::Policy;
use rayon::prelude::*;
use std::fmt;
use std::time::Duration;

/// No timer runs under a manual clock, so maintenance is run once both of these have passed.
const MAINTENANCE_GAP: Millis = 1000;
const MAINTENANCE_REQUESTS: u64 = 10_000;

/// A sweep halves the memory this many times, from about half of what would hold every key.
const SWEEP_STEPS: u32 = 6;
const SMALLEST_SWEPT: u64 = 16 << 10;
/// Roughly what the engine adds to an entry. It only places the sweep.
const ENTRY_OVERHEAD: u128 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contender {
    Engine { policy: Policy, samples: u8 },
    ExactLru,
    Optimum,
}

impl Contender {
    pub(crate) fn samples(self) -> Option<u8> {
        match self {
            Self::Engine { samples, .. } => Some(samples),
            Self::ExactLru | Self::Optimum => None,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Engine { policy, .. } => policy.fmt(f),
            Self::ExactLru => f.pad("exact-lru"),
            Self::Optimum => f.pad("optimum"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    hit_bytes: u128,
    read_bytes: u128,
    pub(crate) evictions: u64,
    pub(crate) refusals: u64,
}

impl Tally {
    pub(crate) fn count_read(&mut self, is_hit: bool, bytes: u64) {
        self.read_bytes += u128::from(bytes);
        if is_hit {
            self.hits += 1;
            self.hit_bytes += u128::from(bytes);
        } else {
            self.misses += 1;
        }
    }

    pub(crate) fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }

    pub(crate) fn byte_hit_ratio(&self) -> f64 {
        self.hit_bytes as f64 / self.read_bytes.max(1) as f64
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(crate) limit: Limit,
    pub(crate) contender: Contender,
    pub(crate) tally: Tally,
}

/// One row for each limit and contender, by ascending limit.
pub(crate) fn compare(trace: &Trace, args: &ReplayArgs) -> Result<Vec<Row>> {
    let mut limits: Vec<_> = args.memory.iter().copied().map(Limit::Memory).collect();
    limits.extend(args.entries.iter().copied().map(Limit::Entries));
    if limits.is_empty() {
        limits = sweep(&trace.summary);
    }
    limits.sort();
    limits.dedup();

    let mut contenders = Vec::new();
    for &policy in if args.policy.is_empty() { Policy::ALL } else { &args.policy } {
        for &samples in &args.samples {
            let contender = Contender::Engine { policy, samples };
            if !contenders.contains(&contender) {
                contenders.push(contender);
            }
        }
    }
    contenders.push(Contender::ExactLru);
    if !args.entries.is_empty() && !args.no_optimum {
        contenders.push(Contender::Optimum);
    }

    let jobs: Vec<_> = limits.iter().flat_map(|&limit| contenders.iter().map(move |&each| (limit, each))).collect();
    run(trace, &jobs, &args.tuning)
}

fn sweep(summary: &Summary) -> Vec<Limit> {
    let everything = summary.distinct_bytes + u128::from(summary.keys) * ENTRY_OVERHEAD;
    let largest = 1 << everything.clamp(1, MAX_BYTES.into()).ilog2();
    // The second keeps a curve to draw for a tiny trace.
    let largest = u64::max(largest, SMALLEST_SWEPT * 4);
    (0..SWEEP_STEPS).map(|step| largest >> step).filter(|&bytes| bytes >= SMALLEST_SWEPT).map(Limit::Memory).collect()
}

/// Each job has a cache of its own and stays on one thread, so their order does not matter.
pub(crate) fn run(trace: &Trace, jobs: &[(Limit, Contender)], tuning: &Tuning) -> Result<Vec<Row>> {
    let needs_foresight = jobs.iter().any(|&(_, contender)| contender == Contender::Optimum);
    let foresight = needs_foresight.then(|| Foresight::of(trace)).transpose()?;
    let progress = progress::bar("Replaying", Some(trace.summary.requests * jobs.len() as u64));
    let run_one = |&(limit, contender): &(Limit, Contender)| {
        let tally = match contender {
            Contender::Engine { policy, samples } => {
                let tuning = tuning.clone().and("maxmemory-samples", samples);
                play(trace, Engine::new(limit, policy, &tuning)?, &progress)?
            }
            Contender::ExactLru => play(trace, ExactLru::new(limit, trace.summary.keys, tuning)?, &progress)?,
            Contender::Optimum => foresight.as_ref().expect("a job needs it").play(trace, limit.amount(), &progress)?,
        };
        Ok(Row { limit, contender, tally })
    };
    jobs.par_iter().with_max_len(1).map(run_one).collect()
}

fn play(trace: &Trace, mut subject: impl Subject, progress: &ProgressBar) -> Result<Tally> {
    let mut tally = Tally::default();
    let (mut time_waited, mut requests_waited) = (0, 0);
    trace.for_each(progress, |request| {
        let Engine { cache, clock } = subject.engine();
        if request.delay != 0 {
            clock.advance(Duration::from_millis(request.delay));
        }
        (time_waited, requests_waited) = (time_waited + request.delay, requests_waited + 1);
        if time_waited >= MAINTENANCE_GAP && requests_waited >= MAINTENANCE_REQUESTS {
            cache.settle();
            (time_waited, requests_waited) = (0, 0);
        }

        let (key, ttl) = (request.key, request.ttl.map(Duration::from_millis));
        let must_store = match request.op {
            Op::Read | Op::ReadOrFill => {
                let is_hit = subject.read(key);
                tally.count_read(is_hit, request.value_bytes);
                !is_hit && request.op == Op::ReadOrFill
            }
            Op::Write => true,
            Op::Delete => {
                cache.remove(&u64::from(key));
                false
            }
            Op::Expire => {
                match ttl {
                    Some(ttl) => cache.expire(&u64::from(key), ttl),
                    None => cache.persist(&u64::from(key)),
                };
                false
            }
        };
        if must_store && !subject.store(key, trace.key_bytes(key) + request.value_bytes, ttl) {
            tally.refusals += 1;
        }
    })?;
    Ok(Tally { evictions: subject.evictions(), ..tally })
}

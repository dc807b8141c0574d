//! One pass of compaction over a budget's entries.
//!
//! An entry's *fill* is its bytes as a share of those and its part of their slabs' gaps. A sample chooses
//! a threshold, and the pass then takes every entry below that off its slabs. Hash order is random, so few slabs
//! are free before the end.

use super::roster::{Roster, ShardRef};
use crate::heap::allocator::{Uncached, measure_gaps};
use crate::policy::scramble;
use crate::shard::{Footprint, Step, Stride};
use std::ops::RangeInclusive;

/// Fills are in this many parts of one.
pub(super) const FULL: usize = 32;

const SAMPLED_SHARDS: usize = 16;
const SAMPLED_PAGES: usize = 8;
const SAMPLED_ENTRIES: usize = 128;

/// What a pass is for, and may do.
#[derive(Clone, Debug)]
pub(super) struct Brief {
    pub(super) may_move: bool,
    pub(super) may_evict: bool,
    /// It takes the lowest of these thresholds that would free `wanted` bytes, or else the highest.
    pub(super) thresholds: RangeInclusive<usize>,
    pub(super) wanted: u64,
    /// For less than this there is no pass.
    pub(super) least: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Pass {
    brief: Brief,
    threshold: usize,
    /// The number of the next shard, and where to go on from in it.
    shard: usize,
    start: u32,
    visited: u64,
    entries: u64,
    /// If the process's gaps are still above this afterwards, they were not ours to close.
    gaps_to_beat: u64,
    pub(super) has_skipped: bool,
}

fn fill(Footprint { bytes, gaps }: Footprint) -> usize {
    (bytes as f64 * FULL as f64 / (bytes as f64 + gaps as f64)) as usize
}

impl Brief {
    fn step(
        &self,
        shard: ShardRef<'_>,
        (start, count): (u32, usize),
        allocator: &Uncached,
        is_sparse: &mut dyn FnMut(Footprint) -> bool,
    ) -> Option<Stride> {
        let (may_move, may_evict) = (self.may_move, self.may_evict);
        shard.member.compact(shard.index, Step { start, count, may_move, may_evict, allocator, is_sparse })
    }

    /// Estimates the gaps that belong to entries of each fill.
    fn sample(&self, roster: &Roster<'_>, allocator: &Uncached, seed: u64) -> [f64; FULL + 1] {
        let shards: Vec<_> = roster.shards().filter(|shard| shard.stats.entries.get() != 0).collect();
        let (mut estimate, every) = ([0.0; FULL + 1], shards.len().div_ceil(SAMPLED_SHARDS).max(1));
        for &shard in shards.iter().skip(scramble(seed) as usize % every).step_by(every) {
            let (mut gaps, mut seen) = ([0.0; FULL + 1], 0);
            let mut record = |footprint| {
                gaps[fill(footprint)] += footprint.gaps as f64;
                false
            };
            let entries = shard.stats.entries.get();
            let mut next = Some(if entries > 16 * SAMPLED_ENTRIES as u64 { scramble(seed) as u32 / 2 } else { 0 });
            for _ in 0..SAMPLED_PAGES {
                let Some(start) = next.filter(|_| seen < SAMPLED_ENTRIES as u64) else { break };
                let stride = self.step(shard, (start, SAMPLED_ENTRIES), allocator, &mut record).unwrap_or_default();
                (seen, next) = (seen + stride.entries, stride.next);
            }
            let scale = (entries * every as u64) as f64 / seen.max(1) as f64;
            estimate.iter_mut().zip(gaps).for_each(|(total, gaps)| *total += gaps * scale);
        }
        estimate
    }
}

impl Pass {
    /// `None` if there is too little to gain.
    pub(super) fn plan(brief: Brief, roster: &Roster<'_>, allocator: &Uncached, seed: u64) -> Option<Self> {
        let gaps = measure_gaps().filter(|&gaps| gaps >= brief.least)?;
        let estimate = brief.sample(roster, allocator, seed);
        let gain = |threshold: usize| (estimate[..threshold].iter().sum::<f64>() as u64).min(gaps);
        let threshold =
            brief.thresholds.clone().find(|&it| gain(it) >= brief.wanted).unwrap_or(*brief.thresholds.end());
        let (entries, gaps_to_beat) =
            (roster.shards().map(|shard| shard.stats.entries.get()).sum(), gaps - gain(threshold) / 4);
        (gain(threshold) >= brief.least).then_some(Self {
            brief,
            threshold,
            shard: 0,
            start: 0,
            visited: 0,
            entries,
            gaps_to_beat,
            has_skipped: false,
        })
    }

    pub(super) fn is_over(&self, roster: &Roster<'_>) -> bool {
        self.shard >= roster.shard_count()
    }

    /// Does one page. The pass is not over.
    pub(super) fn step(&mut self, roster: &Roster<'_>, allocator: &Uncached) {
        let is_sparse = &mut |footprint| fill(footprint) < self.threshold;
        let stride = self.brief.step(roster.shard(self.shard), (self.start, usize::MAX), allocator, is_sparse);
        self.has_skipped |= stride.is_none();
        let Stride { entries, next } = stride.unwrap_or_default();
        self.visited += entries;
        (self.shard, self.start) = next.map_or((self.shard + 1, 0), |next| (self.shard, next));
    }

    /// From 0 to 1.
    pub(super) fn progress(&self) -> f64 {
        (self.visited as f64 / self.entries.max(1) as f64).min(1.0)
    }

    /// For when it is over, and what it retired has been freed.
    pub(super) fn has_closed_gaps(&self) -> bool {
        measure_gaps().is_some_and(|gaps| gaps <= self.gaps_to_beat)
    }
}

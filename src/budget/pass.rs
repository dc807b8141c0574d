//! One pass of compaction over a budget's entries.
//!
//! An entry's *fill* is its bytes as a share of those and its part of their slabs' gaps. A sample chooses
//! a threshold, and the pass then takes every entry below that off its slabs. Hash order is random, so few slabs
//! are free before the end. Only jemalloc knows its gaps: on another allocator a first walk maps the entries.

use super::roster::{Roster, ShardRef};
use crate::heap::allocator::{Uncached, measure_gaps};
use crate::heap::{Mapping, RegionMap};
use crate::policy::scramble;
use crate::shard::{Footprint, Member, Step, Stepped};
use std::ops::RangeInclusive;

/// Fills are in this many parts of one.
pub(super) const FULL: usize = 32;

/// A copy is made in one go, under a shard's lock and beside the original.
pub(super) const LARGEST_MOVE: u64 = 4 << 20;

const SAMPLED_SHARDS: usize = 16;
const SAMPLED_PAGES: usize = 8;
const SAMPLED_ENTRIES: u64 = 128;

/// What a pass is for, and may do.
#[derive(Clone, Debug)]
pub(super) struct Brief {
    pub(super) may_move: bool,
    pub(super) largest_move: u64,
    pub(super) may_evict: bool,
    /// It takes the lowest of these thresholds that would free `wanted` bytes, or else the highest.
    pub(super) thresholds: RangeInclusive<usize>,
    pub(super) wanted: u64,
    /// For less than this it does nothing.
    pub(super) least: u64,
    /// The size of the heap, if the pass must map it.
    pub(super) heap_to_map: Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Pass {
    brief: Brief,
    seed: u64,
    stage: Stage,
    mapping: Option<Mapping>,
    /// The number of the next shard, and where to go on from in it.
    cursor: (usize, u32),
    visited: u64,
    to_visit: u64,
    pub(super) has_skipped: bool,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    New,
    Mapping,
    Sampling,
    /// If the process's gaps are still above `gaps_to_beat` afterwards, they were not ours to close.
    Vacating {
        threshold: usize,
        gaps_to_beat: u64,
    },
    Finished {
        gaps_to_beat: u64,
    },
    NotWorthIt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    NotWorthIt,
    ClosedGaps,
    /// As far as anyone can tell.
    InVain,
}

fn fill(Footprint { bytes, gaps }: Footprint) -> usize {
    (bytes as f64 * FULL as f64 / (bytes as f64 + gaps as f64)) as usize
}

impl Pass {
    pub(super) fn new(brief: Brief, seed: u64) -> Self {
        let (mapping, cursor, visited, to_visit, has_skipped) = Default::default();
        Self { brief, seed: scramble(seed), stage: Stage::New, mapping, cursor, visited, to_visit, has_skipped }
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Finished { .. } | Stage::NotWorthIt)
    }

    /// From 0 to 1.
    pub(super) fn progress(&self) -> f64 {
        (self.visited as f64 / self.to_visit.max(1) as f64).min(1.0)
    }

    /// For when what it retired has been freed.
    pub(super) fn outcome(&self) -> Outcome {
        match self.stage {
            Stage::NotWorthIt => Outcome::NotWorthIt,
            Stage::Finished { gaps_to_beat } if measure_gaps().is_some_and(|gaps| gaps <= gaps_to_beat) => {
                Outcome::ClosedGaps
            }
            _ => Outcome::InVain,
        }
    }

    /// The cache that the next step is in, if it may take entries from one.
    pub(super) fn next_member<'a>(&self, roster: &'a Roster<'_>) -> Option<&'a dyn Member> {
        let is_vacating = matches!(self.stage, Stage::Vacating { .. }) && self.cursor.0 < roster.shard_count();
        is_vacating.then(|| roster.shard(self.cursor.0).member)
    }

    pub(super) fn skip_shard(&mut self) {
        (self.cursor, self.has_skipped) = ((self.cursor.0 + 1, 0), true);
    }

    /// Does one page, or the sample.
    pub(super) fn step(&mut self, roster: &Roster<'_>, allocator: Option<&Uncached>) {
        let has_walked = self.cursor.0 >= roster.shard_count();
        match self.stage {
            Stage::New => {
                self.mapping = self.brief.heap_to_map.map(|bytes| Mapping::Count(RegionMap::for_heap_of(bytes)));
                let (walks, stage) = if self.mapping.is_some() { (2, Stage::Mapping) } else { (1, Stage::Sampling) };
                let entries: u64 = roster.shards().map(|shard| shard.stats.entries.get()).sum();
                (self.to_visit, self.stage) = (walks * entries, stage);
            }
            Stage::Mapping if has_walked => {
                self.mapping =
                    self.mapping.take().map(|(Mapping::Count(map) | Mapping::Consult(map))| Mapping::Consult(map));
                (self.cursor, self.stage) = ((0, 0), Stage::Sampling);
            }
            Stage::Mapping => self.walk_on(roster, allocator, 0),
            Stage::Sampling => self.stage = self.choose_threshold(roster).unwrap_or(Stage::NotWorthIt),
            Stage::Vacating { gaps_to_beat, .. } if has_walked => self.stage = Stage::Finished { gaps_to_beat },
            Stage::Vacating { threshold, .. } => self.walk_on(roster, allocator, threshold),
            Stage::Finished { .. } | Stage::NotWorthIt => {}
        }
    }

    fn walk_on(&mut self, roster: &Roster<'_>, allocator: Option<&Uncached>, threshold: usize) {
        let (shard, start) = self.cursor;
        let stepped = self.visit(roster.shard(shard), (start, usize::MAX), allocator, &mut |it| fill(it) < threshold);
        self.has_skipped |= stepped.is_none();
        let Stepped { entries, next } = stepped.unwrap_or_default();
        self.visited += entries;
        self.cursor = next.map_or((shard + 1, 0), |next| (shard, next));
    }

    fn visit(
        &self,
        shard: ShardRef<'_>,
        (start, count): (u32, usize),
        allocator: Option<&Uncached>,
        is_sparse: &mut dyn FnMut(Footprint) -> bool,
    ) -> Option<Stepped> {
        let Brief { may_move, largest_move, may_evict, .. } = self.brief;
        let step = Step {
            start,
            count,
            largest_move: if may_move { largest_move } else { 0 },
            may_evict,
            allocator,
            is_sparse,
        };
        Mapping::during(self.mapping.clone(), || shard.member.compact(shard.index, step))
    }

    fn choose_threshold(&self, roster: &Roster<'_>) -> Option<Stage> {
        let Brief { ref thresholds, wanted, least, heap_to_map, .. } = self.brief;
        let gaps = heap_to_map.or_else(measure_gaps).filter(|&gaps| gaps >= least)?;
        let estimate = self.sample(roster);
        let gain = |threshold: usize| (estimate[..threshold].iter().sum::<f64>() as u64).min(gaps);
        let threshold = thresholds.clone().find(|&threshold| gain(threshold) >= wanted).unwrap_or(*thresholds.end());
        (gain(threshold) >= least).then(|| Stage::Vacating { threshold, gaps_to_beat: gaps - gain(threshold) / 4 })
    }

    /// Estimates the gaps that belong to entries of each fill.
    fn sample(&self, roster: &Roster<'_>) -> [f64; FULL + 1] {
        let shards: Vec<_> = roster.shards().filter(|shard| shard.stats.entries.get() != 0).collect();
        let (mut estimate, every) = ([0.0; FULL + 1], shards.len().div_ceil(SAMPLED_SHARDS).max(1));
        for &shard in shards.iter().skip(self.seed as usize % every).step_by(every) {
            let (mut gaps, mut seen, entries) = ([0.0; FULL + 1], 0, shard.stats.entries.get());
            let mut record = |footprint| {
                gaps[fill(footprint)] += footprint.gaps as f64;
                false
            };
            // Anywhere in the first half, if the second is sure to have enough.
            let mut next = Some(if entries > 4 * SAMPLED_ENTRIES { self.seed as u32 / 2 } else { 0 });
            for _ in 0..SAMPLED_PAGES {
                let Some(start) = next.filter(|_| seen < SAMPLED_ENTRIES) else { break };
                let stepped =
                    self.visit(shard, (start, SAMPLED_ENTRIES as usize), None, &mut record).unwrap_or_default();
                (seen, next) = (seen + stepped.entries, stepped.next);
            }
            let scale = (entries * every as u64) as f64 / seen.max(1) as f64;
            estimate.iter_mut().zip(gaps).for_each(|(total, gaps)| *total += gaps * scale);
        }
        estimate
    }
}

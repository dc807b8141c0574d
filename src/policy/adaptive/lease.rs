//! Learning how long a new entry needs to be read.
//!
//! An entry that has been evicted cannot say when it would have been read, and a reader that misses need not store it
//! again. So the evidence comes from *explorers*: new entries that get the longest lease.

use super::fade;
use crate::sync::RelaxedU64;

/// The leases to choose from, in steps of half an octave. The longest is half a turnover.
const LEASES: [u64; 13] = [SHORTEST, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, LONGEST];

/// The clock may tick at any moment, so this is the least that lasts a whole tick.
pub(super) const SHORTEST: u64 = 2;
pub(super) const LONGEST: u64 = 128;

/// The hits that an entry's room must earn to be worth keeping for so long. That starts at half a hit for a turnover,
/// and rises, since longer leases push out better entries. The longest costs half a hit.
fn rent(ticks: u64) -> f32 {
    let turnovers = ticks as f32 / 256.0;
    turnovers / 2.0 + turnovers * turnovers
}

/// How many times higher the rent is in a loop, where the entry that a lease pushes out would have hit too.
const LOOP_RENT: f32 = 4.0;

/// The hits for each new entry by which another lease must beat the present one.
const MARGIN: f32 = 0.01;

/// Evidence fades over this many reports. In a small cache each brings one explorer.
const MEMORY: f32 = 256.0;

/// In a large one they come at every tick, and bring more. It then fades over up to this many turnovers, so that a
/// passing phase does not decide.
const LONGEST_MEMORY: u32 = 4;

/// Imagined explorers that were never reused, so that one or two real ones cannot decide.
const PRIOR: f32 = 4.0;

/// The explorers that have been reused since the learner last looked, by the shortest lease that would have done. The
/// last count is of those that none would have.
#[derive(Debug, Default)]
pub(super) struct FirstReuses([RelaxedU64; LEASES.len() + 1]);

impl FirstReuses {
    pub(super) fn count(&self, age: u64) {
        self.0[LEASES.partition_point(|&lease| lease <= age)].add(1);
    }
}

#[derive(Debug, Default)]
pub(super) struct LeaseLearner {
    explorers: f32,
    reused: [f32; LEASES.len() + 1],
}

impl LeaseLearner {
    pub(super) fn observe(&mut self, explorers: u32, first_reuses: &FirstReuses) {
        let share = 1.0 / (MEMORY * explorers.min(LONGEST_MEMORY) as f32);
        self.explorers = fade(self.explorers, share, explorers.into());
        self.reused
            .iter_mut()
            .zip(&first_reuses.0)
            .for_each(|(reused, new)| *reused = fade(*reused, share, new.take()));
    }

    /// The lease whose hits most exceed its rent. `looping` rises from 0 to 1 as the traffic becomes a loop.
    /// A change makes false candidates of the entries that have the `present` one, so that is favoured.
    pub(super) fn best(&self, present: u64, looping: f32) -> u64 {
        // Even an entry that is reused early has its whole lease, since a read does not change its rank.
        let tenants = (self.explorers + PRIOR) * (1.0 + (LOOP_RENT - 1.0) * looping);
        let (mut hits, mut best) = (0.0, (f32::MIN, SHORTEST));
        for (lease, reused) in LEASES.into_iter().zip(self.reused) {
            hits += reused;
            let profit = hits - tenants * rent(lease) + if lease == present { self.explorers * MARGIN } else { 0.0 };
            if profit > best.0 {
                best = (profit, lease);
            }
        }
        best.1
    }

    /// Whether under one explorer in a hundred is ever reused.
    pub(super) fn sees_only_a_scan(&self) -> bool {
        self.reused.iter().sum::<f32>() * 100.0 + PRIOR < self.explorers
    }
}

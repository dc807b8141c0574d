//! Learning how long a new entry needs to be read.
//!
//! An entry that has been evicted cannot say when it would have been read, and a reader that misses need not store it
//! again. So the evidence comes from *explorers*: new entries that get the longest lease.

use crate::sync::RelaxedU64;

/// The leases to choose from, in steps of half an octave. The longest is half a turnover.
const LEASES: [u64; 13] = [SHORTEST, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, LONGEST];

/// The clock may tick at any moment, so this is the least that lasts a whole tick.
pub(super) const SHORTEST: u64 = 2;
pub(super) const LONGEST: u64 = 128;

/// The hits that an entry's room must earn to be worth keeping for so long. That starts at half a hit for a turnover,
/// and rises, since longer leases push out better entries. The longest costs three quarters of a hit.
fn rent(ticks: u64) -> f32 {
    let turnovers = ticks as f32 / 256.0;
    turnovers / 2.0 + 2.0 * turnovers * turnovers
}

/// Evidence fades over this many reports. In a small cache each brings one explorer.
const MEMORY: f32 = 256.0;

/// In a large one they come at every tick, and bring more. It then fades over up to this many turnovers, so that a
/// passing phase does not decide.
const LONGEST_MEMORY: u32 = 4;

/// Imagined explorers that were never reused, so that one or two real ones cannot decide.
const PRIOR: f32 = 4.0;

/// The explorers that have been reused since the learner last looked, by the shortest lease that would have done.
#[derive(Debug, Default)]
pub(super) struct FirstReuses([RelaxedU64; LEASES.len()]);

impl FirstReuses {
    pub(super) fn count(&self, age: u64) {
        self.0.get(LEASES.partition_point(|&lease| lease <= age)).inspect(|count| _ = count.add(1));
    }
}

#[derive(Debug, Default)]
pub(super) struct LeaseLearner {
    explorers: f32,
    reused: [f32; LEASES.len()],
}

impl LeaseLearner {
    /// Returns the lease whose hits most exceed its rent.
    pub(super) fn observe(&mut self, explorers: u32, first_reuses: &FirstReuses) -> u64 {
        let share = 1.0 / (MEMORY * explorers.min(LONGEST_MEMORY) as f32);
        self.explorers = super::fade(self.explorers, share, explorers.into());
        let (mut waiting, mut age, mut profit, mut best) = (self.explorers + PRIOR, 0, 0.0, (0.0, SHORTEST));
        for ((lease, reused), new) in LEASES.into_iter().zip(&mut self.reused).zip(&first_reuses.0) {
            *reused = super::fade(*reused, share, new.take());
            // An entry that is reused stops paying, on average half way through the step.
            profit += *reused - (waiting - *reused / 2.0).max(0.0) * (rent(lease) - rent(age));
            (waiting, age) = (waiting - *reused, lease);
            if profit > best.0 {
                best = (profit, lease);
            }
        }
        best.1
    }
}

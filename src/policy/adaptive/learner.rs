//! What the adaptive ranking learns from the evicted keys that come back.

use super::lease::LeaseLearner;
use super::{Evidence, fade};
use crate::policy::{Access, Tick};

/// Evidence fades over this many ticks: a quarter of a turnover.
const MEMORY: f32 = 64.0;

/// Rates start from this many imagined evictions, so that a few real ones cannot swing them.
const PRIOR: f32 = 4.0;

/// The most that emphasis moves in a tick: from all to nothing in an eighth of a turnover.
const STEP: f32 = 1.0 / 32.0;

/// Emphasis falls only once this share of the fresh victims comes back. Steady traffic brings back fewer.
const MOVING_RATE: f32 = 0.4;

/// Between these rates of return, victims are taken more and more for those of a loop.
const LOOP_RATES: (f32, f32) = (0.5, 0.7);

#[derive(Debug)]
pub(super) struct Learner {
    /// Of fresh victims, and of reused ones.
    evicted: [f32; 2],
    returned: [f32; 2],
    /// As in the evidence.
    admitted: [[f32; 2]; 2],
    /// How much reuse counts at all: 1 in full, and 0 not at all, which is LRU.
    pub(super) emphasis: f32,
    /// Ticks for each tick of admission.
    pub(super) stretch: f32,
    /// The same over the last few ticks.
    recent_stretch: f32,
    /// The highest that has lately been. It halves in a turnover or so.
    peak_stretch: f32,
    last_tick: Tick,
    /// For entries of the usual size, and large ones.
    pub(super) leases: [LeaseLearner; 2],
}

impl Default for Learner {
    fn default() -> Self {
        let (evicted, returned, admitted, leases) = Default::default();
        Self {
            evicted,
            returned,
            admitted,
            emphasis: 1.0,
            stretch: 1.0,
            recent_stretch: 1.0,
            peak_stretch: 1.0,
            last_tick: Access::FIRST_TICK,
            leases,
        }
    }
}

impl Learner {
    pub(super) fn observe(&mut self, evidence: Evidence, ticks: u64, now: Tick) {
        let span = (ticks as f32).min(MEMORY);
        let share = span / MEMORY;
        // Capped, so that one quiet night does not pass for the pace of the traffic.
        let stretch = (now.saturating_sub(self.last_tick) as f32 / ticks as f32).clamp(1.0, 4.0 * self.stretch);
        self.stretch += (stretch - self.stretch) * share;
        // A rush is followed within a few ticks, or its entries would get leases of many turnovers.
        self.recent_stretch += (stretch - self.recent_stretch) * (span / 4.0).min(1.0);
        self.stretch = self.stretch.min(4.0 * self.recent_stretch);
        self.peak_stretch = self.stretch.max(self.peak_stretch * (1.0 - share / 6.0));
        self.last_tick = self.last_tick.max(now);

        let [usual, large] = &mut self.admitted;
        let totals = [&mut self.evicted, &mut self.returned, usual, large].into_iter().flatten();
        let counts = [evidence.evicted, evidence.returned, evidence.admitted[0], evidence.admitted[1]];
        totals.zip(counts.as_flattened()).for_each(|(total, &new)| *total = fade(*total, share, new.into()));
        // When the working set moves, new keys come back and the old favourites do not.
        let (fresh, reused) = self.return_rates();
        self.emphasis = (self.emphasis + (reused - (fresh - MOVING_RATE) / 2.0) * STEP * span).clamp(0.0, 1.0);
    }

    /// In a rush, what was used just before it looks older than it is by so many octaves, since time made its ticks.
    pub(super) fn rush(&self) -> u32 {
        ((self.peak_stretch / self.stretch) as u32).clamp(1, 1 << 16).ilog2()
    }

    /// The shares of the fresh and of the reused victims that came back. The second leans on the first while they
    /// are few.
    fn return_rates(&self) -> (f32, f32) {
        let rate = |kind: usize, prior: f32| (self.returned[kind] + PRIOR * prior) / (self.evicted[kind] + PRIOR);
        let fresh = rate(0, 0.0);
        (fresh, rate(1, fresh))
    }

    /// In a loop every victim comes back. A head start for all would evict each just before its
    /// turn, as LRU does, where leaving the residents be earns a hit on each.
    pub(super) fn credence(&self) -> f32 {
        1.0 - likeness_to_loop(self.return_rates().1)
    }

    /// For new entries of one size: a pipeline's have no ghosts, whatever the others have.
    pub(super) fn looping(&self, size: usize) -> f32 {
        let [unknown, known] = self.admitted[size];
        likeness_to_loop(known / (unknown + known + PRIOR))
    }
}

/// From 0 to 1.
fn likeness_to_loop(return_rate: f32) -> f32 {
    ((return_rate - LOOP_RATES.0) / (LOOP_RATES.1 - LOOP_RATES.0)).clamp(0.0, 1.0)
}

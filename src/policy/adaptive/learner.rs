//! What the adaptive ranking learns from the evicted keys that come back.

use super::Evidence;
use crate::policy::{Access, Tick};

/// Evidence fades over this many ticks: a quarter of a turnover.
const MEMORY: f32 = 64.0;

/// Rates start from this many imagined evictions, so that a few real ones cannot swing them.
const PRIOR: f32 = 4.0;

/// The most that emphasis moves in a tick: from all to nothing in an eighth of a turnover.
const STEP: f32 = 1.0 / 32.0;

/// Between these rates of return among reused victims, their ghosts lose their credit.
const LOOP_RATES: (f32, f32) = (0.5, 0.7);

#[derive(Debug)]
pub(super) struct Learner {
    evicted: [f32; 2],
    returned: [f32; 2],
    /// How much reuse counts: 1 in full, and 0 not at all, which is LRU.
    emphasis: f32,
    published_emphasis: f32,
    stretch: f32,
    last_tick: Tick,
}

impl Default for Learner {
    fn default() -> Self {
        Self {
            evicted: [0.0; 2],
            returned: [0.0; 2],
            emphasis: 1.0,
            published_emphasis: 1.0,
            stretch: 1.0,
            last_tick: Access::FIRST_TICK,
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
        self.last_tick = self.last_tick.max(now);

        // The floor keeps fading counts out of the subnormal floats, which are slow.
        let fade = |total: &mut f32, new: u32| *total = (*total * (1.0 - share) + new as f32).max(1e-6);
        for class in 0..2 {
            fade(&mut self.evicted[class], evidence.evicted[class]);
            fade(&mut self.returned[class], evidence.returned[class]);
        }
        // When the working set moves, new keys come back and the old favourites do not.
        let (fresh, reused) = self.return_rates();
        self.emphasis = (self.emphasis + (reused - fresh / 2.0) * STEP * span).clamp(0.0, 1.0);
    }

    /// The shares of victims that came back: of those never reused, and of the others.
    fn return_rates(&self) -> (f32, f32) {
        let fresh = self.returned[0] / (self.evicted[0] + PRIOR);
        (fresh, (self.returned[1] + PRIOR * fresh) / (self.evicted[1] + PRIOR))
    }

    /// In a loop every victim comes back. Crediting them all would evict each just before its
    /// turn, as LRU does, where leaving the residents be earns a hit on each.
    pub(super) fn credence(&self) -> f32 {
        ((LOOP_RATES.1 - self.return_rates().1) / (LOOP_RATES.1 - LOOP_RATES.0)).clamp(0.0, 1.0)
    }

    pub(super) fn stretch(&self) -> f32 {
        self.stretch
    }

    /// The emphasis, if it has moved enough to be worth new weights.
    pub(super) fn changed_emphasis(&mut self) -> Option<f32> {
        ((self.emphasis - self.published_emphasis).abs() >= STEP).then(|| {
            self.published_emphasis = self.emphasis;
            self.emphasis
        })
    }
}

//! What the adaptive ranking learns from the evicted keys that come back.

use super::{CLASSES, Evidence};
use crate::policy::{Access, Tick};
use std::ops::Range;

/// Evidence fades over this many ticks: a quarter of a turnover.
const MEMORY: f32 = 64.0;

/// Rates start from this many imagined evictions, so that a few real ones cannot swing them.
const PRIOR: f32 = 4.0;

/// The most that emphasis moves in a tick: from all to nothing in an eighth of a turnover.
const STEP: f32 = 1.0 / 32.0;

/// Between these rates of return among reused victims, their ghosts lose their head start.
const LOOP_RATES: (f32, f32) = (0.5, 0.7);

/// Steepness moves more slowly, since favourites are seldom evicted and their rate is noisy.
const STEEPNESS_STEP: f32 = 1.0 / 200.0;
const STEEPEST: f32 = 1.4;

/// How reuses turn into weights.
#[derive(Clone, Copy, Debug)]
pub(super) struct Curve {
    /// How much reuse counts at all: 1 in full, and 0 not at all, which is LRU.
    pub(super) emphasis: f32,
    /// The power of the reuses by which an entry's stay is lengthened.
    pub(super) steepness: f32,
}

impl Curve {
    pub(super) const INITIAL: Self = Self { emphasis: 1.0, steepness: 1.0 };
}

#[derive(Debug)]
pub(super) struct Learner {
    evicted: [f32; CLASSES],
    returned: [f32; CLASSES],
    curve: Curve,
    published: Curve,
    stretch: f32,
    last_tick: Tick,
}

impl Default for Learner {
    fn default() -> Self {
        Self {
            evicted: [0.0; CLASSES],
            returned: [0.0; CLASSES],
            curve: Curve::INITIAL,
            published: Curve::INITIAL,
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
        for class in 0..CLASSES {
            fade(&mut self.evicted[class], evidence.evicted[class]);
            fade(&mut self.returned[class], evidence.returned[class]);
        }
        // When the working set moves, new keys come back and the old favourites do not.
        let (fresh, reused) = self.return_rates();
        self.curve.emphasis = (self.curve.emphasis + (reused - fresh / 2.0) * STEP * span).clamp(0.0, 1.0);

        // Where popularity fades with age, favourites are kept past their time, and so come back
        // less often than other victims. Where it lasts, they come back more often.
        let modest = self.return_rate(1..2, reused);
        let favourite = self.return_rate(2..3, modest);
        let lead = (favourite - modest) / (favourite + modest + 0.02);
        self.curve.steepness = (self.curve.steepness + lead * STEEPNESS_STEP * span).clamp(0.0, STEEPEST);
    }

    /// The share of these classes' victims that came back, leaning on `prior` while they are few.
    fn return_rate(&self, classes: Range<usize>, prior: f32) -> f32 {
        let sum = |counts: &[f32; CLASSES]| counts[classes.clone()].iter().sum::<f32>();
        (sum(&self.returned) + PRIOR * prior) / (sum(&self.evicted) + PRIOR)
    }

    /// The rates of entries that were never reused, and of all the others.
    fn return_rates(&self) -> (f32, f32) {
        let fresh = self.return_rate(0..1, 0.0);
        (fresh, self.return_rate(1..CLASSES, fresh))
    }

    /// In a loop every victim comes back. A head start for all would evict each just before its
    /// turn, as LRU does, where leaving the residents be earns a hit on each.
    pub(super) fn credence(&self) -> f32 {
        ((LOOP_RATES.1 - self.return_rates().1) / (LOOP_RATES.1 - LOOP_RATES.0)).clamp(0.0, 1.0)
    }

    pub(super) fn stretch(&self) -> f32 {
        self.stretch
    }

    /// The curve, if it has moved enough to be worth new weights.
    pub(super) fn changed_curve(&mut self) -> Option<Curve> {
        let (curve, published) = (self.curve, self.published);
        let distance = (curve.emphasis - published.emphasis).abs().max((curve.steepness - published.steepness).abs());
        (distance >= STEP).then(|| {
            self.published = curve;
            curve
        })
    }
}

//! The forecast: what other limits and policies would do for the hit ratio.
//!
//! The keys whose hashes are below a threshold are *followed*. Their requests are replayed through *miniatures*, whose
//! limits are the same share of the real ones (Waldspurger et al., "Cache Modeling and Optimization using Miniature
//! Simulations"). The miniatures have fixed tables, and the threshold falls whenever one is crowded.

mod fills;
mod miniature;
mod outcome;
mod slots;
mod tally;
mod trials;

use crate::budget_state::BudgetState;
use crate::clock::Nanos;
use crate::heap::size_class;
use crate::settings::{Setting, UNLIMITED};
use crate::tap::{KeyId, Outline, Steps, Tap, steps};
use outcome::{FEWEST_BYTES, FEWEST_REQUESTS, LOWEST_LIMIT};
pub use outcome::{Forecast, NoForecast};
pub(crate) use tally::Lookups;
use tally::Tally;
use trials::Trials;

const HALF_LIFE: Nanos = 3_600_000_000_000;

/// The settings that a forecast holds for.
pub(crate) const PREMISES: [Setting; 8] = [
    Setting::Forecast,
    Setting::MaxMemory,
    Setting::MaxEntries,
    Setting::Policy,
    Setting::Samples,
    Setting::LfuLogFactor,
    Setting::LfuDecayTime,
    Setting::AimsAtBytes,
];

pub(crate) struct Forecaster {
    trials: Trials,
    tally: Tally,
    /// The real caches' totals at the last replay.
    lookups: Lookups,
    /// The lookups replayed since the start, and whether the real cache had entries then.
    replayed: f64,
    began_warm: bool,
    /// The real entries, and `replayed`, when they last grew by an eighth.
    last_growth: (u64, f64),
    began_at: Nanos,
    time: Nanos,
}

/// As a rule 256 KiB. A small cache cannot spare that. A large one can spare more, but for the same entries, following
/// more keys takes more time.
fn allowed_bytes(max_memory: u64) -> u64 {
    let usual = (max_memory / 16).clamp(FEWEST_BYTES, 256 << 10);
    if max_memory == UNLIMITED { usual } else { (max_memory / 256).clamp(usual, 1 << 20) }
}

fn own_bytes() -> u64 {
    size_class(size_of::<Forecaster>()) + Tap::bytes()
}

impl Forecaster {
    /// One for the real budget as it is, if its settings call for one.
    pub(crate) fn start(real: &BudgetState, lookups: Lookups) -> Result<Box<Self>, NoForecast> {
        let max_memory = real.settings.get(Setting::MaxMemory);
        if !real.settings.is_on(Setting::Forecast) {
            return Err(NoForecast::Off);
        } else if max_memory < LOWEST_LIMIT {
            return Err(NoForecast::LimitTooLow);
        }
        let (entries, time) = (real.ledger.live().entries, real.clock.nanos());
        let mut trials = Trials::new(real, allowed_bytes(max_memory) - own_bytes());
        trials.follow_more_if_few(real);
        let (tally, began_warm, last_growth) = (Tally::default(), entries != 0, (entries, 0.0));
        Ok(Box::new(Self { trials, tally, lookups, replayed: 0.0, began_warm, last_growth, began_at: time, time }))
    }

    /// All that it may allocate, the tap's queue included.
    pub(crate) fn bytes(&self) -> u64 {
        own_bytes() + self.trials.bytes
    }

    /// Keys whose hashes are below this are followed. When it rises, their entries are to be [adopted](Self::adopt).
    pub(crate) fn threshold(&self) -> u64 {
        self.trials.threshold
    }

    pub(crate) fn adopt(&mut self, real: &BudgetState, key: KeyId, outline: Outline) {
        self.trials.adopt(real, key, outline);
    }

    /// Replays what the tap holds, as having happened at `time`. `lookups` are the real caches' totals.
    pub(crate) fn catch_up(&mut self, real: &BudgetState, time: Nanos, lookups: Lookups) {
        let (before, replayed_before) = (self.time, self.replayed);
        self.time = time.max(before);
        self.trials.advance(real, before, self.time, steps(self.time - self.began_at));
        let (mut batch, has_lost) = (Tally::default(), real.tap.is_losing_lookups());
        real.tap.receive(|request| {
            if let Some(has_hit) = self.trials.replay(real, request) {
                batch.count(1.0 / self.trials.share_followed(), has_hit);
            }
        });
        self.trials.measure_unseen(real);
        self.trials.follow_more_if_few(real);

        self.replayed += batch.replayed;
        let mut kept = 0.5_f64.powf((self.time - before) as f64 / HALF_LIFE as f64);
        if self.began_warm && batch.replayed != 0.0 {
            // The larger miniatures lack what the real cache evicted before the start, so early lookups count for less.
            kept *= (replayed_before / self.replayed).powi(2);
        }
        let earlier = std::mem::replace(&mut self.lookups, lookups);
        let (hits, misses) = (lookups.hits.saturating_sub(earlier.hits), lookups.misses.saturating_sub(earlier.misses));
        self.tally.add(kept, &batch, Lookups { hits, misses }, has_lost);

        let entries = real.ledger.live().entries;
        if entries > self.last_growth.0 / 8 * 9 + 8 {
            self.last_growth = (entries, self.replayed);
        }
    }

    /// Whether its times are running out of range, as they do after half a year.
    pub(crate) fn is_spent(&self) -> bool {
        steps(self.time - self.began_at) > Steps::MAX / 2
    }

    pub(crate) fn reset_stats(&mut self) {
        self.tally = Tally::default();
    }

    /// Whether the real cache has stopped filling. Until then, that half of it would do says nothing.
    pub(crate) fn has_levelled_off(&self) -> bool {
        self.replayed >= 2.0 * self.last_growth.1
    }

    pub(crate) fn forecast(&self) -> Result<Forecast, NoForecast> {
        let requests = self.tally.replayed as u64;
        if requests < FEWEST_REQUESTS {
            return Err(NoForecast::TooFewRequests { requests });
        }
        let [hit_ratio, quarter, half, double, quadruple, lru, lfu, adaptive] = self.tally.hit_ratios();
        // Where the curve is flat, chance could make it fall.
        let (half, double) = (half.min(hit_ratio), double.max(hit_ratio));
        let (quarter, quadruple) = (quarter.min(half), quadruple.max(double));
        Ok(Forecast { requests, hit_ratio, quarter, half, double, quadruple, lru, lfu, adaptive })
    }
}

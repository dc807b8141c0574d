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

use crate::budget_state::BudgetState;
use crate::clock::Nanos;
use crate::heap::size_class;
use crate::ledger::Usage;
use crate::settings::{Ranking, Setting, UNLIMITED};
use crate::tap::{KeyId, Kind, Outline, Request, Steps, Tap, steps};
use fills::Fills;
use miniature::Miniature;
use outcome::FEWEST_REQUESTS;
pub use outcome::{Forecast, NoForecast};
pub(crate) use tally::Lookups;

/// The multiples of the limit at which the present policy is tried. The first is the real cache's likeness.
const MULTIPLES: [f64; 5] = [1.0, 0.25, 0.5, 2.0, 4.0];

/// The rankings that are tried at the present limit.
const RANKINGS: [Ranking; 3] = [Ranking::Lru, Ranking::Lfu, Ranking::Adaptive];

const TRIALS: usize = MULTIPLES.len() + RANKINGS.len();
type Tally = tally::Tally<TRIALS>;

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
    /// Those of [`MULTIPLES`], and then of the [`RANKINGS`] other than the present one.
    miniatures: Vec<Miniature>,
    /// Which of them makes each trial.
    trials: [usize; TRIALS],
    /// All that it may allocate, the tap's queue included.
    pub(crate) bytes: u64,
    /// Keys whose hashes are below this are followed.
    pub(crate) threshold: u64,
    fills: Fills,
    tally: Tally,
    /// The real caches' totals at the last replay.
    lookups: Lookups,
    /// The lookups replayed since the threshold last rose, and whether the real cache had entries then.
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
    let usual = (max_memory / 16).clamp(96 << 10, 256 << 10);
    if max_memory == UNLIMITED { usual } else { (max_memory / 256).clamp(usual, 1 << 20) }
}

impl Forecaster {
    pub(crate) fn new(real: &BudgetState, lookups: Lookups) -> Self {
        let (present, time) = (real.settings.policy(), real.clock.nanos());
        let mut plans = MULTIPLES.map(|multiple| (present, multiple)).to_vec();
        let trials = std::array::from_fn(|trial| match trial.checked_sub(MULTIPLES.len()) {
            None => trial,
            Some(other) if present.ranked_by(RANKINGS[other]) == present => 0,
            Some(other) => {
                plans.push((present.ranked_by(RANKINGS[other]), 1.0));
                plans.len() - 1
            }
        });
        let slots = |unit: usize, multiple: f64| (unit as f64 * multiple) as usize;
        let bytes = |unit| {
            let own = size_class(size_of::<Self>()) + size_class(plans.len() * size_of::<Miniature>()) + Tap::bytes();
            own + plans.iter().map(|&(_, multiple)| Miniature::bytes(slots(unit, multiple))).sum::<u64>()
        };
        let allowed = allowed_bytes(real.settings.get(Setting::MaxMemory));
        let unit = (2..256).map(|step| step * 16).rfind(|&unit| bytes(unit) <= allowed).unwrap_or(32);
        let mut forecaster = Self {
            miniatures: (plans.iter())
                .map(|&(policy, multiple)| Miniature::new(real, policy, multiple, slots(unit, multiple)))
                .collect(),
            trials,
            bytes: bytes(unit),
            threshold: 0,
            fills: Fills::new(),
            tally: Tally::EMPTY,
            lookups,
            replayed: 0.0,
            began_warm: false,
            last_growth: (0, 0.0),
            began_at: time,
            time,
        };
        forecaster.follow_more_if_few(real);
        forecaster
    }

    /// At the start, and when the real cache has far fewer entries than it had.
    fn follow_more_if_few(&mut self, real: &BudgetState) {
        let entries = real.ledger.live().entries;
        let affordable = (u64::MAX / entries.max(1)).saturating_mul(self.miniatures[0].capacity() as u64);
        if affordable / 16 > self.threshold {
            (self.threshold, self.replayed, self.began_warm) = (affordable, 0.0, entries != 0);
            self.last_growth = (entries, 0.0);
            self.miniatures.iter_mut().for_each(|miniature| miniature.has_been_full = false);
        }
    }

    /// Replays what the tap holds, as having happened at `time`. `lookups` are the real caches' totals.
    pub(crate) fn catch_up(&mut self, real: &BudgetState, time: Nanos, lookups: Lookups) {
        let (before, replayed_before) = (self.time, self.replayed);
        self.time = time.max(before);
        let now = steps(self.time - self.began_at);
        self.miniatures.iter_mut().for_each(|miniature| miniature.advance(before, self.time, now));
        self.set_limits(real);

        let (mut batch, has_lost) = (Tally::EMPTY, real.tap.is_losing_lookups());
        real.tap.receive(|request| {
            while self.miniatures.iter().any(Miniature::is_crowded) {
                self.follow_fewer(real);
            }
            self.replay(request, &mut batch);
        });
        self.replayed += batch.replayed;
        let mut kept = 0.5_f64.powf((self.time - before) as f64 / HALF_LIFE as f64);
        if self.began_warm && batch.replayed != 0.0 {
            // The larger miniatures lack what the real cache evicted before the start, so early lookups count for less.
            kept *= (replayed_before / self.replayed).powi(2);
        }
        if real.ledger.live().entries > self.last_growth.0 / 8 * 9 + 8 {
            self.last_growth = (real.ledger.live().entries, self.replayed);
        }
        let earlier = std::mem::replace(&mut self.lookups, lookups);
        let (hits, misses) = (lookups.hits.saturating_sub(earlier.hits), lookups.misses.saturating_sub(earlier.misses));
        self.tally.add(kept, &batch, Lookups { hits, misses }, has_lost);
        self.follow_more_if_few(real);
    }

    fn share_followed(&self) -> f64 {
        self.threshold as f64 / u64::MAX as f64
    }

    fn set_limits(&mut self, real: &BudgetState) {
        let (share, limit) = (self.share_followed(), real.ledger.limit());
        for miniature in &mut self.miniatures {
            let scaled =
                |limit: u64, fixed: u64| ((limit as f64 * miniature.multiple - fixed as f64) * share).round() as u64;
            let bytes = scaled(limit.bytes, real.fixed_bytes.get());
            miniature.set_limit(Usage { bytes, entries: scaled(limit.entries, 0) });
        }
    }

    fn follow_fewer(&mut self, real: &BudgetState) {
        self.threshold -= self.threshold.div_ceil(16);
        self.miniatures.iter_mut().for_each(|miniature| miniature.remove_where(|slot| slot.key.0 >= self.threshold));
        self.set_limits(real);
    }

    fn replay(&mut self, Request { kind, key, outline }: Request, batch: &mut Tally) {
        let miniatures = self.miniatures.iter_mut();
        match kind {
            Kind::Clear => {
                miniatures.for_each(|miniature| miniature.remove_where(|slot| slot.key.cache() == key.cache()))
            }
            _ if key.0 >= self.threshold => {}
            Kind::Remove => miniatures.for_each(|miniature| _ = miniature.remove(key)),
            Kind::Write => {
                let is_fill = self.fills.note_write(key);
                for miniature in miniatures {
                    if !is_fill || miniature.outline_of(key).is_none() {
                        miniature.write(key, outline);
                    }
                }
            }
            Kind::Hit | Kind::Miss => {
                let has_hit = self.look_up(key, (kind == Kind::Hit).then_some(outline));
                batch.count(1.0 / self.share_followed(), self.trials.map(|index| has_hit[index]));
            }
        }
    }

    /// Says which miniatures hit. `real` is the real cache's entry, if it had one.
    fn look_up(&mut self, key: KeyId, real: Option<Outline>) -> [bool; TRIALS] {
        let (mut has_hit, mut known) = ([false; TRIALS], None);
        for (miniature, has_hit) in self.miniatures.iter_mut().zip(&mut has_hit) {
            *has_hit = miniature.read(key).inspect(|&outline| known = Some(outline)).is_some();
        }
        let Some(real) = real else {
            self.fills.note_miss(key, known.is_some());
            return has_hit;
        };
        // A miniature's outline has the whole TTL, and the real one's only what is left.
        let outline = Outline { ttl: known.map_or(real.ttl, |known| known.ttl.max(real.ttl)), ..real };
        for (miniature, has_hit) in self.miniatures.iter_mut().zip(&mut has_hit).filter(|(_, has_hit)| !**has_hit) {
            // Then it was stored before the start, or its write was lost.
            *has_hit = known.is_none() && !miniature.has_been_full;
            if *has_hit || self.fills.are_usual() {
                miniature.write(key, outline);
            }
        }
        has_hit
    }

    /// Whether its times are running out of range, as they do after half a year.
    pub(crate) fn is_spent(&self) -> bool {
        steps(self.time - self.began_at) > Steps::MAX / 2
    }

    pub(crate) fn reset_stats(&mut self) {
        self.tally = Tally::EMPTY;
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

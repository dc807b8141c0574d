//! The hits and misses that a forecast is worked out from.

use super::trials::TRIALS;

/// By chance, the followed keys may be this much more or less than their share. A wider gap between the real misses and
/// their likeness has another cause, such as one hot key that is always missed.
const CHANCE: f64 = 1.25;

/// Lookups in the real caches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lookups {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) replayed: f64,
    /// In a batch: the real lookups that those stand for.
    represented: f64,
    real_lookups: f64,
    real_misses: f64,
    /// In each trial, as the real ones that they stand for.
    misses: [f64; TRIALS],
}

impl Tally {
    /// Counts a lookup that stands for `weight` real ones.
    pub(super) fn count(&mut self, weight: f64, has_hit: [bool; TRIALS]) {
        (self.replayed, self.represented) = (self.replayed + 1.0, self.represented + weight);
        self.misses.iter_mut().zip(has_hit).for_each(|(misses, has_hit)| *misses += if has_hit { 0.0 } else { weight });
    }

    /// Keeps a share of what it has, and adds a batch, during which there were `real` lookups. If some of the batch
    /// was lost, the rest stands for that too.
    pub(super) fn add(&mut self, kept: f64, batch: &Self, real: Lookups, has_lost: bool) {
        let real_lookups = (real.hits + real.misses) as f64;
        let scale = if has_lost { (real_lookups / batch.represented.max(1.0)).max(1.0) } else { 1.0 };
        self.replayed = self.replayed * kept + batch.replayed;
        self.real_lookups = self.real_lookups * kept + real_lookups;
        self.real_misses = self.real_misses * kept + real.misses as f64;
        self.misses.iter_mut().zip(batch.misses).for_each(|(misses, new)| *misses = *misses * kept + new * scale);
    }

    /// The hit ratio that the real cache would have in each trial, of which the first is its likeness.
    ///
    /// A sample that happens to have more than its share of hot keys, or less, misleads each miniature alike. So only
    /// their differences are used. Misses that are saved count as a share of the real ones.
    pub(super) fn hit_ratios(&self) -> [f64; TRIALS] {
        let ratio = Some(self.real_misses / self.misses[0]).filter(|ratio| (1.0 / CHANCE..CHANCE).contains(ratio));
        let real_misses = |misses: f64| {
            let more = misses - self.misses[0];
            self.real_misses + more * if more < 0.0 { ratio.unwrap_or(1.0) } else { 1.0 }
        };
        self.misses.map(|misses| (1.0 - real_misses(misses) / self.real_lookups.max(1.0)).clamp(0.0, 1.0))
    }
}

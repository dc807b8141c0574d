//! The adaptive ranking: evict what promises the fewest hits for its room.
//!
//! An entry scores `idle time × size ÷ reuses`. One that has never been reused scores far more
//! than the rest, so scans and one-off keys pass through quickly. An evicted key leaves a *ghost*
//! in the table, and gets a head start if it comes back in time. How often ghosts come back also
//! tells [`Learner`] when to distrust reuse, and when to distrust ghosts.
//!
//! Times here are in ticks of admission, 256 to a turnover of the cache.

mod learner;
mod rank;

use super::{Access, Facts, Score, Tick};
use crate::arch::OCTAVE;
use crate::sync::{Mutex, RelaxedU64};
use learner::{Curve, Learner};
pub(super) use rank::AdaptiveScale;

/// Reuses are counted up to here, which is what a ghost has room for.
const MAX_REUSES: u8 = 15;

/// An entry that was never reused ages this many times faster than one reused once. That keeps it
/// for a few hundredths of a turnover, which is when most second accesses come.
const FRESH_WEIGHT: f32 = 64.0;

/// One new entry in this many is treated as reused, or a long loop would never get a foothold.
const LUCKY_ONE_IN: u32 = 64;

/// Accesses this close together are one use. It is also the idle time of what was just used.
const BURST: u64 = 2;

/// Each further reuse takes this much longer to earn, so that a high count means lasting use.
const GAP_PER_REUSE: u32 = 8;

/// The fixed point of [`Adaptive::stretch`] and [`Adaptive::credence`].
const ONE: u64 = 16;

/// A burst is then days long. It keeps the products in [`Adaptive::touched`] within 64 bits.
const MAX_STRETCH: u64 = ONE << 19;

#[inline]
pub(crate) const fn reuses(access: Access) -> u8 {
    let reuses = access.count().saturating_sub(Access::INITIAL_COUNT);
    if reuses < MAX_REUSES { reuses } else { MAX_REUSES }
}

/// Entries are learned about in three classes: fresh, reused, and with this many reuses or more.
const FAVOURITE_REUSES: u8 = 6;
const CLASSES: usize = 3;

#[inline]
fn class(reuses: u8) -> usize {
    usize::from(reuses != 0) + usize::from(reuses >= FAVOURITE_REUSES)
}

/// What one shard has seen since it last reported, by class.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    evicted: [u32; CLASSES],
    returned: [u32; CLASSES],
}

impl Evidence {
    #[inline]
    pub(crate) fn evicted(&mut self, reuses: u8) {
        let count = &mut self.evicted[class(reuses)];
        *count = count.wrapping_add(1);
    }

    #[inline]
    fn returned(&mut self, reuses: u8) {
        let count = &mut self.returned[class(reuses)];
        *count = count.wrapping_add(1);
    }
}

/// A budget's adaptive state. It changes seldom, so readers and writers keep it cached.
#[derive(Debug)]
pub(crate) struct Adaptive {
    /// `f32` bits, by reuses.
    weights: [RelaxedU64; MAX_REUSES as usize + 1],
    /// The same for ranks: what a reused entry is spared in coldness, and in the next 16 bits what
    /// each class of reuses adds to that.
    discounts: RelaxedU64,
    /// Ticks for each tick of admission. In a slow cache, time makes most of the ticks.
    stretch: RelaxedU64,
    /// The chance that a reused entry's ghost still earns a head start.
    credence: RelaxedU64,
    by_size: RelaxedU64,
    learner: crossbeam_utils::CachePadded<Mutex<Learner>>,
}

impl Default for Adaptive {
    fn default() -> Self {
        let adaptive = Self {
            weights: Default::default(),
            discounts: RelaxedU64::default(),
            stretch: RelaxedU64::new(ONE),
            credence: RelaxedU64::new(ONE),
            by_size: RelaxedU64::new(1),
            learner: Default::default(),
        };
        adaptive.publish_weights(Curve::INITIAL);
        adaptive
    }
}

impl Adaptive {
    /// Whether an entry's room is its bytes. Otherwise every entry takes the same.
    pub(crate) fn rank_by_size(&self, by_size: bool) {
        self.by_size.publish(by_size.into());
    }

    #[inline(always)]
    pub(super) fn score(&self, facts: Facts, now: Tick) -> Score {
        let idle = (facts.access.age(now) * ONE + BURST * self.stretch.get()).cast_signed() as f32;
        let weight = f32::from_bits(self.weights[usize::from(reuses(facts.access))].get() as u32);
        let size = if self.by_size.get() != 0 { facts.charge as i64 as f32 } else { 1.0 };
        // The bits of positive floats order as the floats do.
        (idle * weight * size).to_bits().into()
    }

    /// A gap shorter than a whole reuse's counts with a chance in proportion. `now` is an access word
    /// of this tick. Most hits on a large cache come here, so every instruction counts.
    #[inline(always)]
    pub(crate) fn touched(&self, access: Access, now: Access, random: u32) -> Access {
        /// For each count, the gap that always earns a reuse. The highest counts earn none.
        const GAPS: [u32; 256] = {
            let (mut gaps, mut count) = ([0; 256], 0);
            while count < 256 {
                let reuses = reuses(Access(count as u32));
                gaps[count] = if reuses < MAX_REUSES { GAP_PER_REUSE * reuses as u32 } else { u32::MAX };
                count += 1;
            }
            gaps
        };
        // In 256ths of a tick. The share is never 0.
        let (gap, share) = ((now.0 | 0xff).wrapping_sub(access.0 | 0xff), u64::from(random >> 24) + 1);
        let needed = (share * u64::from(GAPS[usize::from(access.count())]) + (BURST << 8)) * self.stretch.get();
        Access(now.0 & !0xff | (u32::from(access.count()) + u32::from(u64::from(gap) * ONE > needed)))
    }

    /// The access word of a new entry, given its ghost's reuses if it has one.
    #[inline]
    pub(crate) fn admit(&self, ghost: Option<u8>, evidence: &mut Evidence, now: Tick, random: u32) -> Access {
        let reuses = match ghost.inspect(|&reuses| evidence.returned(reuses)) {
            Some(reuses) if reuses == 0 || u64::from(random) % ONE < self.credence.get() => reuses / 2 + 2,
            Some(_) => 0,
            None => u8::from(random.is_multiple_of(LUCKY_ONE_IN)),
        };
        Access::new(now, Access::INITIAL_COUNT + reuses)
    }

    /// Takes in a shard's evidence, when its admissions have made `ticks`.
    pub(crate) fn learn(&self, evidence: Evidence, ticks: u64, now: Tick) {
        let mut learner = self.learner.lock();
        learner.observe(evidence, ticks, now);
        let stretch = ((learner.stretch() * ONE as f32) as u64).min(MAX_STRETCH);
        if stretch.abs_diff(self.stretch.get()) * 8 > stretch {
            self.stretch.set(stretch);
        }
        self.credence.publish(((learner.credence() * ONE as f32) as u64).max(1));
        if let Some(curve) = learner.changed_curve() {
            self.publish_weights(curve);
        }
    }

    fn publish_weights(&self, curve: Curve) {
        for (reuses, stored) in self.weights.iter().enumerate() {
            let weight = if reuses == 0 { FRESH_WEIGHT } else { (reuses as f32).powf(-curve.steepness) };
            stored.set(weight.powf(curve.emphasis).to_bits().into());
        }
        let coldness = |octaves: f32| (octaves * curve.emphasis * f32::from(OCTAVE)) as u64;
        let per_class = curve.steepness * rank::OCTAVES_PER_CLASS;
        self.discounts.set(coldness(per_class) << 16 | coldness(FRESH_WEIGHT.log2() - per_class));
    }
}

/// Half the score: these scores spread far wider than ages do.
pub(super) fn nearly_as_cold(score: Score) -> Score {
    (f32::from_bits(score as u32) / 2.0).to_bits().into()
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_favourite_keeps_its_count_in_a_cache_that_admits_next_to_nothing() {
        let adaptive = Adaptive::default();
        (1..20_000).for_each(|step| adaptive.learn(Evidence::default(), 1, step << 28));
        let favourite = Access::new(0, Access::INITIAL_COUNT + MAX_REUSES);
        assert_eq!(adaptive.touched(favourite, Access::new(1 << 23, 0), u32::MAX).count(), favourite.count());
    }
}

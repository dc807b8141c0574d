//! The adaptive ranking: evict what promises the fewest hits for its room.
//!
//! Each use gives an entry a *lease*, during which it is the last to go, whatever its size. A new entry's is
//! [learned](lease). After that it scores `idle time × size ÷ reuses`. One that has never been reused is *fresh*, and
//! scores far more than the rest, so scans and one-off keys pass through quickly. An evicted key leaves a [ghost](ghosts)
//! in the table, and gets a head start if it comes back in time. How often ghosts come back also
//! tells [`Learner`] when to distrust reuse, and when to distrust ghosts.
//!
//! Times here are in ticks of admission, 256 to a turnover of the cache.

mod count;
pub(crate) mod ghosts;
mod learner;
mod lease;
mod rank;

use super::{Access, Facts, Score, Tick};
use crate::arch::OCTAVE;
use crate::sync::{Mutex, RelaxedU64};
use count::{CLASSES, LEASE_KINDS, MAX_REUSES, lease_kind};
pub(crate) use count::{is_fresh, is_marked, reuses};
use crossbeam_utils::CachePadded;
use learner::Learner;
use lease::FirstReuses;
pub(crate) use rank::AdaptiveScale;

/// Once its lease has ended, a fresh entry ages this many octaves faster than one reused once. So it goes before
/// any other of its size that was used within the last few turnovers.
const FRESH_OCTAVES: f32 = 10.0;

/// Each further class of reuses lengthens a stay by this many octaves: about in proportion to the reuses.
const OCTAVES_PER_CLASS: f32 = 0.75;

/// What a lease takes off an entry's coldness: more than all else can add. It is one bit, above a stamp's.
const LEASED: u16 = 64 * OCTAVE;

const EXPLORER_ONE_IN: u32 = 64;

/// An entry of over this many times the mean size is *large*. Its lease is learned from others that are.
const LARGE: u64 = 2;

/// Accesses this close together are one use. It is also the idle time of what was just used.
const BURST: u64 = 2;

/// Each further reuse takes this much longer to earn, so that a high count means lasting use.
const GAP_PER_REUSE: u32 = 8;

/// The fixed point of [`Adaptive::stretch`] and [`Adaptive::credence`].
const ONE: u64 = 16;

/// A burst is then days long. It keeps the products in [`Adaptive::counted`] within 64 bits.
const MAX_STRETCH: u64 = ONE << 19;

/// Takes a share off a total, and adds to it. The floor keeps it out of the subnormal floats, which are slow.
fn fade(total: f32, share: f32, new: u64) -> f32 {
    (total * (1.0 - share) + new as f32).max(1e-6)
}

/// What one shard has seen since it last reported. Victims are counted as fresh, and as reused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    evicted: [u32; 2],
    returned: [u32; 2],
    /// Of the usual size, and large.
    explorers: [u32; 2],
    /// Likewise; and without a ghost, and with one.
    admitted: [[u32; 2]; 2],
}

impl Evidence {
    #[inline]
    pub(crate) fn evicted(&mut self, reuses: u8) {
        bump(&mut self.evicted[usize::from(reuses != 0)]);
    }
}

#[inline(always)]
fn bump(counter: &mut u32) {
    *counter = counter.wrapping_add(1);
}

/// A budget's adaptive state. It changes seldom, so readers and writers keep it cached.
#[derive(Debug)]
pub(crate) struct Adaptive {
    /// What a reused entry is spared in coldness, and in the next 16 bits what each class of reuses adds to that.
    discounts: RelaxedU64,
    /// By [`lease_kind`], in ticks of admission.
    leases: [RelaxedU64; LEASE_KINDS],
    /// Ticks for each tick of admission. In a slow cache, time makes most of the ticks.
    stretch: RelaxedU64,
    /// The chance that a reused entry's ghost still earns a head start.
    credence: RelaxedU64,
    /// Whether new entries that are not large are hardly ever reused. None then gets a head start for being small.
    is_scanned: RelaxedU64,
    /// The mean bytes of an entry, or 0 if size plays no part.
    mean_bytes: RelaxedU64,
    learning: CachePadded<([FirstReuses; 2], Mutex<Learner>)>,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self {
            discounts: RelaxedU64::new(discounts_at(1.0, 0)),
            leases: [lease::LONGEST, lease::SHORTEST, lease::LONGEST, lease::SHORTEST, lease::SHORTEST]
                .map(RelaxedU64::new),
            stretch: RelaxedU64::new(ONE),
            credence: RelaxedU64::new(ONE),
            is_scanned: RelaxedU64::default(),
            mean_bytes: RelaxedU64::new(1),
            learning: Default::default(),
        }
    }
}

/// Ignores a change of less than an eighth, since each takes the cache line from every reader.
fn follow_loosely(published: &RelaxedU64, value: u64) {
    if value.abs_diff(published.get()) > value / 8 {
        published.set(value);
    }
}

/// It moves in steps, for the same reason.
fn discounts_at(emphasis: f32, rush: u32) -> u64 {
    let emphasis = (emphasis * 32.0 + 0.5) as u8;
    let coldness = |octaves: f32| (octaves * f32::from(OCTAVE)) as u64 * u64::from(emphasis) / 32;
    coldness(OCTAVES_PER_CLASS) << 16 | coldness(FRESH_OCTAVES + rush as f32 - OCTAVES_PER_CLASS)
}

impl Adaptive {
    /// Gives the mean bytes of an entry, if those are its room. Otherwise every entry takes the same.
    pub(crate) fn rank_by_size(&self, mean_bytes: Option<u64>) {
        follow_loosely(&self.mean_bytes, mean_bytes.map_or(0, |mean| mean.max(1)));
    }

    #[inline(always)]
    fn is_by_size(&self) -> bool {
        self.mean_bytes.get() != 0
    }

    /// In ticks of any kind.
    #[inline(always)]
    fn lease(&self, kind: usize) -> u64 {
        self.leases[kind].get() * self.stretch.get() / ONE
    }

    /// The bits of a positive float are about its logarithm, and their top half is on the scale of a coldness.
    #[inline(always)]
    pub(super) fn score(&self, Facts { access, charge, .. }: Facts, now: Tick) -> Score {
        let (age, discounts) = (access.age(now), self.discounts.get());
        let (idle, leased) =
            age.checked_sub(self.lease(lease_kind(access.count()))).map_or((age, LEASED), |idle| (idle, 0));
        let idle = (idle * ONE + BURST * self.stretch.get()).cast_signed() as f32;
        let size = if self.is_by_size() { charge as i64 as f32 } else { 1.0 };
        let class = u64::from(CLASSES[usize::from(access.count())]);
        let discount = if class == 0 { 0 } else { class * (discounts >> 16) + (discounts & 0xffff) };
        u64::from((idle * size).to_bits()) - ((discount + u64::from(leased)) << 16)
    }

    /// The access word after a use. `now` is an access word of this tick.
    #[inline(always)]
    pub(crate) fn touched(&self, access: Access, now: Access, random: u32) -> Access {
        let touched = self.counted(access, now, random);
        if is_marked(access) && touched.count() != access.count() { self.first_reused(access, now) } else { touched }
    }

    #[cold]
    fn first_reused(&self, access: Access, now: Access) -> Access {
        let now = u64::from(now.0 >> 8);
        if let Some(is_large) = count::explorer(access) {
            self.learning.0[usize::from(is_large)].count(access.age(now) * ONE / self.stretch.get());
        }
        Access::new(now, Access::INITIAL_COUNT + 1)
    }

    /// As [`touched`](Self::touched), for an entry with no mark. A gap shorter than a whole reuse's counts with a
    /// chance in proportion. Most hits on a large cache come here, so every instruction counts.
    #[inline(always)]
    pub(crate) fn counted(&self, access: Access, now: Access, random: u32) -> Access {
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
    ///
    /// A head start is a bet of room, so where size counts its chance is in inverse proportion to that. A ghost's falls
    /// once it is large. Below half the mean size an entry may get one with no ghost, and at a tenth it always does.
    #[inline]
    pub(crate) fn admit(
        &self,
        ghost: Option<u8>,
        charge: u64,
        evidence: &mut Evidence,
        now: Tick,
        random: u32,
    ) -> Access {
        let (mean, sixteenths) = (self.mean_bytes.get(), u64::from(random >> 28));
        let is_large = mean != 0 && charge > LARGE * mean;
        bump(&mut evidence.admitted[usize::from(is_large)][usize::from(ghost.is_some())]);
        let reuses = match ghost {
            Some(reuses) => {
                bump(&mut evidence.returned[usize::from(reuses != 0)]);
                let is_credible = reuses == 0 || u64::from(random) % ONE < self.credence.get();
                if is_credible && (!is_large || sixteenths * charge < 16 * LARGE * mean) { reuses / 2 + 2 } else { 0 }
            }
            None if random.is_multiple_of(EXPLORER_ONE_IN) => {
                bump(&mut evidence.explorers[usize::from(is_large)]);
                return Access::new(now, count::unused(is_large, true));
            }
            None => u8::from((sixteenths + 4) * charge < 2 * mean && self.is_scanned.get() == 0),
        };
        Access::new(now, if reuses == 0 { count::unused(is_large, false) } else { Access::INITIAL_COUNT + reuses })
    }

    /// Takes in a shard's evidence, when its admissions have made `ticks`.
    pub(crate) fn learn(&self, evidence: Evidence, ticks: u64, now: Tick) {
        let mut learner = self.learning.1.lock();
        learner.observe(evidence, ticks, now);
        follow_loosely(&self.stretch, ((learner.stretch * ONE as f32) as u64).min(MAX_STRETCH));
        self.credence.publish(((learner.credence() * ONE as f32) as u64).max(1));
        self.discounts.publish(discounts_at(learner.emphasis, learner.rush()));
        for size in (0..2).filter(|&size| evidence.explorers[size] != 0) {
            learner.leases[size].observe(evidence.explorers[size], &self.learning.0[size]);
            let lease = &self.leases[lease_kind(count::unused(size == 1, false))];
            lease.publish(learner.leases[size].best(lease.get(), learner.looping(size)));
            self.is_scanned.publish(learner.leases[0].sees_only_a_scan().into());
        }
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
    fn in_a_rush_leases_shorten_and_new_entries_still_go_before_those_of_the_slow_time() {
        const SLOW: u64 = 10_000;
        let (adaptive, mut now) = (Adaptive::default(), Access::FIRST_TICK);
        for ticks in [SLOW; 600].into_iter().chain([1; 100]) {
            now += ticks;
            adaptive.learn(Evidence::default(), 1, now);
        }
        let score =
            |age, count| adaptive.score(Facts { access: Access::new(now - age, count), deadline: 0, charge: 100 }, now);
        assert!(score(20, Access::INITIAL_COUNT) > score(256 * SLOW, Access::INITIAL_COUNT + 1));
    }

    #[test]
    fn a_favourite_keeps_its_count_in_a_cache_that_admits_next_to_nothing() {
        let adaptive = Adaptive::default();
        (1..20_000).for_each(|step| adaptive.learn(Evidence::default(), 1, step << 28));
        let favourite = Access::new(0, Access::INITIAL_COUNT + MAX_REUSES);
        assert_eq!(adaptive.touched(favourite, Access::new(1 << 23, 0), u32::MAX).count(), favourite.count());
    }
}

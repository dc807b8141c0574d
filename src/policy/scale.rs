//! Ranks: what a policy needs to know of an entry, in the 16 bits that a bucket has for it.
//!
//! Sixteen bits cannot hold a time, so a rank is relative to its shard's *scale*. When that no longer
//! suits, the shard starts a new generation, and ranks each bucket again as it next samples it.
//!
//! A rank turns into a *coldness*, a whole bucket at once. The coldest entry goes first.
//!
//! | Ranking | Rank | Coldness |
//! |---|---|---|
//! | LRU, LRM | How long before the origin it was used | The rank |
//! | LFU | The counter, and then the same | The rank |
//! | TTL | How long before the origin it is due | The rank |
//! | Random | 1 | A random number |
//! | Adaptive | Size, reuses and the end of its lease | The logarithm of its score |
//!
//! Reads leave ranks alone. A read can only make an entry warmer, unless it shortens a lease. So a rank that is out of
//! date errs on the cold side before long, and is put right when its entry comes up as a victim.

use super::adaptive::AdaptiveScale;
use super::{Access, Decay, Facts, Ranker, Tick, lfu};
use crate::arch::{Lanes, Vector};
use crate::clock::{NEVER, Nanos};
use crate::settings::{Ranking, Scope};

/// A shard that evicts asks this often, in ticks, whether its scale still suits.
const REVIEW_PERIOD: Tick = 64;

/// The least that a scale lasts: two turnovers. Each entry is loaded once for each.
const SHORTEST_LIFE: Tick = 512;

/// An LRU scale lasts for this many times the age of its victims, by when one step of a rank has
/// grown to a sixty-fourth of that age.
const LRU_LIVES: Tick = 8;

/// Deadlines are ranked in about milliseconds.
const DEADLINE_SHIFT: u32 = 20;
const DEADLINE_PRECISION: u32 = 8;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Scale {
    pub(crate) ranking: Ranking,
    pub(crate) volatile_only: bool,
    /// Never 0 once a scale has been made.
    pub(crate) generation: u8,
    adaptive: AdaptiveScale,
    review_at: Tick,
    now: Tick,
    /// A tick, or under TTL a deadline. Ranks are finest near it.
    origin: u64,
    made_at: Tick,
    /// The [`Ranker::version`] that it was made for.
    version: u64,
}

/// What a shard knows that bears on its scale.
pub(crate) struct Survey {
    pub(crate) mean_charge: u64,
    /// Of a recent victim.
    pub(crate) age: u64,
    /// Of a recent victim.
    pub(crate) deadline: Nanos,
    pub(crate) time: Nanos,
}

impl Scale {
    pub(crate) const NONE: Self = Self {
        ranking: Ranking::Random,
        volatile_only: false,
        generation: 0,
        adaptive: AdaptiveScale::NONE,
        review_at: 0,
        now: 0,
        origin: 0,
        made_at: 0,
        version: u64::MAX,
    };

    #[inline(always)]
    pub(crate) fn is_in_force_at(&self, now: Tick) -> bool {
        now < self.review_at
    }

    /// Moves on to the ranker's moment, unless it is due for a [`review`](Self::review).
    pub(crate) fn follow(&mut self, ranker: &Ranker<'_>) -> bool {
        let is_in_force = self.is_in_force_at(ranker.now)
            && self.version == ranker.version
            && !(self.ranking == Ranking::Adaptive && self.adaptive.is_far_too_coarse(ranker.adaptive));
        if is_in_force {
            self.now = ranker.now;
            self.adaptive.follow(ranker.adaptive, ranker.now);
        }
        is_in_force
    }

    /// Under TTL: whether victims are now due so long before the origin that a step of a rank is more
    /// than a sixty-fourth of the time that they have left.
    pub(crate) fn is_astray(&self, survey: &Survey) -> bool {
        let [deadline, time] = [survey.deadline, survey.time].map(|nanos| nanos >> DEADLINE_SHIFT);
        let step = self.origin.saturating_sub(deadline) >> DEADLINE_PRECISION;
        self.ranking == Ranking::Ttl && step > 1 + deadline.saturating_sub(time) / 64
    }

    /// Puts it in force, and moves on to the ranker's moment. Says whether that took a new generation.
    pub(crate) fn review(&mut self, ranker: &Ranker<'_>, survey: &Survey) -> bool {
        let adaptive = AdaptiveScale::new(ranker.adaptive, ranker.now, survey.mean_charge);
        let life = match ranker.ranking {
            Ranking::Lru | Ranking::Lrm => SHORTEST_LIFE + LRU_LIVES * survey.age,
            Ranking::Lfu | Ranking::Ttl => SHORTEST_LIFE,
            Ranking::Random => SHORTEST_LIFE * LRU_LIVES,
            Ranking::Adaptive => self.adaptive.life(&adaptive),
        };
        self.review_at = ranker.now + REVIEW_PERIOD;
        let is_spent = self.version != ranker.version || self.review_at - self.made_at > life || self.is_astray(survey);
        if is_spent {
            let is_ttl = ranker.ranking == Ranking::Ttl;
            *self = Self {
                ranking: ranker.ranking,
                // `noeviction` may come in the middle of an eviction under a `volatile-*` policy.
                volatile_only: ranker.scope != Scope::AllKeys,
                adaptive,
                origin: if is_ttl { survey.deadline >> DEADLINE_SHIFT } else { ranker.now },
                made_at: ranker.now,
                version: ranker.version,
                ..*self
            };
            self.next_generation();
        }
        self.follow(ranker);
        is_spent
    }

    /// Has every bucket ranked again.
    pub(crate) fn next_generation(&mut self) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
    }

    /// 0 for an entry that the policy may not evict.
    #[inline(always)]
    pub(crate) fn rank(&self, facts: Facts, decay: &Decay) -> u16 {
        match self.ranking {
            _ if self.volatile_only && facts.deadline == NEVER => 0,
            Ranking::Adaptive => self.adaptive.rank(facts.access, facts.charge),
            _ => self.lasting_rank(facts.access, facts.deadline, decay),
        }
    }

    /// A rank that is its own coldness.
    #[inline(never)]
    fn lasting_rank(&self, access: Access, deadline: Nanos, decay: &Decay) -> u16 {
        let before_origin = |time: u64| self.origin.wrapping_sub(time) as i64;
        let idle = before_origin(access.tick(self.now));
        match self.ranking {
            Ranking::Lru | Ranking::Lrm => compress::<15, 9>(idle),
            Ranking::Lfu => lfu::rank(lfu::decayed(access, self.now, decay)) << 10 | compress::<10, 4>(idle),
            Ranking::Ttl => compress::<15, DEADLINE_PRECISION>(before_origin(deadline >> DEADLINE_SHIFT)),
            Ranking::Random | Ranking::Adaptive => 1,
        }
    }

    /// Below 2^15, and 0 exactly where the rank is.
    #[inline(always)]
    pub(crate) fn adaptive_coldness(&self, ranks: Vector) -> Vector {
        self.adaptive.coldness(ranks)
    }

    /// Its terms under the adaptive ranking.
    #[inline(always)]
    pub(crate) fn adaptive(&self) -> &AdaptiveScale {
        &self.adaptive
    }

    /// The random ranking's coldness.
    pub(crate) fn shuffle(ranks: Vector, random: Vector) -> Vector {
        random.shift_right::<2>().add(Vector::splat(1)).unless_zero(ranks)
    }
}

/// A number of `BITS` bits, never 0, that rises with `value`. It is a small float: exact near zero,
/// and good to `PRECISION` bits beyond.
#[inline(always)]
fn compress<const BITS: u32, const PRECISION: u32>(value: i64) -> u16 {
    let middle = 1 << (BITS - 1);
    let magnitude = (((value.abs() + 1) as f32).to_bits() - 1f32.to_bits()) >> (23 - PRECISION);
    let magnitude = magnitude.min(middle - 1);
    (if value < 0 { middle - magnitude } else { middle + magnitude }) as u16
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests;

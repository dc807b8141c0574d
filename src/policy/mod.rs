//! Pure functions that record accesses and rank entries for eviction.

mod access;
pub(crate) mod adaptive;
pub(crate) mod lfu;
pub(crate) mod lru;
mod scale;

use crate::clock::Nanos;
use crate::settings::{Ranking, Scope};
pub(crate) use access::{Access, OLDEST_AGE, Tick};
pub(crate) use adaptive::{Adaptive, Evidence};
pub(crate) use lfu::Decay;
pub(crate) use scale::{Scale, Survey};

/// How much an entry deserves eviction: the highest goes first. Scores of one ranking compare
/// across shards and across time.
pub(crate) type Score = u64;

/// The score of an entry that has expired.
pub(crate) const EXPIRED: Score = Score::MAX;

/// Makes random numbers of a counter's values.
#[inline(always)]
pub(crate) fn scramble(count: u64) -> u64 {
    let spread = count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let wide = u128::from(spread) * u128::from(spread ^ 0x2545_f491_4f6c_dd1d);
    wide as u64 ^ (wide >> 64) as u64
}

/// What is known of an entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) access: Access,
    pub(crate) deadline: Nanos,
    pub(crate) charge: u64,
}

/// What happened to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    Write,
}

/// A ranking at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranker<'a> {
    pub(crate) ranking: Ranking,
    pub(crate) scope: Scope,
    /// Changes whenever ranks given before would be wrong: with the policy, and with LFU's decay.
    pub(crate) version: u64,
    pub(crate) now: Tick,
    pub(crate) decay: &'a Decay,
    pub(crate) adaptive: &'a Adaptive,
}

impl Ranker<'_> {
    #[inline(always)]
    pub(crate) fn score(&self, facts: Facts) -> Score {
        match self.ranking {
            Ranking::Lru | Ranking::Lrm => lru::score(facts.access, self.now),
            Ranking::Lfu => lfu::score(facts.access, self.now, self.decay),
            Ranking::Ttl => Score::MAX - facts.deadline,
            Ranking::Adaptive => self.adaptive.score(facts, self.now),
            Ranking::Random => 0,
        }
    }

    /// The lowest score that is not clearly warmer than `score`. Shards' candidates always differ
    /// a little, and evicting from another shard costs a second lock.
    pub(crate) fn nearly_as_cold(&self, score: Score, time: impl FnOnce() -> Nanos) -> Score {
        let slack = match self.ranking {
            Ranking::Lru | Ranking::Lrm => lru::age_in(score, self.now) / 8,
            Ranking::Lfu => lru::age_in(score, self.now) / 2,
            Ranking::Adaptive => return adaptive::nearly_as_cold(score),
            Ranking::Ttl => (Score::MAX - score).saturating_sub(time()) / 8,
            Ranking::Random => 0,
        };
        score.saturating_sub(slack)
    }

    pub(crate) fn frequency(&self, access: Access) -> u8 {
        match self.ranking {
            Ranking::Lfu => lfu::decayed(access, self.now, self.decay),
            Ranking::Adaptive if adaptive::is_marked(access) => Access::INITIAL_COUNT,
            _ => access.count(),
        }
    }
}

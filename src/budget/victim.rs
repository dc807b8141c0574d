//! Choosing the shard to evict from, by the hints that shards publish.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::policy::{EXPIRED, Ranker, Score};
use crate::settings::{Ranking, Scope};
use crate::shard::Demand;
use crate::sync::RelaxedU64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// How many shards one choice compares. The window moves on, so that all have their turn.
const WINDOW: usize = 16;

/// Victims for one hold of a shard's lock.
const VICTIMS_PER_VISIT: usize = 32;

/// A shard with no hint is visited first, to get one.
const UNKNOWN: Score = EXPIRED - 1;

#[derive(Default)]
pub(super) struct Chooser {
    /// Counts choices that needed a window or a random number.
    turn: RelaxedU64,
    /// The number of the last shard found coldest, which stays in the window.
    coldest: RelaxedU64,
}

/// How a round of eviction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// `is_home_cold` says that the caller's own shard was about as cold as any.
    Met { is_home_cold: bool },
    /// No shard had a victim, at the moment it was asked.
    Exhausted,
}

struct Choice<'a> {
    shard: ShardRef<'a>,
    /// Below this another shard is clearly colder.
    floor: Score,
    limit: usize,
    is_home_cold: bool,
}

impl Core {
    /// Evicts, one shard lock at a time, until the demand is met.
    pub(super) fn evict(
        &self,
        roster: &Roster<'_>,
        home: Option<ShardRef<'_>>,
        demand: &mut Demand<'_, '_>,
    ) -> Outcome {
        let (mut fruitless, mut is_home_cold) = (0, false);
        let mut barren: Option<ShardRef<'_>> = None;
        while !demand.is_met() {
            let scope = self.state.settings.scope();
            let has_victims = |shard: &ShardRef<'_>| {
                shard.stats.candidates(scope) != 0
                    && !shard.member.ignores_limit()
                    && !barren.is_some_and(|barren| barren.is(shard))
            };
            // A visit that evicts nothing corrects a hint, so this many in a row mean a race.
            let choice = (fruitless <= 2 * WINDOW).then(|| self.choose(roster, home, scope, has_victims)).flatten();
            let Some(choice) = choice else {
                let mut shards =
                    roster.shards().filter(|shard| shard.stats.candidates(scope) != 0 && !shard.member.ignores_limit());
                if !shards.any(|shard| shard.member.evict(shard.index, 0, 1, demand).count != 0) && !demand.is_met() {
                    return Outcome::Exhausted;
                }
                fruitless = 0;
                continue;
            };
            let evictions = choice.shard.member.evict(choice.shard.index, choice.floor, choice.limit, demand);
            fruitless = if evictions.count == 0 { fruitless + 1 } else { 0 };
            is_home_cold = choice.is_home_cold;
            if evictions.is_barren {
                barren = Some(choice.shard);
            }
        }
        Outcome::Met { is_home_cold }
    }

    fn choose<'a>(
        &self,
        roster: &'a Roster<'_>,
        home: Option<ShardRef<'a>>,
        scope: Scope,
        has_victims: impl Fn(&ShardRef<'_>) -> bool,
    ) -> Option<Choice<'a>> {
        let (ranker, shards) = (self.state.ranker(), self.state.shards.get().max(1) as usize);
        let home = home.filter(&has_victims);
        if ranker.ranking == Ranking::Random {
            return self.choose_at_random(roster.shards().filter(has_victims), home, scope);
        }
        let (start, sticky) = if shards <= WINDOW {
            (0, None)
        } else {
            let coldest = roster.shards().enumerate().nth(self.chooser.coldest.get() as usize);
            (self.chooser.turn.add(1) as usize * WINDOW % shards, coldest)
        };
        let rivals = sticky.into_iter().chain(roster.shards_from(start));
        let rivals = rivals.filter(|(_, shard)| has_victims(shard) && !home.is_some_and(|home| home.is(shard)));

        let (mut coldest, mut runner_up): (Option<(Score, usize, ShardRef<'_>)>, Score) = (None, 0);
        for (number, shard) in rivals.take(WINDOW) {
            let score = hinted_score(&ranker, &shard);
            match coldest {
                Some((_, best, _)) if best == number => {}
                Some((best, ..)) if score <= best => runner_up = runner_up.max(score),
                _ => {
                    runner_up = coldest.map_or(0, |(best, ..)| best);
                    coldest = Some((score, number, shard));
                }
            }
        }

        let floor_under = |score| {
            if score == UNKNOWN { score } else { ranker.nearly_as_cold(score, || self.state.clock.approximate()) }
        };
        let floor = coldest.map_or(0, |(score, ..)| floor_under(score));
        let home_score = home.map_or(0, |home| hinted_score(&ranker, &home));
        if let Some(shard) = home.filter(|_| home_score >= floor) {
            return Some(Choice { shard, floor, limit: VICTIMS_PER_VISIT, is_home_cold: true });
        }
        let (_, number, shard) = coldest?;
        self.chooser.coldest.publish(number as u64);
        Some(Choice {
            shard,
            floor: floor_under(runner_up.max(home_score)),
            limit: VICTIMS_PER_VISIT,
            // The coldest of many noisy hints is nearly always far from any one of them.
            is_home_cold: home.is_some() && home_score >= floor_under(floor),
        })
    }

    /// Picks a shard in proportion to its candidates, so that every entry is as likely to go.
    fn choose_at_random<'a>(
        &self,
        shards: impl Iterator<Item = ShardRef<'a>>,
        home: Option<ShardRef<'a>>,
        scope: Scope,
    ) -> Option<Choice<'a>> {
        let mut rng = SmallRng::seed_from_u64(self.chooser.turn.add(1));
        let (mut total, mut count, mut chosen, mut is_one_cache) = (0, 0, None, true);
        for shard in shards {
            let candidates = shard.stats.candidates(scope).max(1);
            (total, count) = (total + candidates, count + 1);
            is_one_cache &= home.is_some_and(|home| std::ptr::addr_eq(home.member, shard.member));
            if rng.random_range(0..total) < candidates {
                chosen = Some(shard);
            }
        }
        // Among even shards of one cache, a writer's own is a random one.
        let is_home_cold =
            is_one_cache && home.is_some_and(|home| home.stats.candidates(scope) * count * 8 >= total * 7);
        chosen.map(|shard| Choice {
            shard,
            floor: 0,
            limit: (total as usize / 1024).clamp(1, VICTIMS_PER_VISIT),
            is_home_cold,
        })
    }
}

fn hinted_score(ranker: &Ranker<'_>, shard: &ShardRef<'_>) -> Score {
    shard.stats.hint().map_or(UNKNOWN, |facts| ranker.score(facts).min(UNKNOWN - 1))
}

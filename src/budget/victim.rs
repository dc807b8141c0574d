//! Choosing the shard to evict from, by the hints that shards publish.
//!
//! One choice compares a window of the shards, so its cost does not grow with the budget. The window
//! moves on so that all have their turn, and the last shard found coldest stays in it.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::ledger::{Reservation, Usage};
use crate::policy::{EXPIRED, Ranker, Score, scramble};
use crate::settings::{Ranking, Scope};
use crate::shard::{Spared, Visitor};
use crate::sync::RelaxedU64;

/// How many shards one choice compares.
const WINDOW: usize = 16;

/// A prime, by which the window steps through the shards, so that it takes them from many caches.
const STRIDE: usize = 1_000_003;

/// Victims for one hold of a shard's lock.
const VICTIMS_PER_VISIT: usize = 32;

/// A shard that is found about as cold as any may evict this share of its entries, up to a limit,
/// before it is compared again. A small one is compared every time.
const ENTRIES_PER_QUOTA: u64 = 64;
const MAX_QUOTA: u64 = 256;

/// For each victim of that quota, a choice may pass over this many shards that have none.
const EMPTY_SHARDS_PER_VICTIM: usize = 4;

/// A shard with no hint is visited first, to get one.
const UNKNOWN: Score = EXPIRED - 1;

#[derive(Default)]
pub(super) struct Chooser {
    /// The number of the shard that the next window starts at.
    window_start: RelaxedU64,
    /// The number of the last shard found coldest.
    pub(super) coldest: RelaxedU64,
    draws: RelaxedU64,
}

struct Choice<'a> {
    shard: ShardRef<'a>,
    /// Below this another shard is clearly colder.
    floor: Score,
    limit: usize,
    /// Whether the caller's own shard is about as cold as any.
    is_home_cold: bool,
}

impl Core {
    /// Evicts, one shard lock at a time, until `room` is met. Says whether it is: otherwise no shard
    /// had a victim, at the moment it was asked.
    pub(super) fn evict(
        &self,
        roster: &Roster<'_>,
        home: Option<ShardRef<'_>>,
        room: &mut Reservation<'_>,
        spared: Spared,
    ) -> bool {
        let (mut fruitless, mut barren) = (0, None::<ShardRef<'_>>);
        let (spares_laggards, has_pinning) = (!room.takes_free_room(), roster.has_pinning());
        while !room.is_met() {
            let ranker = self.state.ranker();
            let has_candidates = |shard: &ShardRef<'_>| {
                shard.stats.candidates(ranker.scope) != 0
                    && !shard.member.ignores_limit()
                    && !(spares_laggards
                        && roster.visitor_of(shard.member) == Visitor::Guest
                        && shard.member.backlog().is_lagging())
            };
            let has_victims = |shard: &ShardRef<'_>| {
                has_candidates(shard)
                    && !barren.is_some_and(|it| it.is(shard))
                    && !(has_pinning && shard.stats.is_all_pinned(ranker.now))
            };
            // A visit that evicts nothing corrects a hint, so this many in a row mean a race.
            let choice = (fruitless <= 2 * WINDOW).then(|| self.choose(roster, home, &ranker, has_victims)).flatten();
            let Some(Choice { shard, floor, limit, is_home_cold }) = choice else {
                let evict_any = |room: &mut Reservation<'_>| {
                    let from_coldest = roster.shards_from(self.chooser.coldest.get() as usize);
                    let mut shards = from_coldest.map(|(_, shard)| shard).filter(has_candidates);
                    shards.any(|shard| shard.member.evict(roster.visit_to(shard), 0, 1, room, spared).count != 0)
                };
                // Shards look only a short way for an entry that is not pinned.
                let look_further = |room: &mut Reservation<'_>| {
                    let next = Usage { bytes: 0, entries: if spared.replaced == 0 { 1 } else { 2 } };
                    self.find_unpinned(roster, None, next, None);
                    evict_any(room)
                };
                if !(evict_any(room) || has_pinning && !room.is_met() && look_further(room)) {
                    return room.is_met();
                }
                fruitless = 0;
                continue;
            };
            let evictions = shard.member.evict(roster.visit_to(shard), floor, limit, room, spared);
            fruitless = if evictions.count == 0 { fruitless + 1 } else { 0 };
            barren = if evictions.is_barren { Some(shard) } else { barren };
            if let Some(home) = home {
                home.stats.eviction_quota.publish(if is_home_cold { quota_of(home, roster) } else { 0 });
            }
        }
        true
    }

    fn choose<'a>(
        &self,
        roster: &'a Roster<'_>,
        home: Option<ShardRef<'a>>,
        ranker: &Ranker<'_>,
        has_victims: impl Fn(&ShardRef<'_>) -> bool,
    ) -> Option<Choice<'a>> {
        let home = home.filter(&has_victims);
        if ranker.ranking == Ranking::Random {
            return self.choose_at_random(roster, home, ranker.scope, has_victims);
        }
        let (mut coldest, mut runner_up): (Option<(Score, usize, ShardRef<'_>)>, Score) = (None, 0);
        let mut compare = |number: usize, shard: ShardRef<'a>| {
            let score = hinted_score(ranker, &shard);
            match coldest {
                Some((_, best, _)) if best == number => {}
                Some((best, ..)) if score <= best => runner_up = runner_up.max(score),
                _ => runner_up = coldest.replace((score, number, shard)).map_or(0, |(best, ..)| best),
            }
        };
        let is_rival = |shard: &ShardRef<'_>| has_victims(shard) && !home.is_some_and(|home| home.is(shard));
        let last = roster.shards_from(self.chooser.coldest.get() as usize).next();
        let last = last.filter(|(_, shard)| roster.shard_count() > WINDOW && is_rival(shard));
        last.inspect(|&(number, shard)| compare(number, shard));
        self.visit_window(roster, home.or(last.map(|(_, shard)| shard)), is_rival, compare);

        let floor_under = |score| {
            if score == UNKNOWN { score } else { ranker.nearly_as_cold(score, || self.state.clock.approximate()) }
        };
        let floor = coldest.map_or(0, |(score, ..)| floor_under(score));
        let home_score = home.map_or(0, |home| hinted_score(ranker, &home));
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

    /// Picks a shard in proportion to its candidates, so that every entry is about as likely to go.
    fn choose_at_random<'a>(
        &self,
        roster: &'a Roster<'_>,
        home: Option<ShardRef<'a>>,
        scope: Scope,
        has_victims: impl Fn(&ShardRef<'_>) -> bool,
    ) -> Option<Choice<'a>> {
        let draw = scramble(self.chooser.draws.add(1));
        let (mut total, mut count, mut chosen, mut is_one_cache) = (0, 0, home, true);
        self.visit_window(roster, home, has_victims, |_, shard| {
            let candidates = shard.stats.candidates(scope).max(1);
            (total, count) = (total + candidates, count + 1);
            is_one_cache &= home.is_some_and(|home| std::ptr::addr_eq(home.member, shard.member));
            if scramble(draw.wrapping_add(count)) % total < candidates {
                chosen = Some(shard);
            }
        });
        // Among even shards of one cache, a writer's own is a random one.
        let is_home_cold =
            is_one_cache && home.is_some_and(|home| home.stats.candidates(scope) * count * 8 >= total * 7);
        let limit = (total as usize / 1024).clamp(1, VICTIMS_PER_VISIT);
        chosen.map(|shard| Choice { shard, floor: 0, limit, is_home_cold })
    }

    /// Visits the next [`WINDOW`] shards that `accepts` takes. With a shard to fall back on it
    /// settles for fewer, rather than pass over a great many.
    fn visit_window<'a>(
        &self,
        roster: &'a Roster<'_>,
        fallback: Option<ShardRef<'_>>,
        accepts: impl Fn(&ShardRef<'_>) -> bool,
        mut visit: impl FnMut(usize, ShardRef<'a>),
    ) {
        let count = roster.shard_count().max(1);
        let (mut number, stride, mut visited) = (self.chooser.window_start.get() as usize % count, STRIDE % count, 0);
        let reach = WINDOW + fallback.map_or(0, |shard| EMPTY_SHARDS_PER_VICTIM * quota_of(shard, roster) as usize);
        for step in 0..roster.shard_count() {
            if visited == WINDOW || (step >= reach && (visited != 0 || fallback.is_some())) {
                return self.chooser.window_start.set(number as u64);
            }
            let shard = roster.shard(number);
            if accepts(&shard) {
                visit(number, shard);
                visited += 1;
            }
            number = if number + stride >= count { number + stride - count } else { number + stride };
        }
    }
}

fn quota_of(shard: ShardRef<'_>, roster: &Roster<'_>) -> u64 {
    if roster.shard_count() == 1 { MAX_QUOTA } else { (shard.stats.entries.get() / ENTRIES_PER_QUOTA).min(MAX_QUOTA) }
}

fn hinted_score(ranker: &Ranker<'_>, shard: &ShardRef<'_>) -> Score {
    shard.stats.hint().map_or(UNKNOWN, |facts| ranker.score(facts).min(UNKNOWN - 1))
}

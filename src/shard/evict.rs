//! Eviction within one shard: sample into the pool, recheck its best candidate, remove it.

use super::pool::{Candidate, SLOTS_PER_VICTIM};
use super::{LockedShard, State};
use crate::clock::{DEAD, NEVER, Nanos};
use crate::ledger::{Reservation, Usage};
use crate::policy::{EXPIRED, Facts, Ranker, Score, adaptive};
use crate::settings::{Ranking, Scope, Setting};
use crate::table::{EntryRef, MAX_SAMPLES, Position, RemovalCause, Stored};
use rand::{Rng, RngExt};
use std::mem::take;

/// Samples for this many victims are taken at once. More would spread a walk's cost, but leave more
/// inserts with nothing to do while they wait for their bucket.
const VICTIMS_PER_REFILL: usize = 2;

/// A shard evicts this share of its entries on trust, up to a limit, between comparisons with
/// other shards. A small one compares every time.
const ENTRIES_PER_TRUSTED_VICTIM: usize = 64;
const MAX_TRUST: usize = 64;

/// With fewer samples than this, a cursor would empty the buckets behind it, so it jumps instead.
const FEWEST_SAMPLES_TO_WALK: usize = 3;

/// A random policy draws one of this many neighbours. The entry after a random slot would not do:
/// it is too often the first of its bucket, which is the oldest.
const RANDOM_SAMPLES: usize = 4;

/// In a shard with fewer candidates than this, a sample may be in the pool already.
const SAMPLES_RECUR_BELOW: usize = 256;

/// Readers may touch candidates as fast as they are found. The caller tries again.
const MAX_REFILLS: usize = 4;

/// Room that somebody wants.
pub(crate) struct Demand<'r, 'a> {
    pub(crate) room: &'r mut Reservation<'a>,
    pub(crate) need: Usage,
    /// The address of an entry that is no victim, as it is about to be replaced; or 0.
    pub(crate) spare: usize,
    /// Whether to take entries that other writers have claimed, when there is nothing else.
    pub(crate) is_desperate: bool,
}

impl Demand<'_, '_> {
    #[inline]
    pub(crate) fn is_met(&mut self) -> bool {
        self.room.cover(self.need)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Evictions {
    pub(crate) count: usize,
    /// Whether the shard ran out of entries that this demand may take.
    pub(crate) is_barren: bool,
}

/// Who may be evicted and how they rank, fixed for one visit to a shard.
struct Judge<'a> {
    ranker: Ranker<'a>,
    scope: Scope,
    /// Entries due by this have expired.
    time: Nanos,
    spare: usize,
    spares_claims: bool,
}

impl Judge<'_> {
    #[inline(always)]
    fn score<K, V>(&self, entry: EntryRef<'_, K, V>) -> (Score, Facts) {
        let facts = Facts { access: entry.access(), deadline: entry.deadline(), charge: entry.charge() as i64 as f32 };
        if facts.deadline == NEVER {
            return (self.ranker.score(facts), facts);
        }
        let facts = Facts { deadline: entry.due(facts.deadline), ..facts };
        (if facts.deadline <= self.time { EXPIRED } else { self.ranker.score(facts) }, facts)
    }
}

#[derive(Clone, Copy)]
struct Victim {
    position: Position,
    score: Score,
    facts: Facts,
}

impl<'a, K: Stored, V: Stored> LockedShard<'a, K, V> {
    /// Evicts from this shard alone, if it is trusted to be as cold as any and surely has enough.
    /// Says whether the demand is met.
    #[inline(always)]
    pub(crate) fn evict_on_trust(&mut self, demand: &mut Demand<'_, '_>) -> bool {
        let budget = &self.store.budget;
        let state = self.table.owner();
        let trust = if budget.shards.get() == 1 { MAX_TRUST } else { state.trust as usize };
        let next_due = budget.next_due.get();
        if trust == 0 || (next_due != NEVER && next_due <= budget.clock.approximate()) {
            return false;
        }
        let stock = match budget.settings.scope() {
            Scope::Nothing => return false,
            Scope::Volatile => Usage { bytes: state.volatile_bytes, entries: self.table.volatile_len() as u64 },
            Scope::AllKeys => Usage { bytes: state.entry_bytes, entries: self.table.len() as u64 },
        };
        // With this margin the spared entry, which is small if we are here, does not matter.
        if !demand.room.shortfall(demand.need).fits_in(Usage { bytes: stock.bytes / 8, entries: stock.entries / 2 }) {
            return false;
        }
        let judge = self.judge(demand.spare, !demand.is_desperate);
        for _ in 0..trust {
            let Some(victim) = self.choose(&judge) else { break };
            self.stats.set_hint(victim.facts);
            self.evict(&judge, victim, demand);
            let state = self.table.owner_mut();
            state.trust = state.trust.saturating_sub(1);
            if demand.is_met() {
                return true;
            }
        }
        false
    }

    /// In a shard that is evicting, starts on the next victim before it is known to be needed, so
    /// that its cache misses overlap that of the bucket which the caller is about to search.
    #[inline(always)]
    pub(crate) fn anticipate_eviction(&mut self) {
        self.table.prefetch_state();
        if self.table.owner().trust == 0 {
            return;
        }
        if self.table.owner().pool.wants_stock() {
            let judge = self.judge(0, true);
            self.refill(&judge);
        }
        if let Some(entry) = self.table.owner().pool.best().and_then(|best| self.table.get(best.position)) {
            entry.prefetch();
        }
    }

    /// Makes a new entry the next victim if it is worse than every candidate. Where nearly all
    /// entries are worth keeping, as in a loop, samples alone would miss the few that are not.
    #[inline(always)]
    pub(super) fn nominate(&mut self, position: Position, facts: Facts) {
        let score = self.store.budget.ranker().score(facts);
        self.table.owner_mut().pool.offer_if_best(Candidate { score, position });
    }

    /// Records the outcome of a comparison with other shards.
    pub(crate) fn set_trusted(&mut self, is_trusted: bool) {
        let trust = if is_trusted { (self.table.len() / ENTRIES_PER_TRUSTED_VICTIM).min(MAX_TRUST) } else { 0 };
        self.table.owner_mut().trust = trust as u32;
    }

    /// Evicts up to `limit` entries that score at least `floor`, and publishes what is left.
    pub(super) fn evict_down_to(&mut self, floor: Score, limit: usize, demand: &mut Demand<'_, '_>) -> Evictions {
        let judge = self.judge(demand.spare, !demand.is_desperate);
        let mut count = 0;
        while let Some(victim) = self.choose(&judge) {
            self.stats.set_hint(victim.facts);
            if victim.score < floor || count == limit || demand.is_met() {
                return Evictions { count, is_barren: false };
            }
            self.evict(&judge, victim, demand);
            count += 1;
        }
        self.stats.forget_hint();
        Evictions { count, is_barren: true }
    }

    #[inline(always)]
    fn judge(&mut self, spare: usize, spares_claims: bool) -> Judge<'a> {
        let budget = &self.store.budget;
        self.table.owner_mut().pool.rank_by(budget.settings.get(Setting::Policy));
        let may_expire = self.table.volatile_len() != 0 && !self.store.is_replica();
        Judge {
            ranker: budget.ranker(),
            scope: budget.settings.scope(),
            time: if may_expire { budget.clock.approximate() } else { DEAD },
            spare,
            spares_claims,
        }
    }

    #[inline(always)]
    fn evict(&mut self, judge: &Judge<'_>, victim: Victim, demand: &mut Demand<'_, '_>) {
        let pool = &mut self.table.owner_mut().pool;
        pool.pop();
        pool.credit = pool.credit.saturating_sub(1);
        let cause = if victim.score == EXPIRED { RemovalCause::Expired } else { RemovalCause::Evicted };
        if judge.ranker.ranking == Ranking::Adaptive && cause == RemovalCause::Evicted {
            let reuses = adaptive::reuses(victim.facts.access);
            self.table.leave_ghost(victim.position, reuses);
            self.table.owner_mut().evidence.evicted(reuses);
        }
        demand.room.absorb(self.remove(victim.position, cause));
    }

    /// The best candidate that still deserves its score. It stays in the pool.
    #[inline(always)]
    fn choose(&mut self, judge: &Judge<'_>) -> Option<Victim> {
        let mut must_refill = self.table.owner().pool.credit == 0;
        for _ in 0..=MAX_REFILLS {
            if must_refill {
                self.refill(judge);
            }
            while let Some(Candidate { position, score: pooled }) = self.table.owner().pool.best() {
                if let Some(entry) = self.table.get(position).filter(|&entry| self.may_evict(judge, entry)) {
                    let (score, facts) = judge.score(entry);
                    if score >= pooled {
                        return Some(Victim { position, score, facts });
                    }
                }
                self.table.owner_mut().pool.pop();
            }
            must_refill = true;
        }
        None
    }

    #[inline(always)]
    fn may_evict(&self, judge: &Judge<'_>, entry: EntryRef<'_, K, V>) -> bool {
        judge.scope.covers(self.table.volatile_len() != 0 && entry.deadline() != NEVER)
            && entry.address() != judge.spare
            && !(judge.spares_claims && self.is_entry_claimed(entry.address()))
    }

    #[inline(never)]
    fn refill(&mut self, judge: &Judge<'_>) {
        let settings = &self.store.budget.settings;
        let (samples, pool_size) = match judge.ranker.ranking {
            Ranking::Random => (RANDOM_SAMPLES, 0),
            _ => (settings.get(Setting::Samples) as usize, settings.get(Setting::PoolSize) as usize),
        };
        let victims =
            (self.table.len() / ENTRIES_PER_TRUSTED_VICTIM).min(pool_size / SLOTS_PER_VICTIM).min(VICTIMS_PER_REFILL);

        let state = self.table.owner_mut();
        if pool_size == 0 {
            state.pool.clear();
        }
        state.pool.resize(pool_size.max(1));
        state.pool.credit = victims as u32;
        let (bar, mut cursor) = (state.pool.bar(victims), state.sample_cursor);
        if samples < FEWEST_SAMPLES_TO_WALK {
            let random = state.rng.next_u64();
            cursor = self.table.random_position(random);
        }

        // Sifted without a branch, since which samples pass is as good as random.
        let (mut passed, mut count) = ([Candidate::default(); MAX_SAMPLES], 0);
        let volatile_only = judge.scope == Scope::Volatile;
        let stock = if volatile_only { self.table.volatile_len() } else { self.table.len() };
        let mut wanted = (samples * victims.max(1)).min(stock);
        while wanted != 0 {
            let chunk = wanted.min(MAX_SAMPLES);
            wanted -= chunk;
            cursor = self.table.sample(cursor, chunk, volatile_only, |position, entry| {
                let score = judge.score(entry).0;
                passed[count % MAX_SAMPLES] = Candidate { score, position };
                count += usize::from((score >= bar) & (entry.address() != judge.spare));
            });
            let State { pool, rng, .. } = self.table.owner_mut();
            if judge.ranker.ranking == Ranking::Random && count != 0 {
                // Scores tie, so the first to be offered stays.
                passed.swap(0, rng.random_range(0..count));
            }
            for &sample in &passed[..take(&mut count)] {
                if stock < SAMPLES_RECUR_BELOW {
                    pool.forget(sample.position);
                }
                pool.offer(sample);
            }
        }
        self.table.owner_mut().sample_cursor = cursor;
    }
}

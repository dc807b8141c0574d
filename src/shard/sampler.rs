//! Finding a shard's next victim. Each bucket that is sampled offers the pool its coldest entry, by
//! the ranks alone, and only the pool's best is loaded and checked.
//!
//! Samples come from the bucket that an insert has just written, which is a random one and already
//! at hand, from a cursor, which sees to it that every entry has its turn, and from [newcomers](Newcomers) whose
//! leases have ended.

use super::ShardStats;
use super::newcomers::{LARGE_ONLY_FROM, Newcomers};
use super::pool::{Candidate, Pool};
use crate::arch::Vector;
use crate::budget_state::BudgetState;
use crate::policy::{Facts, Scale, Survey, adaptive, scramble};
use crate::settings::{Ranking, Setting};
use crate::table::{BucketRef, Buckets, EntryRef, Position, Slots, UNRANKED};

/// In a shard with fewer entries than this, a sample may be in the pool already.
const SMALL_SHARD: usize = 256;

/// Where volatile entries are rare, a walk that has some gives up on the rest after this many buckets.
const LONG_WALK: usize = 256;

/// A candidate that has been used since it was ranked is made up for with another bucket, this many
/// times for one victim.
const MAX_MAKE_UPS: u32 = 32;

/// After this many false candidates, the next one's neighbours are likely to be false too. Ranking them all
/// at once overlaps the misses, which would otherwise come one by one under the lock.
const SINGLE_CORRECTIONS: u32 = 2;

/// Readers may use candidates as fast as they are checked. After this many, the best is taken as it is.
const MAX_CORRECTIONS: u32 = 128;

/// How often an empty pool is filled again before the shard is taken to have no victim.
const MAX_REFILLS: u32 = 4;

/// What an eviction writes comes first.
#[repr(C)]
pub(super) struct Sampler {
    cursor: Position,
    random: u64,
    /// Entries still to examine before the next victim is chosen. Below zero, it is a surplus.
    samples_due: i32,
    /// `maxmemory-samples`.
    samples: i32,
    /// Buckets come whole, so some victims get more samples than they are due. This many of those may
    /// count towards the next, which spares most a further bucket.
    max_surplus: i32,
    is_small: bool,
    /// Whether the samples for a victim are taken as soon as the one before it has been replaced.
    samples_ahead: bool,
    /// The reading of the LRU clock at which all that follows from settings was last brought up to
    /// date. Every change of a setting moves the clock.
    as_of: u64,
    pool: Pool,
    pub(super) scale: Scale,
    newcomers: Newcomers,
}

#[derive(Clone, Copy)]
pub(super) struct Victim {
    pub(super) position: Position,
    pub(super) facts: Facts,
    place: usize,
}

impl Victim {
    /// One that was found in another way. Taking it costs the pool a candidate, which is only sampled again.
    pub(super) fn unpooled(position: Position, facts: Facts) -> Self {
        Self { position, facts, place: 0 }
    }
}

#[inline(always)]
pub(super) fn facts_of<K, V>(entry: EntryRef<'_, K, V>) -> Facts {
    Facts { access: entry.access(), deadline: entry.due(entry.deadline()), charge: entry.charge() }
}

impl Sampler {
    /// How much of it an eviction writes.
    pub(super) const WRITTEN_BYTES: usize = std::mem::offset_of!(Self, pool) + Pool::WRITTEN_BYTES;

    pub(super) fn new(seed: u64) -> Self {
        let (cursor, samples_due, samples, max_surplus, is_small, samples_ahead, as_of) = Default::default();
        let (random, scale) = (scramble(seed), Scale::NONE);
        Self {
            cursor,
            random,
            samples_due,
            samples,
            max_surplus,
            is_small,
            samples_ahead,
            as_of,
            scale,
            pool: Pool::new(),
            newcomers: Newcomers::default(),
        }
    }

    /// A step of a linear congruential generator, whose top half is random enough.
    #[inline(always)]
    pub(super) fn draw(&mut self) -> u32 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 32) as u32
    }

    pub(super) fn clear(&mut self) {
        self.pool.clear();
        self.newcomers.clear();
        self.as_of = 0;
    }

    #[inline(always)]
    pub(super) fn is_up_to_date(&self, budget: &BudgetState) -> bool {
        self.as_of == budget.lru_clock.reading()
    }

    /// Catches up with the time and the settings, in a shard of `entries`, and says whether it has.
    /// Without a survey it does not start a new scale, which only a shard that evicts has a use for.
    #[cold]
    pub(super) fn catch_up(&mut self, budget: &BudgetState, entries: usize, survey: Option<Survey>) -> bool {
        let (reading, ranker) = (budget.lru_clock.reading_after_settings(), budget.ranker());
        let samples = budget.settings.get(Setting::Samples) as i32;
        if !self.scale.follow(&ranker) || survey.as_ref().is_some_and(|survey| self.scale.is_astray(survey)) {
            let Some(survey) = survey else { return false };
            if self.scale.review(&ranker, &survey) {
                self.pool.clear();
                self.newcomers.clear();
                self.samples_due = samples;
            }
        }
        self.pool.size = budget.settings.get(Setting::PoolSize) as usize;
        (self.as_of, self.samples, self.is_small) = (reading, samples, entries < SMALL_SHARD);
        // A small shard samples at the last moment, so that it sees every entry.
        self.samples_ahead = !self.is_small && self.pool.size != 0;
        self.max_surplus = if self.samples_ahead && self.scale.ranking == Ranking::Adaptive { samples - 1 } else { 0 };
        self.count(0);
        true
    }

    /// These samples are over and above those that are due. The sampler is up to date.
    pub(super) fn sample_newcomers<K, V>(&mut self, buckets: Buckets<'_, K, V>, budget: &BudgetState) {
        if !self.newcomers.is_due(self.scale.adaptive().present) {
            return;
        }
        let mut index = 0;
        while let Some(ended) = self.newcomers.take_next(&mut index, |rank| self.scale.adaptive().has_lease_ended(rank))
        {
            if let Some(bucket) = buckets.get(ended.position()).filter(|_| self.takes_extra_samples()) {
                self.sample_one(bucket, budget);
            }
        }
    }

    /// Not with `maxmemory-samples 1`, so that the setting can still buy the least work.
    #[inline(always)]
    fn takes_extra_samples(&self) -> bool {
        self.pool.size != 0 && self.samples > 1
    }

    /// Whether an entry in this bucket can be given a rank. If not, the bucket's are forgotten.
    #[inline(always)]
    fn can_rank<K, V>(&mut self, bucket: BucketRef<'_, K, V>, budget: &BudgetState, entries: usize) -> bool {
        let can_rank = self.is_up_to_date(budget)
            || (self.scale.is_in_force_at(budget.lru_clock.now()) && self.catch_up(budget, entries, None));
        if !can_rank {
            bucket.forget_ranks();
        }
        can_rank
    }

    /// For an entry that has changed, in a shard of `entries`.
    #[inline(always)]
    pub(super) fn note_change<K, V>(&mut self, bucket: BucketRef<'_, K, V>, budget: &BudgetState, entries: usize) {
        if bucket.generation() != UNRANKED && self.can_rank(bucket, budget, entries) {
            bucket.entry().inspect(|&entry| bucket.set_rank(self.scale.rank(facts_of(entry), budget.decay())));
        }
    }

    /// Ranks a new entry, and takes the samples for the next victim. Says in `stats` what the next
    /// eviction will touch.
    #[inline(always)]
    pub(super) fn note_insert<K, V>(
        &mut self,
        buckets: Buckets<'_, K, V>,
        written: BucketRef<'_, K, V>,
        facts: Facts,
        budget: &BudgetState,
        stats: &ShardStats,
    ) {
        if !self.can_rank(written, budget, buckets.entries(false)) {
            return stats.upcoming.forget();
        }
        let rank = self.scale.rank(facts, budget.decay());
        let is_adaptive = self.scale.ranking == Ranking::Adaptive;
        if is_adaptive && (buckets.entries(false) < LARGE_ONLY_FROM || adaptive::is_marked(facts.access)) {
            self.newcomers.offer(Candidate::new(rank, written.position), facts.access);
        }
        if self.samples_due > 0 && self.samples_ahead && is_adaptive {
            written.set_rank(rank);
            // The cursor always has its turn, or entries in buckets that nobody writes would stay for ever.
            let next = buckets.next(&mut self.cursor, self.scale.volatile_only);
            let examined =
                self.sample([written, next], budget, |sampler, ranks| sampler.scale.adaptive_coldness(ranks));
            self.count(examined);
            stats.upcoming.set_cursor(next.address());
        } else {
            self.sample_written(written, rank, budget);
        }
        if self.samples_due > 0 && self.samples_ahead {
            self.walk(buckets, budget);
        }
        if let Some(bucket) = self.pool.best().and_then(|(best, _)| buckets.get(best.position())) {
            stats.upcoming.set_victim(bucket.address(), bucket.entry().map_or(0, EntryRef::address));
        }
    }

    /// This sample is over and above those that are due: unlike the cursor's it may be a repeat.
    #[inline(never)]
    fn sample_written<K, V>(&mut self, written: BucketRef<'_, K, V>, rank: u16, budget: &BudgetState) {
        // Under LFU a new entry is the coldest, and a false candidate beside it would bring its bucket up again.
        if self.takes_extra_samples() && self.scale.ranking != Ranking::Lfu {
            // Offering the new entry would cost it its chance to be read.
            self.rank_if_stale(written, budget);
            written.set_rank(0);
            self.sample_one(written, budget);
        }
        written.set_rank(rank);
    }

    #[inline(always)]
    fn count(&mut self, examined: i32) {
        self.samples_due = (self.samples_due - examined).max(-self.max_surplus);
    }

    /// Takes the samples that are due.
    #[inline(never)]
    fn walk<K, V>(&mut self, buckets: Buckets<'_, K, V>, budget: &BudgetState) {
        self.samples_due = buckets.entries(self.scale.volatile_only).min(self.samples_due as usize) as i32;
        let (mut steps, lap) = (0, buckets.lap(self.scale.volatile_only));
        while self.samples_due > 0 {
            let next = buckets.next(&mut self.cursor, self.scale.volatile_only);
            let examined = self.sample_one(next, budget);
            self.count(examined);
            steps += 1;
            if steps > lap && self.pool.best().is_none() {
                // There are candidates, so their ranks hide them: they were spared, or the generations
                // have come round.
                self.scale.next_generation();
                steps = 0;
            } else if steps > LONG_WALK.min(lap) && self.pool.best().is_some() {
                self.samples_due = 0;
            }
        }
    }

    #[inline(always)]
    fn sample_one<K, V>(&mut self, bucket: BucketRef<'_, K, V>, budget: &BudgetState) -> i32 {
        if self.is_small {
            self.pool.forget(bucket.position);
        }
        self.sample([bucket], budget, |sampler, ranks| match sampler.scale.ranking {
            Ranking::Adaptive => sampler.scale.adaptive_coldness(ranks),
            Ranking::Random => sampler.random_coldness(ranks),
            _ => ranks,
        })
    }

    /// Offers the pool each bucket's coldest candidate, and says how many candidates they have.
    #[inline(always)]
    fn sample<K, V, const N: usize>(
        &mut self,
        buckets: [BucketRef<'_, K, V>; N],
        budget: &BudgetState,
        coldness: impl Fn(&mut Self, Vector) -> Vector,
    ) -> i32 {
        for bucket in buckets {
            self.rank_if_stale(bucket, budget);
        }
        let (mut offers, mut examined) = ([(0, Candidate::default()); N], 0);
        for (bucket, offer) in buckets.into_iter().zip(&mut offers) {
            let ranks = bucket.ranks();
            let (coldness, slot) = coldness(self, ranks).highest();
            *offer = (coldness, Candidate::new(bucket.rank_of(slot), bucket.position.with_slot(slot)));
            examined += Slots::from_bits(ranks.nonzero()).len() as i32;
        }
        for (coldness, candidate) in offers {
            self.pool.offer(coldness, candidate);
        }
        examined
    }

    #[inline(never)]
    fn random_coldness(&mut self, ranks: Vector) -> Vector {
        let bits = [(); 2].map(|()| scramble(self.draw().into()));
        Scale::shuffle(
            ranks,
            Vector::from_array(std::array::from_fn(|lane| (bits[lane / 4] >> (lane % 4 * 16)) as u16)),
        )
    }

    #[inline(always)]
    fn rank_if_stale<K, V>(&self, bucket: BucketRef<'_, K, V>, budget: &BudgetState) {
        if bucket.generation() != self.scale.generation {
            self.rank_all(bucket, budget);
        }
    }

    #[inline(never)]
    fn rank_all<K, V>(&self, bucket: BucketRef<'_, K, V>, budget: &BudgetState) {
        let scale = &self.scale;
        bucket.rank_all(scale.generation, scale.volatile_only, |entry| scale.rank(facts_of(entry), budget.decay()));
    }

    /// The best candidate that still has its rank. It stays in the pool until [`take`](Self::take).
    #[inline(always)]
    pub(super) fn choose<K, V>(
        &mut self,
        buckets: Buckets<'_, K, V>,
        budget: &BudgetState,
        is_spared: impl Fn(usize) -> bool + Copy,
    ) -> Option<Victim> {
        if self.samples_due > 0 {
            self.walk(buckets, budget);
        }
        match self.check_best(buckets, budget, is_spared) {
            Some((victim, _, true)) => Some(victim),
            _ => self.choose_again(buckets, budget, is_spared),
        }
    }

    /// The best candidate unless its slot is empty; its true rank, which is 0 if it is spared; and
    /// whether that is the rank that it was pooled with.
    #[inline(always)]
    fn check_best<K, V>(
        &self,
        buckets: Buckets<'_, K, V>,
        budget: &BudgetState,
        is_spared: impl Fn(usize) -> bool,
    ) -> Option<(Victim, u16, bool)> {
        let (best, place) = self.pool.best()?;
        let entry = buckets.get(best.position())?.entry()?;
        let facts = facts_of(entry);
        let rank = if is_spared(entry.address()) { 0 } else { self.scale.rank(facts, budget.decay()) };
        Some((Victim { position: best.position(), facts, place }, rank, rank != 0 && best.had_rank(rank)))
    }

    /// Puts the ranks of false candidates right, until the best is a true one.
    #[inline(never)]
    fn choose_again<K, V>(
        &mut self,
        buckets: Buckets<'_, K, V>,
        budget: &BudgetState,
        is_spared: impl Fn(usize) -> bool + Copy,
    ) -> Option<Victim> {
        let (mut corrections, mut refills) = (0, 0);
        while refills <= MAX_REFILLS {
            match (self.check_best(buckets, budget, is_spared), self.pool.best()) {
                (Some((victim, rank, is_true)), _) if is_true || (rank != 0 && corrections >= MAX_CORRECTIONS) => {
                    return Some(victim);
                }
                (Some((victim, rank, _)), _) => {
                    let bucket = buckets.get(victim.position)?;
                    if corrections >= SINGLE_CORRECTIONS && rank != 0 {
                        self.rank_all(bucket, budget);
                    } else {
                        bucket.set_rank(rank);
                    }
                    self.pool.vacate(victim.place);
                    self.sample_one(bucket, budget);
                    self.samples_due += i32::from(rank != 0 && corrections < MAX_MAKE_UPS);
                    corrections += 1;
                }
                (None, Some((_, place))) => self.pool.vacate(place),
                (None, None) => (self.samples_due, refills) = (self.samples, refills + 1),
            }
            if self.samples_due > 0 {
                self.walk(buckets, budget);
            }
        }
        None
    }

    /// Makes the chosen victim no candidate, until its bucket is ranked again.
    pub(super) fn hide<K, V>(&mut self, victim: Victim, buckets: Buckets<'_, K, V>) {
        buckets.get(victim.position).inspect(|bucket| bucket.set_rank(0));
        self.pool.vacate(victim.place);
    }

    /// Takes the chosen victim, which is no candidate until it is ranked again, and starts fetching the next. That wait
    /// then overlaps this one's removal.
    #[inline(always)]
    pub(super) fn take_and_look_ahead<K, V>(
        &mut self,
        victim: Victim,
        buckets: Buckets<'_, K, V>,
        budget: &BudgetState,
    ) {
        buckets.get(victim.position).inspect(|bucket| bucket.set_rank(0));
        self.take(victim);
        if self.samples_ahead {
            // No insert comes between these victims to add its bucket, and one full bucket is too few.
            self.samples_due += i32::from(self.samples > 1);
            self.walk(buckets, budget);
            if let Some(entry) = self.pool.best().and_then(|(best, _)| buckets.get(best.position())?.entry()) {
                entry.prefetch();
            }
        }
    }

    /// For when the chosen victim goes.
    #[inline(always)]
    pub(super) fn take(&mut self, victim: Victim) {
        self.pool.take(victim.place);
        self.samples_due = self.samples_due.min(0) + self.samples;
    }
}

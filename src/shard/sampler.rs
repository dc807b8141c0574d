//! Finding a shard's next victim: buckets are sampled into the pool by their ranks alone, and only
//! the pool's best is loaded and checked.
//!
//! Samples come from the bucket that an insert has just written, which is a random one and already
//! at hand, and from a cursor, which sees to it that every entry has its turn.

use super::pool::{Candidate, Pool};
use crate::arch::Vector;
use crate::budget_state::BudgetState;
use crate::clock::NEVER;
use crate::policy::{Facts, Ranker, Scale, Survey, scramble};
use crate::settings::{Ranking, Setting, Settings};
use crate::table::{BucketRef, Buckets, EntryRef, Position, Slots, UNRANKED};

/// In a shard with fewer candidates than this, a sample may be in the pool already.
pub(super) const SAMPLES_RECUR_BELOW: usize = 256;

/// Where volatile entries are rare, a walk that has some gives up on the rest after this many buckets.
const LONG_WALK: usize = 256;

/// A candidate that has been used since it was ranked is made up for with another bucket, this many
/// times for one victim.
const MAX_MAKE_UPS: u32 = 32;

/// Readers may use candidates as fast as they are checked. After this many, the best is taken as it is.
const MAX_CORRECTIONS: u32 = 128;

/// How often an empty pool is filled again before the shard is taken to have no victim.
const MAX_REFILLS: u32 = 4;

#[repr(C)]
pub(super) struct Sampler {
    pool: Pool,
    cursor: Position,
    /// Entries still to examine before the next victim is chosen.
    samples_due: usize,
    /// Counts the random numbers drawn, from the shard's seed.
    draws: u64,
    scale: Scale,
}

#[derive(Clone, Copy)]
pub(super) struct Victim {
    pub(super) position: Position,
    pub(super) facts: Facts,
}

#[inline(always)]
pub(super) fn facts_of<K, V>(entry: EntryRef<'_, K, V>) -> Facts {
    let deadline = entry.deadline();
    let deadline = if deadline == NEVER { NEVER } else { entry.due(deadline) };
    Facts { access: entry.access(), deadline, charge: entry.charge() as i64 as f32 }
}

impl Sampler {
    pub(super) fn new(seed: u64) -> Self {
        let (pool, cursor) = Default::default();
        Self { pool, cursor, samples_due: 0, draws: scramble(seed), scale: Scale::NONE }
    }

    #[inline(always)]
    pub(super) fn draw(&mut self) -> u64 {
        self.draws = self.draws.wrapping_add(1);
        scramble(self.draws)
    }

    pub(super) fn clear(&mut self) {
        self.pool.clear();
    }

    #[inline(always)]
    pub(super) fn wants_samples(&self) -> bool {
        self.samples_due != 0
    }

    /// Catches up with the time and the settings. It comes before [`walk`](Self::walk) and
    /// [`choose`](Self::choose), which take the same `ranker`.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, ranker: &Ranker<'_>, settings: &Settings, survey: impl FnOnce() -> Survey) {
        self.pool.resize(settings.get(Setting::PoolSize) as usize);
        if !self.scale.is_current(ranker) && self.scale.review(ranker, &survey()) {
            self.pool.clear();
            self.samples_due = settings.get(Setting::Samples) as usize;
        }
    }

    /// For an entry that has changed in a way that may have made it colder.
    #[inline(always)]
    pub(super) fn rank_again<K, V>(&self, bucket: &BucketRef<'_, K, V>, budget: &BudgetState) {
        if bucket.generation() != UNRANKED {
            match (budget.ranker(), bucket.entry()) {
                (ranker, Some(entry)) if self.scale.is_current(&ranker) => {
                    bucket.set_rank(self.scale.rank(facts_of(entry), &ranker));
                }
                _ => bucket.forget_ranks(),
            }
        }
    }

    /// Ranks a new entry, in a shard of `entries`, and samples its bucket for the next victim.
    #[inline(always)]
    pub(super) fn note_insert<K, V>(
        &mut self,
        bucket: &BucketRef<'_, K, V>,
        facts: Facts,
        ranker: &Ranker<'_>,
        settings: &Settings,
        entries: usize,
    ) {
        if !self.scale.is_current(ranker) {
            return bucket.forget_ranks();
        }
        bucket.set_rank(self.scale.rank(facts, ranker));
        if settings.get(Setting::PoolSize) == 0 {
            return;
        }
        // Where nearly all entries are worth keeping, as in a loop, the adaptive ranking needs to
        // see each new one. Under the others that would cost it its chance to be read.
        let excluded = u32::from(self.scale.ranking != Ranking::Adaptive) << bucket.position.slot();
        let examined = self.sample(bucket, excluded, ranker, entries);
        if self.samples_due != 0 && entries >= SAMPLES_RECUR_BELOW {
            // The cursor still has its turn, or entries in buckets that nobody writes would stay for ever.
            self.samples_due = self.samples_due.saturating_sub(examined).max(1);
        }
    }

    /// Takes the samples that are due from the cursor.
    #[inline(always)]
    pub(super) fn walk<K, V>(&mut self, buckets: &Buckets<'_, K, V>, ranker: &Ranker<'_>) {
        let candidates = buckets.entries(self.scale.volatile_only);
        let (mut due, mut steps) = (std::mem::take(&mut self.samples_due).min(candidates), 0);
        while due != 0 {
            let bucket = buckets.next(&mut self.cursor, self.scale.volatile_only);
            due = due.saturating_sub(self.sample(&bucket, 0, ranker, candidates));
            steps += 1;
            if steps > LONG_WALK {
                if self.pool.best().is_some() {
                    break;
                }
                if steps > buckets.lap() {
                    // The generations have come round, so a bucket's old ranks passed for new ones.
                    self.scale.next_generation();
                    steps = 0;
                }
            }
        }
    }

    /// Offers a bucket's entries to the pool, apart from a bit set of slots. Says how many it has.
    #[inline(always)]
    fn sample<K, V>(
        &mut self,
        bucket: &BucketRef<'_, K, V>,
        excluded: u32,
        ranker: &Ranker<'_>,
        among: usize,
    ) -> usize {
        if bucket.generation() != self.scale.generation {
            self.rank_all(bucket, ranker);
        }
        let (ranks, scale) = (bucket.ranks(), self.scale);
        let coldness = scale.coldness(ranks, ranker, || {
            let bits = [self.draw(), self.draw()];
            Vector::from_array(std::array::from_fn(|lane| (bits[lane / 4] >> (lane % 4 * 16)) as u16))
        });
        for slot in Slots::from_bits(coldness.above(self.pool.bar()) & !excluded) {
            let position = bucket.position.with_slot(slot);
            // It will be at hand by the time that it is the best.
            bucket.prefetch_entry(slot);
            if among < SAMPLES_RECUR_BELOW {
                self.pool.forget(position);
            }
            self.pool.offer(Candidate::new(coldness.to_array()[slot], position));
        }
        Slots::from_bits(ranks.nonzero() & !excluded).len()
    }

    #[inline(never)]
    fn rank_all<K, V>(&self, bucket: &BucketRef<'_, K, V>, ranker: &Ranker<'_>) {
        let scale = &self.scale;
        bucket.rank_all(scale.generation, scale.volatile_only, |entry| scale.rank(facts_of(entry), ranker));
    }

    /// The best candidate that is as cold as it looked. It stays in the pool until [`take`](Self::take).
    #[inline(always)]
    pub(super) fn choose<K, V>(
        &mut self,
        buckets: &Buckets<'_, K, V>,
        ranker: &Ranker<'_>,
        settings: &Settings,
        is_spared: impl Fn(usize) -> bool,
    ) -> Option<Victim> {
        let (mut corrections, mut refills) = (0, 0);
        loop {
            if self.wants_samples() {
                self.walk_out_of_line(buckets, ranker);
            }
            let Some(best) = self.pool.best() else {
                (self.samples_due, refills) = (settings.get(Setting::Samples) as usize, refills + 1);
                if refills > MAX_REFILLS {
                    return None;
                }
                continue;
            };
            let found = buckets.get(best.position()).and_then(|bucket| Some((bucket.entry()?, bucket)));
            let Some((entry, bucket)) = found.filter(|(entry, _)| !is_spared(entry.address())) else {
                self.pool.pop();
                continue;
            };
            let facts = facts_of(entry);
            let rank = self.scale.rank(facts, ranker);
            let coldness = self.scale.coldness(rank, ranker, || u16::MAX);
            if coldness >= best.coldness() || (corrections >= MAX_CORRECTIONS && rank != 0) {
                return Some(Victim { position: best.position(), facts });
            }
            bucket.set_rank(rank);
            self.pool.pop();
            if rank != 0 {
                self.pool.offer(Candidate::new(coldness, best.position()));
            }
            (self.samples_due, corrections) = (usize::from(corrections < MAX_MAKE_UPS), corrections + 1);
        }
    }

    #[inline(never)]
    fn walk_out_of_line<K, V>(&mut self, buckets: &Buckets<'_, K, V>, ranker: &Ranker<'_>) {
        self.walk(buckets, ranker);
    }

    /// For when the chosen victim goes.
    #[inline(always)]
    pub(super) fn take(&mut self, settings: &Settings) {
        self.pool.pop();
        if settings.get(Setting::PoolSize) == 0 {
            self.pool.clear();
        }
        self.samples_due = settings.get(Setting::Samples) as usize;
    }
}

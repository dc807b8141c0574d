//! Eviction within one shard: by a writer for its own entry, or on its budget's behalf.

use super::sampler::{SAMPLES_RECUR_BELOW, Sampler, Victim};
use super::{LockedShard, State};
use crate::clock::{DEAD, NEVER, Nanos};
use crate::ledger::{Reservation, Usage};
use crate::policy::{EXPIRED, Ranker, Score, Survey, adaptive};
use crate::settings::{Ranking, Scope};
use crate::table::{Buckets, RemovalCause, Stored};

/// The entries that an eviction must leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spared {
    /// The address of one that is about to be replaced, or 0.
    pub(crate) replaced: usize,
    /// Whether those that other writers have claimed are spared too.
    pub(crate) claimed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Evictions {
    pub(crate) count: usize,
    /// Whether the shard ran out of entries that may be taken.
    pub(crate) is_barren: bool,
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// In a shard that is evicting, samples for the next victim before it is known to be needed,
    /// while the bucket that the caller is about to search comes from memory.
    #[inline(always)]
    pub(crate) fn anticipate_eviction(&mut self) {
        if self.stats.eviction_quota.get() != 0 {
            self.sample_ahead();
        }
    }

    #[inline(never)]
    fn sample_ahead(&mut self) {
        self.table.prefetch_state();
        if self.table.owner().sampler.wants_samples() && self.table.len() >= SAMPLES_RECUR_BELOW {
            let ranker = self.store.budget.ranker();
            if let Some((buckets, sampler, _)) = self.sampler(&ranker) {
                sampler.walk(&buckets, &ranker);
            }
        }
    }

    /// Evicts until the shard's credit covers `need`, and says whether it does. It evicts nothing
    /// unless the shard has quota and surely has enough, and no better source of room is in sight.
    #[inline(never)]
    pub(super) fn evict_on_quota(&mut self, need: Usage, replaced: usize) -> bool {
        let (budget, state) = (&self.store.budget, self.table.owner());
        let (quota, ranker) = (self.stats.eviction_quota.get(), budget.ranker());
        let stock = match ranker.scope {
            Scope::Nothing => return false,
            Scope::Volatile => Usage { bytes: state.volatile_bytes, entries: self.table.volatile_len() as u64 },
            Scope::AllKeys => Usage { bytes: state.entry_bytes, entries: self.table.len() as u64 },
        };
        let shortfall = budget.ledger.shortfall(need.beyond(state.credit));
        // With this margin the spared entry, which is small if we are here, does not matter.
        let has_enough = shortfall.fits_in(Usage { bytes: stock.bytes / 8, entries: stock.entries / 2 });
        let next_due = budget.next_due.get();
        let time = if next_due == NEVER { DEAD } else { budget.clock.approximate() };
        if !has_enough || next_due <= time || budget.ledger.has_advanced(shortfall) {
            return false;
        }
        for left in (0..quota).rev() {
            let Some(victim) = self.choose(&ranker, Spared { replaced, claimed: true }) else { break };
            self.evict(victim, &ranker, time);
            self.stats.eviction_quota.set(left);
            if self.cover(need) {
                return true;
            }
        }
        false
    }

    /// Evicts for `room` up to `limit` entries that score at least `floor`.
    pub(super) fn evict_down_to(
        &mut self,
        floor: Score,
        limit: usize,
        room: &mut Reservation<'_>,
        spared: Spared,
    ) -> Evictions {
        let (ranker, mut count) = (self.store.budget.ranker(), 0);
        let time = if self.table.volatile_len() == 0 { DEAD } else { self.store.budget.clock.approximate() };
        while let Some(victim) = (ranker.scope != Scope::Nothing).then(|| self.choose(&ranker, spared)).flatten() {
            let score = if self.has_expired(victim, time) { EXPIRED } else { ranker.score(victim.facts) };
            if score < floor || count == limit || room.is_met() {
                return Evictions { count, is_barren: false };
            }
            let freed = self.evict(victim, &ranker, time);
            self.pay_into(room, freed);
            count += 1;
        }
        self.stats.forget_hint();
        Evictions { count, is_barren: true }
    }

    /// The next victim, which is published as the shard's hint.
    #[inline(always)]
    fn choose(&mut self, ranker: &Ranker<'_>, spared: Spared) -> Option<Victim> {
        let settings = &self.store.budget.settings;
        let (buckets, sampler, claims) = self.sampler(ranker)?;
        let is_spared = |address| address == spared.replaced || (spared.claimed && claims.has_entry(address));
        let victim = sampler.choose(&buckets, ranker, settings, is_spared)?;
        self.stats.set_hint(victim.facts);
        Some(victim)
    }

    /// The sampler, brought up to date, unless the table is empty.
    #[inline(always)]
    fn sampler(&mut self, ranker: &Ranker<'_>) -> Option<(Buckets<'_, K, V>, &mut Sampler, &super::claim::Claims)> {
        let (settings, stats) = (&self.store.budget.settings, self.stats);
        let (buckets, State { sampler, claims, entry_bytes, .. }) = self.table.buckets()?;
        sampler.catch_up(ranker, settings, || Survey {
            mean_charge: *entry_bytes / buckets.entries(false).max(1) as u64,
            age: stats.hint().map_or(0, |hint| hint.access.age(ranker.now)),
            deadline: stats.coldest_deadline(),
        });
        Some((buckets, sampler, claims))
    }

    #[inline(always)]
    fn has_expired(&self, victim: Victim, time: Nanos) -> bool {
        victim.facts.deadline <= if self.store.is_replica() { DEAD } else { time }
    }

    #[inline(always)]
    fn evict(&mut self, victim: Victim, ranker: &Ranker<'_>, time: Nanos) -> Usage {
        let cause = if self.has_expired(victim, time) { RemovalCause::Expired } else { RemovalCause::Evicted };
        let state = self.table.owner_mut();
        state.sampler.take(&self.store.budget.settings);
        let leaves_ghost = ranker.ranking == Ranking::Adaptive && cause == RemovalCause::Evicted;
        let reuses = leaves_ghost.then(|| adaptive::reuses(victim.facts.access));
        reuses.inspect(|&reuses| state.evidence.evicted(reuses));
        self.unlink(victim.position, cause, reuses)
    }
}

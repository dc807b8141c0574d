//! Eviction within one shard: by a writer for its own entry, or on its budget's behalf.

use super::claim::Claims;
use super::sampler::Victim;
use super::{LockedShard, State};
use crate::clock::{DEAD, NEVER, Nanos};
use crate::ledger::{Reservation, Usage};
use crate::policy::{Access, EXPIRED, Score, Survey, adaptive};
use crate::settings::{Ranking, Scope};
use crate::table::{Position, RemovalCause, Stored};

/// A visit gives a shard up after this many victims whose keys are locked.
const MOST_LOCKED: usize = if cfg!(plimsoll_loom) { 1 } else { 16 };

/// The entries that an eviction must leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spared {
    /// The address of one that is about to be replaced, or 0.
    pub(crate) replaced: usize,
    /// Whether those that other writers have claimed are spared too.
    pub(crate) claimed: bool,
}

impl Spared {
    #[inline(always)]
    pub(super) fn covers(self, address: usize, claims: &Claims) -> bool {
        address == self.replaced || (self.claimed && claims.has_entry(address))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Evictions {
    pub(crate) count: usize,
    /// Whether the shard ran out of entries that may be taken.
    pub(crate) is_barren: bool,
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Evicts towards a need that the free room falls short of, and says whether it did. It does not
    /// unless the shard has quota and surely has enough, and no better source of room is in sight.
    #[inline(always)]
    pub(super) fn evict_on_quota(&mut self, shortfall: Usage, replaced: usize) -> bool {
        let (budget, state, quota) = (&*self.store.budget, self.table.owner(), self.stats.eviction_quota.get());
        let (bytes, entries) = match budget.settings.scope() {
            Scope::AllKeys => (state.entry_bytes, self.table.len()),
            Scope::Volatile => (state.volatile_bytes, self.table.volatile_len()),
            Scope::Nothing => return false,
        };
        // The margin is for entries that are spared. If they are most of the shard, the budget finds the rest.
        if quota == 0 || entries < 2 || shortfall.bytes > bytes / 8 {
            return false;
        }
        let (next_due, mut time) = (budget.next_due.get(), DEAD);
        if next_due != NEVER {
            time = budget.clock.approximate();
            if next_due <= time {
                return false;
            }
        }
        // If one victim does not suffice, the others might all be pinned.
        let is_sure = |shard: &mut Self, victim: Victim| {
            victim.facts.charge >= shortfall.bytes || shard.has_unpinned(shortfall, replaced)
        };
        let Some(victim) = self.choose(Spared { replaced, claimed: true }, is_sure) else { return false };
        self.stats.eviction_quota.set(quota - 1);
        self.evict(victim, time).inspect(|_| self.table.owner_mut().sampler.take(victim)).is_some()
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
        if ranker.ranking == Ranking::Ttl {
            // The clock may not tick while a lowered limit drains, and the scale must follow the victims.
            self.catch_up();
        }
        let time = if self.table.volatile_len() == 0 { DEAD } else { self.store.budget.clock.approximate() };
        let (mut locked, mut is_barren) = (Vec::new(), true);
        while let Some(victim) = (ranker.scope != Scope::Nothing).then(|| self.choose(spared, |_, _| true)).flatten() {
            let score = if self.has_expired(victim, time) { EXPIRED } else { ranker.score(victim.facts) };
            if score < floor || count == limit || room.is_met() {
                is_barren = false;
                break;
            }
            if let Some((buckets, state)) = self.table.buckets() {
                state.sampler.take_and_look_ahead(victim, buckets, &self.store.budget);
            }
            match self.evict(victim, time) {
                Some(freed) => {
                    self.pay_into(room, freed);
                    count += 1;
                }
                None => locked.push(victim.position),
            }
            if locked.len() == MOST_LOCKED {
                break;
            }
        }
        locked.into_iter().for_each(|position| self.rank_again(position));
        if is_barren && !self.stats.is_all_pinned(ranker.now) {
            self.stats.forget_hint();
        }
        Evictions { count, is_barren }
    }

    /// The next victim, which is published as the shard's hint. Where entries can be pinned, `is_sure` must take it.
    #[inline(always)]
    fn choose(&mut self, spared: Spared, is_sure: impl FnOnce(&mut Self, Victim) -> bool) -> Option<Victim> {
        if !self.table.owner().sampler.is_up_to_date(&self.store.budget) {
            self.catch_up();
        }
        if self.store.pinned_if.is_some() {
            return self.choose_unpinned(spared).filter(|&victim| is_sure(self, victim));
        }
        self.choose_by_rank(spared)
    }

    #[inline(always)]
    pub(super) fn choose_by_rank(&mut self, spared: Spared) -> Option<Victim> {
        let (buckets, State { sampler, claims, .. }) = self.table.buckets()?;
        let claims = &*claims;
        let victim = sampler.choose(buckets, &self.store.budget, move |address| spared.covers(address, claims))?;
        self.stats.set_hint(victim.facts);
        Some(victim)
    }

    #[cold]
    pub(super) fn catch_up(&mut self) {
        let (budget, entries) = (&*self.store.budget, self.table.len());
        let survey = Survey {
            mean_charge: self.table.owner().entry_bytes / entries.max(1) as u64,
            age: self.stats.hint().map_or(0, |hint| hint.access.age(budget.lru_clock.now())),
            deadline: self.stats.coldest_deadline(),
            time: if self.table.volatile_len() == 0 { DEAD } else { budget.clock.approximate() },
        };
        self.table.owner_mut().sampler.catch_up(budget, entries, Some(survey));
        if let Some((buckets, state)) = self.table.buckets() {
            state.sampler.sample_newcomers(buckets, budget);
        }
    }

    #[inline(always)]
    fn has_expired(&self, victim: Victim, time: Nanos) -> bool {
        victim.facts.deadline <= time && (victim.facts.deadline == DEAD || !self.store.is_replica())
    }

    /// `None` if its key is locked.
    #[inline(always)]
    fn evict(&mut self, victim: Victim, time: Nanos) -> Option<Usage> {
        let cause = if self.has_expired(victim, time) { RemovalCause::Expired } else { RemovalCause::Evicted };
        self.unlink_victim(victim.position, victim.facts.access, cause)
    }

    /// Evicts an entry whatever its rank, and says whether it did.
    pub(super) fn evict_at(&mut self, position: Position) -> bool {
        let entry = self.table.entry(position);
        let has_expired = !self.store.is_live(entry) && (entry.deadline() == DEAD || !self.store.is_replica());
        let cause = if has_expired { RemovalCause::Expired } else { RemovalCause::Evicted };
        self.unlink_victim(position, entry.access(), cause).is_some()
    }

    #[inline(always)]
    fn unlink_victim(&mut self, position: Position, access: Access, cause: RemovalCause) -> Option<Usage> {
        let leaves_ghost =
            self.table.owner().sampler.scale.ranking == Ranking::Adaptive && cause == RemovalCause::Evicted;
        let reuses = leaves_ghost.then(|| adaptive::reuses(access));
        let freed = self.expel(position, cause, reuses)?;
        reuses.inspect(|&reuses| self.table.owner_mut().evidence.evicted(reuses));
        Some(freed)
    }
}

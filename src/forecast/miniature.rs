//! A miniature cache. It holds outlines of entries, and ranks them with the real policies' code, on a budget of its own.

use super::slots::{Slot, Slots, place};
use crate::budget_state::BudgetState;
use crate::clock::Nanos;
use crate::heap::size_class;
use crate::ledger::Usage;
use crate::lru_clock::ShardClock;
use crate::policy::adaptive::{self, ghosts};
use crate::policy::{Access, Evidence, Facts, Score, Touch, scramble};
use crate::settings::{Policy, Ranking, Scope, Setting, UNLIMITED};
use crate::tap::{KeyId, Outline, Steps};
use std::cell::Cell;

/// A real bucket of 64 bytes has about this many entries, and a set of ghosts.
const ENTRIES_PER_BUCKET: f32 = 3.6;
const TABLE_BYTES_PER_ENTRY: u64 = 18;

/// A shard samples whole buckets, and so about this many entries more than it is asked to.
const EXTRA_SAMPLES: u64 = 3;
const POOL_SIZE: usize = 16;

type GhostSet = [Cell<u16>; ghosts::PER_SET];

pub(super) struct Miniature {
    budget: Box<BudgetState>,
    /// Its limits, as a multiple of the real ones.
    pub(super) multiple: f64,
    slots: Slots,
    ghosts: Box<[GhostSet]>,
    /// Those in use. They follow the number of entries, as buckets do.
    ghost_sets: usize,
    clock: ShardClock,
    evidence: Evidence,
    cursor: usize,
    /// The coldest entries seen, as they were then. The coldest is last.
    pool: Vec<(Score, KeyId, Access)>,
    draws: u64,
    now: Steps,
    /// No entry is due before this.
    next_due: Steps,
}

fn room_of(outline: Outline) -> Usage {
    Usage::entry(outline.charge as u64 + TABLE_BYTES_PER_ENTRY)
}

fn ghost_sets_for(entries: usize) -> usize {
    (entries as f32 / ENTRIES_PER_BUCKET) as usize + 1
}

impl Miniature {
    /// With the real budget's settings, but for the policy.
    pub(super) fn new(real: &BudgetState, policy: Policy, multiple: f64, slots: usize) -> Self {
        let budget = BudgetState::new(Default::default(), real.clock.clone(), real.workers.clone());
        Setting::ALL.iter().for_each(|&setting| budget.settings.set(setting, real.settings.get(setting)));
        budget.settings.set(Setting::Policy, policy.code());
        budget.observe_time(real.clock.nanos(), None);
        Self {
            budget: Box::new(budget),
            multiple,
            slots: Slots::new(slots),
            ghosts: vec![GhostSet::default(); ghost_sets_for(slots)].into(),
            ghost_sets: 1,
            clock: ShardClock::new(0, 1),
            evidence: Evidence::default(),
            cursor: 0,
            pool: Vec::with_capacity(POOL_SIZE),
            draws: 0,
            now: 0,
            next_due: Steps::MAX,
        }
    }

    /// The most that one with so many slots takes.
    pub(super) fn bytes(slots: usize) -> u64 {
        let (pool, ghosts) =
            (POOL_SIZE * size_of::<(Score, KeyId, Access)>(), ghost_sets_for(slots) * size_of::<GhostSet>());
        let allocations = [size_of::<BudgetState>(), slots * size_of::<Slot>(), ghosts, pool];
        allocations.into_iter().map(size_class).sum::<u64>() + BudgetState::most_owned_bytes()
    }

    pub(super) fn usage(&self) -> Usage {
        self.budget.ledger.live()
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// Whether fewer keys must be followed before it takes another.
    pub(super) fn is_crowded(&self) -> bool {
        self.slots.is_full()
    }

    pub(super) fn set_limit(&mut self, limit: Usage) {
        self.budget.ledger.set_limits(limit, UNLIMITED, 1, 1);
        while self.budget.ledger.is_over_limit() && self.evict() {}
        self.budget.recalibrate();
    }

    /// Moves on from the time `before` to `time`, which is `now` in steps.
    pub(super) fn advance(&mut self, before: Nanos, time: Nanos, now: Steps) {
        self.budget.observe_time(time, Some(before));
        self.now = now;
        if self.next_due <= now {
            let mut next_due = Steps::MAX;
            self.remove_where(|slot| {
                next_due = if slot.due > now { next_due.min(slot.due) } else { next_due };
                slot.due <= now
            });
            self.next_due = next_due;
        }
    }

    pub(super) fn contains(&mut self, key: KeyId) -> bool {
        self.slots.find(key).is_some()
    }

    /// Returns the outline on a hit.
    pub(super) fn read(&mut self, key: KeyId) -> Option<Outline> {
        let slot = self.slots.find(key)?;
        slot.access = self.budget.touched(slot.access, Touch::Read, || draw(&mut self.draws));
        slot.due = slot.deadline.min(self.now.saturating_add(slot.outline.idle_time));
        Some(slot.outline)
    }

    pub(super) fn write(&mut self, key: KeyId, outline: Outline) {
        let (old, room) = (self.remove(key), room_of(outline));
        if !self.make_room(room) {
            // Where the policy could not have evicted it, a refused overwrite leaves the old entry.
            if let Some(old) = old.filter(|old| !self.may_evict(old)) {
                self.link(old);
            }
            return;
        }
        let (budget, charge) = (&*self.budget, outline.charge as u64);
        let added =
            old.map_or(budget.lru_clock.bytes_for(charge), |old| charge.saturating_sub(old.outline.charge as u64));
        let ticks = self.clock.admit(added, &budget.lru_clock);
        let access = match old {
            Some(old) => budget.touched(old.access, Touch::Write, || draw(&mut self.draws)),
            None => {
                let ghost = ghosts::take(&self.ghosts[place(key, self.ghost_sets)], ghost_hash(key));
                budget.admitted(ghost, charge, &mut self.evidence, || draw(&mut self.draws))
            }
        };
        let deadline = self.now.saturating_add(outline.ttl);
        self.link(Slot {
            key,
            outline,
            access,
            deadline,
            due: deadline.min(self.now.saturating_add(outline.idle_time)),
        });
        if ticks != 0 {
            self.budget.learn(&mut self.evidence, ticks);
            self.budget.recalibrate();
            // A change loses the ghosts, as a segment's growth does.
            let wanted = ghost_sets_for(self.slots.len());
            if wanted.abs_diff(self.ghost_sets) > wanted / 8 {
                self.ghosts.fill(GhostSet::default());
                self.ghost_sets = wanted;
            }
        }
    }

    fn link(&mut self, slot: Slot) {
        self.budget.ledger.overdraw(room_of(slot.outline));
        self.next_due = self.next_due.min(slot.due);
        self.slots.insert(slot);
    }

    pub(super) fn remove(&mut self, key: KeyId) -> Option<Slot> {
        self.slots.remove(key).inspect(|slot| self.budget.ledger.release(room_of(slot.outline)))
    }

    pub(super) fn remove_where(&mut self, mut goes: impl FnMut(&Slot) -> bool) {
        self.slots.remove_where(|slot| goes(slot).then(|| self.budget.ledger.release(room_of(slot.outline))).is_some());
    }

    fn make_room(&mut self, room: Usage) -> bool {
        let mut can_fit = room.fits_in(self.budget.ledger.limit());
        while can_fit && self.budget.ledger.shortfall(room) != Usage::ZERO {
            can_fit = self.evict();
        }
        can_fit
    }

    fn may_evict(&self, slot: &Slot) -> bool {
        match self.budget.settings.scope() {
            Scope::AllKeys => true,
            Scope::Volatile => slot.due != Steps::MAX,
            Scope::Nothing => false,
        }
    }

    /// Offers the pool the next few candidates, and says whether there were any.
    fn sample(&mut self) -> bool {
        let (ranker, wanted) = (self.budget.ranker(), self.budget.settings.get(Setting::Samples) + EXTRA_SAMPLES);
        if !ranker.scope.covers(self.next_due != Steps::MAX) {
            return false;
        }
        let (mut steps, mut sampled) = (0, 0);
        while sampled < wanted && steps < self.slots.capacity() {
            (self.cursor, steps) = (self.slots.after(self.cursor), steps + 1);
            let Some(slot) = self.slots.get(self.cursor).filter(|slot| self.may_evict(slot)) else { continue };
            let facts = Facts { access: slot.access, deadline: slot.due.into(), charge: slot.outline.charge as u64 };
            let score =
                if ranker.ranking == Ranking::Random { draw(&mut self.draws).into() } else { ranker.score(facts) };
            if self.pool.len() == POOL_SIZE && self.pool[0].0 < score {
                self.pool.remove(0);
            }
            if self.pool.len() < POOL_SIZE {
                self.pool.insert(self.pool.partition_point(|held| held.0 < score), (score, slot.key, slot.access));
            }
            sampled += 1;
        }
        sampled != 0
    }

    /// The pool's coldest that has not been used since.
    fn choose(&mut self) -> Option<KeyId> {
        while self.sample() {
            while let Some((_, key, access)) = self.pool.pop() {
                if self.slots.find(key).copied().is_some_and(|slot| slot.access == access && self.may_evict(&slot)) {
                    return Some(key);
                }
            }
        }
        None
    }

    /// Says whether there was a victim.
    fn evict(&mut self) -> bool {
        let Some(victim) = self.choose().and_then(|key| self.remove(key)) else { return false };
        let reuses = adaptive::reuses(victim.access);
        ghosts::leave(&self.ghosts[place(victim.key, self.ghost_sets)], ghost_hash(victim.key), reuses);
        self.evidence.evicted(reuses);
        true
    }
}

fn ghost_hash(key: KeyId) -> u32 {
    scramble(key.0) as u32
}

fn draw(draws: &mut u64) -> u32 {
    *draws += 1;
    scramble(*draws) as u32
}

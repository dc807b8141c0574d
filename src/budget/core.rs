//! What a budget's handles and threads share: its members, and what follows from a change of setting or a tick.

use super::background::Background;
use super::compaction::Compaction;
use super::cycle::Routine;
use super::defrag::Defrag;
use super::expiry::Rationing;
use super::forecasting::Forecasting;
use super::governor::Governor;
use super::maintenance::{Maintenance, Schedule};
use super::rejected::Refusals;
use super::roster::{Members, Roster};
use super::uncharged::Uncharged;
use super::victim::Chooser;
use crate::budget_state::BudgetState;
use crate::clock::{Clock, Nanos, Observer};
use crate::forecast::{NoForecast, PREMISES};
use crate::ledger::Usage;
use crate::policy::{Access, OLDEST_AGE};
use crate::settings::{Setting, Settings};
use crate::shard::{Member, Visitor};
use crate::sync::{Mutex, RelaxedU64};
use crossbeam_utils::CachePadded;
use std::sync::{Arc, Weak};

/// Segments hold more entries than this on average, so counting by it errs on the early side.
const ENTRIES_PER_SEGMENT: u64 = 64;

pub(crate) struct Core {
    pub(crate) state: Arc<BudgetState>,
    pub(super) this: Weak<Self>,
    pub(super) governor: Governor,
    pub(super) compaction: Compaction,
    pub(super) defrag: Defrag,
    pub(crate) uncharged: Uncharged,
    pub(crate) maintenance: Arc<Maintenance>,
    pub(super) schedule: Schedule,
    pub(super) routine: Mutex<Routine>,
    pub(super) chooser: CachePadded<Chooser>,
    pub(super) rationing: Rationing,
    pub(super) forecasting: Mutex<Forecasting>,
    members: Mutex<Arc<Members>>,
    member_count: RelaxedU64,
    /// Held while limits are derived from settings, so that the last to do so saw them all.
    deriving: Mutex<()>,
    next_ageing: RelaxedU64,
    ageing_shard: RelaxedU64,
    /// Those of `make_room`, which belong to no one cache.
    pub(crate) refusals: Refusals,
}

impl Core {
    pub(super) fn new(settings: Settings, clock: Clock, background: &Background) -> Arc<Self> {
        let core = Arc::new_cyclic(|this| Self {
            state: Arc::new(BudgetState::new(settings, clock, background.workers.clone())),
            this: this.clone(),
            governor: Governor::default(),
            compaction: Compaction::default(),
            defrag: Defrag::default(),
            uncharged: Uncharged::default(),
            maintenance: background.maintenance.clone(),
            schedule: Schedule::default(),
            routine: Mutex::default(),
            chooser: CachePadded::default(),
            rationing: Rationing::default(),
            forecasting: Mutex::new(Err(NoForecast::Off)),
            members: Mutex::default(),
            member_count: RelaxedU64::default(),
            deriving: Mutex::default(),
            next_ageing: RelaxedU64::new(Access::FIRST_TICK + OLDEST_AGE / 2),
            ageing_shard: RelaxedU64::default(),
            refusals: Refusals::default(),
        });
        core.state.clock.observe(Arc::downgrade(&core) as Weak<dyn Observer>);
        core.state.observe_time(core.state.clock.nanos(), None);
        core.govern(0);
        core.derive_limits();
        core.restart_forecast();
        let weak = Arc::downgrade(&core);
        if core.state.clock.is_manual() {
            let feed = |core: &Arc<Self>| _ = core.feed_forecast(1, || core.state.clock.nanos());
            core.state.tap.when_half_full(move || weak.upgrade().iter().for_each(feed));
        } else {
            core.state.activity.rest_until_used(move || weak.upgrade().iter().for_each(Self::end_rest));
        }
        core
    }

    /// Adds a cache, and charges for it whatever the limit.
    pub(crate) fn join(self: &Arc<Self>, member: Arc<dyn Member>, fixed_bytes: u64) {
        self.state.ledger.overdraw(Usage::bytes(fixed_bytes));
        self.state.fixed_bytes.add(fixed_bytes);
        self.state.shards.add(member.shard_stats().len() as u64);
        self.edit_members(|members| members.push(member));
        self.publish_threshold(&mut self.forecasting.lock(), u64::MAX);
        self.wake_if_over();
    }

    pub(crate) fn leave(&self, member: &dyn Member, fixed_bytes: u64) {
        self.state.shards.sub(member.shard_stats().len() as u64);
        self.state.fixed_bytes.sub(fixed_bytes);
        self.state.ledger.release(Usage::bytes(fixed_bytes));
        self.edit_members(|members| members.retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), member)));
    }

    fn edit_members(&self, edit: impl FnOnce(&mut Vec<Arc<dyn Member>>)) {
        let mut members = self.members.lock();
        let mut edited = members.caches.clone();
        edit(&mut edited);
        self.member_count.set(edited.len() as u64);
        *members = Arc::new(Members::new(edited));
        drop(members);
        self.derive_limits();
    }

    pub(super) fn members(&self) -> Arc<Members> {
        self.members.lock().clone()
    }

    pub(super) fn roster(&self, visitor: Visitor) -> Roster<'static> {
        Roster::Whole(self.members(), visitor)
    }

    pub(super) fn roster_with<'a>(&self, own: &'a dyn Member) -> Roster<'a> {
        if self.member_count.get() == 1 { Roster::Alone(own) } else { Roster::Shared(self.members(), own) }
    }

    /// The ledger's bytes, less the credit that no entry has yet.
    pub(super) fn used_memory(&self) -> u64 {
        let roster = self.roster(Visitor::Owner);
        let credit: u64 = roster.members().flat_map(Member::shard_stats).map(|shard| shard.credit_bytes.get()).sum();
        self.state.ledger.live().bytes.saturating_sub(credit)
    }

    pub(super) fn change(self: &Arc<Self>, setting: Setting, value: u64) {
        let state = &self.state;
        let is_new_premise = PREMISES.contains(&setting) && state.settings.get(setting) != value;
        state.settings.set(setting, value);
        match setting {
            Setting::Policy => self.roster(Visitor::Owner).shards().for_each(|shard| shard.stats.forget_hint()),
            Setting::MaxProcessMemory => self.govern_allocated_afresh(),
            _ => {}
        }
        self.defrag.reset();
        if matches!(setting, Setting::MaxResidentMemory | Setting::Policy | Setting::ActiveDefrag) {
            self.compaction.reset();
        }
        if setting == Setting::MaxResidentMemory {
            self.govern_resident_afresh();
        }
        state.observe_time(state.clock.nanos(), None);
        self.derive_limits();
        if is_new_premise {
            self.restart_forecast();
        }
        state.recalibrate();
        state.lru_clock.tick();
        self.wake();
    }

    pub(super) fn derive_limits(&self) {
        let _last_writer_wins = self.deriving.lock();
        self.state.ledger.set_limits(
            self.own_limits(),
            self.governor.ceiling(),
            self.member_count.get(),
            self.state.shards.get(),
        );
    }

    /// The limits that were set, leaving aside what the limits on the process make of them.
    pub(super) fn own_limits(&self) -> Usage {
        let settings = &self.state.settings;
        Usage { bytes: settings.get(Setting::MaxMemory), entries: settings.get(Setting::MaxEntries) }
    }

    /// Has maintenance run now. Nothing does under a manual clock.
    pub(crate) fn wake(self: &Arc<Self>) {
        if !self.state.clock.is_manual() {
            self.maintenance.wake(self);
        }
    }

    /// The LRU clock has stood still, and the use that ends the rest is about to read it.
    fn end_rest(self: &Arc<Self>) {
        self.state.observe_time(self.state.clock.nanos(), None);
        self.wake();
    }

    pub(super) fn wake_if_over(self: &Arc<Self>) {
        if self.state.ledger.is_over_limit() {
            self.wake();
        }
    }

    pub(super) fn cap_ages_if_due(&self, own: &dyn Member) {
        if self.state.lru_clock.now() >= self.next_ageing.get() {
            self.cap_ages(&self.roster_with(own));
        }
    }

    /// Takes the next step of a walk that covers every entry well before an age could wrap.
    pub(super) fn cap_ages(&self, roster: &Roster<'_>) {
        let state = &self.state;
        let now = state.lru_clock.now();
        let due = self.next_ageing.get();
        if now < due {
            return;
        }
        let shards = state.shards.get().max(1);
        let period = (OLDEST_AGE / 4 / (shards + state.ledger.live().entries / ENTRIES_PER_SEGMENT)).max(1);
        // From `due`, so that steps are made up when one insert makes many ticks; and never far
        // ahead, since the cache may grow.
        self.next_ageing.set(due.max(now - OLDEST_AGE / 16) + period.min(OLDEST_AGE / 1024));
        let number = self.ageing_shard.get() % shards;
        if roster
            .shards_from(number as usize)
            .next()
            .is_none_or(|(_, shard)| shard.member.cap_ages(roster.visit_to(shard)))
        {
            self.ageing_shard.set(number + 1);
        }
    }
}

impl Observer for Core {
    fn clock_advanced(&self, from: Nanos, to: Nanos) {
        self.feed_forecast(1, || from);
        self.state.observe_time(to, Some(from));
    }
}

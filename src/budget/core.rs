//! A budget's shared state: its members, and what follows from a change of setting or a tick.

use super::cycle::Routine;
use super::expiry::Rationing;
use super::governor::Governor;
use super::maintenance::{self, Schedule};
use super::rejected::Refusals;
use super::roster::Roster;
use super::victim::Chooser;
use crate::clock::{Clock, Nanos, Observer};
use crate::ledger::Usage;
use crate::policy::{Access, OLDEST_AGE};
use crate::settings::{Setting, Settings};
use crate::shard::{Context, Member};
use crate::sync::{Gauge, Mutex};
use crossbeam_utils::CachePadded;
use std::sync::{Arc, Weak};

/// Segments hold more entries than this on average, so counting by it errs on the early side.
const ENTRIES_PER_SEGMENT: u64 = 64;

pub(crate) struct Core {
    pub(crate) context: Arc<Context>,
    pub(super) governor: Governor,
    pub(super) schedule: Schedule,
    pub(super) routine: Mutex<Routine>,
    pub(super) chooser: CachePadded<Chooser>,
    pub(super) rationing: Rationing,
    members: Mutex<Arc<[Arc<dyn Member>]>>,
    member_count: Gauge,
    /// Held while limits are derived from settings, so that the last to do so saw them all.
    deriving: Mutex<()>,
    next_ageing: Gauge,
    ageing_seat: Gauge,
    /// Those of `make_room`, which belong to no one cache.
    pub(crate) refusals: Refusals,
}

impl Core {
    pub(super) fn new(settings: Settings, clock: Clock) -> Arc<Self> {
        let core = Arc::new(Self {
            context: Arc::new(Context::new(settings, clock)),
            governor: Governor::default(),
            schedule: Schedule::default(),
            routine: Mutex::default(),
            chooser: CachePadded::default(),
            rationing: Rationing::default(),
            members: Mutex::new(Arc::new([])),
            member_count: Gauge::default(),
            deriving: Mutex::default(),
            next_ageing: Gauge::new(Access::FIRST_TICK + OLDEST_AGE / 2),
            ageing_seat: Gauge::default(),
            refusals: Refusals::default(),
        });
        core.context.clock.observe(Arc::downgrade(&core) as Weak<dyn Observer>);
        core.context.observe_time(core.context.clock.nanos(), None);
        core.govern(0);
        core.derive_limits();
        core
    }

    /// Adds a cache, and charges for it whatever the limit.
    pub(crate) fn join(self: &Arc<Self>, member: Arc<dyn Member>, fixed_bytes: u64) {
        let mut room = self.context.ledger.reservation();
        room.overdraw(Usage::bytes(fixed_bytes));
        room.spend(Usage::bytes(fixed_bytes));
        self.context.fixed_bytes.add(fixed_bytes);
        self.context.shards.add(member.gauges().len() as u64);
        self.edit_members(|members| members.push(member));
        self.wake_if_over();
    }

    pub(crate) fn leave(&self, member: &dyn Member, fixed_bytes: u64) {
        self.context.shards.sub(member.gauges().len() as u64);
        self.context.fixed_bytes.sub(fixed_bytes);
        self.context.ledger.release(Usage::bytes(fixed_bytes));
        self.edit_members(|members| members.retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), member)));
    }

    fn edit_members(&self, edit: impl FnOnce(&mut Vec<Arc<dyn Member>>)) {
        let mut members = self.members.lock();
        let mut edited = members.to_vec();
        edit(&mut edited);
        self.member_count.set(edited.len() as u64);
        *members = edited.into();
        drop(members);
        self.derive_limits();
    }

    pub(super) fn roster(&self) -> Roster<'static> {
        Roster::Shared(self.members.lock().clone())
    }

    pub(super) fn roster_with<'a>(&self, own: &'a dyn Member) -> Roster<'a> {
        if self.member_count.get() == 1 { Roster::Alone(own) } else { self.roster() }
    }

    pub(super) fn change(self: &Arc<Self>, setting: Setting, value: u64) {
        let context = &self.context;
        context.settings.set(setting, value);
        match setting {
            Setting::Policy => self.roster().seats().for_each(|seat| seat.gauges.forget_hint()),
            Setting::MaxProcessMemory => self.govern_afresh(),
            _ => {}
        }
        context.observe_time(context.clock.nanos(), None);
        self.derive_limits();
        context.recalibrate();
        self.wake();
    }

    pub(super) fn derive_limits(&self) {
        let _last_writer_wins = self.deriving.lock();
        self.context.ledger.set_limits(self.own_limits(), self.governor.ceiling(), self.context.shards.get());
    }

    /// The limits that were set, leaving aside what the process limit makes of them.
    pub(super) fn own_limits(&self) -> Usage {
        let settings = &self.context.settings;
        Usage { bytes: settings.get(Setting::MaxMemory), entries: settings.get(Setting::MaxEntries) }
    }

    /// Has maintenance run now. Nothing does under a manual clock.
    pub(crate) fn wake(self: &Arc<Self>) {
        if !self.context.clock.is_manual() {
            maintenance::wake(self);
        }
    }

    /// For a writer that has put the first entry into a shard.
    pub(crate) fn wake_if_asleep(self: &Arc<Self>) {
        if self.schedule.may_be_asleep() {
            self.wake();
        }
    }

    pub(super) fn wake_if_over(self: &Arc<Self>) {
        if self.context.ledger.excess() != Usage::ZERO {
            self.wake();
        }
    }

    /// For a writer whose admission made `ticks`, once it has unlocked.
    #[cold]
    pub(crate) fn after_ticks(self: &Arc<Self>, ticks: u64, own: &dyn Member) {
        let context = &self.context;
        if self.governor.is_due_after(context.recency.bytes_in(ticks)) {
            self.govern(0);
            self.wake_if_over();
        }
        context.recalibrate();
        if context.recency.now() >= self.next_ageing.get() {
            self.cap_ages(&self.roster_with(own));
        }
    }

    /// Takes the next step of a walk that covers every entry well before an age could wrap.
    pub(super) fn cap_ages(&self, roster: &Roster<'_>) {
        let context = &self.context;
        let now = context.recency.now();
        let due = self.next_ageing.get();
        if now < due {
            return;
        }
        let shards = context.shards.get().max(1);
        let period = (OLDEST_AGE / 4 / (shards + context.ledger.live().entries / ENTRIES_PER_SEGMENT)).max(1);
        // From `due`, so that steps are made up when one insert makes many ticks; and never far
        // ahead, since the cache may grow.
        self.next_ageing.set(due.max(now - OLDEST_AGE / 16) + period.min(OLDEST_AGE / 1024));
        let number = self.ageing_seat.get() % shards;
        if roster.seats().nth(number as usize).is_none_or(|seat| seat.member.cap_ages(seat.index)) {
            self.ageing_seat.set(number + 1);
        }
    }
}

impl Observer for Core {
    fn clock_advanced(&self, from: Nanos, to: Nanos) {
        self.context.observe_time(to, Some(from));
    }
}

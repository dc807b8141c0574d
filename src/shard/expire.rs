//! A shard's background walks, one segment at a step: removing expired entries, and keeping old
//! ages from wrapping.

use super::{LockedShard, Store, Visitor};
use crate::clock::{NEVER, Nanos};
use crate::ledger::Reservation;
use crate::policy::{Access, OLDEST_AGE};
use crate::table::{RemovalCause, Stored};

/// The outcome of sweeping one segment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sweep {
    pub(crate) visited: usize,
    pub(crate) expired: usize,
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Setting the wall clock moves some deadlines, and no segment knows whether it has any of them.
    pub(super) fn follow_clock(&self, visitor: Visitor, times_set: u64) {
        self.horizon.renew();
        let forget = |shard: &mut LockedShard<'_, K, V>| {
            shard.table.forget_earliest();
            shard.is_unbalanced = true;
        };
        let reach = |index| self.visit(index, visitor, forget);
        if self.clock_settings_seen.get() != times_set
            && (0..self.shard_count()).filter_map(reach).count() == self.shard_count()
        {
            self.clock_settings_seen.set(times_set);
        }
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Sweeps the next segment that may hold an entry due by `now`, if there is one.
    pub(super) fn sweep(&mut self, now: Nanos, room: &mut Reservation<'_>) -> Option<Sweep> {
        // Finding nothing due puts the earliest deadline off, which the budget must hear of.
        self.is_unbalanced = true;
        let prefix = self.table.next_due_segment(self.table.owner().expiry_cursor, now)?;
        let (positions, next) = self.table.segment_positions(prefix, true);
        let mut sweep = Sweep { visited: positions.len(), expired: 0 };
        let mut earliest = NEVER;
        for position in positions {
            let entry = self.table.entry(position);
            let due = entry.due(entry.deadline());
            if let Some(freed) = (due <= now).then(|| self.expel(position, RemovalCause::Expired, None)).flatten() {
                self.pay_into(room, freed);
                sweep.expired += 1;
            } else {
                // One whose key is locked is left to the next sweep.
                earliest = earliest.min(due.max(now + 1));
            }
        }
        self.table.set_segment_earliest(prefix, earliest);
        self.table.owner_mut().expiry_cursor = next.unwrap_or(0);
        Some(sweep)
    }

    /// Caps the ages in the next segment, and says whether that was the last.
    pub(super) fn cap_ages(&mut self) -> bool {
        let now = self.store.budget.lru_clock.now();
        let (positions, next) = self.table.segment_positions(self.table.owner().ageing_cursor, false);
        for entry in positions.into_iter().map(|position| self.table.entry(position)) {
            let access = entry.access();
            if access.age(now) > OLDEST_AGE {
                entry.set_access(Access::new(now - OLDEST_AGE, access.count()));
            }
        }
        if self.stats.hint().is_some_and(|hint| hint.access.age(now) > OLDEST_AGE) {
            self.stats.forget_hint();
        }
        self.table.owner_mut().ageing_cursor = next.unwrap_or(0);
        next.is_none()
    }
}

//! The read path: no lock, and no write to a line that other threads need, unless an entry's
//! access word has to change.

use super::{State, Store};
use crate::clock::{DEAD, NEVER, Nanos, after};
use crate::lazyfree::ReaderSlot;
use crate::policy::{Touch, scramble};
use crate::table::{EntryRef, Glance, Hit, KeyHash, Probe, Stored, View};
use equivalent::Equivalent;
use std::time::Duration;

/// A shorter `time_to_idle` is measured with the precise clock.
const COARSE_IDLE: Duration = Duration::from_secs(1);

impl<K: Stored, V: Stored> Store<K, V> {
    #[inline(always)]
    pub(crate) fn view(&self, index: usize) -> View<'_, K, V, State> {
        self.shards[index].view()
    }

    /// Finds a live entry, and counts that as an access and as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let Some(probe) = self.shards.probe(hash) else { return self.read_in_full(hash, key, visit) };
        match probe.glance(hash, key) {
            Glance::Lasting(hit) => self.serve(hit, visit),
            Glance::Volatile(hit) => self.read_volatile(hit, visit),
            Glance::Absent(probe) => self.count_read(None, probe.reader()).map(visit),
            Glance::Unsure(probe) => self.read_further(probe, hash, key, visit),
        }
    }

    /// For a hit on a live entry.
    #[inline(always)]
    fn serve<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        let entry = self.shards.entry(&hit);
        hit.reader().hits.bump(1);
        if !self.budget.lru_clock.is_fresh(entry.access()) {
            return self.record_and_serve(hit, visit);
        }
        Some(visit(entry))
    }

    #[inline(never)]
    fn record_and_serve<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        let entry = self.shards.entry(&hit);
        let Some(access) = self.budget.touched_quickly(entry.access(), || self.draw(hit.reader())) else {
            return self.record_in_full_and_serve(hit, visit);
        };
        if access != entry.access() {
            entry.set_access(access);
        }
        Some(visit(entry))
    }

    #[inline(never)]
    fn record_in_full_and_serve<R>(
        &self,
        hit: Hit<'_, K, V>,
        visit: impl FnOnce(EntryRef<'_, K, V>) -> R,
    ) -> Option<R> {
        let entry = self.shards.entry(&hit);
        self.record_read(entry, hit.reader());
        Some(visit(entry))
    }

    #[inline(never)]
    fn read_volatile<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        // The clock comes first, so that it does not wait for the entry.
        if self.time_to_idle.is_none() && self.budget.clock.not_yet() < self.shards.entry(&hit).deadline() {
            return self.serve(hit, visit);
        }
        self.read_expiring(hit, visit)
    }

    /// For an entry that can go idle, or is near its deadline.
    #[inline(never)]
    fn read_expiring<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        self.count_read(Some(self.shards.entry(&hit)), hit.reader()).map(visit)
    }

    #[inline(never)]
    fn read_further<Q, R>(
        &self,
        probe: Probe<'_, K, V>,
        hash: KeyHash,
        key: &Q,
        visit: impl FnOnce(EntryRef<'_, K, V>) -> R,
    ) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let reader = probe.reader();
        match probe.search(hash, key) {
            Some(hit) if hit.is_volatile() => self.read_volatile(hit, visit),
            Some(hit) => self.serve(hit, visit),
            None => self.count_read(None, reader).map(visit),
        }
    }

    #[cold]
    #[inline(never)]
    fn read_in_full<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let view = self.view(self.index_of(hash));
        self.count_read(view.find(hash, key), view.reader()).map(visit)
    }

    #[inline(always)]
    fn count_read<'e>(&self, found: Option<EntryRef<'e, K, V>>, reader: &ReaderSlot) -> Option<EntryRef<'e, K, V>> {
        let Some(entry) = found.filter(|&entry| self.is_live(entry)) else {
            reader.misses.bump(1);
            return None;
        };
        reader.hits.bump(1);
        self.restart_idle_time(entry);
        self.record_read(entry, reader);
        Some(entry)
    }

    #[inline]
    pub(crate) fn prefetch_entries(&self, hashes: &[KeyHash]) {
        self.shards.prefetch_entries(hashes);
    }

    /// Finds a live entry, and counts nothing.
    #[inline]
    pub(crate) fn peek<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let view = self.view(self.index_of(hash));
        view.find(hash, key).filter(|&entry| self.is_live(entry)).map(visit)
    }

    #[inline(always)]
    fn record_read(&self, entry: EntryRef<'_, K, V>, reader: &ReaderSlot) {
        let old = entry.access();
        let new = self.budget.touched(old, Touch::Read, || self.draw(reader));
        if new != old {
            entry.set_access(new);
        }
    }

    /// A random number. The thread's count of hits stands in for a generator's state.
    #[inline(always)]
    fn draw(&self, reader: &ReaderSlot) -> u32 {
        scramble(self.seed.wrapping_add(reader.hits.get())) as u32
    }

    #[inline(always)]
    pub(crate) fn is_live(&self, entry: EntryRef<'_, K, V>) -> bool {
        let deadline = entry.deadline();
        deadline == NEVER || self.outlives(entry, deadline)
    }

    /// Whoever sees an entry expired marks it dead, so that a racing `persist` cannot revive it.
    /// A replica does not: its primary may have extended the deadline in time.
    #[inline]
    fn outlives(&self, entry: EntryRef<'_, K, V>, mut deadline: Nanos) -> bool {
        while deadline != DEAD {
            let due = entry.due(deadline);
            if deadline == NEVER || !self.budget.clock.has_reached(due) {
                return true;
            }
            // It may have been put off in time, between our readings of it and of the clock.
            deadline = entry.deadline();
            if entry.due(deadline) != due {
                continue;
            }
            if self.is_replica() {
                break;
            }
            deadline = entry.swap_deadline(deadline, DEAD).map_or_else(|current| current, |_| DEAD);
        }
        false
    }

    #[inline(always)]
    pub(super) fn restart_idle_time(&self, entry: EntryRef<'_, K, V>) {
        if let Some(idle) = self.time_to_idle
            && let Some(deadline) = entry.idle_deadline()
        {
            let clock = &self.budget.clock;
            deadline.raise_to(after(if idle < COARSE_IDLE { clock.nanos() } else { clock.approximate() }, idle));
        }
    }
}

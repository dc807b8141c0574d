//! The read path: no lock, and no write to a line that other threads need, unless an entry's
//! access word has to change.

use super::Store;
use crate::clock::{DEAD, Deadline, NEVER, Nanos, after};
use crate::lazyfree::ReaderSlot;
use crate::policy::{Touch, adaptive, scramble};
use crate::settings::Ranking;
use crate::table::{EntryRef, Glance, Hit, KeyHash, Page, Stored};
use equivalent::Equivalent;

/// An idle time of fewer nanoseconds is measured with the precise clock.
const COARSE_IDLE: u64 = 1_000_000_000;

impl<K: Stored, V: Stored> Store<K, V> {
    /// Finds a live entry, and counts that as an access and as a hit or a miss.
    #[inline(always)]
    pub(crate) fn read<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        if self.is_followed(hash) {
            return self.read_followed(hash, key, visit);
        }
        match self.shards.glance(hash, key) {
            Glance::Lasting(hit) => self.serve(hit, visit),
            Glance::Volatile(hit) => self.read_volatile(hit, visit),
            Glance::Absent(pin) => count_miss(pin.slot()),
            Glance::Unsure => self.read_further(hash, key, visit),
        }
    }

    #[cold]
    #[inline(never)]
    fn read_followed<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        self.tell_lookup(hash, key);
        self.read_further(hash, key, visit)
    }

    #[inline(never)]
    fn read_further<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        match self.shards.search(hash, key) {
            Ok(hit) if hit.is_volatile() => self.read_volatile(hit, visit),
            Ok(hit) => self.serve(hit, visit),
            Err(pin) => count_miss(pin.slot()),
        }
    }

    /// For a hit on a live entry.
    #[inline(always)]
    fn serve<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        let (entry, hits) = (hit.entry(), &hit.reader().hits);
        hits.bump(1);
        let (access, budget) = (entry.access(), &*self.budget);
        if !budget.lru_clock.is_fresh(access) {
            let ranking = budget.settings.ranking();
            if ranking == Ranking::Adaptive && !adaptive::is_marked(access) {
                // Any random number will do here, and there is no time for a better.
                let random = (hits.get() as u32).wrapping_mul(0x9e37_79b1);
                entry.set_access(budget.adaptive.counted(access, budget.lru_clock.stamp(), random));
            } else if ranking != Ranking::Lrm {
                return self.record_and_serve(hit, visit);
            }
        }
        Some(visit(entry))
    }

    #[inline(never)]
    fn record_and_serve<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        self.record_read(hit.entry(), hit.reader());
        Some(visit(hit.entry()))
    }

    #[inline(never)]
    fn read_volatile<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        if self.horizon.is_far_off(|| hit.entry().deadline()) {
            return self.serve(hit, visit);
        }
        self.read_expiring(hit, visit)
    }

    /// For an entry that can go idle, or may be near its deadline.
    #[inline(never)]
    fn read_expiring<R>(&self, hit: Hit<'_, K, V>, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R> {
        self.horizon.renew_if_out_of_date();
        let (entry, deadline) = (hit.entry(), hit.entry().deadline());
        let about = self.budget.clock.approximate();
        if !self.outlives(entry, deadline, about) {
            return count_miss(hit.reader());
        }
        self.restart_idle_time(entry, || about);
        hit.reader().hits.bump(1);
        self.record_read(entry, hit.reader());
        Some(visit(entry))
    }

    #[inline]
    pub(crate) fn prefetch_entries(&self, hashes: &[KeyHash]) {
        self.shards.prefetch_entries(hashes);
    }

    /// As [`read`](Self::read), but a miss is not counted.
    pub(crate) fn read_if_present<Q, R>(
        &self,
        hash: KeyHash,
        key: &Q,
        visit: impl FnOnce(EntryRef<'_, K, V>) -> R,
    ) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let hit = self.find(hash, key).filter(|hit| self.is_live(hit.entry()))?;
        if self.is_followed(hash) {
            self.tell_lookup(hash, key);
        }
        self.restart_idle_time(hit.entry(), || self.budget.clock.approximate());
        self.serve(hit, visit)
    }

    /// Finds a live entry, and counts nothing.
    #[inline]
    pub(crate) fn peek<Q, R>(&self, hash: KeyHash, key: &Q, visit: impl FnOnce(EntryRef<'_, K, V>) -> R) -> Option<R>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let hit = self.find(hash, key)?;
        self.is_live(hit.entry()).then(|| visit(hit.entry()))
    }

    /// A key's entry, live or not.
    #[inline]
    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<Hit<'_, K, V>> {
        self.shards.search(hash, key).ok()
    }

    /// Up to about `count` of a shard's entries, live or not, in hash order from `start`.
    pub(crate) fn page(&self, shard: usize, start: u32, count: usize) -> Page<'_, K, V> {
        self.shards[shard].page(start, count)
    }

    /// The entry in a slot chosen by `random`, live or not, if that slot is occupied.
    pub(crate) fn pick(&self, shard: usize, random: u64) -> Option<Hit<'_, K, V>> {
        self.shards[shard].pick(random)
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
        deadline == NEVER || self.is_volatile_live(entry, deadline)
    }

    #[inline(never)]
    fn is_volatile_live(&self, entry: EntryRef<'_, K, V>, deadline: Deadline) -> bool {
        if self.horizon.is_far_off(|| deadline) {
            return true;
        }
        self.horizon.renew_if_out_of_date();
        self.outlives(entry, deadline, self.budget.clock.approximate())
    }

    /// Whoever sees an entry expired marks it dead, so that a racing `persist` cannot revive it.
    /// A replica does not: its primary may have extended the deadline in time. Nor does a cache with a key lock: the
    /// lock keeps out that race, and another holder's time may be frozen before the deadline.
    #[inline(always)]
    fn outlives(&self, entry: EntryRef<'_, K, V>, mut deadline: Deadline, about: Nanos) -> bool {
        while deadline != DEAD {
            let due = entry.due(deadline);
            if deadline == NEVER || !self.budget.clock.has_come(about, due) {
                return true;
            }
            // It may have been put off in time, between our readings of it and of the clock.
            deadline = entry.deadline();
            if entry.due(deadline) != due {
                continue;
            }
            if self.is_replica() || self.key_lock.is_some() {
                break;
            }
            deadline = entry.swap_deadline(deadline, DEAD).map_or_else(|current| current, |_| DEAD);
        }
        false
    }

    #[inline(always)]
    pub(super) fn restart_idle_time(&self, entry: EntryRef<'_, K, V>, about: impl FnOnce() -> Nanos) {
        if let Some(deadline) = entry.idle_deadline()
            && let Some(idle) = entry.own_idle_time().or(self.time_to_idle)
        {
            let now = if idle < COARSE_IDLE { self.budget.clock.nanos() } else { about() };
            deadline.raise_to(after(now, idle));
        }
    }
}

#[inline(always)]
fn count_miss<R>(reader: &ReaderSlot) -> Option<R> {
    reader.misses.bump(1);
    None
}

//! When an entry that is being written is to expire, go idle and be refreshed.

use super::options::Expiry;
use super::{Inner, InsertOptions};
use crate::clock::{DEAD, Deadline, NEVER, Nanos, after, nanos};
use crate::policy::scramble;
use crate::shard::{EntryRef, KeyHash, NewEntry, Stored, Timers, Weight};
use std::time::Duration;

/// The first retry of a refresh comes after a sixteenth of `refresh_after`, within these bounds.
const FIRST_BACK_OFF: std::ops::RangeInclusive<u64> = 10_000_000..=1_000_000_000;

pub(super) type ExpireAfter<K, V> = Box<dyn Fn(&K, &V) -> Option<Duration> + Send + Sync>;

/// A cache's settings for them.
pub(super) struct Lifetimes<K, V> {
    pub(super) time_to_live: Option<Duration>,
    pub(super) expire_after: Option<ExpireAfter<K, V>>,
    /// In nanoseconds.
    pub(super) refresh_after: Option<u64>,
    /// In units of 2^-32.
    pub(super) jitter: u32,
    /// What every entry has.
    pub(super) timers: Timers,
}

/// An entry's refresh word: when its next refresh is due, below the number that have been tried.
#[derive(Clone, Copy)]
struct RefreshTime(u64);

impl RefreshTime {
    /// Some 73 years, which stands for never.
    const LATEST: Nanos = u64::MAX >> 3;
    const MOST_TRIES: u64 = 7;

    fn new(due: Nanos, tries: u64) -> Self {
        Self(tries << 61 | due.min(Self::LATEST))
    }

    #[inline]
    fn due(self) -> Nanos {
        self.0 & Self::LATEST
    }

    fn tries(self) -> u64 {
        self.0 >> 61
    }
}

impl<K: Stored, V: Stored, S> Inner<K, V, S> {
    /// The deadline of a write, unless it keeps an old one. Users' `expire_after` runs for it.
    #[inline(always)]
    pub(super) fn deadline_for(&self, hash: KeyHash, key: &K, value: &V, options: InsertOptions) -> Deadline {
        let (lifetimes, clock) = (&self.lifetimes, &self.store.budget.clock);
        let expiry = match options.expiry {
            Expiry::Inherited | Expiry::Kept => {
                let chosen = lifetimes.expire_after.as_ref().and_then(|ttl| ttl(key, value));
                chosen.or(lifetimes.time_to_live).map_or(Expiry::Never, Expiry::After)
            }
            given => given,
        };
        match expiry {
            Expiry::After(ttl) if ttl.is_zero() => DEAD,
            Expiry::After(ttl) => self.after_jitter(hash, nanos(ttl)),
            Expiry::At(time) => {
                let deadline = clock.deadline_at(time);
                // A replica stores it still: its primary may extend the deadline before deleting it.
                if clock.has_reached(deadline) && !self.store.is_replica() { DEAD } else { deadline }
            }
            _ => NEVER,
        }
    }

    /// The instant that is `span` from now, less the key's jitter. A key always loses the same share, so
    /// that its refresh stays ahead of its expiry.
    #[inline(never)]
    fn after_jitter(&self, hash: KeyHash, mut span: u64) -> Nanos {
        if self.lifetimes.jitter != 0 {
            let share = (scramble(hash.bits() ^ self.store.seed) >> 32) * u64::from(self.lifetimes.jitter);
            span -= ((u128::from(span) * u128::from(share)) >> 64) as u64;
        }
        after(self.store.budget.clock.present(), span)
    }

    /// An entry for a cache with timers, or with an idle time of its own. It runs none of users' code.
    #[cold]
    #[inline(never)]
    pub(super) fn timed_entry(
        &self,
        hash: KeyHash,
        key: K,
        value: V,
        weight: Option<Weight>,
        idle_time: Option<u64>,
    ) -> NewEntry<K, V> {
        if idle_time.is_some() {
            self.store.horizon.close();
        }
        // Storing it raises the idle deadline.
        let idle_deadline = if idle_time.or(self.store.time_to_idle).is_some() { DEAD } else { NEVER };
        let timers = [idle_deadline, idle_time.unwrap_or(NEVER), self.first_refresh(hash).0];
        NewEntry::timed(hash, key, value, weight, idle_time.map_or(self.lifetimes.timers, |_| Timers::All), timers)
    }

    fn first_refresh(&self, hash: KeyHash) -> RefreshTime {
        RefreshTime::new(self.lifetimes.refresh_after.map_or(NEVER, |age| self.after_jitter(hash, age)), 0)
    }

    #[inline(always)]
    pub(super) fn is_refresh_due(&self, entry: EntryRef<'_, K, V>) -> bool {
        entry.refresh_word().is_some_and(|word| self.has_come(RefreshTime(word.get())))
    }

    #[cold]
    #[inline(never)]
    fn has_come(&self, time: RefreshTime) -> bool {
        if time.due() == RefreshTime::LATEST || self.store.horizon.is_far_off(|| time.due()) {
            return false;
        }
        self.store.horizon.renew_if_out_of_date();
        self.store.budget.clock.has_reached(time.due())
    }

    /// For a value that has changed in place. The caller holds the shard's lock.
    #[inline]
    pub(super) fn restart_refresh_time(&self, hash: KeyHash, entry: EntryRef<'_, K, V>) {
        entry.refresh_word().inspect(|word| word.set(self.first_refresh(hash).0));
    }

    /// Makes the next refresh due after a back-off, which doubles with each try. The caller
    /// holds the shard's lock.
    pub(super) fn put_off_refresh(&self, entry: EntryRef<'_, K, V>, is_new_try: bool) {
        let Some((word, age)) = entry.refresh_word().zip(self.lifetimes.refresh_after) else { return };
        let tries = (RefreshTime(word.get()).tries() + u64::from(is_new_try)).min(RefreshTime::MOST_TRIES);
        let back_off = (age / 16).clamp(*FIRST_BACK_OFF.start(), *FIRST_BACK_OFF.end()) << tries.saturating_sub(1);
        word.set(RefreshTime::new(self.store.budget.clock.nanos() + back_off, tries).0);
    }
}

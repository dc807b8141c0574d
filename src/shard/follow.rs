//! Telling the forecast what happens to the keys that it follows: those whose hashes are below a threshold.
//!
//! It hears of what callers ask for, even where the key is absent, since a larger cache might have it. It does not hear
//! of evictions or expiry, which each miniature does for itself.

use super::Store;
use crate::clock::{Deadline, IDLE_ONLY, nanos};
use crate::table::{EntryRef, KeyHash, Stored};
use crate::tap::{KeyId, Kind, Outline, Request, Steps, steps};
use equivalent::Equivalent;

impl<K: Stored, V: Stored> Store<K, V> {
    #[inline(always)]
    pub(super) fn is_followed(&self, hash: KeyHash) -> bool {
        hash.bits() < self.followed_below.get()
    }

    /// For a key that is followed. It looks the key up for itself, which keeps the read path's code as it is.
    #[inline(never)]
    pub(super) fn tell_lookup<Q: Equivalent<K> + ?Sized>(&self, hash: KeyHash, key: &Q) {
        if !self.budget.tap.is_losing_lookups() {
            let outline = self.peek(hash, key, |entry| self.outline(entry, entry.deadline()));
            self.tell(if outline.is_some() { Kind::Hit } else { Kind::Miss }, hash, outline.unwrap_or_default());
        }
    }

    #[inline(always)]
    pub(crate) fn tell_write(&self, hash: KeyHash, entry: EntryRef<'_, K, V>, deadline: Deadline) {
        if self.is_followed(hash) {
            self.tell(Kind::Write, hash, self.outline(entry, deadline));
        }
    }

    #[inline(always)]
    pub(crate) fn tell_removal(&self, hash: KeyHash) {
        if self.is_followed(hash) {
            self.tell(Kind::Remove, hash, Outline::default());
        }
    }

    pub(super) fn tell_clear(&self) {
        self.tell(Kind::Clear, KeyHash::default(), Outline::default());
    }

    #[cold]
    #[inline(never)]
    fn tell(&self, kind: Kind, hash: KeyHash, outline: Outline) {
        self.budget.tap.send(Request { kind, key: KeyId::new(hash.bits(), self.number), outline });
    }

    #[cold]
    #[inline(never)]
    fn outline(&self, entry: EntryRef<'_, K, V>, deadline: Deadline) -> Outline {
        let ttl = (deadline < IDLE_ONLY).then(|| nanos(self.budget.clock.time_until(deadline)));
        let [ttl, idle_time] =
            [ttl, entry.own_idle_time().or(self.time_to_idle)].map(|time| time.map_or(Steps::MAX, steps));
        Outline { charge: entry.charge().try_into().unwrap_or(u32::MAX), ttl, idle_time }
    }
}

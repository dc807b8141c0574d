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

    /// After a predicate has removed `share` of the entries, each of which has been told of.
    pub(crate) fn tell_sift(&self, share: f32) {
        self.tell(Kind::Sift, KeyHash::default(), Outline { charge: share, ..Outline::default() });
    }

    /// Gives the live entries that are followed. They come first in each shard's order.
    pub(super) fn outline_followed(&self, each: &mut dyn FnMut(KeyId, Outline)) {
        let last = (self.followed_below.get() >> 32) as u32;
        for shard in 0..self.shard_count() {
            let mut next = Some(0);
            while let Some(start) = next.filter(|&start| start <= last) {
                let page = self.page(shard, start, usize::MAX);
                for entry in page.entries().filter(|&entry| entry.prefix() <= last && self.is_live(entry)) {
                    each(self.id_of(entry.prefix(), shard), self.outline(entry, entry.deadline()));
                }
                next = page.next;
            }
        }
    }

    fn id_of(&self, prefix: u32, shard: usize) -> KeyId {
        KeyId::new(prefix, shard as u8, self.number)
    }

    #[cold]
    #[inline(never)]
    fn tell(&self, kind: Kind, hash: KeyHash, outline: Outline) {
        self.budget.tap.send(Request { kind, key: self.id_of(hash.prefix(), self.index_of(hash)), outline });
    }

    #[cold]
    #[inline(never)]
    fn outline(&self, entry: EntryRef<'_, K, V>, deadline: Deadline) -> Outline {
        let ttl = (deadline < IDLE_ONLY).then(|| nanos(self.budget.clock.time_until(deadline)));
        let [ttl, idle_time] =
            [ttl, entry.own_idle_time().or(self.time_to_idle)].map(|time| time.map_or(Steps::MAX, steps));
        Outline { charge: entry.charge() as f32, ttl, idle_time }
    }
}

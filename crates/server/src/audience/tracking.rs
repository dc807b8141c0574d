//! Telling clients that keys which they may have cached have changed: `CLIENT TRACKING`.
//!
//! A read is remembered, and a change announced, under the key's lock. So a change that a reader did not see always
//! finds that reader in the table. The lock also orders the counters by which a writer skips all this.

use super::tracked_keys::TrackedKeys;
use crate::clients::Client;
use crate::resp::Reply;
use crate::value::Blob;
use parking_lot::RwLock;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A read forgets at most this many keys, so that a lowered bound delays no client for long.
const FORGOTTEN_PER_READ: usize = 64;

#[derive(Clone)]
pub(crate) struct Tracker {
    pub(crate) client: Arc<Client>,
    /// The client that gets the messages in its place.
    pub(crate) redirect: Option<Arc<Client>>,
    /// `NOLOOP`: it is not told of its own writes.
    pub(crate) skips_own: bool,
    /// With any, it is told of every key that has one, and of no other.
    pub(crate) prefixes: BTreeSet<Vec<u8>>,
}

#[derive(Default)]
struct Trackers {
    by_id: BTreeMap<u64, Tracker>,
    by_prefix: BTreeMap<Vec<u8>, BTreeSet<u64>>,
    /// How many of those have each length, so that a write need not try them all.
    prefix_lengths: BTreeMap<usize, usize>,
}

#[derive(Default)]
pub(crate) struct Tracking {
    trackers: RwLock<Trackers>,
    keys: TrackedKeys,
    /// The length of `by_id`, written under its lock.
    clients: AtomicU64,
    most_keys: AtomicU64,
    most_bytes: AtomicU64,
}

impl Tracker {
    /// 0 if it has none.
    pub(crate) fn redirect_id(&self) -> u64 {
        self.redirect.as_ref().map_or(0, |target| target.id)
    }

    pub(crate) fn has_broken_redirect(&self) -> bool {
        self.redirect.as_ref().is_some_and(|target| !target.mailbox.is_open())
    }

    /// With no key, it is for them all. RESP2 can carry it only to a subscriber.
    fn invalidate(&self, key: Option<&[u8]>) {
        let target = self.redirect.as_ref().unwrap_or(&self.client);
        if self.has_broken_redirect() {
            return self.client.mailbox.post(|out, terms| {
                if terms.is_resp3 {
                    out.push(2);
                    out.bulk("tracking-redir-broken");
                    out.integer(target.id);
                }
            });
        }
        target.mailbox.post(|out: &mut Reply, terms| {
            let start: &[&str] = match terms {
                _ if terms.is_resp3 => &["invalidate"],
                _ if terms.is_subscribed && self.redirect.is_some() => &["message", "__redis__:invalidate"],
                _ => return,
            };
            out.push(start.len() + 1);
            start.iter().for_each(|word| out.bulk(word));
            match key {
                Some(key) => out.bulks(&[key]),
                None => out.null(),
            }
        });
    }
}

impl Trackers {
    fn remove(&mut self, id: u64) {
        for prefix in self.by_id.remove(&id).into_iter().flat_map(|tracker| tracker.prefixes) {
            if self.by_prefix.get_mut(&prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_prefix.remove(&prefix);
                self.prefix_lengths.entry(prefix.len()).and_modify(|count| *count -= 1);
            }
        }
        self.prefix_lengths.retain(|_, count| *count != 0);
    }

    fn tell(&self, ids: impl IntoIterator<Item = u64>, key: &[u8], writer: u64, is_broadcast: bool) {
        for (id, tracker) in ids.into_iter().filter_map(|id| Some((id, self.by_id.get(&id)?))) {
            if tracker.prefixes.is_empty() != is_broadcast && !(tracker.skips_own && id == writer) {
                tracker.invalidate(Some(key));
            }
        }
    }
}

impl Tracking {
    /// Starts, changes or ends a client's tracking.
    pub(crate) fn set(&self, id: u64, tracker: Option<Tracker>) {
        let trackers = &mut *self.trackers.write();
        trackers.remove(id);
        for prefix in tracker.iter().flat_map(|tracker| &tracker.prefixes) {
            let ids = trackers.by_prefix.entry(prefix.clone()).or_default();
            *trackers.prefix_lengths.entry(prefix.len()).or_default() += usize::from(ids.is_empty());
            ids.insert(id);
        }
        trackers.by_id.extend(tracker.map(|tracker| (id, tracker)));
        self.clients.store(trackers.by_id.len() as u64, Relaxed);
    }

    pub(crate) fn remember<'k>(&self, reader: u64, keys: impl Iterator<Item = &'k [u8]>) {
        let trackers = self.trackers.read();
        for key in keys {
            self.keys.insert(key, reader, |id| trackers.by_id.contains_key(&id));
            self.forget_excess(&trackers, FORGOTTEN_PER_READ);
        }
    }

    /// A forgotten key is invalidated, since its change would go unannounced. Says whether there may be more to do.
    fn forget_excess(&self, trackers: &Trackers, most: usize) -> bool {
        let is_over =
            || self.keys.len() > self.most_keys.load(Relaxed) || self.keys.bytes() > self.most_bytes.load(Relaxed);
        let forgotten = std::iter::from_fn(|| is_over().then(|| self.keys.remove_any())?);
        forgotten.take(most).map(|(key, readers): (Blob, _)| trackers.tell(readers, &key, 0, false)).count() == most
    }

    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.clients.load(Relaxed) != 0 || self.keys.len() != 0
    }

    /// `writer` is a client's id, or 0. The caller holds the key's lock.
    #[inline(never)]
    pub(crate) fn invalidate(&self, key: &[u8], writer: u64) {
        let trackers = self.trackers.read();
        trackers.tell(self.keys.remove(key), key, writer, false);
        let prefixes = trackers.prefix_lengths.keys().map_while(|&len| key.get(..len));
        let ids = prefixes.filter_map(|prefix| trackers.by_prefix.get(prefix)).flatten();
        trackers.tell(ids.copied(), key, writer, true);
    }

    /// The caller holds every key's lock.
    pub(crate) fn invalidate_all(&self) {
        self.keys.clear();
        self.trackers.read().by_id.values().for_each(|tracker| tracker.invalidate(None));
    }

    /// Applies new bounds, and frees the table if nobody is tracking.
    pub(crate) fn review(&self, most_keys: u64, most_bytes: u64) {
        self.most_keys.store(most_keys, Relaxed);
        self.most_bytes.store(most_bytes, Relaxed);
        while self.forget_excess(&self.trackers.read(), FORGOTTEN_PER_READ) {}
        let trackers = self.trackers.read();
        if trackers.by_id.is_empty() && self.keys.len() != 0 {
            self.keys.clear();
        }
    }

    pub(crate) fn clients(&self) -> u64 {
        self.clients.load(Relaxed)
    }

    pub(crate) fn keys(&self) -> u64 {
        self.keys.len()
    }

    pub(crate) fn prefixes(&self) -> usize {
        self.trackers.read().by_prefix.len()
    }

    pub(crate) fn memory(&self) -> u64 {
        self.keys.bytes()
    }
}

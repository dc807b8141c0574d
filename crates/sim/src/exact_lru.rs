//! Exact LRU, as a yardstick for the sampled policies.
//!
//! Its entries live in a real cache under `noeviction`, and it removes the least recently used one
//! whenever that refuses an insert. So it pays exactly the engine's overhead for entries, tables
//! and the cache itself, and expires entries alike. Only the choice of victims differs.

use crate::engine::{Engine, Limit, Subject, Tuning};
use crate::trace::KeyId;
use anyhow::Result;
use plimsoll::{Policy, RejectReason};
use std::time::Duration;

pub(crate) struct ExactLru {
    engine: Engine,
    /// A ring of keys by last use, indexed by key. The last link is the ring's head, and a key that
    /// is not in the ring links to itself. Deleted and expired keys stay until their turn comes.
    links: Vec<Link>,
    evictions: u64,
}

#[derive(Clone, Copy)]
struct Link {
    older: KeyId,
    newer: KeyId,
}

impl ExactLru {
    /// For keys below `keys`.
    pub(crate) fn new(limit: Limit, keys: KeyId, tuning: &Tuning) -> Result<Self> {
        let links = (0..=keys).map(|key| Link { older: key, newer: key }).collect();
        Ok(Self { engine: Engine::new(limit, Policy::NoEviction, tuning)?, links, evictions: 0 })
    }

    fn head(&self) -> KeyId {
        (self.links.len() - 1) as KeyId
    }

    fn link(&mut self, key: KeyId) -> &mut Link {
        &mut self.links[key as usize]
    }

    fn unlink(&mut self, key: KeyId) {
        let Link { older, newer } = std::mem::replace(self.link(key), Link { older: key, newer: key });
        self.link(older).newer = newer;
        self.link(newer).older = older;
    }

    fn make_newest(&mut self, key: KeyId) {
        self.unlink(key);
        let head = self.head();
        let older = std::mem::replace(&mut self.link(head).older, key);
        self.link(older).newer = key;
        *self.link(key) = Link { older, newer: head };
    }

    /// Says whether there was a key to evict.
    fn evict_oldest(&mut self) -> bool {
        let head = self.head();
        let oldest = self.link(head).newer;
        if oldest == head {
            return false;
        }
        self.unlink(oldest);
        self.evictions += u64::from(self.engine.cache.remove(&u64::from(oldest)));
        true
    }
}

impl Subject for ExactLru {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn read(&mut self, key: KeyId) -> bool {
        let is_hit = self.engine.read(key);
        if is_hit {
            self.make_newest(key);
        }
        is_hit
    }

    fn store(&mut self, key: KeyId, bytes: u64, ttl: Option<Duration>) -> bool {
        // An entry is never its own victim.
        self.unlink(key);
        while let Err(rejected) = self.engine.try_store(key, bytes, ttl) {
            if rejected.reason() != RejectReason::NoEviction || !self.evict_oldest() {
                // As under `allkeys-*`, a refused overwrite leaves no stale value.
                self.engine.cache.remove(&u64::from(key));
                return false;
            }
        }
        self.make_newest(key);
        true
    }

    fn evictions(&self) -> u64 {
        self.evictions
    }
}

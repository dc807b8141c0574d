//! Shards' credit, against writers that need its room.
//!
//! Each cache has one shard, and all share a budget. No table holds enough entries to grow.

use crate::support::{model, spawn};
use plimsoll::{Budget, Cache, Clock, Policy, RejectReason};

/// Enough for a few entries to earn a shard a share, and too little to need a permit.
const WEIGHT: u64 = 8 << 10;

#[derive(Clone, Copy)]
enum Limit {
    Bytes,
    Entries,
}

struct Borrowers<const N: usize> {
    budget: Budget,
    caches: [Cache<u64, u64>; N],
    used_when_new: u64,
}

impl<const N: usize> Borrowers<N> {
    /// Each cache holds key 0, and the limit has room for exactly `room` more entries. While that is
    /// two or more the limit is far off, so an insert takes an advance.
    fn new(policy: Policy, limit: Limit, room: u64) -> Self {
        let budget = Budget::builder().clock(Clock::manual()).policy(policy).build().unwrap();
        let build = |()| Cache::builder_with_weigher(|_, _| WEIGHT).budget(&budget).shards(1).seed(1).build().unwrap();
        let caches = [(); N].map(build);
        let used_when_new = budget.used_memory();
        caches.iter().for_each(|cache| cache.insert(0, 0).unwrap());
        match limit {
            Limit::Bytes => {
                budget.set_max_memory(Some(budget.used_memory() + room * caches[0].inspect(&0).unwrap().bytes));
            }
            Limit::Entries => budget.config_set("maxentries", &(N as u64 + room).to_string()).unwrap(),
        }
        Self { budget, caches, used_when_new }
    }

    /// Two threads each insert a key into the cache with that index.
    fn race(&self, [ours, theirs]: [(usize, u64); 2]) -> [Result<(), RejectReason>; 2] {
        let insert = |cache: &Cache<u64, u64>, key| {
            let result = cache.insert(key, key).map_err(|rejected| rejected.reason());
            assert_eq!(cache.budget().excess_memory(), 0);
            result
        };
        let other = spawn(&self.caches[theirs.0], move |cache| insert(cache, theirs.1));
        [insert(&self.caches[ours.0], ours.1), other.join().unwrap()]
    }

    /// Checks what is held and what was evicted, and that the ledger has neither lost nor made up room.
    #[track_caller]
    fn assert_ends_with(self, entries: usize, evicted: u64) {
        let Self { budget, caches, used_when_new } = self;
        let stats = caches.each_ref().map(Cache::stats);
        // Counted by key, since `len` is capped by the ledger.
        let held = caches.iter().flat_map(|cache| (0..3).filter(|key| cache.contains_key(key))).count();
        assert_eq!((held, stats.iter().map(|stats| stats.evicted).sum()), (entries, evicted));
        assert_eq!(budget.used_memory(), stats.iter().map(|stats| stats.used_memory).sum());
        caches.iter().for_each(|cache| cache.retain(|_, _| false));
        assert_eq!(budget.used_memory(), used_when_new);
        budget.set_policy(Policy::NoEviction);
        budget.config_set("maxentries", "1").unwrap();
        assert_eq!([0, 1].map(|key| caches[0].insert(key, key).is_ok()), [true, false]);
    }
}

/// There is room for both writers, but the first takes an advance out of the second's.
fn advance_against_a_writer(policy: Policy, limit: Limit) {
    model(1, move || {
        let borrowers = Borrowers::<2>::new(policy, limit, 2);
        assert_eq!(borrowers.race([(0, 1), (1, 1)]), [Ok(()); 2]);
        borrowers.assert_ends_with(4, 0);
    });
}

#[test]
fn advance_of_bytes_against_an_eviction() {
    advance_against_a_writer(Policy::AllKeysLru, Limit::Bytes);
}

#[test]
fn advance_of_entries_against_an_eviction() {
    advance_against_a_writer(Policy::AllKeysLru, Limit::Entries);
}

#[test]
fn advance_against_a_refusal() {
    advance_against_a_writer(Policy::NoEviction, Limit::Entries);
}

/// The last room is a shard's advance, which it spends while another writer recalls it.
#[test]
fn recall_against_spending() {
    model(2, || {
        let borrowers = Borrowers::<2>::new(Policy::NoEviction, Limit::Entries, 2);
        borrowers.caches[0].insert(1, 1).unwrap();
        let results = borrowers.race([(0, 2), (1, 1)]);
        assert!(results.contains(&Ok(())) && results.contains(&Err(RejectReason::NoEviction)), "{results:?}");
        borrowers.assert_ends_with(4, 0);
    });
}

/// All the room is in two shards' advances. One writer's recall must not hide them from the other.
#[test]
fn recall_against_a_recall() {
    model(1, || {
        let borrowers = Borrowers::<3>::new(Policy::AllKeysLru, Limit::Entries, 4);
        borrowers.caches[..2].iter().for_each(|cache| cache.insert(1, 1).unwrap());
        assert_eq!(borrowers.race([(2, 1), (2, 2)]), [Ok(()); 2]);
        borrowers.assert_ends_with(7, 0);
    });
}

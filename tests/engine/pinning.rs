//! Entries that a predicate keeps from eviction.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use plimsoll::{Budget, Cache, CacheBuilder, Clock, Policy, RejectReason};

use crate::support::*;

/// Pins the keys below a bound that can change, and counts how often it is asked.
#[derive(Clone, Default)]
struct Below(Arc<(AtomicU64, AtomicU64)>);

impl Below {
    fn build(bound: u64, builder: CacheBuilder<u64, Claim>) -> (Cache<u64, Claim>, Self) {
        let below = Self::default();
        below.set(bound);
        let Self(shared) = below.clone();
        let is_pinned = move |&key: &u64, _: &Claim| {
            shared.1.fetch_add(1, SeqCst);
            key < shared.0.load(SeqCst)
        };
        (builder.pinned_if(is_pinned).build().unwrap(), below)
    }

    fn set(&self, bound: u64) {
        self.0.0.store(bound, SeqCst);
    }

    fn take_questions(&self) -> u64 {
        self.0.1.swap(0, SeqCst)
    }
}

fn of_entries(entries: u64) -> CacheBuilder<u64, Claim> {
    seeded(&Clock::manual()).max_entries(entries)
}

#[track_caller]
fn assert_all_present(cache: &Cache<u64, Claim>, keys: Range<u64>) {
    assert_eq!(count_present(cache, keys.clone()), keys.count() as u64);
}

#[test]
fn any_share_stays_under_every_policy_and_goes_once_it_is_let_go() {
    for (policy, shards) in evicting_policies().flat_map(|policy| [(policy, 1), (policy, 8)]) {
        for pinned in [1, 400, 1500, 1999] {
            let (cache, below) =
                Below::build(pinned, of_entries(2000).policy(policy).shards(shards).time_to_live(HOUR));
            fill(&cache, 0..if pinned == 1999 { 2100 } else { 8000 }, 0);
            assert_eq!((count_present(&cache, 0..pinned), cache.len()), (pinned, 2000), "{policy}");
            below.set(0);
            if policy == Policy::AllKeysLru {
                fill(&cache, 10_000..16_000, 0);
                assert_eq!(count_present(&cache, 0..pinned), 0, "{pinned} in {shards} shards");
            }
        }
    }
}

#[test]
fn the_policy_still_chooses_among_the_others_and_asks_few() {
    for (policy, pinned) in
        [Policy::AllKeysLru, Policy::AllKeysAdaptive].into_iter().flat_map(|it| [(it, 2000), (it, 8000)])
    {
        let ((cache, below), hot) = (Below::build(pinned, of_entries(10_000).policy(policy)), 20_000..20_200);
        fill(&cache, 0..pinned, 0);
        fill(&cache, hot.clone(), 0);
        for round in 1000..1500 {
            hot.clone().for_each(|key| _ = cache.get(&key));
            fill(&cache, round * 100..(round + 1) * 100, 0);
        }
        let (kept, asked) = (count_present(&cache, hot), below.take_questions() / 50_000);
        assert!(kept >= 195 && asked <= if pinned == 2000 { 5 } else { 60 }, "{policy}, {pinned}: {kept}, {asked}");
    }
}

#[test]
fn a_full_cache_refuses_with_the_reason_and_takes_the_one_entry_that_is_let_go() {
    let (cache, below) = Below::build(10_000, of_entries(10_000));
    fill(&cache, 0..10_000, 0);
    for bound in [9_999; 10] {
        assert_eq!(reason(cache.insert(0xffff, Claim(0))), RejectReason::Pinned);
        cache.insert(5, Claim(0)).unwrap();
        below.set(bound);
        cache.insert(u64::MAX, Claim(0)).unwrap();
        assert_all_present(&cache, 0..bound);
        below.set(10_000);
        cache.insert(bound, Claim(0)).unwrap();
    }
    assert!(cache.doctor().iter().any(|finding| finding.to_string().contains("pinned")));
}

#[test]
fn a_refusal_asks_a_bounded_number_and_later_writes_go_on_from_there() {
    let (cache, below) = Below::build(200_000, of_entries(200_000));
    fill(&cache, 0..200_000, 0);
    for _ in 0..5 {
        assert_eq!(reason(cache.insert(u64::MAX, Claim(0))), RejectReason::Pinned);
        assert!(below.take_questions() < 2 * 16_384);
    }
    below.set(199_999);
    assert!((0..20).any(|_| cache.insert(u64::MAX, Claim(0)).is_ok()));
    assert_all_present(&cache, 0..199_999);
}

#[test]
fn a_long_stretch_of_pinned_entries_hides_no_other_shard() {
    let (cache, _) = Below::build(200_000, of_entries(200_200));
    fill(&cache, 0..220_000, 0);
    assert_all_present(&cache, 0..200_000);
}

#[test]
fn a_value_that_the_others_cannot_make_room_for_evicts_nothing() {
    let (cache, _) = Below::build(700, seeded(&Clock::manual()).max_memory(MIB));
    fill(&cache, 0..3000, KIB);
    let (evicted, entries) = (cache.stats().evicted, cache.len());
    for key in [u64::MAX, 1] {
        assert_eq!(reason(cache.insert(key, Claim(MIB / 2))), RejectReason::Pinned);
        assert_eq!((cache.stats().evicted, cache.len()), (evicted, entries));
    }
    cache.insert(u64::MAX, Claim(MIB / 5)).unwrap();
    assert_all_present(&cache, 0..700);
}

#[test]
fn a_writer_on_quota_evicts_nothing_in_vain_either() {
    let (cache, _) = Below::build(900, seeded(&Clock::manual()).shards(1).max_memory(MIB));
    fill(&cache, 0..900, KIB);
    fill(&cache, 1000..3000, 100);
    let unpinned: u64 = (1000..3000).filter_map(|key| cache.inspect(&key)).map(|entry| entry.bytes).sum();
    cache.set_max_memory(Some(MIB - unpinned + 2 * KIB));
    cache.settle();
    fill(&cache, 3000..3100, 100);
    let evicted = cache.stats().evicted;
    assert_eq!(reason(cache.insert(u64::MAX, Claim(8 * KIB))), RejectReason::Pinned);
    assert_eq!(cache.stats().evicted, evicted);
}

#[test]
fn pinned_entries_expire_and_can_be_removed() {
    let clock = Clock::manual();
    let (cache, _) = Below::build(u64::MAX, seeded(&clock).max_entries(100).time_to_live(SECOND));
    fill(&cache, 0..100, 0);
    assert!(cache.remove(&0));
    clock.advance(SECOND);
    assert_eq!(cache.get(&1), None);
    fill(&cache, 100..200, 0);
    assert_eq!((cache.stats().expired, cache.stats().evicted), (99, 0));
}

#[test]
fn a_lowered_limit_is_reached_once_entries_are_let_go() {
    let (cache, below) = Below::build(600, Cache::builder().max_entries(1000));
    fill(&cache, 0..1000, 0);
    cache.config_set("maxentries", "100").unwrap();
    wait_until("the others have gone", || cache.len() == 600);
    assert_eq!(reason(cache.budget().make_room()), RejectReason::Pinned);
    // Long enough for a budget to come to rest.
    thread::sleep(SECOND / 2);
    below.set(50);
    wait_until("the limit is reached", || cache.len() == 100);
    assert_all_present(&cache, 0..50);
}

#[test]
fn a_cache_that_is_all_pinned_costs_its_neighbour_few_questions() {
    for policy in [Policy::AllKeysLru, Policy::AllKeysAdaptive, Policy::AllKeysRandom] {
        let budget = Budget::builder().max_entries(20_000).policy(policy).clock(Clock::manual()).build().unwrap();
        let (pinned, below) = Below::build(u64::MAX, Cache::builder().budget(&budget).seed(1).shards(4));
        let neighbour = Cache::builder().budget(&budget).seed(2).shards(4).build().unwrap();
        fill(&pinned, 0..10_000, 0);
        fill(&neighbour, 0..60_000, 0);
        assert_eq!((pinned.len(), neighbour.len()), (10_000, 10_000));
        let asked = below.take_questions();
        assert!(asked < 2 * 50_000, "{policy}: {asked}");
        fill(&pinned, 10_000..20_000, 0);
        assert_eq!(reason(neighbour.insert(u64::MAX, Claim(0))), RejectReason::Pinned);
    }
}

#[test]
fn one_caches_pinned_entries_get_no_write_to_another_refused() {
    let budget = Budget::builder().max_entries(60_010).clock(Clock::manual()).build().unwrap();
    let [(full, _), (own, _)] =
        [u64::MAX, 0].map(|bound| Below::build(bound, Cache::builder().budget(&budget).shards(2)));
    fill(&full, 0..60_000, 0);
    fill(&own, 0..100, 0);
    fill(&full, 60_000..60_010, 0);
    assert_eq!((full.len(), own.len()), (60_010, 0));
}

#[test]
fn a_value_that_needs_many_victims_finds_them_however_rare_they_are() {
    let builder = seeded(&Clock::manual()).shards(1).pinned_if(|key, _| key % 1000 != 0);
    let cache = builder.build().unwrap();
    fill(&cache, 0..60_000, KIB);
    cache.set_max_memory(Some(cache.stats().used_memory));
    cache.settle();
    cache.try_insert(0, Claim(40 * KIB)).unwrap();
    assert_eq!((0..60_000).filter(|key| key % 1000 != 0 && cache.contains_key(key)).count(), 59_940);
}

#[test]
fn writers_that_share_the_last_few_places_are_not_refused() {
    let (cache, _) = Below::build(998, of_entries(1000));
    fill(&cache, 0..998, 0);
    thread::scope(|scope| {
        for start in (1..=4).map(|writer| writer << 32) {
            let cache = &cache;
            scope.spawn(move || fill(cache, start..start + 500, 0));
        }
    });
    assert_all_present(&cache, 0..998);
}

#[test]
fn a_predicate_that_panics_or_writes_pins_nothing() {
    let handle = Arc::new(std::sync::OnceLock::<plimsoll::WeakCache<u64, Claim>>::new());
    let own = handle.clone();
    let cache = of_entries(10).pinned_if(move |_, _| own.get().unwrap().upgrade().unwrap().remove(&0)).build().unwrap();
    handle.set(cache.downgrade()).unwrap();
    fill(&cache, 0..12, 0);
    assert!(cache.len() == 10 && cache.stats().panics != 0);
}

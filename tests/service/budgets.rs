//! One budget for several caches, and `make_room` with `overdraft`.

use crate::support::*;
use plimsoll::{Budget, Cache, CacheBuilder, Clock, InsertOptions, Policy, RejectReason};

type Texts = Cache<String, String>;

const LIMIT: u64 = 2 * MIB;

fn shared(clock: &Clock, policy: Policy) -> (Budget, Texts, Blobs) {
    let budget = Budget::builder().max_memory(LIMIT).policy(policy).clock(clock.clone()).build().unwrap();
    let texts = Cache::builder().budget(&budget).seed(1).shards(4).time_to_live(3600 * SECOND).build().unwrap();
    let blobs = Cache::builder().budget(&budget).seed(2).shards(4).time_to_live(3600 * SECOND).build().unwrap();
    (budget, texts, blobs)
}

fn fill(texts: &Texts, count: u64) {
    (0..count).for_each(|key| texts.insert(key.to_string(), "x".repeat(KIB)).unwrap());
}

fn overdraw(cache: &Blobs, key: u64, bytes: usize) {
    cache.insert_with_options(key, vec![0; bytes], InsertOptions::default().overdraft()).unwrap();
}

#[test]
fn a_busy_cache_takes_memory_from_an_idle_one_under_every_policy_that_evicts() {
    let mut shares = Vec::new();
    for &policy in Policy::ALL.iter().filter(|&&policy| policy != Policy::NoEviction) {
        let clock = Clock::manual();
        let (budget, idle, busy) = shared(&clock, policy);
        fill(&idle, 3_000);
        assert!(idle.stats().used_memory > LIMIT * 9 / 10);
        // The busy cache's keys would fill about nine tenths of the budget.
        for _ in 0..20 {
            clock.advance(30 * SECOND);
            for key in 0..1_650 {
                assert_eq!(busy.load(&key, || Ok::<_, ()>(vec![0; KIB])).unwrap().rejected(), None, "{policy}");
                assert!(budget.used_memory() <= LIMIT);
            }
        }
        assert_eq!(budget.used_memory(), idle.stats().used_memory + busy.stats().used_memory);
        shares.push((policy, busy.stats().used_memory * 100 / LIMIT));
    }
    assert!(shares.iter().all(|&(_, percent)| percent >= 75), "{shares:?}");
}

#[test]
fn a_hot_cache_keeps_its_entries_beside_a_stream_of_cold_ones() {
    for policy in [Policy::AllKeysLru, Policy::AllKeysLfu, Policy::default()] {
        let (_, hot, stream) = shared(&Clock::manual(), policy);
        fill(&hot, 200);
        for key in 0..20_000 {
            stream.insert(key, vec![0; KIB]).unwrap();
            hot.read(&(key % 200).to_string(), |_| ());
        }
        assert!(hot.len() >= 195, "{} are left under {policy}", hot.len());
    }
}

#[test]
fn under_noeviction_one_cache_can_fill_the_budget_and_dropping_it_frees_it() {
    let (budget, texts, blobs) = shared(&Clock::manual(), Policy::NoEviction);
    let stored = (0..).take_while(|key: &u64| texts.insert(key.to_string(), "x".repeat(KIB)).is_ok()).count();
    assert_eq!(blobs.insert(0, vec![0; 64 * KIB]).unwrap_err().reason(), RejectReason::NoEviction);
    assert_eq!((texts.len(), texts.stats().rejected, blobs.stats().rejected), (stored, 1, 1));
    drop(texts);
    assert_eq!(budget.used_memory(), blobs.stats().used_memory);
    blobs.insert(0, vec![0; MIB as usize]).unwrap();
    drop(blobs);
    assert_eq!(budget.used_memory(), 0);
}

#[test]
fn expired_entries_of_one_cache_go_before_live_ones_of_another() {
    let clock = Clock::manual();
    let (_, texts, blobs) = shared(&clock, Policy::AllKeysLru);
    fill(&texts, 500);
    (0..1_000).for_each(|key| blobs.insert_with_ttl(key, vec![0; KIB], SECOND).unwrap());
    clock.advance(SECOND);
    fill(&texts, 1_400);
    assert_eq!((texts.len(), texts.stats().evicted), (1_400, 0));
}

#[test]
fn a_setting_changed_through_one_cache_holds_for_all() {
    let (budget, texts, blobs) = shared(&Clock::manual(), Policy::NoEviction);
    fill(&texts, 1_500);
    blobs.set_policy(Policy::AllKeysLru);
    blobs.set_max_memory(Some(MIB));
    blobs.settle();
    assert_eq!((texts.policy(), budget.max_memory()), (Policy::AllKeysLru, Some(MIB)));
    assert!((MIB * 9 / 10..=MIB).contains(&budget.used_memory()));
}

#[test]
fn a_setting_that_the_budget_owns_is_an_error_on_the_cache() {
    type Builder = CacheBuilder<u64, u64>;
    type Conflict = (&'static str, fn(Builder) -> Builder);
    let conflicts: [Conflict; 6] = [
        ("maxmemory", |builder| builder.max_memory(MIB)),
        ("maxmemory-process", |builder| builder.max_process_memory(MIB)),
        ("maxentries", |builder| builder.max_entries(1)),
        ("maxmemory-policy", |builder| builder.policy(Policy::default())),
        ("maxmemory-samples", |builder| builder.samples(5)),
        ("clock", |builder| builder.clock(Clock::manual())),
    ];
    let budget = Budget::builder().build().unwrap();
    for (name, set) in conflicts {
        for builder in [set(Cache::builder()).budget(&budget), set(Cache::builder().budget(&budget))] {
            let error = builder.build().unwrap_err();
            assert_eq!(error.setting(), name);
            assert!(error.to_string().contains("shares a budget"), "{error}");
        }
    }
    assert_eq!(budget.used_memory(), 0);
}

#[test]
fn the_limit_holds_while_caches_write_join_and_leave_at_once() {
    without_hanging(|| {
        let (budget, texts, blobs) = shared(&Clock::system(), Policy::default());
        in_parallel(3, |thread| match thread {
            0 => fill(&texts, 20_000),
            1 => (0..20_000).for_each(|key| blobs.insert(key, vec![0; key as usize % (4 * KIB)]).unwrap()),
            _ => (0..100).for_each(|_| fill(&Cache::builder().budget(&budget).build().unwrap(), 200)),
        });
        texts.settle();
        assert!(budget.used_memory() <= LIMIT);
        assert_eq!(budget.used_memory(), texts.stats().used_memory + blobs.stats().used_memory);
    });
}

#[test]
fn an_overdraft_evicts_nothing_until_room_is_made() {
    let (budget, texts, blobs) = shared(&Clock::manual(), Policy::AllKeysLru);
    fill(&texts, 1_500);
    assert_eq!((budget.make_room(), texts.len()), (Ok(()), 1_500));
    (0..100).for_each(|key| overdraw(&blobs, key, 10 * KIB));
    assert!(budget.used_memory() > LIMIT);
    assert_eq!((texts.len(), blobs.len()), (1_500, 100));

    budget.make_room().unwrap();
    assert!((LIMIT * 95 / 100..=LIMIT).contains(&budget.used_memory()), "{budget:?}");
    assert_eq!(blobs.len(), 100, "the older entries go first");
}

#[test]
fn make_room_names_the_policy_that_cannot_and_succeeds_after_a_removal() {
    for (policy, reason) in
        [(Policy::NoEviction, RejectReason::NoEviction), (Policy::VolatileLru, RejectReason::NoVolatileKeys)]
    {
        let cache: Blobs = builder(&Clock::manual()).max_memory(MIB).policy(policy).build().unwrap();
        overdraw(&cache, 1, 2 * MIB as usize);
        assert_eq!((cache.budget().make_room().unwrap_err().reason(), cache.len()), (reason, 1));
        cache.remove(&1);
        cache.budget().make_room().unwrap();
    }
}

#[test]
fn make_room_removes_expired_entries_even_under_noeviction() {
    let clock = Clock::manual();
    let (budget, _, blobs) = shared(&clock, Policy::NoEviction);
    (0..3_000).for_each(|key| overdraw(&blobs, key, KIB));
    budget.make_room().unwrap_err();
    clock.advance(3600 * SECOND);
    budget.make_room().unwrap();
    assert!(budget.used_memory() <= LIMIT);
}

#[test]
fn making_room_before_each_overdraft_bounds_the_excess() {
    const VALUE: usize = 8 * KIB;
    without_hanging(|| {
        let (budget, _, blobs) = shared(&Clock::manual(), Policy::default());
        let peaks = in_parallel(4, |thread| {
            let write = |key: u64| {
                budget.make_room().unwrap();
                overdraw(&blobs, key << 8 | thread, VALUE);
                budget.used_memory()
            };
            (0..5_000).map(write).max().unwrap()
        });
        assert!(peaks.iter().all(|&peak| peak <= LIMIT + LIMIT / 10), "{peaks:?}");
    });
}

#[test]
fn fixed_memory_is_the_empty_caches_and_the_forecast() {
    let budget = Budget::builder().max_memory(1 << 20).clock(Clock::manual()).build().unwrap();
    let cache = Cache::<u64, u64>::builder().budget(&budget).build().unwrap();
    let empty = cache.stats().used_memory;
    assert_eq!(budget.fixed_memory(), empty);
    budget.config_set("forecast", "yes").unwrap();
    let with_forecast = budget.used_memory();
    cache.insert(1, 1).unwrap();
    assert!(with_forecast > empty && budget.fixed_memory() == with_forecast);
}

#[test]
fn the_excess_is_what_an_overdraft_adds_beyond_the_limit() {
    let (budget, _, blobs) = shared(&Clock::manual(), Policy::AllKeysLru);
    overdraw(&blobs, 0, LIMIT as usize / 2);
    assert_eq!(budget.excess_memory(), 0);
    overdraw(&blobs, 1, LIMIT as usize * 3 / 4);
    assert_eq!(budget.excess_memory(), budget.used_memory() - LIMIT);
    budget.make_room().unwrap();
    assert_eq!(budget.excess_memory(), 0);
}

#[test]
fn cold_entries_make_way_wherever_they_are_among_many_caches() {
    let clock = Clock::manual();
    let builder = Budget::builder().max_entries(20_000).policy(Policy::AllKeysLru);
    let budget = builder.clock(clock.clone()).build().unwrap();
    let new = |seed| Cache::builder().budget(&budget).seed(seed).shards(1).build().unwrap();
    let caches: Vec<Numbers> = (0..200).map(new).collect();
    caches.iter().for_each(|cache| (0..100).for_each(|key| cache.insert(key, key).unwrap()));
    clock.advance(60 * SECOND);
    let (hot, cold): (Vec<_>, Vec<_>) = caches.iter().enumerate().partition(|(index, _)| index % 4 != 3);
    hot.iter().for_each(|(_, cache)| (0..100).for_each(|key| assert!(cache.get(&key).is_some())));
    (100..4_100).for_each(|key| caches[0].insert(key, key).unwrap());
    let cold_left: usize = cold.iter().map(|(_, cache)| cache.len()).sum();
    // Exact LRU would leave 1,000, and a choice at random 4,000.
    assert!(cold_left <= 1_600, "{cold_left} of 5,000 cold entries are left after 4,000 evictions");
}

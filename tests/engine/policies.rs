//! What each policy evicts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use plimsoll::{Budget, Cache, Change, Clock, InsertOptions, Policy};
use rand::prelude::*;

use crate::support::*;

const KEYS: u64 = 8_000;

/// Each quarter of the keys is the coldest by one measure and by no other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Group {
    Unmodified,
    Idle,
    Rare,
    Due,
}

const GROUPS: [Group; 4] = [Group::Unmodified, Group::Idle, Group::Rare, Group::Due];

fn group_of(key: u64) -> Group {
    GROUPS[key as usize % 4]
}

fn is_volatile(key: u64) -> bool {
    key % 8 < 4
}

fn populate(policy: Policy, shards: usize) -> Cache<u64, Claim> {
    let clock = Clock::manual();
    let cache = seeded(&clock).policy(policy).shards(shards).max_memory(LIMIT).build().unwrap();
    let members = |group| (0..KEYS).filter(move |&key| group_of(key) == group);
    let write = |group, ttl| {
        for key in members(group) {
            let plain = InsertOptions::default();
            let options = if is_volatile(key) { plain.ttl(ttl) } else { plain };
            cache.insert_with_options(key, Claim(KIB), options).unwrap();
        }
        pass_time(&cache, &clock, SECOND);
    };
    let read_often = |group| {
        members(group).for_each(|key| (0..30).for_each(|_| assert!(cache.get(&key).is_some())));
        pass_time(&cache, &clock, SECOND);
    };
    write(Group::Unmodified, 2 * HOUR);
    write(Group::Idle, 2 * HOUR);
    read_often(Group::Idle);
    write(Group::Due, HOUR);
    read_often(Group::Due);
    read_often(Group::Unmodified);
    write(Group::Rare, 2 * HOUR);
    cache
}

/// Checks the victims of a big insert and of a lowered limit, at several shard counts.
fn evicts(policy: Policy, coldest: Option<Group>) {
    for (shards, by_insert) in [(1, true), (1, false), (8, true), (8, false)] {
        let cache = populate(policy, shards);
        let (used, excess) = (cache.stats().used_memory, 400 * KIB);
        if by_insert {
            cache.insert(KEYS, Claim(LIMIT - used + excess)).unwrap();
        } else {
            cache.set_max_memory(Some(used - excess));
            cache.settle();
        }

        let victims: Vec<_> = (0..KEYS).filter(|key| !cache.contains_key(key)).collect();
        let percent =
            |test: &dyn Fn(u64) -> bool| victims.iter().filter(|&&key| test(key)).count() * 100 / victims.len();
        let shares = GROUPS.map(|group| percent(&|key| group_of(key) == group));
        let case = format!("{shards} shards, by insert: {by_insert}, shares {shares:?}");
        match coldest {
            Some(group) => assert!(shares[group as usize] >= 85, "{case}"),
            None => assert!(shares.iter().all(|share| (15..=35).contains(share)), "{case}"),
        }
        let volatile = if VOLATILE.contains(&policy) { 100..=100 } else { 35..=65 };
        assert!(volatile.contains(&percent(&is_volatile)), "{case}");
    }
}

#[test]
fn lru_evicts_the_keys_left_longest_without_an_access() {
    evicts(Policy::AllKeysLru, Some(Group::Idle));
    evicts(Policy::VolatileLru, Some(Group::Idle));
}

#[test]
fn lfu_evicts_the_keys_read_least() {
    evicts(Policy::AllKeysLfu, Some(Group::Rare));
    evicts(Policy::VolatileLfu, Some(Group::Rare));
}

#[test]
fn lrm_evicts_the_keys_left_longest_without_a_write() {
    evicts(Policy::AllKeysLrm, Some(Group::Unmodified));
    evicts(Policy::VolatileLrm, Some(Group::Unmodified));
}

#[test]
fn random_favours_no_key() {
    evicts(Policy::AllKeysRandom, None);
    evicts(Policy::VolatileRandom, None);
}

#[test]
fn random_takes_old_and_new_keys_alike() {
    let cache = seeded(&Clock::manual()).policy(Policy::AllKeysRandom).max_entries(80_000).build().unwrap();
    fill(&cache, 0..80_000, 0);
    cache.config_set("maxentries", "72000").unwrap();
    cache.settle();
    let victims = [0, 1, 2, 3].map(|quarter| 20_000 - count_present(&cache, quarter * 20_000..(quarter + 1) * 20_000));
    assert!(victims.iter().all(|count| count.abs_diff(2_000) < 200), "{victims:?}");
}

#[test]
fn volatile_ttl_evicts_the_keys_due_soonest() {
    evicts(Policy::VolatileTtl, Some(Group::Due));
}

#[test]
fn a_volatile_policy_finds_its_one_candidate_among_many_keys() {
    for policy in VOLATILE {
        let cache = seeded(&Clock::manual()).policy(policy).max_entries(20_000).build().unwrap();
        fill(&cache, 0..20_000, 0);
        for key in 0..20 {
            assert!(cache.expire(&key, HOUR));
            cache.insert(20_000 + key, Claim(0)).unwrap();
            assert!(!cache.contains_key(&key), "{policy}");
        }
    }
}

/// Fills a cache, lets `touch` loose on its older half, and counts what an influx leaves of it.
fn older_half_left(policy: Policy, touch: impl Fn(&Cache<u64, Claim>, u64)) -> u64 {
    let clock = Clock::manual();
    let cache = seeded(&clock).policy(policy).max_entries(2_000).build().unwrap();
    fill(&cache, 0..1_000, 0);
    pass_time(&cache, &clock, SECOND);
    // The last key forces an eviction, which leaves keys of the older half in the pool.
    fill(&cache, 1_000..2_001, 0);
    pass_time(&cache, &clock, SECOND);
    (0..1_000).for_each(|key| touch(&cache, key));
    pass_time(&cache, &clock, SECOND);
    fill(&cache, 3_000..3_300, 0);
    count_present(&cache, 0..1_000)
}

#[test]
fn reads_and_writes_count_as_an_access_and_peeks_do_not() {
    let lru = Policy::AllKeysLru;
    assert!(older_half_left(lru, |cache, key| _ = cache.get(&key)) >= 990);
    assert!(older_half_left(lru, |cache, key| _ = cache.read(&key, |_| ())) >= 990);
    assert!(older_half_left(lru, |cache, key| _ = cache.get_with_ttl(&key)) >= 990);
    assert!(older_half_left(lru, |cache, key| _ = cache.expire(&key, HOUR)) >= 990);
    assert!(older_half_left(lru, |cache, key| cache.insert(key, Claim(1)).unwrap()) >= 990);
    let look = |cache: &Cache<u64, Claim>, key| {
        _ = (cache.peek(&key), cache.peek_with(&key, |_| ()), cache.contains_key(&key));
        _ = (cache.ttl(&key), cache.inspect(&key), cache.random_key());
    };
    assert!(older_half_left(lru, look) <= 720);
}

#[test]
fn lrm_counts_an_overwrite_or_a_new_ttl_but_not_a_skipped_write() {
    let lrm = Policy::AllKeysLrm;
    assert!(older_half_left(lrm, |cache, key| cache.insert(key, Claim(1)).unwrap()) >= 990);
    assert!(older_half_left(lrm, |cache, key| _ = cache.expire(&key, HOUR)) >= 990);
    let skipped_write = |cache: &Cache<u64, Claim>, key| {
        _ = cache.insert_with_options(key, Claim(1), InsertOptions::default().if_absent());
    };
    assert!(older_half_left(lrm, skipped_write) <= 720);
}

/// Adds half as many keys again with no time passing, and returns the percentage of victims that
/// exact LRU would also have picked.
fn agreement_with_exact_lru(samples: usize, pool: &str) -> u64 {
    let cache = seeded(&Clock::manual()).samples(samples).max_entries(20_000).build().unwrap();
    cache.config_set("eviction-pool-size", pool).unwrap();
    fill(&cache, 0..30_000, 0);
    100 - count_present(&cache, 0..10_000) / 100
}

#[test]
fn more_samples_and_the_pool_bring_lru_closer_to_exact() {
    let cases = [(1, "0"), (5, "0"), (5, "16"), (10, "16")];
    let agreement = cases.map(|(samples, pool)| agreement_with_exact_lru(samples, pool));
    assert!(agreement.is_sorted_by(|worse, better| worse < better), "{agreement:?}");
    assert!(agreement[2] >= 80, "{agreement:?}");
}

/// Heats the oldest keys under one policy, and checks that they survive an influx under another.
fn stay_hot(from: Policy, to: Policy, heat: impl Fn(&Cache<u64, Claim>, u64)) {
    let clock = Clock::manual();
    let cache = seeded(&clock).policy(from).max_entries(4_000).build().unwrap();
    for keys in [0..500, 500..4_000] {
        fill(&cache, keys, 0);
        pass_time(&cache, &clock, SECOND);
    }
    for _ in 0..10 {
        (0..5_000).for_each(|n| heat(&cache, n % 500));
        pass_time(&cache, &clock, SECOND);
    }
    cache.set_policy(to);
    fill(&cache, 4_000..6_000, 0);
    let kept = count_present(&cache, 0..500);
    assert!(kept >= 490, "from {from} to {to}: {kept}");
}

#[test]
fn often_read_keys_stay_hot_across_a_change_from_a_policy_that_records_reads() {
    for from in all_policies().filter(|policy| !matches!(policy, Policy::AllKeysLrm | Policy::VolatileLrm)) {
        for to in [Policy::AllKeysLru, Policy::AllKeysLfu] {
            stay_hot(from, to, |cache, key| assert!(cache.get(&key).is_some()));
        }
    }
}

#[test]
fn often_written_keys_stay_hot_across_any_change_of_policy() {
    for from in all_policies() {
        for to in [Policy::AllKeysLru, Policy::AllKeysLfu, Policy::AllKeysLrm] {
            stay_hot(from, to, |cache, key| cache.insert(key, Claim(0)).unwrap());
        }
    }
}

#[test]
fn a_seed_and_a_manual_clock_make_a_run_reproducible() {
    let survivors = |policy, seed| -> BTreeSet<u64> {
        let clock = Clock::manual();
        let cache = seeded(&clock).policy(policy).seed(seed).max_memory(MIB).build().unwrap();
        let mut rng = StdRng::seed_from_u64(0);
        for step in 0..20_000 {
            let key = rng.random_range(0..3_000);
            if cache.get(&key).is_none() {
                let bytes = if key % 500 == 0 { 100 * KIB } else { key };
                let ttl = SECOND * rng.random_range(1..100);
                cache.insert_with_ttl(key, Claim(bytes), ttl).unwrap();
            }
            if step % 1_000 == 0 {
                pass_time(&cache, &clock, 7 * SECOND);
                cache.remove(&cache.random_key().unwrap_or(0));
            }
        }
        cache.iter().map(|(key, _)| key).collect()
    };
    for policy in evicting_policies() {
        let first = survivors(policy, 1);
        let again = std::thread::spawn(move || survivors(policy, 1)).join().unwrap();
        assert!(first == again, "{policy} differs between runs");
        assert!(first != survivors(policy, 2), "{policy} ignores the seed");
    }
}

#[test]
fn inspect_reports_the_time_since_the_last_access() {
    let clock = Clock::manual();
    let cache = seeded(&clock).max_memory(LIMIT).build().unwrap();
    let idle = |key| cache.inspect(&key).unwrap().idle;
    fill(&cache, 0..2, 0);
    assert!(idle(0) < SECOND);

    let mut elapsed = Duration::ZERO;
    for (step, times) in [(SECOND, 100), (MINUTE, 100), (HOUR, 2_000)] {
        for _ in 0..times {
            cache.get(&1);
            pass_time(&cache, &clock, step);
            elapsed += step;
        }
        for (key, truth) in [(0, elapsed), (1, step)] {
            let error = idle(key).abs_diff(truth);
            assert!(error <= SECOND.max(truth / 10), "{:?} for {truth:?}", idle(key));
        }
    }
    cache.get(&0);
    assert!(idle(0) < SECOND);
}

#[test]
fn a_change_to_noeviction_in_the_middle_of_an_eviction_takes_no_key_without_a_ttl() {
    let budget = Budget::builder().policy(Policy::VolatileLru).max_memory(MIB).clock(Clock::manual()).build().unwrap();
    let (is_armed, settings) = (Arc::new(AtomicBool::new(false)), budget.clone());
    let hook = {
        let is_armed = is_armed.clone();
        move |change: Change<'_, u64, Claim>| {
            if matches!(change, Change::Remove { .. }) && is_armed.swap(false, SeqCst) {
                std::thread::scope(|scope| _ = scope.spawn(|| settings.set_policy(Policy::NoEviction)));
            }
        }
    };
    let cache = Cache::builder().budget(&budget).seed(1).shards(1).on_change(hook).build().unwrap();
    fill(&cache, 0..2_000, 100);
    (2_000..20_000).for_each(|key| cache.insert_with_ttl(key, Claim(100), HOUR).unwrap());
    is_armed.store(true, SeqCst);
    _ = cache.insert(20_000, Claim(30 * KIB));
    assert_eq!((cache.policy(), count_present(&cache, 0..2_000)), (Policy::NoEviction, 2_000));
}

#[test]
fn volatile_ttl_tells_near_deadlines_apart_after_evicting_distant_ones() {
    let (distant, near) = (365 * 24 * HOUR, 100_000..105_000);
    for by_lowering_the_limit in [false, true] {
        let builder = seeded(&Clock::manual()).shards(1).policy(Policy::VolatileTtl);
        let cache = builder.max_entries(10_000).build().unwrap();
        let put = |key, ttl| cache.insert_with_ttl(key, Claim(0), ttl).unwrap();
        (0..40_000).for_each(|key| put(key, distant));
        (0..40_000).filter(|key| cache.len() > 5_000 && cache.remove(key)).count();
        near.clone().for_each(|key| put(key, if key % 2 == 0 { MINUTE } else { HOUR }));
        if by_lowering_the_limit {
            cache.config_set("maxentries", "9000").unwrap();
            cache.settle();
        } else {
            (40_000..41_000).for_each(|key| put(key, distant));
        }
        let wrong = near.clone().filter(|key| key % 2 == 1 && !cache.contains_key(key)).count();
        assert!(wrong < 100, "{wrong} of 1,000 victims had an hour left, beside keys with a minute");
    }
}

//! What the adaptive policies keep, beside LRU on the same requests.

use plimsoll::{Cache, Clock, Policy};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A value is its own weight.
fn cache(policy: Policy) -> plimsoll::CacheBuilder<u64, u64> {
    Cache::builder_with_weigher(|_, weight: &u64| *weight).policy(policy).clock(Clock::manual()).seed(3).shards(4)
}

fn replay(cache: &Cache<u64, u64>, requests: impl IntoIterator<Item = (u64, u64)>) -> f64 {
    cache.reset_stats();
    for (key, weight) in requests {
        if cache.get(&key).is_none() {
            cache.insert(key, weight).unwrap();
        }
    }
    cache.stats().hit_ratio()
}

/// The hit ratios of the adaptive policy and of LRU.
fn both(entries: u64, keys: &[u64]) -> [f64; 2] {
    [Policy::AllKeysAdaptive, Policy::AllKeysLru]
        .map(|policy| replay(&cache(policy).max_entries(entries).build().unwrap(), keys.iter().map(|&key| (key, 0))))
}

#[test]
fn it_is_the_default() {
    assert_eq!(Cache::<u64, u64>::with_max_entries(1).policy(), Policy::AllKeysAdaptive);
}

#[test]
fn a_scan_does_not_flush_the_working_set() {
    let mut rng = SmallRng::seed_from_u64(1);
    let keys: Vec<_> =
        (0..200_000).map(|step| if step % 4 == 0 { rng.random_range(0..1_000) } else { 1_000 + step }).collect();
    // A quarter of the requests can hit.
    let [adaptive, lru] = both(2_000, &keys);
    assert!(adaptive > 0.22 && lru < 0.12, "{adaptive} against {lru}");
}

#[test]
fn a_loop_longer_than_the_cache_still_hits() {
    let keys: Vec<_> = (0..120_000).map(|step| step % 3_000).collect();
    for entries in [750, 1_200, 1_800, 2_550] {
        let best = entries as f64 / 3_000.0;
        let [adaptive, lru] = both(entries, &keys);
        assert!(adaptive > best * 0.65 && lru < 0.02, "{entries} entries: {adaptive} against {lru}");
    }
}

#[test]
fn old_favourites_give_way_when_the_working_set_moves() {
    let mut rng = SmallRng::seed_from_u64(2);
    let keys: Vec<_> = (0..200_000).map(|step| step / 20_000 * 2_000 + rng.random_range(0..2_000)).collect();
    let [adaptive, lru] = both(2_500, &keys);
    assert!(adaptive > lru - 0.02, "{adaptive} against {lru}");
}

#[test]
fn popularity_that_fades_with_age_costs_little_against_lru() {
    // A new key every ten requests, and a key's popularity is the inverse of its age.
    let mut rng = SmallRng::seed_from_u64(4);
    let keys: Vec<_> = (0..300_000).map(|step| 20_000 + step / 10 - 20_000f64.powf(rng.random()) as u64).collect();
    let [adaptive, lru] = both(3_000, &keys);
    assert!(adaptive > lru - 0.02, "{adaptive} against {lru}");
}

/// Equally popular keys, of which every other is sixteen times the size.
fn mixed_sizes() -> impl Iterator<Item = (u64, u64)> {
    let mut rng = SmallRng::seed_from_u64(3);
    (0..100_000).map(move |_| rng.random_range(0..8_000)).map(|key| (key, if key % 2 == 0 { 4_096 } else { 256 }))
}

fn share_of_big(cache: &Cache<u64, u64>) -> f64 {
    cache.iter().filter(|(key, _)| key % 2 == 0).count() as f64 / cache.len() as f64
}

#[test]
fn the_goal_decides_whether_small_entries_are_favoured() {
    let [requests, bytes] = ["requests", "bytes"].map(|goal| {
        let cache = cache(Policy::AllKeysAdaptive).max_memory(4 << 20).build().unwrap();
        cache.config_set("adaptive-goal", goal).unwrap();
        (replay(&cache, mixed_sizes()), share_of_big(&cache))
    });
    assert!(requests.0 > bytes.0 + 0.15, "{requests:?} against {bytes:?}");
    assert!(requests.1 < 0.25 && (0.45..0.55).contains(&bytes.1), "{requests:?} against {bytes:?}");
}

#[test]
fn size_plays_no_part_when_the_count_of_entries_binds() {
    let cache = cache(Policy::AllKeysAdaptive).max_entries(2_000).max_memory(1 << 30).build().unwrap();
    replay(&cache, mixed_sizes());
    assert!((0.45..0.55).contains(&share_of_big(&cache)), "{}", share_of_big(&cache));
}

const HOT_KEYS: u64 = 8_000;

/// One stage writes a key of `weight` at each step, and the next reads it `ahead` steps later, between four reads of
/// hot keys. A key that it misses is not stored again. Gives the shares of the written and the hot keys that were found.
fn pipeline(cache: &Cache<u64, u64>, ahead: u64, weight: u64) -> [f64; 2] {
    paced_pipeline(cache, ahead, weight, || ())
}

fn paced_pipeline(cache: &Cache<u64, u64>, ahead: u64, weight: u64, pause: impl Fn()) -> [f64; 2] {
    const STEPS: u64 = 20_000;
    let mut rng = SmallRng::seed_from_u64(5);
    replay(cache, (0..HOT_KEYS).map(|key| (key, 1_000)));
    let (mut found, mut hot_found) = (0.0, 0.0);
    for key in HOT_KEYS + ahead..HOT_KEYS + ahead + STEPS {
        pause();
        cache.insert(key, weight).unwrap();
        found += f64::from(cache.get(&(key - ahead)).is_some());
        hot_found += replay(cache, [(); 4].map(|()| (rng.random_range(0..HOT_KEYS), 1_000)));
    }
    [found / (STEPS - ahead) as f64, hot_found / STEPS as f64]
}

#[test]
fn new_entries_stay_for_as_long_as_their_readers_need() {
    for ahead in [100, 500, 1_500] {
        let [found, hot] = pipeline(&cache(Policy::AllKeysAdaptive).max_entries(10_000).build().unwrap(), ahead, 0);
        let [_, hot_under_lru] = pipeline(&cache(Policy::AllKeysLru).max_entries(10_000).build().unwrap(), ahead, 0);
        assert!(found > 0.95 && hot > hot_under_lru, "{ahead} ahead: {found}, and {hot} against {hot_under_lru}");
    }
}

#[test]
fn so_do_those_of_a_slow_cache() {
    let clock = Clock::manual();
    let cache = cache(Policy::AllKeysAdaptive).shards(16).clock(clock.clone()).max_entries(10_000).build().unwrap();
    let [found, _] = paced_pipeline(&cache, 500, 1_000, || clock.advance(std::time::Duration::from_millis(100)));
    assert!(found > 0.95, "{found}");
}

#[test]
fn so_do_big_ones() {
    for (ahead, limit) in [(100, 12 << 20), (500, 20 << 20)] {
        let [found, _] = pipeline(&cache(Policy::AllKeysAdaptive).max_memory(limit).build().unwrap(), ahead, 16_000);
        assert!(found > 0.9, "{ahead} ahead: {found}");
    }
}

/// Hot keys that fill half of a cache of 4,000 entries, among keys that are never read again.
fn scan_beside_hot_keys(steps: std::ops::Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let mut rng = SmallRng::seed_from_u64(steps.start);
    steps.map(move |step| (if step % 2 == 0 { rng.random_range(0..2_000) } else { 2_000 + step }, 1_000))
}

#[test]
fn an_entry_of_any_size_outlasts_the_next_few_writes_even_during_a_scan() {
    for shards in [1, 16] {
        let cache = cache(Policy::AllKeysAdaptive).shards(shards).max_memory(4 << 20).build().unwrap();
        for (round, weight) in (0..24).zip([10, 1_000, 50_000, 1 << 20].into_iter().cycle()) {
            let (start, key) = (round * 10_000, u64::MAX - round);
            replay(&cache, scan_beside_hot_keys(start..start + 9_000));
            if round % 8 >= 4 {
                cache.insert(key, 1).unwrap();
            }
            cache.insert(key, weight).unwrap();
            (0..10).for_each(|step| cache.insert(start + 20_001 + 2 * step + (1 << 32), 1_000).unwrap());
            assert!(cache.remove(&key), "{shards} shards, round {round}: {weight} bytes");
        }
    }
}

#[test]
fn a_lease_that_no_longer_pays_is_given_up() {
    let cache = cache(Policy::AllKeysAdaptive).max_entries(4_000).build().unwrap();
    for key in 1 << 32..(1 << 32) + 40_000 {
        cache.insert(key, 0).unwrap();
        cache.get(&(key - 2_000));
    }
    // Only a third of the keys in use would fit beside such a lease.
    let keys = |steps: std::ops::Range<u64>| {
        steps.map(|step| (if step % 2 == 0 { step / 2 % 3_200 } else { 4_000 + step }, 0))
    };
    replay(&cache, keys(0..300_000));
    let hit_ratio = replay(&cache, keys(300_000..340_000));
    assert!(hit_ratio > 0.4, "{hit_ratio}");
}

#[test]
fn a_rush_of_one_off_keys_does_not_flush_a_slow_cache() {
    let clock = Clock::manual();
    let cache = cache(Policy::AllKeysAdaptive).clock(clock.clone()).max_entries(4_000).build().unwrap();
    for request in scan_beside_hot_keys(0..40_000) {
        replay(&cache, [request]);
        (0..10).for_each(|_| clock.advance(std::time::Duration::from_millis(100)));
    }
    (1 << 32..(1 << 32) + 20_000).for_each(|key| cache.insert(key, 0).unwrap());
    // One new entry in 64 is kept as if it had been reused.
    let kept = (0..2_000).filter(|key| cache.contains_key(key)).count();
    assert!(kept > 1_950 - 20_000 / 64, "{kept}");
}

#[test]
fn every_new_entry_reports_the_same_frequency() {
    let cache = cache(Policy::AllKeysAdaptive).max_entries(2_000).build().unwrap();
    for key in 0..1_000 {
        cache.insert(key, 0).unwrap();
        assert_eq!(cache.inspect(&key).unwrap().frequency, 5, "key {key}");
    }
}

/// The hit ratio in 4 MiB, once the policy has had time to learn.
fn settled_hit_ratio(mut request: impl FnMut(u64, &mut SmallRng) -> (u64, u64)) -> f64 {
    let (cache, mut rng) =
        (cache(Policy::AllKeysAdaptive).max_memory(4 << 20).build().unwrap(), SmallRng::seed_from_u64(6));
    replay(&cache, (0..120_000).map(|step| request(step, &mut rng)));
    replay(&cache, (120_000..200_000).map(|step| request(step, &mut rng)))
}

#[test]
fn a_loop_just_longer_than_the_cache_earns_no_long_lease() {
    // About 3,900 of them fit.
    let hit_ratio = settled_hit_ratio(|step, _| (step % 4_500, 1_000));
    assert!(hit_ratio > 0.78, "{hit_ratio}");
}

#[test]
fn large_one_off_entries_do_not_get_the_lease_that_small_ones_have_earned() {
    let hit_ratio = settled_hit_ratio(|step, rng| match step % 20 {
        0 => (1 << 32 | step, 20_000),
        1 | 2 => (2 << 32 | step, 1_000),
        3 | 4 => (2 << 32 | step.saturating_sub(602), 1_000),
        _ => (rng.random_range(0..3_000), 1_000),
    });
    // All but the first three in twenty could hit.
    assert!(hit_ratio > 0.8, "{hit_ratio}");
}

#[test]
fn a_scan_of_small_entries_does_not_flush_large_ones() {
    let hit_ratio =
        settled_hit_ratio(
            |step, rng| if step % 4 == 0 { (rng.random_range(0..850), 4_000) } else { (1 << 32 | step, 300) },
        );
    assert!(hit_ratio > 0.24, "{hit_ratio}");
}

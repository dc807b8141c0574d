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

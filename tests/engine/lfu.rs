//! The logarithmic access counter and its decay.

use plimsoll::{Cache, Clock, Policy};

use crate::support::*;

fn lfu(clock: &Clock, log_factor: u32) -> Cache<u64, Claim> {
    let cache = seeded(clock).policy(Policy::AllKeysLfu).max_entries(1_000).build().unwrap();
    cache.config_set("lfu-log-factor", &log_factor.to_string()).unwrap();
    cache
}

fn hit(cache: &Cache<u64, Claim>, key: u64, times: u32) {
    (0..times).for_each(|_| assert!(cache.get(&key).is_some()));
}

fn frequency(cache: &Cache<u64, Claim>, key: u64) -> u8 {
    cache.inspect(&key).unwrap().frequency
}

/// The mean counter after `hits`, worked out from the chance of each step.
fn expected_counter(log_factor: u32, hits: u32) -> f64 {
    let mut chances = [0.0; 256];
    chances[5] = 1.0;
    for _ in 0..hits {
        for counter in (5..255).rev() {
            let rising = chances[counter] / ((counter - 5) as f64 * f64::from(log_factor) + 1.0);
            chances[counter] -= rising;
            chances[counter + 1] += rising;
        }
    }
    (0..).zip(chances).map(|(counter, chance)| f64::from(counter) * chance).sum()
}

#[test]
fn the_counter_starts_at_5_survives_an_overwrite_and_stops_at_255() {
    let cache = lfu(&Clock::manual(), 0);
    cache.insert(0, Claim(0)).unwrap();
    cache.peek(&0);
    assert_eq!(frequency(&cache, 0), 5);
    hit(&cache, 0, 100);
    assert_eq!(frequency(&cache, 0), 105);
    cache.insert(0, Claim(1)).unwrap();
    assert_eq!(frequency(&cache, 0), 106);
    hit(&cache, 0, 1_000);
    assert_eq!(frequency(&cache, 0), 255);

    cache.remove(&0);
    cache.insert(0, Claim(0)).unwrap();
    assert_eq!(frequency(&cache, 0), 5);
}

#[test]
fn the_counter_grows_as_its_formula_says() {
    for log_factor in [1, 10, 100] {
        for hits in [100, 1_000, 10_000] {
            let cache = lfu(&Clock::manual(), log_factor);
            fill(&cache, 0..100, 0);
            (0..100).for_each(|key| hit(&cache, key, hits));
            let mean = (0..100).map(|key| f64::from(frequency(&cache, key))).sum::<f64>() / 100.0;
            let expected = expected_counter(log_factor, hits);
            let error = (mean / expected - 1.0).abs();
            assert!(error < 0.05, "factor {log_factor}, {hits} hits: {mean} for {expected}");
        }
    }
}

#[test]
fn the_counter_loses_one_per_decay_period() {
    for (decay_time, minutes, left) in
        [(1, 1, 104), (1, 30, 75), (10, 9, 105), (10, 35, 102), (1, 500, 0), (0, 500, 105)]
    {
        let clock = Clock::manual();
        let cache = lfu(&clock, 0);
        cache.config_set("lfu-decay-time", &decay_time.to_string()).unwrap();
        cache.insert(0, Claim(0)).unwrap();
        hit(&cache, 0, 100);
        for _ in 0..minutes {
            pass_time(&cache, &clock, MINUTE);
            // Looking must not store the decay, or restart its period.
            frequency(&cache, 0);
        }
        assert_eq!(frequency(&cache, 0), left, "{minutes} minutes at {decay_time}");
        hit(&cache, 0, 1);
        assert_eq!(frequency(&cache, 0), left + 1);
    }
}

#[test]
fn decay_lets_new_favourites_displace_old_ones() {
    for (decay_time, old_keys_left) in [("1", 0..=260), ("0", 490..=500)] {
        let clock = Clock::manual();
        let cache = lfu(&clock, 0);
        cache.config_set("lfu-decay-time", decay_time).unwrap();
        fill(&cache, 0..500, 0);
        (0..500).for_each(|key| hit(&cache, key, 50));
        pass_time(&cache, &clock, HOUR);
        for key in 500..1_300 {
            cache.insert(key, Claim(0)).unwrap();
            hit(&cache, key, 5);
        }
        let left = count_present(&cache, 0..500);
        assert!(old_keys_left.contains(&left), "decay time {decay_time}: {left}");
    }
}

#[test]
fn a_new_entry_is_seldom_sampled_before_it_is_read() {
    let builder = Cache::builder().policy(Policy::AllKeysLfu).clock(Clock::manual()).seed(1).shards(1);
    let cache: Cache<u64, u64> = builder.max_entries(10_000).build().unwrap();
    for key in 0..50_000_u64 {
        cache.insert(key, 0).unwrap();
        cache.get(&key.saturating_sub(10));
    }
    // The cursor passes about one entry in a hundred during ten inserts.
    assert!(cache.stats().hit_ratio() > 0.98, "{}", cache.stats().hit_ratio());
}

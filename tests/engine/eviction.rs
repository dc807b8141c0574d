//! The limit belongs to the whole cache, however it is sharded.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use plimsoll::{Cache, Clock};
use rand::prelude::*;

use crate::support::*;

#[test]
fn a_quarter_of_the_limit_is_stored_with_64_shards() {
    let cache = seeded(&Clock::manual()).shards(64).max_memory(LIMIT).build().unwrap();
    cache.insert(0, vec![7u8; LIMIT as usize / 4]).unwrap();
    assert_eq!(cache.read(&0, Vec::len), Some(LIMIT as usize / 4));
}

#[test]
fn half_the_limit_fits_into_a_full_cache_at_any_shard_count() {
    for policy in ALLKEYS {
        for shards in [1, 16, 256] {
            for (limit, small) in [(MIB, 0), (MIB, KIB), (LIMIT, 16 * KIB)] {
                let builder = seeded(&Clock::manual()).policy(policy).shards(shards);
                let cache = builder.max_memory(limit).build().unwrap();
                fill(&cache, 1..limit / (small + 40), small);
                assert!(cache.stats().evicted > 0);
                let result = cache.insert(0, Claim(limit / 2));
                assert!(result.is_ok(), "{policy}, {shards} shards, {limit}: {result:?}");
                assert!(cache.contains_key(&0));
                assert!(cache.stats().used_memory <= limit);
            }
        }
    }
}

#[test]
fn small_writers_do_not_steal_the_room_made_for_a_big_value() {
    let cache = seeded(&Clock::system()).max_memory(4 * MIB).build().unwrap();
    fill(&cache, 1..5_000, KIB);
    let done = AtomicBool::new(false);
    let results: Vec<_> = thread::scope(|scope| {
        for writer in 1..4 {
            let keys = (writer << 40..).take_while(|_| !done.load(SeqCst));
            scope.spawn(|| keys.for_each(|key| cache.insert(key, Claim(KIB)).unwrap()));
        }
        let insert_big = |round: u64| {
            let result = cache.insert(0, Claim(2 * MIB));
            cache.remove(&0);
            fill(&cache, round * 3_000..(round + 1) * 3_000, KIB);
            result
        };
        let results = (1..20).map(insert_big).collect();
        done.store(true, SeqCst);
        results
    });
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

#[test]
fn very_uneven_sizes_cause_no_eviction_below_the_limit() {
    for shards in [1, 64, 256] {
        let cache = seeded(&Clock::manual()).shards(shards).max_memory(LIMIT).build().unwrap();
        let mut rng = StdRng::seed_from_u64(shards as u64);
        let mut keys = 0;
        while cache.stats().used_memory < LIMIT * 97 / 100 {
            let room = LIMIT * 975 / 1000 - cache.stats().used_memory;
            let bytes = if rng.random_ratio(1, 500) { 8 * MIB } else { 1 << rng.random_range(0..14) };
            cache.insert(keys, Claim(bytes.min(room))).unwrap();
            keys += 1;
        }
        cache.settle();
        assert_eq!(count_present(&cache, 0..keys), keys);
    }
}

#[test]
fn an_overwrite_pays_only_for_the_difference() {
    let cache = seeded(&Clock::manual()).max_memory(LIMIT).build().unwrap();
    cache.insert(u64::MAX, Claim(LIMIT / 2)).unwrap();
    fill_to(&cache, LIMIT * 9 / 10, 4 * KIB);
    cache.insert(u64::MAX, Claim(LIMIT / 2 + MIB)).unwrap();
    assert_eq!(cache.stats().evicted, 0);
}

#[test]
fn a_table_that_grows_near_the_limit_sets_off_no_wave_of_evictions() {
    for shards in [1, 8] {
        let cache = seeded(&Clock::manual()).shards(shards).max_memory(LIMIT).build().unwrap();
        let keys = fill_to(&cache, LIMIT * 99 / 100, 2 * KIB);
        // Tiny entries displace large ones, so the tables grow many times over.
        let mut before = cache.stats();
        for key in keys..keys * 10 {
            cache.insert(key, Claim(0)).unwrap();
            let after = cache.stats();
            assert!(after.evicted - before.evicted <= before.entries / 100);
            before = after;
        }
        assert!(before.entries > keys * 8 && before.evicted > 0, "{before:?}");
    }
}

#[test]
fn an_insert_never_evicts_itself() {
    for policy in evicting_policies() {
        let cache = seeded(&Clock::manual()).policy(policy).max_memory(MIB).build().unwrap();
        // Each newcomer is the least used key and has the nearest deadline.
        for key in 0..1_000 {
            for bytes in [10 * KIB, (10 + key % 40) * KIB] {
                cache.insert_with_ttl(key, Claim(bytes), HOUR - SECOND * key as u32).unwrap();
                assert_eq!(cache.peek(&key), Some(Claim(bytes)), "{policy}");
            }
            (0..20).for_each(|_| _ = cache.get(&key));
        }
    }
}

/// Keys that share a shard, found by the order in which a scan lists them.
fn neighbours(cache: &Cache<u64, Claim>, candidates: u64, wanted: usize) -> Vec<u64> {
    fill(cache, 0..candidates, 0);
    let mut keys = cache.scan(0, wanted).1;
    keys.truncate(wanted);
    cache.clear();
    keys
}

#[test]
fn cold_data_in_other_shards_makes_way_for_hot_data_in_one() {
    let clock = Clock::manual();
    let cache = seeded(&clock).shards(8).max_memory(8 * MIB).build().unwrap();
    let hot = neighbours(&cache, 10_000, 1_000);
    assert_eq!(hot.len(), 1_000);
    fill(&cache, 10_000..13_000, 4 * KIB);

    for _ in 0..3 {
        pass_time(&cache, &clock, SECOND);
        for &key in &hot {
            if cache.get(&key).is_none() {
                cache.insert(key, Claim(4 * KIB)).unwrap();
            }
        }
    }
    // The hot keys need half of the cache: four times their shard's even share.
    let kept = hot.iter().filter(|key| cache.contains_key(*key)).count();
    assert!(kept >= 950, "{kept}");
}

#[test]
fn expired_entries_go_before_live_ones() {
    for policy in all_policies() {
        let clock = Clock::manual();
        let cache = seeded(&clock).policy(policy).max_entries(2_000).build().unwrap();
        for key in 0..2_000 {
            let ttl = if key < 1_000 { HOUR } else { SECOND };
            cache.insert_with_ttl(key, Claim(0), ttl).unwrap();
        }
        clock.advance(SECOND);
        fill(&cache, 2_000..2_200, 0);
        let kept = count_present(&cache, 0..1_000);
        assert!(kept >= 990, "{policy} kept {kept}");
    }
}

/// Each insert of the big value makes the most ticks that one can, so the 24 bits wrap three times.
#[test]
fn unused_entries_stay_old_when_the_lru_clock_wraps() {
    let clock = Clock::manual();
    let cache = seeded(&clock).build().unwrap();
    fill(&cache, 0..2_000, 10);
    for round in 1..=200_000 {
        clock.advance(MILLISECOND);
        cache.insert(u64::MAX, Claim(1 << 30)).unwrap();
        cache.remove(&u64::MAX);
        if round >= 30_000 && round % 2_000 == 0 {
            let youngest = (0..2_000).map(|key| cache.inspect(&key).unwrap().idle).min().unwrap();
            assert!(youngest >= 25 * SECOND, "after {round} ms, an entry has been idle for {youngest:?}");
        }
    }
}

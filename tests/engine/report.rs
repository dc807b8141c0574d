//! Statistics and INFO text.

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Debug;
use std::thread;

use plimsoll::{Cache, Clock, ConfigError, Rejected};

use crate::support::*;

/// A cache in which every counter has a different value.
fn with_history() -> Cache<u64, Claim> {
    let clock = Clock::manual();
    let cache = seeded(&clock).max_memory(100 * MIB).max_entries(10).build().unwrap();
    (0..4).for_each(|key| cache.insert_with_ttl(key, Claim(KIB), SECOND).unwrap());
    pass_time(&cache, &clock, SECOND);
    fill(&cache, 0..15, KIB);
    cache.insert(99, Claim(200 * MIB)).unwrap_err();
    cache.expire(&14, HOUR);
    cache.insert_with_ttl(cache.iter().find(|(key, _)| *key != 14).unwrap().0, Claim(KIB), HOUR).unwrap();
    (0..9).for_each(|_| _ = cache.get(&14));
    (0..3).for_each(|_| _ = cache.get(&99));
    cache.settle();
    cache
}

#[test]
fn stats_count_what_happened() {
    let cache = with_history();
    let stats = cache.stats();
    assert_eq!((stats.hits, stats.misses, stats.hit_ratio()), (9, 3, 0.75));
    assert_eq!((stats.entries, stats.entries_with_ttl), (10, 2));
    assert_eq!((stats.evicted, stats.expired, stats.rejected), (5, 4, 1));
    assert_eq!(stats.evicted_bytes, 5 * cache.inspect(&14).unwrap().bytes);
    assert_eq!(stats.used_memory, cache.budget().used_memory());
    assert_eq!((stats.loads, stats.load_failures, stats.panics), (0, 0, 0));
}

#[test]
fn since_subtracts_counters_and_keeps_levels() {
    let cache = with_history();
    let earlier = cache.stats();
    cache.get(&14);
    cache.insert(50, Claim(KIB)).unwrap();
    let now = cache.stats();
    let change = now.since(&earlier);
    assert_eq!((change.hits, change.misses, change.evicted, change.expired), (1, 0, 1, 0));
    assert_eq!((change.entries, change.used_memory), (10, now.used_memory));
}

#[test]
fn reset_zeroes_counters_and_keeps_levels() {
    let cache = with_history();
    let before = cache.stats();
    cache.reset_stats();
    let after = cache.stats();
    let counters =
        [after.hits, after.misses, after.evicted, after.evicted_bytes, after.expired, after.rejected, after.lazyfreed];
    assert_eq!(counters, [0; 7]);
    assert_eq!((after.entries, after.used_memory), (10, before.used_memory));
    assert_eq!(after.hit_ratio(), 0.0);
    assert_eq!(after.since(&before).hits, 0);

    cache.get(&14);
    assert_eq!(cache.stats().hits, 1);
}

#[test]
fn no_hit_is_lost_among_many_threads_that_come_and_go() {
    let cache = seeded(&Clock::manual()).build().unwrap();
    fill(&cache, 0..1, 0);
    for _ in 0..3 {
        thread::scope(|scope| {
            for _ in 0..100 {
                scope.spawn(|| (0..4_000).for_each(|n| _ = cache.get(&(n % 2))));
            }
        });
    }
    let stats = cache.stats();
    assert_eq!((stats.hits, stats.misses), (600_000, 600_000));
}

#[test]
fn info_gives_rediss_fields_in_rediss_sections() {
    let cache = with_history();
    let text = cache.info().to_string();
    let (mut section, mut fields) = ("", HashMap::new());
    for line in text.lines().filter(|line| !line.is_empty()) {
        if let Some(heading) = line.strip_prefix("# ") {
            section = heading;
        } else {
            let (name, value) = line.split_once(':').expect(line);
            assert!(fields.insert(name, (section, value)).is_none(), "{name} twice");
        }
    }

    let used = cache.stats().used_memory;
    for (section, name, value) in [
        ("Memory", "used_memory", used.to_string().as_str()),
        ("Memory", "used_memory_human", &format!("{:.2}K", used as f64 / 1024.0)),
        ("Memory", "maxmemory", "104857600"),
        ("Memory", "maxmemory_human", "100.00M"),
        ("Memory", "maxmemory_policy", "allkeys-lru"),
        ("Memory", "lazyfree_pending_objects", "0"),
        ("Stats", "keyspace_hits", "9"),
        ("Stats", "keyspace_misses", "3"),
        ("Stats", "evicted_keys", "5"),
        ("Stats", "expired_keys", "4"),
    ] {
        assert_eq!(fields.get(name), Some(&(section, value)), "{name} in\n{text}");
    }
    assert!(text.contains("keys=10,expires=2"), "{text}");
}

#[test]
fn handles_and_errors_have_the_traits_that_callers_rely_on() {
    fn handle<T: Clone + Send + Sync + Debug>() {}
    fn error<T: Error + Send + Sync + 'static>() {}
    fn copy<T: Copy>() {}
    handle::<Cache<u64, Tracked>>();
    handle::<Clock>();
    error::<ConfigError>();
    error::<Rejected>();
    copy::<Rejected>();

    let cache: Cache<u64, String> = Cache::builder().build().unwrap();
    cache.insert(0, "secret".into()).unwrap();
    assert!(!format!("{cache:?}").contains("secret"));
}

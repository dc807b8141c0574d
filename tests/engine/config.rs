//! Settings by Redis's names and units, and what a bad one is told.

use plimsoll::{Cache, Clock, Policy};

use crate::support::*;

const DEFAULTS: [(&str, &str); 15] = [
    ("maxmemory", "0"),
    ("maxmemory-process", "0"),
    ("maxentries", "0"),
    ("maxmemory-policy", "allkeys-adaptive"),
    ("maxmemory-samples", "5"),
    ("eviction-pool-size", "16"),
    ("lfu-log-factor", "10"),
    ("lfu-decay-time", "1"),
    ("hz", "10"),
    ("active-expire-effort", "1"),
    ("lazyfree-lazy-eviction", "yes"),
    ("lazyfree-lazy-expire", "yes"),
    ("lazyfree-lazy-server-del", "yes"),
    ("lazyfree-lazy-user-del", "yes"),
    ("lazyfree-lazy-user-flush", "yes"),
];

fn unconfigured() -> Cache<u64, Claim> {
    Cache::builder().clock(Clock::manual()).build().unwrap()
}

#[track_caller]
fn assert_defaults_except(cache: &Cache<u64, Claim>, changed: &[(&str, &str)]) {
    for default in DEFAULTS {
        let (name, value) = *changed.iter().find(|(name, _)| *name == default.0).unwrap_or(&default);
        assert_eq!(cache.config_get(name).as_deref(), Some(value), "{name}");
    }
}

#[test]
fn each_setting_changes_itself_alone() {
    assert_defaults_except(&unconfigured(), &[]);
    let switches = DEFAULTS[10..].iter().map(|&(name, _)| (name, "no"));
    let others = [
        ("maxmemory", "12345678"),
        ("maxentries", "77"),
        ("maxmemory-policy", "volatile-ttl"),
        ("maxmemory-samples", "1"),
        ("maxmemory-samples", "64"),
        ("eviction-pool-size", "0"),
        ("lfu-log-factor", "2147483647"),
        ("lfu-decay-time", "2147483647"),
        ("hz", "500"),
        ("active-expire-effort", "10"),
    ];
    for (name, value) in switches.chain(others) {
        let cache = unconfigured();
        cache.config_set(name, value).unwrap();
        assert_defaults_except(&cache, &[(name, value)]);
    }
}

#[test]
fn the_builder_and_the_typed_setters_share_those_settings() {
    let cache = Cache::builder().max_entries(9).max_memory(MIB).samples(7).build().unwrap();
    let mut changed = vec![("maxentries", "9"), ("maxmemory-samples", "7"), ("maxmemory", "1048576")];
    assert_defaults_except(&cache, &changed);

    cache.set_max_memory(None);
    cache.set_policy(Policy::VolatileLrm);
    changed[2] = ("maxmemory-policy", "volatile-lrm");
    assert_defaults_except(&cache, &changed);
}

#[test]
fn sizes_take_rediss_units() {
    let cache = unconfigured();
    for (text, bytes) in [
        ("7b", 7u64),
        ("1k", 1_000),
        ("1kb", 1_024),
        ("3M", 3_000_000),
        ("100mb", 100 << 20),
        ("2g", 2_000_000_000),
        ("4GB", 4 << 30),
        ("5Gb", 5 << 30),
    ] {
        cache.config_set("maxmemory", text).unwrap();
        assert_eq!(cache.config_get("maxmemory"), Some(bytes.to_string()));
    }
}

#[test]
fn the_text_zero_means_no_limit() {
    for (name, value) in [("maxmemory", "1mb"), ("maxentries", "100")] {
        let cache = unconfigured();
        cache.config_set(name, value).unwrap();
        fill(&cache, 0..2_000, KIB);
        assert!(cache.len() < 1_024);
        cache.config_set(name, "0").unwrap();
        fill(&cache, 0..2_000, KIB);
        assert_eq!(cache.len(), 2_000);
    }
}

#[test]
fn names_and_words_ignore_case() {
    let cache = unconfigured();
    cache.config_set("MaxMemory-Policy", "AllKeys-LFU").unwrap();
    cache.config_set("LAZYFREE-LAZY-EXPIRE", "No").unwrap();
    assert_eq!(cache.policy(), Policy::AllKeysLfu);
    assert_eq!(cache.config_get("Lazyfree-Lazy-Expire").as_deref(), Some("no"));
}

#[test]
fn a_bad_value_is_told_the_name_and_what_is_accepted_and_changes_nothing() {
    let sizes = ["-1", "1.5gb", "1tb", "10%", "mb", "1 mb", "1é", "99999999999gb"];
    let cases: [(&str, &[&str], &str); 11] = [
        ("maxmemory", &sizes, "gb"),
        ("maxmemory-process", &sizes, "gb"),
        ("maxentries", &["-1", "many"], "0"),
        ("maxmemory-policy", &["lru", "allkeys-ttl"], "volatile-lrm"),
        ("maxmemory-samples", &["0", "65", "5.0"], "64"),
        ("eviction-pool-size", &["-1", "99999999999"], "0"),
        ("lfu-log-factor", &["-1", "2147483648"], "2147483647"),
        ("lfu-decay-time", &["-1", "2147483648"], "2147483647"),
        ("hz", &["often"], "500"),
        ("active-expire-effort", &["0", "11"], "10"),
        ("lazyfree-lazy-user-del", &["true", "1"], "yes"),
    ];
    let cache = unconfigured();
    for (name, values, accepted) in cases {
        for value in values.iter().chain(&[""]) {
            let message = cache.config_set(name, value).expect_err(value).to_string();
            assert!(message.contains(name) && message.contains(accepted), "{message}");
            assert_defaults_except(&cache, &[]);
        }
    }
}

#[test]
fn an_unknown_name_is_named() {
    let cache = unconfigured();
    let message = cache.config_set("max-memory", "1mb").unwrap_err().to_string();
    assert!(message.contains("max-memory"), "{message}");
    assert_eq!(cache.config_get("max-memory"), None);
}

#[test]
fn policies_use_rediss_spelling() {
    let names = "allkeys-lru allkeys-lfu allkeys-lrm allkeys-random allkeys-adaptive volatile-lru volatile-lfu \
                 volatile-lrm volatile-random volatile-ttl volatile-adaptive noeviction";
    for (policy, name) in all_policies().zip(names.split(' ')) {
        assert_eq!(policy.to_string(), name);
        assert_eq!(name.parse::<Policy>().unwrap(), policy);
    }
}

#[test]
fn the_builder_refuses_values_out_of_range() {
    let builder = Cache::<u64, u64>::builder;
    let message = builder().shards(0).build().unwrap_err().to_string();
    assert!(message.contains("shards") && message.contains("256"), "{message}");
    for samples in [0, 65, usize::MAX] {
        let message = builder().samples(samples).build().unwrap_err().to_string();
        assert!(message.contains("samples") && message.contains("64"), "{message}");
    }
}

#[test]
fn a_shard_count_is_rounded_up_to_a_power_of_two_and_capped() {
    let overhead = |shards| Cache::<u64, u64>::builder().shards(shards).build().unwrap().stats().used_memory;
    assert!(overhead(2) < overhead(3));
    assert_eq!(overhead(3), overhead(4));
    assert_eq!(overhead(usize::MAX), overhead(256));
}

#[test]
fn a_most_of_shards_gives_way_to_small_limits() {
    let overhead = |builder: plimsoll::CacheBuilder<u64, u64>| builder.build().unwrap().stats().used_memory;
    for (entries, bytes, shards) in
        [(1 << 20, 1 << 30, 64), (1_500, 1 << 30, 4), (1 << 20, 300 << 10, 2), (10, 1 << 30, 1)]
    {
        let limited = || Cache::builder().max_entries(entries).max_memory(bytes);
        assert_eq!(overhead(limited().shards_up_to(64)), overhead(limited().shards_up_to(1).shards(shards)));
        assert!(overhead(limited().shards_up_to(64)) < overhead(limited().shards(2 * shards)));
    }
}

#[test]
fn a_process_limit_is_refused_where_jemalloc_is_not_the_allocator() {
    let built = Cache::<u64, u64>::builder().max_process_memory(1 << 30).build();
    let set = unconfigured().config_set("maxmemory-process", "1gb");
    for error in [built.unwrap_err(), set.unwrap_err()] {
        assert!(error.to_string().contains("jemalloc"), "{error}");
    }
}

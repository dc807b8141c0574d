//! The figures, against independent models.

use crate::support::*;

/// The hits of a cache that, when it holds one too many, drops the key at the index `victim` gives.
/// That sees the keys by last use, and the requests to come.
fn model(keys: &[u64], capacity: usize, victim: impl Fn(&[u64], &[u64]) -> usize) -> u64 {
    let (mut held, mut hits) = (Vec::new(), 0);
    for (index, &key) in keys.iter().enumerate() {
        hits += u64::from(held.contains(&key));
        held.retain(|&other| other != key);
        held.push(key);
        if held.len() > capacity {
            held.remove(victim(&held, &keys[index + 1..]));
        }
    }
    hits
}

#[test]
fn exact_lru_and_the_optimum_agree_with_naive_models() {
    let keys = skewed(2000, 150);
    let furthest = |held: &[u64], future: &[u64]| {
        (0..held.len()).max_by_key(|&at| future.iter().position(|&key| key == held[at]).unwrap_or(usize::MAX)).unwrap()
    };
    for capacity in [1, 7, 40] {
        let results = Results::of(&format!("--entries {capacity}"), lines(&keys, |key| key.to_string()));
        let [hits, misses, evictions] = results.counts("exact-lru", ["hits", "misses", "evictions"]);
        assert_eq!(hits, model(&keys, capacity, |_, _| 0));
        assert_eq!(evictions, misses - capacity as u64);
        assert_eq!(results.counts("optimum", ["hits"]), [model(&keys, capacity, furthest)]);
    }
}

#[test]
fn the_optimum_keeps_nothing_that_is_written_or_deleted_before_its_next_read() {
    let trace = "op,key\nset,a\nset,b\nset,a\nget,a\nget,b\nset,c\ndel,c\nget,c\n";
    assert_eq!(Results::of("--entries 1", trace).counts("optimum", ["hits", "misses"]), [1, 2]);
}

/// With values this small, overhead is most of an entry.
#[test]
fn exact_lru_pays_the_same_overhead_as_the_engine() {
    let trace = lines(&skewed(30_000, 10_000), |key| format!("{key},1"));
    let results = Results::of("--memory 64kb --policy allkeys-lru --samples 10", trace);
    let held = |policy| results.get(policy, "misses") - results.get(policy, "evictions");
    assert!((held("exact-lru") / held("allkeys-lru") - 1.0).abs() < 0.05);
    assert!((results.get("exact-lru", "hit_ratio") - results.get("allkeys-lru", "hit_ratio")).abs() < 0.01);
}

#[test]
fn a_value_larger_than_the_cache_is_refused_and_evicts_nothing() {
    let results = Results::of("--memory 1mb", "a,1000\nhuge,8998000\na,1000\n");
    for policy in ["exact-lru", "allkeys-lru"] {
        assert_eq!(results.counts(policy, ["hits", "evictions", "refusals"]), [1, 0, 1]);
        assert_eq!(results.get(policy, "byte_hit_ratio"), 0.000111);
    }
}

#[test]
fn a_miss_that_the_trace_fills_is_not_filled_twice() {
    let results =
        Results::of("--memory 1mb --policy noeviction --value-size 2mb", "op,key,size\nget,a,\nset,a,10\nget,a,\n");
    assert_eq!(results.counts("noeviction", ["hits", "refusals"]), [1, 0]);
    assert_eq!(results.get("noeviction", "byte_hit_ratio"), 0.5);
}

#[test]
fn results_depend_on_the_seed_and_settings_and_not_on_threads() {
    // A third of the values are big enough for the lazy-free worker.
    let trace = "key,size,ttl\n".to_owned()
        + &lines(&skewed(12_000, 3000), |key| format!("{key},{},{}", [50, 3000, 90_000][key as usize % 3], key % 4));
    let run = |threads, extra| {
        let mut command = command(&format!("replay --memory 8mb --rate 1000 --format csv {extra}"));
        stdout(feed(command.env("RAYON_NUM_THREADS", threads), &trace))
    };
    let expected = run("1", "");
    assert_eq!(run("5", ""), expected);
    assert_ne!(run("2", "--seed 2"), expected);
    assert_ne!(run("2", "--set lfu-log-factor=0"), expected);
}

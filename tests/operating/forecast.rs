//! The forecast, beside real runs of the same requests.

use crate::{MIB, alone, builder};
use plimsoll::{Budget, Cache, CacheBuilder, Clock, Finding, Forecast, NoForecast, Op, Policy, PrometheusText};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::time::Duration;

/// A value is its own weight.
type Weighed = Cache<u64, u64>;
type Builder = CacheBuilder<u64, u64>;

fn weighed(clock: &Clock) -> Builder {
    Cache::builder_with_weigher(|_, weight: &u64| *weight).clock(clock.clone()).seed(1).shards(4)
}

fn forecasting(entries: u64) -> Weighed {
    weighed(&Clock::manual()).max_entries(entries).forecast(true).build().unwrap()
}

/// Keys below `keys`, each about as popular as the inverse of its number.
fn skewed(keys: u64, requests: usize) -> impl Iterator<Item = u64> {
    let mut rng = SmallRng::seed_from_u64(keys);
    (0..requests).map(move |_| (keys as f64).powf(rng.random()) as u64)
}

fn uniform(keys: u64, requests: usize) -> impl Iterator<Item = u64> {
    let mut rng = SmallRng::seed_from_u64(keys);
    (0..requests).map(move |_| rng.random_range(0..keys))
}

fn load(cache: &Weighed, keys: impl IntoIterator<Item = u64>) {
    keys.into_iter().for_each(|key| _ = cache.get_or_insert_with(&key, || 100));
}

/// Checks the forecast for half and twice a limit against real runs, and returns it.
#[track_caller]
fn assert_foretells(limited: impl Fn(Builder, f64) -> Builder, work: impl Fn(&Weighed, &Clock)) -> Forecast {
    let run = |multiple, is_on| {
        let clock = Clock::manual();
        let cache = limited(weighed(&clock), multiple).forecast(is_on).build().unwrap();
        work(&cache, &clock);
        cache
    };
    let forecast = run(1.0, true).forecast().unwrap();
    let [half, double] = [0.5, 2.0].map(|multiple| run(multiple, false).stats().hit_ratio());
    assert!(
        (forecast.half - half).abs() < 0.03 && (forecast.double - double).abs() < 0.03,
        "{forecast:?} against {half}, {double}"
    );
    forecast
}

fn entries(limit: f64) -> impl Fn(Builder, f64) -> Builder {
    move |builder, multiple| builder.max_entries((limit * multiple) as u64)
}

#[test]
fn it_foretells_each_size_and_policy() {
    let _alone = alone();
    let run = |entries, policy| {
        let cache = weighed(&Clock::manual()).max_entries(entries).policy(policy).forecast(true).build().unwrap();
        load(&cache, skewed(100_000, 150_000));
        cache
    };
    let (adaptive, cache) = (Policy::AllKeysAdaptive, run(4_000, Policy::AllKeysAdaptive));
    let it = cache.forecast().unwrap();
    assert!((it.hit_ratio - cache.stats().hit_ratio()).abs() < 1e-9 && it.adaptive == it.hit_ratio, "{it:?}");
    for (forecast, entries, policy) in [
        (it.quarter, 1_000, adaptive),
        (it.half, 2_000, adaptive),
        (it.double, 8_000, adaptive),
        (it.quadruple, 16_000, adaptive),
        (it.lru, 4_000, Policy::AllKeysLru),
        (it.lfu, 4_000, Policy::AllKeysLfu),
    ] {
        let real = run(entries, policy).stats().hit_ratio();
        assert!((forecast - real).abs() < 0.025, "{entries} under {policy}: {forecast} against {real}");
    }
}

#[test]
fn it_follows_sizes() {
    let _alone = alone();
    let bytes = |builder: Builder, multiple| builder.max_memory(((16 * MIB) as f64 * multiple) as u64);
    let forecast = assert_foretells(bytes, |cache, _| {
        uniform(10_000, 100_000).for_each(|key| _ = cache.get_or_insert_with(&key, || 500 << (key % 6)));
    });
    assert!(forecast.double > forecast.half + 0.15, "{forecast:?}");
}

#[test]
fn entries_that_expire_gain_nothing_from_more_room() {
    let _alone = alone();
    for lifetime in [Builder::time_to_live, Builder::time_to_idle] {
        let limited = |builder, multiple| entries(3_000.0)(lifetime(builder, Duration::from_secs(4)), multiple);
        let forecast = assert_foretells(limited, |cache, clock| {
            for (step, key) in uniform(6_000, 100_000).enumerate() {
                load(cache, [key]);
                if step % 100 == 0 {
                    clock.advance(Duration::from_millis(100));
                }
            }
        });
        assert!(forecast.double < 0.55 && forecast.half < forecast.hit_ratio - 0.1, "{forecast:?}");
    }
}

#[test]
fn a_ttl_that_follows_a_fill_renews_nothing_in_a_cache_that_would_have_hit() {
    let _alone = alone();
    assert_foretells(entries(1_500.0), |cache, clock| {
        for (step, key) in uniform(4_000, 100_000).enumerate() {
            if cache.get(&key).is_none() {
                cache.insert(key, 1).unwrap();
                cache.expire(&key, Duration::from_secs(6));
            }
            if step % 100 == 0 {
                clock.advance(Duration::from_millis(100));
            }
        }
    });
}

#[test]
fn a_removal_counts_even_where_the_real_cache_lacks_the_key() {
    let _alone = alone();
    let removals: [fn(&Weighed, u64); 4] = [
        |cache, key| _ = cache.remove(&key),
        |cache, key| cache.compute(key, |_| (Op::Remove, ())).unwrap(),
        |cache, key| _ = cache.expire(&key, Duration::ZERO),
        |cache, key| cache.insert_with_ttl(key, 1, Duration::ZERO).unwrap(),
    ];
    for remove in removals {
        assert_foretells(entries(2_000.0), |cache, _| {
            uniform(6_000, 80_000)
                .enumerate()
                .for_each(|(step, key)| if step % 2 == 0 { load(cache, [key]) } else { remove(cache, key) });
        });
    }
}

#[test]
fn so_do_clearing_and_retaining() {
    let _alone = alone();
    let empties: [fn(&Weighed); 2] = [Weighed::clear, |cache| cache.retain(|_, _| false)];
    for empty in empties {
        assert_foretells(entries(2_000.0), |cache, _| {
            for (step, key) in uniform(5_000, 80_000).enumerate() {
                load(cache, [key]);
                if step % 5_000 == 0 {
                    empty(cache);
                }
            }
        });
    }
}

#[test]
fn a_program_that_does_not_store_what_it_misses_is_not_taken_to() {
    let _alone = alone();
    let lru = |builder: Builder, multiple| entries(2_000.0)(builder.policy(Policy::AllKeysLru), multiple);
    assert_foretells(lru, |cache, _| {
        load(cache, [u64::MAX]);
        for key in 0..30_000_u64 {
            cache.insert(key, 1).unwrap();
            // Each is read ten times, either in time for this cache or too late for it.
            cache.get_many(&[key.wrapping_sub(if key % 2 == 0 { 1_000 } else { 2_600 }); 10]);
        }
    });
}

#[test]
fn nor_is_one_that_has_never_missed() {
    let _alone = alone();
    assert_foretells(entries(2_000.0), |cache, _| {
        for key in 0..12_000 {
            cache.insert(key, 1).unwrap();
            if let Some(old) = key.checked_sub(1_600) {
                cache.get_many(&[old; 10]);
                cache.remove(&old);
            }
        }
    });
}

#[test]
fn nor_do_lookups_of_keys_that_never_exist_hide_that_it_does() {
    let _alone = alone();
    let lru = |builder: Builder, multiple| entries(2_000.0)(builder.policy(Policy::AllKeysLru), multiple);
    assert_foretells(lru, |cache, _| {
        for step in 0..30_000 {
            load(cache, [step % 1_600; 4]);
            cache.get_many(&[(1 << 32) + step, u64::MAX]);
        }
    });
}

#[test]
fn writes_that_were_refused_count_for_a_larger_cache() {
    let _alone = alone();
    for policy in [Policy::NoEviction, Policy::VolatileLru] {
        let limited = |builder: Builder, multiple| entries(2_000.0)(builder.policy(policy), multiple);
        assert_foretells(limited, |cache, _| load(cache, uniform(6_000, 60_000)));
    }
}

fn info_field(cache: &Weighed, name: &str) -> Option<f64> {
    cache.info().to_string().lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok())
}

#[test]
fn it_is_off_until_it_is_set_and_says_when_it_has_too_few_requests() {
    let _alone = alone();
    let cache = weighed(&Clock::manual()).name("pages").max_entries(100).build().unwrap();
    let metric = |name: &str| {
        let (text, series) =
            (PrometheusText::new().with(&cache).to_string(), format!("plimsoll_{name}{{cache=\"pages\"}} "));
        text.lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok())
    };
    assert_eq!((cache.config_get("forecast").as_deref(), cache.forecast()), (Some("no"), Err(NoForecast::Off)));
    assert!(!cache.info().to_string().contains("forecast"));

    cache.config_set("forecast", "yes").unwrap();
    load(&cache, uniform(150, 999));
    assert!(
        matches!(cache.forecast(), Err(NoForecast::TooFewRequests { requests: 999, .. })),
        "{:?}",
        cache.forecast()
    );
    assert_eq!(
        [info_field(&cache, "forecast_requests"), info_field(&cache, "forecast_hit_ratio_half")],
        [Some(999.0), None]
    );
    assert_eq!(metric("forecast_hit_ratio_half"), None);

    load(&cache, [0]);
    let forecast = cache.forecast().unwrap();
    for (name, value) in [("forecast_hit_ratio_half", forecast.half), ("forecast_hit_ratio_double", forecast.double)] {
        assert!((info_field(&cache, name).unwrap() - value).abs() < 1e-4 && metric(name) == Some(value), "{name}");
    }
    cache.config_set("forecast", "no").unwrap();
    assert_eq!((cache.forecast(), metric("forecast_hit_ratio_half")), (Err(NoForecast::Off), None));
}

#[test]
fn turned_on_in_a_warm_cache_it_does_not_take_its_own_first_misses_for_real() {
    let _alone = alone();
    let cache = weighed(&Clock::manual()).max_entries(4_000).build().unwrap();
    load(&cache, uniform(7_000, 30_000));
    cache.config_set("forecast", "yes").unwrap();
    load(&cache, uniform(7_000, 80_000).skip(30_000));
    let forecast = cache.forecast().unwrap();
    assert!(forecast.double > 0.97 && (forecast.half - 2.0 / 7.0).abs() < 0.04, "{forecast:?}");
}

#[test]
fn it_knows_of_entries_from_before_it_began_that_nobody_reads() {
    let _alone = alone();
    let cache = weighed(&Clock::manual()).max_entries(4_000).policy(Policy::VolatileLru).build().unwrap();
    load(&cache, 10_000..13_000);
    cache.config_set("forecast", "yes").unwrap();
    for key in uniform(3_000, 60_000).filter(|key| cache.get(key).is_none()) {
        _ = cache.insert_with_ttl(key, 1, Duration::from_secs(60));
    }
    let forecast = cache.forecast().unwrap();
    assert!(forecast.half < 0.1 && forecast.double > 0.95, "{forecast:?}");
}

#[test]
fn it_covers_the_time_since_a_reset_or_a_change_of_limit_and_fades_over_hours() {
    let _alone = alone();
    let clock = Clock::manual();
    let cache = weighed(&clock).max_entries(2_000).forecast(true).build().unwrap();
    let half_after = |keys| {
        load(&cache, uniform(keys, 40_000));
        cache.forecast().unwrap().half
    };
    assert!(half_after(8_000) < 0.15);
    assert!((0.4..0.6).contains(&half_after(500)));
    clock.advance(Duration::from_secs(5 * 3_600));
    assert!(half_after(500) > 0.95);

    cache.reset_stats();
    assert!(matches!(cache.forecast(), Err(NoForecast::TooFewRequests { requests: 0, .. })));
    assert!(half_after(500) > 0.999);
    cache.config_set("maxentries", "2000").unwrap();
    assert!(cache.forecast().is_ok());
    cache.config_set("maxentries", "500").unwrap();
    assert!(cache.forecast().is_err());
    cache.settle();
    assert!(half_after(100) > 0.99);
}

#[test]
fn it_follows_more_keys_again_when_the_cache_has_shrunk() {
    let _alone = alone();
    let cache = forecasting(200_000);
    load(&cache, 0..200_000);
    cache.clear();
    cache.insert(u64::MAX, 1).unwrap();
    let requests = || cache.forecast().unwrap().requests;
    let before = requests();
    load(&cache, uniform(50, 2_000));
    assert_eq!(requests(), before + 2_000);
}

#[test]
fn caches_on_one_budget_have_one_forecast_and_keep_their_keys_apart() {
    let _alone = alone();
    let budget = Budget::builder().max_entries(4_000).clock(Clock::manual()).forecast(true).build().unwrap();
    let [steady, cleared] = [(); 2].map(|()| Weighed::builder().budget(&budget).seed(1).build().unwrap());
    for round in 0..10 {
        load(&steady, 0..3_000);
        load(&cleared, 0..3_000 * (round % 2) / 6);
        cleared.clear();
        cleared.get(&0);
    }
    let forecast = steady.forecast().unwrap();
    assert_eq!(Ok(forecast), cleared.forecast());
    assert!((forecast.hit_ratio - 0.83).abs() < 0.01 && forecast.half < 0.65, "{forecast:?}");
    assert!((forecast.double - forecast.hit_ratio).abs() < 0.01, "{forecast:?}");
    let both = Weighed::builder().budget(&budget).forecast(true).build();
    assert!(both.is_err_and(|error| error.to_string().contains("forecast")));
}

#[test]
fn its_memory_is_charged_while_it_is_on() {
    let _alone = alone();
    for (limit, most) in [(MIB, 96 << 10), (16 * MIB, 256 << 10), (200 * MIB, 2 * MIB), (1 << 40, MIB)] {
        let cache = builder::<u64>().max_memory(limit).build().unwrap();
        let off = cache.budget().used_memory();
        cache.config_set("forecast", "yes").unwrap();
        let charged = cache.budget().used_memory() - off;
        assert!((most / 4..=most).contains(&charged), "{charged} of {limit}");
        cache.config_set("forecast", "no").unwrap();
        assert_eq!(cache.budget().used_memory(), off);
    }
}

#[test]
fn it_does_not_run_where_it_would_take_much_of_the_limit() {
    let _alone = alone();
    let cache = builder::<u64>().max_memory(383 << 10).forecast(true).build().unwrap();
    assert_eq!(
        (cache.forecast(), cache.budget().used_memory()),
        (Err(NoForecast::LimitTooLow), cache.stats().used_memory)
    );
    cache.set_max_memory(Some(384 << 10));
    assert!(matches!(cache.forecast(), Err(NoForecast::TooFewRequests { .. })));
}

fn advice(cache: &Weighed) -> Vec<String> {
    let is_advice = |finding: &Finding| !matches!(finding, Finding::Thrashing { .. } | Finding::Refusals { .. });
    cache.doctor().into_iter().filter(is_advice).map(|finding| finding.to_string()).collect()
}

#[test]
fn the_doctor_says_what_more_or_less_memory_would_do() {
    let _alone = alone();
    let advice_after = |keys: Vec<u64>| {
        let cache = forecasting(2_000);
        load(&cache, keys);
        advice(&cache).concat()
    };
    let more = advice_after(uniform(3_300, 200_000).collect());
    assert!(more.contains("twice the memory would raise hits from 60% to 98%"), "{more}");
    let less = advice_after(uniform(600, 50_000).collect());
    assert!(less.contains("half would lose nothing"), "{less}");
    assert_eq!(advice_after(uniform(1_800, 50_000).collect()), "");
    // It has only begun to fill.
    assert_eq!(advice_after((0..600).flat_map(|key| [key; 9]).collect()), "");
}

#[test]
fn the_doctor_does_not_advise_halving_a_limit_that_is_needed_or_is_not_there() {
    let _alone = alone();
    let builder = || weighed(&Clock::manual());
    // Of 10,000 keys, the first so many are stored and then left unread.
    for (case, builder, unread) in [
        ("no limit", builder(), 7_000),
        ("noeviction", builder().max_entries(12_000).policy(Policy::NoEviction), 7_000),
        ("pinned", builder().max_entries(12_000).pinned_if(|&key, _| key < 7_000), 7_000),
        ("a few big values", builder().max_memory(64 * MIB).policy(Policy::AllKeysLru), 0),
    ] {
        let cache = builder.forecast(true).build().unwrap();
        (0..10).filter(|_| unread == 0).for_each(|key| cache.insert(key, 4 * MIB).unwrap());
        load(&cache, (unread..10_000).chain(0..unread));
        (0..20).for_each(|_| load(&cache, unread..10_000));
        assert!(
            cache.forecast().is_ok() && !advice(&cache).concat().contains("half would"),
            "{case}: {:?}",
            advice(&cache)
        );
    }
}

#[test]
fn the_doctor_names_a_better_policy_among_the_same_entries() {
    let _alone = alone();
    for (policy, better) in
        [(Policy::AllKeysLru, Some("allkeys-")), (Policy::VolatileLru, Some("volatile-")), (Policy::NoEviction, None)]
    {
        let builder = weighed(&Clock::manual()).max_entries(2_000).time_to_live(Duration::from_secs(60));
        let cache = builder.policy(policy).forecast(true).build().unwrap();
        load(&cache, uniform(1_500, 40_000).zip(10_000..).flat_map(|(hot, once)| [hot, once]));
        let advice = advice(&cache).into_iter().find(|advice| advice.contains("points more"));
        assert!(
            advice
                .as_ref()
                .zip(better)
                .map_or(advice.is_none() && better.is_none(), |(advice, name)| advice.contains(name)),
            "{policy}: {advice:?}"
        );
    }
}

#[test]
fn on_the_system_clock_it_keeps_up_with_threads_while_it_is_turned_on_and_off() {
    let _alone = alone();
    let cache = Weighed::builder().max_entries(4_000).seed(1).build().unwrap();
    let in_threads = |meanwhile: &dyn Fn()| {
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let cache = &cache;
                scope.spawn(move || load(cache, uniform(8_000 + thread, 60_000)));
            }
            meanwhile();
        });
    };
    in_threads(&|| (0..400).for_each(|round| cache.config_set("forecast", ["yes", "no"][round % 2]).unwrap()));
    cache.settle();
    assert_eq!(cache.budget().used_memory(), cache.stats().used_memory);

    cache.config_set("forecast", "yes").unwrap();
    in_threads(&|| ());
    let forecast = cache.forecast().unwrap();
    assert!(forecast.requests > 2_000 && forecast.half < 0.35 && forecast.double > 0.85, "{forecast:?}");
}

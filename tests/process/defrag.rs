//! `activedefrag`: entries leave sparse slabs, and nothing else about them changes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use plimsoll::{Budget, Cache, CacheBuilder, Clock, HeapSize, InsertOptions, Policy};

use crate::support::*;
use crate::{in_a_new_process, resident};

const KEYS: u64 = 40_000;

fn with_copies<V: HeapSize + Clone + Send + Sync + 'static>(clock: &Clock) -> CacheBuilder<u64, V> {
    seeded(clock).defragment_with(|key, value: &V| Some((*key, value.clone())))
}

fn value_of(key: u64) -> Vec<u8> {
    vec![key as u8; 500]
}

/// Leaves one key in ten. The default thresholds ignore so few bytes.
fn thin_out<V: Send + Sync + 'static>(cache: &Cache<u64, V>, value: impl Fn(u64) -> V) {
    (0..KEYS).for_each(|key| cache.insert_with_ttl(key, value(key), HOUR + key as u32 * SECOND).unwrap());
    cache.retain(|key, _| key % 10 == 0);
    cache.release_memory();
    assert_eq!(cache.stats().moved, 0);
}

fn heed_small_gaps(budget: &Budget) {
    budget.config_set("active-defrag-ignore-bytes", "0").unwrap();
}

#[test]
fn a_move_keeps_the_value_the_deadlines_and_the_rank_and_no_hook_hears_of_it() {
    in_a_new_process(|| {
        for policy in [Policy::NoEviction, Policy::AllKeysLfu] {
            let (clock, calls) = (Clock::manual(), Arc::new(AtomicU64::new(0)));
            let (listener_calls, hook_calls) = (calls.clone(), calls.clone());
            let builder = with_copies(&clock).on_removal(move |_, _, _| _ = listener_calls.fetch_add(1, SeqCst));
            let builder = builder.on_change(move |_| _ = hook_calls.fetch_add(1, SeqCst)).time_to_idle(3 * HOUR);
            let cache = builder.policy(policy).build().unwrap();
            thin_out(&cache, value_of);
            pass_time(&cache, &clock, MINUTE);
            (0..KEYS).step_by(30).for_each(|key| _ = cache.read(&key, |_| ()));
            pass_time(&cache, &clock, MINUTE);
            let describe = || (0..KEYS).step_by(10).map(|key| cache.inspect(&key).unwrap()).collect::<Vec<_>>();
            let (before, stats, calls_before, was_resident) =
                (describe(), cache.stats(), calls.load(SeqCst), resident());

            heed_small_gaps(cache.budget());
            cache.release_memory();
            assert!(cache.stats().moved > KEYS / 20 && resident() < was_resident - 10 * MIB, "{:?}", cache.stats());
            assert!(cache.info().to_string().contains(&format!("active_defrag_hits:{}\r", cache.stats().moved)));
            assert!(describe() == before && calls.load(SeqCst) == calls_before);
            assert_eq!(
                (cache.stats().used_memory, cache.budget().used_memory()),
                (stats.used_memory, stats.used_memory)
            );
            assert!((0..KEYS).step_by(10).all(|key| cache.peek(&key) == Some(value_of(key))));

            // Only the keys that were read have not gone idle.
            pass_time(&cache, &clock, 3 * HOUR - 90 * SECOND);
            assert!(!cache.is_empty() && cache.iter().all(|(key, _)| key % 30 == 0));
        }
    });
}

#[test]
fn a_move_keeps_an_entrys_own_idle_time_and_when_it_is_to_be_refreshed() {
    in_a_new_process(|| {
        let clock = Clock::manual();
        let cache = with_copies(&clock).refresh_after(2 * MINUTE).build().unwrap();
        let idle = InsertOptions::default().time_to_idle(HOUR);
        (0..KEYS).for_each(|key| _ = cache.insert_with_options(key, value_of(key), idle).unwrap());
        cache.retain(|key, _| key % 10 == 0);
        pass_time(&cache, &clock, MINUTE);
        heed_small_gaps(cache.budget());
        cache.release_memory();
        assert!(cache.stats().moved > KEYS / 20);

        let due =
            || (0..KEYS).step_by(20).filter(|key| cache.get_with_refresh(key).unwrap().1.is_some()).count() as u64;
        assert_eq!(due(), 0);
        pass_time(&cache, &clock, MINUTE);
        assert_eq!(due(), KEYS / 20);
        pass_time(&cache, &clock, HOUR - MINUTE);
        assert_eq!(cache.len() as u64, KEYS / 20);
    });
}

#[test]
fn nothing_moves_below_either_threshold_or_while_it_is_off() {
    in_a_new_process(|| {
        let cache = with_copies(&Clock::manual()).build().unwrap();
        thin_out(&cache, value_of);
        let moves_under = |settings: [(&str, &str); 2]| {
            settings.into_iter().for_each(|(name, value)| cache.config_set(name, value).unwrap());
            cache.settle();
            cache.stats().moved != 0
        };
        assert!(!moves_under([("active-defrag-threshold-lower", "1000"), ("active-defrag-ignore-bytes", "1mb")]));
        assert!(!moves_under([("activedefrag", "no"), ("active-defrag-threshold-lower", "10")]));
        assert!(moves_under([("activedefrag", "yes"), ("active-defrag-cycle-max", "99")]));
    });
}

#[test]
fn maintenance_defragments_a_cache_that_nobody_uses_and_then_stops() {
    in_a_new_process(|| {
        let budget = Budget::builder().build().unwrap();
        let builder = Cache::builder().budget(&budget);
        let cache = builder.defragment_with(|key, value: &Vec<u8>| Some((*key, value.clone()))).build().unwrap();
        thin_out(&cache, value_of);
        let was_resident = resident();
        heed_small_gaps(&budget);
        budget.config_set("activedefrag", "yes").unwrap();
        wait_until("the pages are back", || resident() < was_resident - 10 * MIB);
        wait_until("it stops", || cache.info().to_string().contains("active_defrag_running:0\r"));
    });
}

#[test]
fn under_the_resident_limit_entries_are_moved_and_not_evicted() {
    in_a_new_process(|| {
        let cache = with_copies(&Clock::manual()).build().unwrap();
        thin_out(&cache, value_of);
        let limit = resident() - 4 * MIB;
        cache.config_set("maxmemory-resident", &limit.to_string()).unwrap();
        cache.settle();
        assert!(resident() <= limit && cache.len() as u64 == KEYS / 10, "{:?}", cache.stats());
    });
}

/// Only addresses can tell the half that was thinned out from the half that was not.
#[track_caller]
fn assert_located<V: HeapSize + Send + Sync + 'static>(make: fn() -> V) {
    let moved = Arc::new([const { AtomicU64::new(0) }; 2]);
    let counts = moved.clone();
    let copy = move |&key: &u64, _: &V| {
        counts[(key * 2 / KEYS) as usize].fetch_add(1, SeqCst);
        Some((key, make()))
    };
    let cache = seeded(&Clock::manual()).defragment_with(copy).build().unwrap();
    (0..KEYS).for_each(|key| cache.insert(key, make()).unwrap());
    cache.retain(|key, _| key % 10 == 0 || *key >= KEYS / 2);
    cache.release_memory();
    heed_small_gaps(cache.budget());
    cache.settle();
    let [sparse, dense] = moved.each_ref().map(|count| count.load(SeqCst));
    assert!(sparse > KEYS / 40 && dense < KEYS / 10, "{sparse} moved from sparse slabs, and {dense} from dense ones");
}

#[test]
fn std_types_and_the_derive_tell_where_their_memory_is() {
    in_a_new_process(|| {
        assert_located(|| "x".repeat(500));
        assert_located(|| Box::new([1_u8; 500]));
        assert_located(|| (Arc::<[u8]>::from([1; 480]), Arc::<std::ffi::CStr>::default(), Arc::<str>::default()));
        assert_located(|| VecDeque::from([1_u8; 500]));
        assert_located(|| HashMap::from([(1_u8, [1_u8; 120])]));
        assert_located(|| BTreeMap::from([(1_u8, [1_u8; 40])]));
        #[cfg(feature = "derive")]
        {
            #[derive(HeapSize)]
            struct Page(Vec<u8>);
            assert_located(|| Page(vec![1; 500]));
        }
    });
}

#[test]
fn a_copy_that_declines_panics_or_changes_the_key_leaves_the_entry() {
    in_a_new_process(|| {
        let copy = |&key: &u64, value: &Vec<u8>| match key {
            0..100 => None,
            100..200 => panic!("no copy"),
            _ => Some((key + u64::from(key < 300), value.clone())),
        };
        let cache = seeded(&Clock::manual()).defragment_with(copy).build().unwrap();
        thin_out(&cache, value_of);
        heed_small_gaps(cache.budget());
        cache.settle();
        assert!(cache.stats().panics != 0 && cache.stats().moved != 0);
        assert!((0..KEYS).step_by(10).all(|key| cache.peek(&key) == Some(value_of(key))));
    });
}

#[test]
fn updates_and_reads_during_moves_lose_nothing() {
    in_a_new_process(|| {
        let copy =
            |&key: &u64, (count, bytes): &(AtomicU64, Vec<u8>)| Some((key, (count.load(SeqCst).into(), bytes.clone())));
        let cache = seeded(&Clock::manual()).defragment_with(copy).build().unwrap();
        thin_out(&cache, |key| (0.into(), value_of(key)));
        heed_small_gaps(cache.budget());
        let rounds = thread::scope(|scope| {
            let (mover, mut rounds) = (scope.spawn(|| cache.settle()), 0);
            while !mover.is_finished() {
                for key in (0..KEYS).step_by(10) {
                    assert_eq!(cache.update(&key, |(count, _)| count.fetch_add(1, SeqCst)), Some(rounds));
                    assert_eq!(
                        cache.read(&key, |(count, bytes)| (count.load(SeqCst), bytes[499])),
                        Some((rounds + 1, key as u8))
                    );
                }
                rounds += 1;
            }
            rounds
        });
        assert!(cache.stats().moved != 0);
        assert!((0..KEYS).step_by(10).all(|key| cache.read(&key, |(count, _)| count.load(SeqCst)) == Some(rounds)));
    });
}

#[test]
fn the_tables_own_segments_are_moved_too() {
    in_a_new_process(|| {
        let cache = with_copies(&Clock::manual()).build().unwrap();
        (0..1_000_000).for_each(|key| cache.insert(key, key).unwrap());
        (0..1_000_000).filter(|key| key % 10 != 0).for_each(|key| _ = cache.remove(&key));
        heed_small_gaps(cache.budget());
        cache.release_memory();
        assert!(cache.stats().process.fragmentation < MIB, "{:?}", cache.stats());
        assert!((0..1_000_000).step_by(10).all(|key| cache.get(&key) == Some(key)));
    });
}

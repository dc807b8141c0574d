//! What rests on jemalloc's figures.

use crate::{KIB, MIB, alone, assert_finds, builder, fill};
use plimsoll::{Cache, Finding, HeapSize, ProcessMemory, Sizer, available_memory};
use std::hint::black_box;
use std::sync::Mutex;

/// Reports none of its buffer.
struct Hidden(#[expect(dead_code)] Vec<u8>);

impl HeapSize for Hidden {
    fn heap_size(&self, _: &mut Sizer) {}
}

fn churn<V: Send + Sync + 'static>(cache: &Cache<u64, V>, value: impl Fn() -> V) {
    (0..2000).for_each(|key| cache.insert(key % 100, value()).unwrap());
    cache.settle();
}

#[test]
fn values_that_hide_their_memory_are_found_with_or_without_a_listener() {
    let _alone = alone();
    for builder in [builder(), builder().on_removal(|_, _, _| ())] {
        let cache = builder.max_memory(4 * MIB).build().unwrap();
        churn(&cache, || Hidden(vec![1; 4 * KIB]));
        // Each entry is charged its own 64 bytes, and frees those and its buffer.
        assert_finds!(cache, Finding::Undercharged { charged, freed, .. } if freed == charged * 65, "HeapSize");
        cache.reset_stats();
        assert_eq!(cache.doctor(), []);
    }
}

#[test]
fn what_a_listener_frees_is_not_blamed_on_the_values() {
    let _alone = alone();
    let spare = Mutex::new(vec![vec![1u8; 4 * KIB]; 2000]);
    let cache = builder().on_removal(move |_, _, _| drop(spare.lock().unwrap().pop())).build().unwrap();
    churn(&cache, || vec![1u8; 10]);
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_destructors_scratch_space_is_not_blamed_on_the_values() {
    struct Busy;
    impl Drop for Busy {
        fn drop(&mut self) {
            black_box(vec![1u8; 4 * KIB]);
        }
    }
    let _alone = alone();
    let cache = Cache::builder_with_weigher(|_, _| 0).build().unwrap();
    churn(&cache, || Busy);
    assert_eq!(cache.doctor(), []);
}

#[test]
fn an_unweighed_cache_is_undercharged_only_under_a_memory_limit() {
    let _alone = alone();
    let cache = Cache::with_max_entries(100);
    churn(&cache, || vec![1u8; 4 * KIB]);
    assert_eq!(cache.doctor(), []);
    cache.set_max_memory(Some(4 * MIB));
    assert_finds!(cache, Finding::Undercharged { .. }, "holds more than it counts");
}

#[test]
fn scattered_survivors_show_as_fragmentation() {
    let _alone = alone();
    let cache = builder().build().unwrap();
    fill(&cache, 0..100_000, 500);
    assert_eq!(cache.doctor(), []);
    cache.retain(|key, _| key % 8 == 0);
    cache.settle();
    assert_finds!(cache, Finding::Fragmentation { allocated, active, .. } if active > 2 * allocated, "gaps");
    cache.clear();
    cache.release_memory();
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_host_that_alone_passes_the_process_limit_is_named() {
    let _alone = alone();
    let cache = builder::<u64>().max_process_memory(64 * MIB).build().unwrap();
    let ballast = black_box(Vec::<u8>::with_capacity(80 << 20));
    assert_finds!(cache, Finding::HostOverProcessLimit { host_bytes, .. } if host_bytes >= 80 * MIB, "64.00M");
    drop(ballast);
    assert_eq!(cache.doctor(), []);
}

#[test]
fn a_process_limit_must_leave_some_of_the_machine() {
    let _alone = alone();
    let cache = builder::<u64>().max_process_memory(available_memory()).build().unwrap();
    assert_finds!(cache, Finding::LimitNearMachineMemory { setting: "maxmemory-process", .. }, "Lower the limit");
}

/// The last test's thread purges its arena as it ends, and meanwhile jemalloc skips that arena for others.
fn start_with_no_free_pages<V: Send + Sync + 'static>(cache: &Cache<u64, V>) {
    let has_none = |_| {
        cache.release_memory();
        cache.stats().process.dirty < MIB
    };
    assert!((0..100_000).any(has_none));
}

#[test]
fn release_memory_returns_the_pages_of_expired_entries() {
    let resident = || {
        tikv_jemalloc_ctl::epoch::advance().unwrap();
        tikv_jemalloc_ctl::stats::resident::read().unwrap() as u64
    };
    let _alone = alone();
    let (clock, ttl) = (plimsoll::Clock::manual(), std::time::Duration::from_secs(1));
    let cache = builder().clock(clock.clone()).time_to_live(ttl).build().unwrap();
    start_with_no_free_pages(&cache);
    let empty = resident();
    fill(&cache, 0..4096, 16 * KIB);
    assert!(resident() > empty + 60 * MIB);
    clock.advance(ttl);
    cache.release_memory();
    assert!(resident() < empty + 8 * MIB, "{empty} bytes grew to {}", resident());
}

/// As a short slice of a `Bytes` is: it keeps a buffer, and is charged a little of it.
struct Slice(#[expect(dead_code)] Vec<u8>);

impl HeapSize for Slice {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.allocation(100);
    }
}

#[test]
fn values_that_hide_their_memory_are_found_before_any_is_freed() {
    let _alone = alone();
    let cache = builder().build().unwrap();
    (0..5000).for_each(|key| cache.insert(key, Slice(Vec::with_capacity(64 * KIB))).unwrap());
    let is_about_right = |charged, uncharged| (200..500).contains(&(uncharged / charged));
    assert_finds!(cache, Finding::UnchargedGrowth { charged, uncharged, .. } if is_about_right(charged, uncharged), "slice");
    cache.clear();
    cache.release_memory();
    cache.reset_stats();
    assert_eq!(cache.doctor(), []);
}

#[test]
fn neither_the_hosts_memory_nor_another_caches_is_blamed_on_a_growing_cache() {
    let _alone = alone();
    let (small, large, mut hosts) = (builder().build().unwrap(), builder().build().unwrap(), Vec::new());
    for key in 0..10_000 {
        small.insert(key, vec![1_u8; 100]).unwrap();
        large.insert(key, Vec::<u8>::with_capacity(8 * KIB)).unwrap();
        if key % 4500 == 0 {
            hosts.push(black_box(Vec::<u8>::with_capacity(100 << 20)));
        }
    }
    assert_eq!((small.doctor(), large.doctor()), (vec![], vec![]));
}

#[test]
fn the_processs_figures_follow_its_memory_and_are_no_part_of_equality() {
    let _alone = alone();
    let cache = builder::<u64>().build().unwrap();
    start_with_no_free_pages(&cache);
    let before = cache.stats();
    let buffers: Vec<_> = (0..64_000).map(|_| vec![1_u8; 512]).collect();
    let _kept: Vec<_> = buffers.into_iter().step_by(8).take(4000).collect();
    cache.settle();
    let after = cache.stats();
    let gained =
        |figure: fn(&ProcessMemory) -> u64| figure(&after.process).saturating_sub(figure(&before.process)) / MIB;
    assert!(
        gained(|it| it.fragmentation) >= 10 && gained(|it| it.dirty) >= 10 && gained(|it| it.allocated) <= 4,
        "{after:?}"
    );
    assert!(gained(|it| it.resident) >= 25 || cfg!(not(target_os = "linux")), "{after:?}");
    assert!(before == after && after.process.metadata != 0);
}

//! The limit on resident memory: what it takes first, what it leaves alone, and that it gives room back.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use plimsoll::{Cache, CacheBuilder, Clock, Finding, HeapSize, Policy, RejectReason, Sizer, available_memory};

use crate::support::*;
use crate::{in_a_new_process, resident};

type Buffers = Cache<u64, Vec<u8>>;

/// With `LIMIT` of room beyond what the process has now.
fn limited<V: Send + Sync + 'static>(builder: CacheBuilder<u64, V>) -> (Cache<u64, V>, u64) {
    let limit = resident() + LIMIT;
    (builder.max_resident_memory(limit).build().unwrap(), limit)
}

/// Returns the most that was resident meanwhile.
#[track_caller]
fn write(cache: &Buffers, keys: Range<u64>, bytes: usize, mut after_each: impl FnMut(u64)) -> u64 {
    let write_one = |key| {
        cache.insert(key, vec![1; bytes]).unwrap();
        after_each(key);
        if key % 128 == 0 { resident() } else { 0 }
    };
    keys.map(write_one).max().unwrap()
}

fn ballast(bytes: u64) -> Vec<u8> {
    black_box(vec![1; bytes as usize])
}

#[track_caller]
fn assert_holds(peak: u64, limit: u64) {
    assert!(peak <= limit + limit / 20, "{peak} bytes were resident under a limit of {limit}");
}

#[test]
fn the_default_is_nine_tenths_of_the_memory_and_can_be_lifted() {
    in_a_new_process(|| {
        let shown =
            |cache: &Buffers, limit: u64| cache.info().to_string().contains(&format!("maxmemory_resident:{limit}\r"));
        let cache = Cache::builder().build().unwrap();
        assert!(shown(&cache, available_memory() / 10 * 9));
        cache.config_set("maxmemory-resident", "3gb").unwrap();
        assert!(shown(&cache, 3 << 30));
        let lifted = Cache::builder().max_resident_memory(u64::MAX).build().unwrap();
        assert!(shown(&lifted, u64::MAX - 1));
    });
}

/// The clock is manual, so there is no maintenance to help.
fn write_growing_sizes(builder: CacheBuilder<u64, Vec<u8>>) {
    let (cache, limit) = limited(builder.clock(Clock::manual()).seed(1).policy(Policy::AllKeysLru));
    let mut next = 0;
    for bytes in [300, 1200, 5000] {
        let keys = next..next + 2 * LIMIT / bytes;
        next = keys.end;
        let read_a_hot_key = |key: u64| _ = cache.read(&(key.wrapping_mul(7919) % (key / 32 + 1) * 32), |_| ());
        assert_holds(write(&cache, keys, bytes as usize, read_a_hot_key), limit);
    }
    let stats = cache.stats();
    assert!(stats.used_memory > LIMIT / 2, "{stats:?}");
    assert!(stats.evicted_for_fragmentation != 0 || cfg!(not(feature = "jemalloc")), "{stats:?}");
}

#[test]
fn writers_hold_the_limit_while_hot_survivors_pin_the_pages_of_smaller_sizes() {
    in_a_new_process(|| write_growing_sizes(Cache::builder()));
}

#[test]
fn they_hold_it_with_a_weigher_that_tells_no_addresses() {
    in_a_new_process(|| write_growing_sizes(Cache::builder_with_weigher(|_, value: &Vec<u8>| value.len() as u64)));
}

#[test]
fn overwrites_that_admit_nothing_are_noticed() {
    in_a_new_process(|| {
        let (cache, limit) = limited(seeded(&Clock::manual()));
        let keys = 0..LIMIT * 3 / 4 / 2048;
        write(&cache, keys.clone(), 2000, drop);
        // Each of the old slabs keeps a tenant.
        let overwrite = |key| cache.insert(key, vec![1; 1500]).map(|()| resident()).unwrap();
        assert_holds(keys.step_by(2).map(overwrite).max().unwrap(), limit);
    });
}

#[test]
fn the_cache_gives_way_to_the_host_and_grows_again() {
    in_a_new_process(|| {
        let (cache, limit) = limited(seeded(&Clock::manual()));
        let mut keys = (0..).map(|round| round * 20_000..(round + 1) * 20_000);
        write(&cache, keys.next().unwrap(), 4000, drop);
        let half = ballast(LIMIT / 2);
        cache.settle();
        assert!(
            resident() <= limit && (LIMIT / 4..LIMIT / 2).contains(&cache.stats().used_memory),
            "{:?}",
            cache.stats()
        );

        let all = ballast(LIMIT);
        cache.settle();
        assert!(cache.is_empty(), "{:?} under {limit}", cache.stats());
        assert_eq!(reason(cache.insert(0, vec![1; 4000])), RejectReason::ProcessLimit);
        assert!(matches!(cache.doctor()[0], Finding::HostOverResidentLimit { host_bytes, .. } if host_bytes > limit));

        drop((half, all));
        cache.settle();
        write(&cache, keys.next().unwrap(), 4000, drop);
        assert!(cache.stats().used_memory > LIMIT * 3 / 4, "{:?}", cache.stats());
    });
}

#[test]
fn a_cache_that_nobody_uses_gives_way_too() {
    in_a_new_process(|| {
        let (cache, limit) = limited(seeded(&Clock::system()));
        write(&cache, 0..LIMIT * 3 / 4 / 4096, 4000, drop);
        // Long enough for the budget to rest.
        std::thread::sleep(500 * MILLISECOND);
        let _half = ballast(LIMIT / 2);
        wait_until("the process is under its limit", || resident() <= limit);
    });
}

#[test]
fn free_pages_go_before_any_entry() {
    in_a_new_process(|| {
        let (cache, limit) = limited(seeded(&Clock::manual()));
        let mut scratch: Vec<_> = (0..LIMIT * 3 / 4 / (60 * KIB)).map(|_| ballast(60 * KIB)).collect();
        // The last stays, so that no allocator can return the rest by shortening its heap.
        let _last = scratch.pop();
        let cache_on_another_thread = || write(&cache, 0..LIMIT * 3 / 4 / 1024, 900, drop);
        drop(scratch);
        assert_holds(std::thread::scope(|scope| scope.spawn(cache_on_another_thread).join().unwrap()), limit);
        assert_eq!(cache.stats().evicted, 0);
    });
}

#[test]
fn a_squeezed_cache_finds_freed_pages_as_it_turns_over() {
    in_a_new_process(|| {
        let (cache, _) = limited(seeded(&Clock::manual()));
        let mut keys = (0..).map(|round| round * 20_000..(round + 1) * 20_000);
        write(&cache, keys.next().unwrap(), 4000, drop);
        let mut scratch: Vec<_> = (0..LIMIT / 2 / (60 * KIB)).map(|_| ballast(60 * KIB)).collect();
        cache.settle();
        write(&cache, keys.next().unwrap(), 4000, drop);
        assert!(cache.stats().used_memory < LIMIT / 2, "{:?}", cache.stats());
        // The allocator keeps these pages, so the kernel's figure does not move.
        let _last = scratch.pop();
        drop(scratch);
        write(&cache, keys.next().unwrap(), 4000, drop);
        assert!(cache.stats().used_memory > LIMIT * 3 / 4, "{:?}", cache.stats());
    });
}

#[test]
fn a_value_beyond_the_limit_is_refused_and_costs_nothing_else() {
    in_a_new_process(|| {
        let (cache, limit) = limited(seeded(&Clock::manual()));
        write(&cache, 0..100, 100, drop);
        assert_eq!(reason(cache.insert(100, ballast(limit))), RejectReason::ProcessLimit);
        cache.settle();
        assert_eq!(cache.len(), 100);
    });
}

/// Keys of `SCATTERED` that are multiples of 16 are left, each alone on its slab. Then come the keys of `PACKED`.
const SCATTERED: Range<u64> = 0..96_000;
const PACKED: Range<u64> = 96_000..112_000;

fn scatter<V: Send + Sync + 'static>(cache: &Cache<u64, V>, insert: impl Fn(u64)) {
    SCATTERED.chain(PACKED).for_each(insert);
    cache.retain(|key, _| key % 16 == 0 || PACKED.contains(key));
    cache.release_memory();
}

fn lower_the_limit_by<V: Send + Sync + 'static>(cache: &Cache<u64, V>, bytes: u64) -> u64 {
    let limit = resident() - bytes;
    cache.config_set("maxmemory-resident", &limit.to_string()).unwrap();
    limit
}

#[test]
fn sparse_slabs_are_emptied_before_colder_entries_go() {
    in_a_new_process(|| {
        let cache = seeded(&Clock::manual()).build().unwrap();
        scatter(&cache, |key| cache.insert(key, vec![1_u8; 500]).unwrap());
        SCATTERED.for_each(|key| _ = cache.read(&key, |_| ()));
        let limit = lower_the_limit_by(&cache, 4 * MIB);
        cache.settle();
        let stats = cache.stats();
        assert!(resident() <= limit && stats.evicted_for_fragmentation > 5000 && stats.moved == 0, "{stats:?}");
        // Eviction by rank would leave about half. Without jemalloc, where the gaps are is a guess.
        assert!(count_present(&cache, PACKED) > if cfg!(feature = "jemalloc") { 15_000 } else { 14_000 }, "{stats:?}");
        let is_told =
            |finding: &Finding| matches!(*finding, Finding::ResidentOverhead { evicted, .. } if evicted > 5000);
        assert!(cache.doctor().iter().any(is_told));
        assert!(
            cache
                .info()
                .to_string()
                .contains(&format!("evicted_for_fragmentation:{}\r", stats.evicted_for_fragmentation))
        );
    });
}

#[test]
fn only_entries_that_the_policy_may_evict_are_taken_off_sparse_slabs() {
    in_a_new_process(|| {
        for policy in [Policy::VolatileLru, Policy::NoEviction] {
            let cache = seeded(&Clock::manual()).policy(policy).build().unwrap();
            let has_ttl = |key: u64| key < SCATTERED.end / 2;
            scatter(&cache, |key| {
                cache.insert(key, vec![1_u8; 500]).unwrap();
                if has_ttl(key) {
                    cache.expire(&key, HOUR);
                }
            });
            let lasting = count_present(&cache, SCATTERED.end / 2..PACKED.end);
            lower_the_limit_by(&cache, 4 * MIB);
            cache.settle();
            assert_eq!(count_present(&cache, SCATTERED.end / 2..PACKED.end), lasting);
            assert_eq!(cache.stats().evicted_for_fragmentation != 0, policy == Policy::VolatileLru, "{policy}");
        }
    });
}

#[test]
fn pinned_entries_are_neither_evicted_nor_moved_off_sparse_slabs() {
    in_a_new_process(|| {
        for can_move in [false, cfg!(feature = "jemalloc")] {
            let mut builder = seeded(&Clock::manual()).pinned_if(|&key, _: &Vec<u8>| key < SCATTERED.end / 2);
            if can_move {
                builder = builder.defragment_with(|&key, value| Some((key, value.clone())));
            }
            let cache = builder.build().unwrap();
            scatter(&cache, |key| cache.insert(key, vec![1_u8; 500]).unwrap());
            let address = |key| cache.peek_with(&key, |value| value.as_ptr().addr()).unwrap();
            let addresses = || (0..SCATTERED.end / 2).step_by(16).map(address).collect::<Vec<_>>();
            let before = addresses();
            lower_the_limit_by(&cache, 4 * MIB);
            cache.settle();
            assert!(addresses() == before && cache.stats().evicted_for_fragmentation + cache.stats().moved != 0);
        }
    });
}

/// Takes a lock to be measured, as hand-written impls often do.
struct Guarded(Arc<Mutex<()>>, Vec<u8>);

impl HeapSize for Guarded {
    fn heap_size(&self, sizer: &mut Sizer) {
        drop(self.0.lock());
        self.1.heap_size(sizer);
    }
}

#[test]
fn the_limit_is_reached_while_a_writer_holds_a_lock_that_measuring_stored_values_takes() {
    in_a_new_process(|| {
        let (cache, lock) = (seeded(&Clock::manual()).build().unwrap(), Arc::<Mutex<()>>::default());
        scatter(&cache, |key| cache.insert(key, Guarded(lock.clone(), vec![1; 500])).unwrap());
        let held = lock.lock().unwrap();
        let limit = lower_the_limit_by(&cache, 4 * MIB);
        let mut keys = PACKED.end..;
        wait_until("the process is under its limit", || {
            let insert = |key| _ = cache.insert(key, Guarded(Arc::default(), vec![1; 500]));
            keys.by_ref().take(20).for_each(insert);
            resident() <= limit
        });
        drop(held);
    });
}

#[test]
fn a_limit_of_one_byte_empties_a_cache_that_nobody_uses() {
    in_a_new_process(|| {
        let cache = seeded(&Clock::system()).build().unwrap();
        write(&cache, 0..10_000, 100, drop);
        cache.config_set("maxmemory-resident", "1").unwrap();
        wait_until("the cache is empty", || cache.is_empty());
    });
}

#[test]
fn values_that_a_listener_keeps_after_a_clear_still_count() {
    in_a_new_process(|| {
        let gate = Gate::default();
        let (cache, limit) = limited(seeded(&Clock::manual()).on_removal(gate.listener()));
        let keys = 0..LIMIT * 3 / 4 / 4096;
        write(&cache, keys.clone(), 4000, drop);
        cache.clear();
        gate.wait_for_arrival();
        keys.for_each(|key| _ = cache.try_insert(key, vec![1; 4000]));
        let peak = resident();
        gate.open();
        assert_holds(peak, limit);
    });
}

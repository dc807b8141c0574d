//! Caches shrink until the whole process is under its limit, and grow again when room returns.

use std::hint::black_box;
use std::thread;

use plimsoll::{Cache, ExemptMemory, Policy, RejectReason};

use crate::support::*;
use crate::{allocated, alone};

const VALUE: usize = 4_096;

/// How far jemalloc's figure may rest above the limit.
const DEAD_BAND: u64 = LIMIT * 3 / 100;

/// A cache of real buffers under a process limit, with the next key to write.
struct Tenant {
    cache: Cache<u64, Vec<u8>>,
    next_key: u64,
}

impl Tenant {
    fn new(process_limit: u64, under_reporting: u64) -> Self {
        let weigher = move |_: &u64, value: &Vec<u8>| value.capacity() as u64 / under_reporting;
        let builder = Cache::builder_with_weigher(weigher).max_process_memory(process_limit);
        Self { cache: builder.build().unwrap(), next_key: 0 }
    }

    /// Offers `bytes` of new values, and returns the last refusal.
    fn offer(&mut self, bytes: u64) -> Option<RejectReason> {
        let mut refusal = None;
        for _ in 0..bytes / VALUE as u64 {
            self.next_key += 1;
            refusal = self.cache.insert(self.next_key, Vec::with_capacity(VALUE)).err().or(refusal);
        }
        refusal.map(|rejected| rejected.reason())
    }

    fn held(&self) -> u64 {
        (self.cache.len() * VALUE) as u64
    }

    #[track_caller]
    fn grow_to(&mut self, bytes: u64) {
        wait_until("the cache grows", || {
            self.offer(MIB);
            self.held() >= bytes
        });
    }
}

fn ballast(bytes: u64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

#[track_caller]
fn wait_until_under(limit: u64) {
    wait_until("the process is under its limit", || allocated() <= limit + DEAD_BAND);
}

#[test]
fn under_reported_values_converge_on_the_limit_and_stay_there() {
    let _alone = alone();
    for under_reporting in [1, 40] {
        let limit = allocated() + LIMIT;
        let mut tenant = Tenant::new(limit, under_reporting);
        assert_eq!(tenant.offer(4 * LIMIT), None);
        wait_until_under(limit);
        tenant.grow_to(LIMIT * 85 / 100);

        for _ in 0..100 {
            assert_eq!(tenant.offer(MIB), None);
            wait_until_under(limit);
            let held = tenant.held();
            assert!(held >= LIMIT * 8 / 10, "reporting 1/{under_reporting}, fell to {held}");
            thread::sleep(5 * MILLISECOND);
        }
    }
}

#[test]
fn a_cache_yields_to_its_host_with_no_traffic_and_grows_again() {
    let _alone = alone();
    let limit = allocated() + LIMIT;
    let mut tenant = Tenant::new(limit, 1);
    tenant.grow_to(LIMIT * 9 / 10);

    let host = ballast(LIMIT / 2);
    wait_until_under(limit);
    thread::sleep(SECOND / 2);
    assert!(tenant.held() >= LIMIT * 4 / 10, "cut too far, to {}", tenant.held());

    drop(host);
    tenant.grow_to(LIMIT * 9 / 10);
}

#[test]
fn a_cache_recovers_after_its_host_took_everything() {
    let _alone = alone();
    let mut tenant = Tenant::new(allocated() + LIMIT, 1);
    tenant.grow_to(LIMIT / 2);
    let host = ballast(2 * LIMIT);
    wait_until("the cache empties", || tenant.held() < MIB);
    drop(host);
    tenant.grow_to(LIMIT * 9 / 10);
}

#[test]
fn two_caches_share_the_cut() {
    let _alone = alone();
    let limit = allocated() + LIMIT;
    let mut tenants = [Tenant::new(limit, 1), Tenant::new(limit, 1)];
    tenants.iter_mut().for_each(|tenant| tenant.grow_to(LIMIT * 4 / 10));

    let _host = ballast(LIMIT / 2);
    wait_until_under(limit);
    thread::sleep(SECOND / 2);
    let held = tenants.each_ref().map(Tenant::held);
    assert!(held.iter().all(|&bytes| bytes >= LIMIT / 8), "{held:?}");
    assert!(held.iter().sum::<u64>() >= LIMIT * 4 / 10, "{held:?}");
}

#[test]
fn a_store_at_the_process_limit_refuses_and_loses_nothing() {
    let _alone = alone();
    let limit = allocated() + LIMIT;
    let mut tenant = Tenant::new(limit, 1);
    tenant.cache.set_policy(Policy::NoEviction);
    assert_eq!(tenant.offer(LIMIT / 2), None);

    let host = ballast(LIMIT);
    wait_until("inserts are refused", || tenant.offer(VALUE as u64) == Some(RejectReason::ProcessLimit));
    tenant.cache.settle();
    assert_eq!(tenant.cache.stats().evicted, 0);
    assert!(tenant.held() >= LIMIT / 2);

    drop(host);
    wait_until("inserts are accepted", || tenant.offer(VALUE as u64).is_none());
}

#[test]
fn the_limit_can_be_set_and_lifted_while_running() {
    let _alone = alone();
    let limit = allocated() + LIMIT / 2;
    let mut tenant = Tenant::new(16 * LIMIT, 1);
    tenant.grow_to(LIMIT);
    tenant.cache.config_set("maxmemory-process", &limit.to_string()).unwrap();
    assert_eq!(tenant.cache.config_get("maxmemory-process"), Some(limit.to_string()));
    wait_until_under(limit);

    tenant.cache.config_set("maxmemory-process", "0").unwrap();
    tenant.grow_to(LIMIT);
}

#[test]
fn bytes_waiting_to_be_freed_cause_no_evictions() {
    let _alone = alone();
    let (tracker, gate) = (Tracker::with_capacity(1_000), Gate::default());
    let builder = Cache::builder().max_process_memory(allocated() + LIMIT);
    let cache: Cache<u64, (Tracked, Vec<u8>)> = builder.build().unwrap();
    cache.insert(0, (tracker.value(0).held_at(&gate), ballast(LIMIT / 2))).unwrap();
    cache.remove(&0);
    gate.wait_for_arrival();

    // With the removed value, these take the process past its limit.
    for key in 0..33 {
        cache.insert(key, (tracker.value(0), ballast(MIB))).unwrap();
    }
    thread::sleep(SECOND / 2);
    assert_eq!(cache.len(), 33);
    gate.open();
}

#[test]
fn a_cache_with_no_limit_is_still_guarded_by_available_memory() {
    let _alone = alone();
    let cache: Cache<u64, Vec<u8>> = Cache::builder().build().unwrap();
    (0..1_000).for_each(|key| cache.insert(key, Vec::with_capacity(VALUE)).unwrap());
    // Never written to, so it takes address space alone.
    let _host: Vec<_> = (0..20).map(|_| ballast(plimsoll::available_memory() / 20)).collect();
    wait_until("the cache shrinks", || cache.len() < 100);
}

#[test]
fn a_budget_at_rest_still_makes_way_for_the_host() {
    let _alone = alone();
    let limit = allocated() + LIMIT;
    let mut tenant = Tenant::new(limit, 1);
    tenant.grow_to(LIMIT / 2);
    // Several cycles with no use.
    thread::sleep(SECOND);
    let _ballast = ballast(LIMIT * 3 / 4);
    wait_until_under(limit);
}

#[test]
fn exempt_memory_evicts_nothing_until_it_stops_being_exempt() {
    let _alone = alone();
    let mut tenant = Tenant::new(allocated() + LIMIT, 1);
    tenant.grow_to(LIMIT / 2);
    let (held, mut exempt) = (tenant.held(), ExemptMemory::default());
    exempt.set(LIMIT * 3 / 4);
    let _buffers = ballast(exempt.bytes());
    tenant.cache.settle();
    assert_eq!(tenant.held(), held);
    drop(exempt);
    wait_until("the cache shrinks", || tenant.held() < LIMIT / 3);
}

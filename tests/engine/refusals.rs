//! A refusal names its cause and costs nothing else.

use plimsoll::{Cache, Clock, Policy, RejectReason, Ttl};

use crate::support::*;

fn limited(policy: Policy) -> Cache<u64, Claim> {
    seeded(&Clock::manual()).policy(policy).max_memory(LIMIT).build().unwrap()
}

#[test]
fn a_value_that_can_never_fit_is_too_large_and_evicts_nothing() {
    for policy in all_policies() {
        let cache = limited(policy);
        let keys = fill_to(&cache, LIMIT * 9 / 10, 32 * KIB);
        (0..keys).for_each(|key| assert!(cache.expire(&key, HOUR)));
        for bytes in [2 * LIMIT, LIMIT, LIMIT - 100] {
            let rejected = cache.insert(keys, Claim(bytes)).unwrap_err();
            assert_eq!(rejected.reason(), RejectReason::TooLarge, "{policy}, {bytes}");
            assert!(rejected.to_string().contains("max"), "{rejected}");
        }
        assert_eq!(count_present(&cache, 0..keys + 1), keys);
        assert_eq!(cache.stats().rejected, 3);
    }
}

#[test]
fn a_value_just_under_the_limit_is_stored_or_evicts_nothing() {
    for shards in [1, 64] {
        for spare in (0..200).map(|step| step * 500) {
            let cache = seeded(&Clock::manual()).shards(shards).max_memory(MIB).build().unwrap();
            fill(&cache, 1..501, KIB);
            match cache.insert(0, Claim(MIB - spare)) {
                Ok(()) => assert!(cache.contains_key(&0) && cache.stats().used_memory <= MIB),
                Err(rejected) => assert_eq!(cache.len(), 500, "{spare} spare: {rejected}"),
            }
        }
    }
}

#[test]
fn a_full_store_names_the_cause_and_keeps_working() {
    let volatile = VOLATILE.map(|policy| (policy, RejectReason::NoVolatileKeys, "TTL"));
    let noeviction = (Policy::NoEviction, RejectReason::NoEviction, "noeviction");
    for (policy, cause, word) in volatile.into_iter().chain([noeviction]) {
        let cache = limited(policy);
        let (keys, rejected) = (0..).find_map(|key| Some((key, cache.insert(key, Claim(32 * KIB)).err()?))).unwrap();
        assert_eq!(rejected.reason(), cause);
        assert!(rejected.to_string().contains(word), "{rejected}");
        assert!(cache.stats().used_memory > LIMIT * 98 / 100);
        assert_eq!(count_present(&cache, 0..keys + 1), keys);

        assert_eq!(cache.get(&0), Some(Claim(32 * KIB)));
        assert!(cache.expire(&0, HOUR));
        assert_eq!(cache.ttl(&0), Some(Ttl::In(HOUR)));
        assert!(cache.persist(&0));
        cache.insert(0, Claim(32 * KIB)).unwrap();
        assert!(cache.remove(&1));
        cache.insert(keys, Claim(32 * KIB)).unwrap();
        assert_eq!(cache.stats().evicted, 0);
    }
}

#[test]
fn an_insert_that_the_volatile_keys_cannot_pay_for_evicts_none_of_them() {
    for policy in VOLATILE {
        let cache = limited(policy);
        let keys = fill_to(&cache, LIMIT * 95 / 100, 32 * KIB);
        (0..keys / 10).for_each(|key| assert!(cache.expire(&key, HOUR)));

        assert_eq!(reason(cache.insert(keys, Claim(LIMIT / 5))), RejectReason::NoVolatileKeys);
        assert_eq!(count_present(&cache, 0..keys), keys);

        cache.insert(keys, Claim(LIMIT / 10)).unwrap();
        assert_eq!(count_present(&cache, keys / 10..keys), keys - keys / 10);
    }
}

#[test]
fn the_entry_being_replaced_does_not_count_twice_as_room() {
    let cache = limited(Policy::VolatileLru);
    cache.insert(0, Claim(LIMIT / 2)).unwrap();
    cache.insert_with_ttl(1, Claim(LIMIT / 4), HOUR).unwrap();
    cache.insert_with_ttl(2, Claim(KIB), HOUR).unwrap();
    let result = cache.insert_with_ttl(1, Claim(LIMIT * 6 / 10), HOUR);
    assert_eq!(reason(result), RejectReason::NoVolatileKeys);
    assert!(cache.contains_key(&2));
}

#[test]
fn a_rejected_overwrite_removes_the_old_entry_only_if_it_was_evictable() {
    for policy in all_policies() {
        for volatile in [false, true] {
            let evictable = ALLKEYS.contains(&policy) || (VOLATILE.contains(&policy) && volatile);
            // The smaller value is refused only where the rest of the cache cannot be evicted.
            let sizes = [2 * LIMIT, LIMIT * 3 / 4];
            for &bytes in &sizes[..if ALLKEYS.contains(&policy) { 1 } else { 2 }] {
                let cache = limited(policy);
                cache.insert(0, Claim(10)).unwrap();
                cache.insert(1, Claim(LIMIT / 2)).unwrap();
                if volatile {
                    cache.expire(&0, HOUR);
                }
                cache.insert(0, Claim(bytes)).unwrap_err();
                let expected = (!evictable).then_some(Claim(10));
                assert_eq!(cache.get(&0), expected, "{policy}, volatile: {volatile}");
                assert!(cache.contains_key(&1));
            }
        }
    }
}

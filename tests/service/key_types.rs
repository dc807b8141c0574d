//! What compiles: keys of many types, and caches of types with no `HeapSize`.

use crate::support::*;
use plimsoll::{Cache, Clock, Op, ToKey};
use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

#[test]
fn a_load_takes_a_str_or_a_slice_for_a_key_behind_a_pointer() {
    let cache = Cache::<Arc<str>, u64>::with_max_entries(10);
    cache.get_or_insert_with("a", || 1);
    cache.load_shared("b", || Outcome::Ok(2)).unwrap();
    at_once(cache.load_async(&Arc::<str>::from("c"), || async { Outcome::Ok(3) })).unwrap();
    assert_eq!(cache.get_many(["a", "b", "c"]), [Some(1), Some(2), Some(3)]);

    let keys: (Box<str>, Arc<[u8]>, Box<[u8]>) = ("a".to_key(), b"b"[..].to_key(), b"c"[..].to_key());
    assert_eq!(keys, ("a".into(), (*b"b").into(), (*b"c").into()));
}

#[test]
fn the_calls_can_be_spawned_whatever_the_key() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (shared, borrowed) = (Cache::<Arc<str>, u64>::with_max_entries(1), Cache::<&str, u64>::with_max_entries(1));
    let task = runtime.spawn(async move {
        let name = String::from("a");
        let first = shared.get_or_insert_with_async(name.as_str(), || async { name.len() as u64 }).await;
        let second = borrowed.load_shared_async(&"a", || async { Outcome::Ok(2) }).await.unwrap().into_value();
        borrowed.compute_async("a", |old| async move { (Op::Keep, (first, second, old)) }).await
    });
    assert_eq!(runtime.block_on(task).unwrap(), Ok((1, 2, Some(2))));
}

#[test]
fn a_bound_of_to_owned_still_suffices_and_types_are_still_inferred() {
    fn load<K, Q>(cache: &Cache<K, u64>, key: &Q) -> u64
    where
        K: Borrow<Q> + Hash + Eq + Send + Sync + 'static,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        cache.load::<_, ()>(key, || Ok(1)).unwrap().into_value()
    }
    assert_eq!(load(&Cache::with_max_entries(1), "a"), 1);
    assert_eq!(Cache::with_max_entries(1).get_or_insert_with(&String::new(), || 1_u64), 1);
    assert_eq!(Numbers::with_max_entries(1).get_or_insert_with(&1, || 1), 1);
}

#[test]
fn a_count_limit_with_a_ttl_needs_no_heap_size() {
    struct Opaque(#[allow(dead_code)] String);
    let clock = Clock::manual();
    let cache = Cache::builder_with_max_entries(2).time_to_live(SECOND).clock(clock.clone()).build().unwrap();
    (0..3).for_each(|key| cache.insert(key, Opaque(String::new())).unwrap());
    assert!(cache.len() == 2 && cache.contains_key(&2));
    clock.advance(SECOND);
    assert!(!cache.contains_key(&2));

    let error = Cache::<u64, Opaque>::builder_with_max_entries(2).max_memory(MIB).build().unwrap_err().to_string();
    assert!(error.contains("maxmemory") && error.contains("builder_with_weigher"), "{error}");
    assert!(Numbers::builder_with_max_entries(2).max_memory(MIB).build().is_ok());
}

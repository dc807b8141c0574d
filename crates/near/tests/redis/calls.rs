//! Reads, writes, codecs, limits and statistics.

use crate::support::*;
use plimsoll::Budget;
use plimsoll_near::{Bytes, ErrorKind, NearCache, Utf8};
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

on_each_server!(hits_share_one_value_and_are_counted);
async fn hits_share_one_value_and_are_counted(kind: Kind) {
    let server = kind.start();
    server.run("SET k v");
    let cache = connect(server.url()).await;
    let (first, second) = (cache.get("k").await.unwrap().unwrap(), cache.get("k").await.unwrap().unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    for _ in 0..3 {
        assert_eq!(get(&cache, "absent").await, None);
    }
    let stats = cache.stats();
    assert_eq!((stats.local_hits, stats.remote_hits, stats.misses, stats.entries), (3, 1, 1, 1));
    assert_eq!(server.calls("get"), 2);
}

on_each_server!(set_and_remove_reach_the_server_with_any_ttl);
async fn set_and_remove_reach_the_server_with_any_ttl(kind: Kind) {
    let server = kind.start();
    let cache = connect(server.url()).await;
    let ttl = || server.query::<i64>("TTL k");
    cache.set("k", "v", Some(HOUR)).await.unwrap();
    assert!((3000..=3600).contains(&ttl()));
    cache.set("k", "v", Some(Duration::MAX)).await.unwrap();
    await_copy(&cache, "k", Some("v")).await;
    cache.set("k", "v", None).await.unwrap();
    assert_eq!(ttl(), -1);
    cache.set("k", "v", Some(Duration::ZERO)).await.unwrap();
    assert_eq!(ttl(), -2);
    cache.set("k", "v", Some(Duration::from_nanos(1))).await.unwrap();
    await_copy(&cache, "k", None).await;
    cache.set("k", "v", None).await.unwrap();
    assert_eq!((cache.remove("k").await.unwrap(), cache.remove("k").await.unwrap()), (true, false));
}

on_each_server!(get_many_keeps_order_and_asks_only_for_what_it_lacks);
async fn get_many_keeps_order_and_asks_only_for_what_it_lacks(kind: Kind) {
    let server = kind.start();
    let keys: Vec<String> = (0..2000).map(|number| number.to_string()).collect();
    server.run(&keys.iter().step_by(2).fold("MSET".to_owned(), |command, key| format!("{command} {key} v{key}")));
    let cache = connect(server.url()).await;
    get(&cache, "4").await;
    let values = cache.get_many(keys.iter().chain(&keys)).await.unwrap();
    let expected = (0..2000).chain(0..2000).map(|number| (number % 2 == 0).then(|| Arc::from(format!("v{number}"))));
    assert_eq!(values, expected.collect::<Vec<Option<Arc<str>>>>());
    assert_eq!(server.calls("get"), 2000);
    assert!(cache.get_many([""; 0]).await.unwrap().is_empty());
}

on_each_server!(absent_keys_have_their_own_limit);
async fn absent_keys_have_their_own_limit(kind: Kind) {
    let server = kind.start();
    server.run("SET k v");
    let cache = builder(server.url()).max_memory(64 << 10).cache_not_found(32 << 10).connect().await.unwrap();
    get(&cache, "k").await;
    cache.get_many((0..5000).map(|number| format!("absent:{number}"))).await.unwrap();
    get(&cache, "k").await;
    let stats = cache.stats();
    assert_eq!((stats.remote_hits, stats.misses), (1, 5000));
    assert!(stats.used_memory <= 96 << 10, "{stats:?}");
}

on_each_server!(absent_keys_are_not_cached_unless_asked);
async fn absent_keys_are_not_cached_unless_asked(kind: Kind) {
    let server = kind.start();
    let cache = builder(server.url()).connect().await.unwrap();
    assert_eq!((get(&cache, "k").await, get(&cache, "k").await), (None, None));
    assert_eq!(server.calls("get"), 2);
}

on_each_server!(a_shared_budget_is_charged_and_a_value_beyond_it_is_still_returned);
async fn a_shared_budget_is_charged_and_a_value_beyond_it_is_still_returned(kind: Kind) {
    let server = kind.start();
    let budget = Budget::builder().max_memory(1 << 20).build().unwrap();
    let cache = NearCache::builder(server.url(), Utf8).budget(&budget).timeout(PATIENCE).heartbeat(HOUR, 2 * HOUR);
    let cache = cache.connect().await.unwrap();
    for (key, length) in [("fits", 100_000), ("too big", 2 << 20)] {
        cache.set(key, &"x".repeat(length), None).await.unwrap();
        assert_eq!(get(&cache, key).await.unwrap().len(), length);
    }
    assert_eq!(cache.stats().entries, 1);
    assert!((100_000..1 << 20).contains(&budget.used_memory()));
}

on_each_server!(keys_and_values_are_any_bytes_and_errors_name_the_key);
async fn keys_and_values_are_any_bytes_and_errors_name_the_key(kind: Kind) {
    let server = kind.start();
    let bytes = patient(NearCache::builder(server.url(), Bytes)).connect().await.unwrap();
    let text = connect(server.url()).await;
    let key = b"caf\xc3\xa9\r\n\xff";
    for (key, value) in [(&key[..], &b"\xff\0\r\n"[..]), (b"", b"")] {
        bytes.set(key, value, None).await.unwrap();
        assert_eq!(bytes.get(key).await.unwrap().as_deref(), Some(value));
    }
    let error = text.get(key).await.unwrap_err();
    assert_eq!((error.kind(), error.key()), (ErrorKind::Decode, Some(&key[..])));
    assert_eq!(error.to_string(), r#"key "café\r\n\xff": the value does not decode"#);
    assert!(error.source().unwrap().is::<std::str::Utf8Error>());
    bytes.set(key, b"mended", None).await.unwrap();
    assert_eq!(text.get(key).await.unwrap().as_deref(), Some("mended"));

    server.run("LPUSH list item");
    let error = text.get_many(["", "list"]).await.unwrap_err();
    assert_eq!((error.kind(), error.key()), (ErrorKind::Server, Some(&b"list"[..])));
    assert!(error.to_string().contains("WRONGTYPE"), "{error}");
}

#[cfg(feature = "json")]
on_each_server!(json_values_are_typed);
#[cfg(feature = "json")]
async fn json_values_are_typed(kind: Kind) {
    use plimsoll_near::Json;
    use std::collections::BTreeMap;

    let server = kind.start();
    let codec = Json::<BTreeMap<(u8, u8), u8>>::new();
    let maps = patient(NearCache::builder(server.url(), codec)).connect().await.unwrap();
    assert_eq!(maps.set("k", &[((1, 2), 3)].into(), None).await.unwrap_err().kind(), ErrorKind::Encode);

    let lists = patient(NearCache::builder(server.url(), Json::<Vec<u32>>::new())).connect().await.unwrap();
    lists.set("k", &vec![1, 2], None).await.unwrap();
    assert_eq!(server.query::<String>("GET k"), "[1,2]");
    assert_eq!(lists.get("k").await.unwrap().as_deref(), Some(&vec![1, 2]));
    assert_eq!(maps.get("k").await.unwrap_err().kind(), ErrorKind::Decode);
}

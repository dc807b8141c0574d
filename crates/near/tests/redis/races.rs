//! Replies, invalidations, reconnections and our own writes, in awkward orders.

use crate::support::*;
use futures_util::FutureExt;
use futures_util::future::join_all;
use plimsoll_near::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The end of the reply to a read of `old`, and of the invalidation of `k`.
const REPLY: &str = "old\r\n:-1\r\n";
const INVALIDATION: &str = "invalidate\r\n*1\r\n$1\r\nk\r\n";

async fn behind_a_proxy(kind: Kind) -> (Server, Proxy, Near) {
    let server = kind.start();
    server.run("SET k old");
    let proxy = Proxy::to(&server);
    let cache = connect(proxy.url()).await;
    (server, proxy, cache)
}

async fn overtaken_reply_is_not_stored(kind: Kind, write: &str, push: &str, expected: Option<&str>) {
    let (server, proxy, cache) = behind_a_proxy(kind).await;
    proxy.hold();
    let read = spawn_get(&cache, "k");
    proxy.await_held(REPLY).await;
    server.run(write);
    proxy.await_held(push).await;
    proxy.release(|held| {
        let push_start = held.iter().position(|&byte| byte == b'>').unwrap();
        held.rotate_left(push_start);
    });
    assert_eq!(read.await.unwrap().as_deref(), Some("old"));
    assert_eq!(cache.stats().entries, 0);
    assert_eq!(get(&cache, "k").await.as_deref(), expected);
}

on_each_server!(a_reply_that_comes_after_its_invalidation_is_not_stored);
async fn a_reply_that_comes_after_its_invalidation_is_not_stored(kind: Kind) {
    overtaken_reply_is_not_stored(kind, "SET k new", INVALIDATION, Some("new")).await;
}

on_each_server!(a_reply_that_comes_after_a_flush_is_not_stored);
async fn a_reply_that_comes_after_a_flush_is_not_stored(kind: Kind) {
    overtaken_reply_is_not_stored(kind, "FLUSHALL", "invalidate\r\n_\r\n", None).await;
}

on_each_server!(a_reply_that_is_picked_up_after_a_reconnection_is_not_stored);
async fn a_reply_that_is_picked_up_after_a_reconnection_is_not_stored(kind: Kind) {
    let (server, proxy, cache) = behind_a_proxy(kind).await;
    proxy.hold();
    let mut read = Box::pin(get(&cache, "k"));
    assert!((&mut read).now_or_never().is_none());
    proxy.await_held(REPLY).await;
    proxy.release(|_| {});
    // Replies come in order, so the first has arrived once this one has.
    get(&cache, "other").await;
    proxy.reset();
    eventually("the loss is noticed", async || cache.stats().disconnects == 1).await;
    server.run("SET k new");
    assert_eq!(read.await.as_deref(), Some("old"));
    assert_eq!(get(&cache, "k").await.as_deref(), Some("new"));
}

on_each_server!(a_lost_read_is_sent_again_and_a_lost_write_is_not);
async fn a_lost_read_is_sent_again_and_a_lost_write_is_not(kind: Kind) {
    let (server, proxy, cache) = behind_a_proxy(kind).await;
    proxy.hold();
    let (read, write, ()) = tokio::join!(get(&cache, "k"), cache.set("written", "v", None), async {
        proxy.await_held(REPLY).await;
        proxy.await_held("+OK").await;
        proxy.reset();
    });
    assert_eq!(read.as_deref(), Some("old"));
    assert_eq!(write.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!((server.calls("get"), server.calls("set")), (2, 2));
}

on_each_server!(concurrent_misses_send_one_request);
async fn concurrent_misses_send_one_request(kind: Kind) {
    let (server, proxy, cache) = behind_a_proxy(kind).await;
    proxy.hold();
    let reads: Vec<_> = (0..200).map(|_| spawn_get(&cache, "k")).collect();
    proxy.await_held(REPLY).await;
    proxy.release(|_| {});
    assert!(join_all(reads).await.into_iter().all(|value| value.unwrap().as_deref() == Some("old")));
    assert_eq!(server.calls("get"), 1);
}

on_each_server!(a_waiter_takes_over_from_a_cancelled_read);
async fn a_waiter_takes_over_from_a_cancelled_read(kind: Kind) {
    let (_server, proxy, cache) = behind_a_proxy(kind).await;
    proxy.hold();
    let leader = spawn_get(&cache, "k");
    proxy.await_held(REPLY).await;
    let (value, ()) = tokio::join!(biased; get(&cache, "k"), async {
        leader.abort();
        let _ = leader.await;
        proxy.release(|_| {});
    });
    assert_eq!(value.as_deref(), Some("old"));
}

on_each_server!(a_process_reads_its_own_write_before_the_server_reports_it);
async fn a_process_reads_its_own_write_before_the_server_reports_it(kind: Kind) {
    let (_server, proxy, cache) = behind_a_proxy(kind).await;
    await_copy(&cache, "k", Some("old")).await;
    proxy.hold();
    let (written, ()) = tokio::join!(cache.set("k", "new", None), async {
        proxy.await_held(INVALIDATION).await;
        proxy.await_held("+OK\r\n").await;
        proxy.release(|held| *held = b"+OK\r\n".into());
    });
    written.unwrap();
    assert_eq!(get(&cache, "k").await.as_deref(), Some("new"));
    assert_eq!(cache.stats().invalidations, 0);
}

/// Writers count up on keys of their own and race on a common one, while readers spin on them all.
pub async fn readers_converge(caches: &[Near], truth: impl Fn(&str) -> String) {
    let keys: Vec<String> = (0..caches.len()).map(|index| format!("own:{index}")).chain(["common".into()]).collect();
    let is_done = Arc::new(AtomicBool::new(false));
    let readers = caches.iter().chain(caches).map(|cache| {
        let (cache, keys, is_done) = (cache.clone(), keys.clone(), is_done.clone());
        tokio::spawn(async move {
            while !is_done.load(Ordering::Relaxed) {
                cache.get_many(&keys).await.unwrap();
                tokio::task::yield_now().await;
            }
        })
    });
    let readers: Vec<_> = readers.collect();
    for round in 0..20 {
        let writers = caches.iter().cloned().zip(keys.clone()).map(|(cache, key)| {
            tokio::spawn(async move {
                for step in 0..10 {
                    let value = format!("{key}/{round}/{step}");
                    cache.set(&key, &value, None).await.unwrap();
                    assert_eq!(get(&cache, &key).await.as_ref(), Some(&value));
                    cache.set("common", &value, None).await.unwrap();
                }
            })
        });
        join_all(writers).await.into_iter().for_each(Result::unwrap);
        for (cache, key) in caches.iter().flat_map(|cache| keys.iter().map(move |key| (cache, key))) {
            await_copy(cache, key, Some(&truth(key))).await;
        }
    }
    is_done.store(true, Ordering::Relaxed);
    join_all(readers).await.into_iter().for_each(Result::unwrap);
    assert!(caches.iter().all(|cache| cache.stats().disconnects == 0));
}

on_each_server!(under_concurrent_writers_every_reader_converges);
async fn under_concurrent_writers_every_reader_converges(kind: Kind) {
    let server = kind.start();
    let broadcast = builder(server.url()).broadcast([""]).connect().await.unwrap();
    let caches = [connect(server.url()).await, connect(server.url()).await, broadcast];
    readers_converge(&caches, |key| server.query(&format!("GET {key}"))).await;
}

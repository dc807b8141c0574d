//! `load`: local, then Redis, then the loader.

use crate::support::*;
use futures_util::future::join_all;
use plimsoll_near::LoadError;
use std::sync::atomic::{AtomicU32, Ordering};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

async fn load(cache: &Near, value: &str) -> String {
    cache.load("k", Some(HOUR), async || Ok::<_, ()>(value)).await.unwrap().to_string()
}

/// Starts a load whose loader has begun, and ends as the sender says.
async fn blocked_load(cache: &Near) -> (oneshot::Sender<&'static str>, JoinHandle<String>) {
    let (cache, (begin, begun), (finish, finished)) = (cache.clone(), oneshot::channel(), oneshot::channel());
    let loader = || {
        begin.send(()).unwrap();
        finished
    };
    let task = tokio::spawn(async move { cache.load("k", None, loader).await.unwrap().to_string() });
    begun.await.unwrap();
    (finish, task)
}

on_each_server!(the_loader_runs_once_and_redis_keeps_its_value);
async fn the_loader_runs_once_and_redis_keeps_its_value(kind: Kind) {
    let server = kind.start();
    let cache = builder(server.url()).connect().await.unwrap();
    let runs = AtomicU32::new(0);
    let loader = async || {
        runs.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(millis(20)).await;
        Ok::<_, ()>("loaded")
    };
    for value in join_all((0..100).map(|_| cache.load("k", Some(HOUR), loader))).await {
        assert_eq!(&*value.unwrap(), "loaded");
    }
    assert_eq!(runs.into_inner(), 1);
    assert!(server.query::<i64>("TTL k") > 3000);
    let other = builder(server.url()).connect().await.unwrap();
    assert_eq!([load(&other, "unused").await, load(&other, "unused").await], ["loaded"; 2]);
    other.remove("k").await.unwrap();
    assert_eq!(load(&other, "again").await, "again");
    let stats = other.stats();
    assert_eq!((stats.remote_hits, stats.local_hits, stats.misses), (1, 1, 1));
}

on_each_server!(a_failed_or_cancelled_loader_leaves_the_key_to_the_next);
async fn a_failed_or_cancelled_loader_leaves_the_key_to_the_next(kind: Kind) {
    let server = kind.start();
    let cache = connect(server.url()).await;
    let failed = cache.load("k", None, async || Err::<&str, _>("no database")).await;
    assert!(matches!(failed, Err(LoadError::Loader("no database"))));
    let (_finish, leader) = blocked_load(&cache).await;
    let (value, ()) = tokio::join!(biased; load(&cache, "second"), async { leader.abort() });
    assert_eq!(value, "second");
}

on_each_server!(a_load_does_not_overwrite_another_clients_write);
async fn a_load_does_not_overwrite_another_clients_write(kind: Kind) {
    let server = kind.start();
    let cache = connect(server.url()).await;
    let (finish, load) = blocked_load(&cache).await;
    server.run("SET k theirs");
    finish.send("ours").unwrap();
    assert_eq!(load.await.unwrap(), "theirs");
    assert_eq!(server.query::<String>("GET k"), "theirs");
}

on_each_server!(a_load_does_not_undo_a_remove);
async fn a_load_does_not_undo_a_remove(kind: Kind) {
    let server = kind.start();
    let cache = connect(server.url()).await;
    let (finish_early, early) = blocked_load(&cache).await;
    cache.remove("k").await.unwrap();
    let (finish_late, late) = blocked_load(&cache).await;
    finish_early.send("outdated").unwrap();
    assert_eq!(early.await.unwrap(), "outdated");
    assert!(!server.query::<bool>("EXISTS k"));
    finish_late.send("current").unwrap();
    assert_eq!(late.await.unwrap(), "current");
    assert_eq!(server.query::<String>("GET k"), "current");
}

on_each_server!(a_value_that_redis_refuses_is_an_error);
async fn a_value_that_redis_refuses_is_an_error(kind: Kind) {
    let server = kind.start_with("maxmemory 1");
    let cache = connect(server.url()).await;
    let error = cache.load("k", None, async || Ok::<_, &str>("v")).await.unwrap_err();
    assert!(matches!(error, LoadError::Cache(_)) && error.to_string().contains("OOM"), "{error}");
}

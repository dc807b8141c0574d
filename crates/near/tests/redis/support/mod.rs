mod proxy;
mod server;

pub use proxy::Proxy;
pub use server::{Kind, PATIENCE, Server, free_port};

use plimsoll_near::{Builder, Codec, NearCache, Utf8};
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;

pub type Near = NearCache<Utf8>;

pub const HOUR: Duration = Duration::from_secs(3600);

/// Makes two tests of an `async fn(Kind)`: `name::redis` and `name::plimsoll`.
macro_rules! on_each_server {
    ($name:ident) => {
        on_each_server!($name, flavor = "multi_thread", worker_threads = 2);
    };
    ($name:ident, $($runtime:tt)+) => {
        mod $name {
            #[tokio::test($($runtime)+)]
            #[ignore = "needs redis-server"]
            async fn redis() {
                super::$name(super::Kind::Redis).await;
            }

            #[tokio::test($($runtime)+)]
            async fn plimsoll() {
                super::$name(super::Kind::Plimsoll).await;
            }
        }
    };
}
pub(crate) use on_each_server;

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Settings under which no timer fires, so that only an invalidation can explain a dropped copy.
pub fn patient<C: Codec>(builder: Builder<C>) -> Builder<C> {
    builder.max_memory(16 << 20).timeout(PATIENCE).heartbeat(HOUR, 2 * HOUR)
}

pub fn builder(url: String) -> Builder<Utf8> {
    patient(NearCache::builder(url, Utf8))
}

pub async fn connect(url: String) -> Near {
    builder(url).cache_not_found(1 << 20).connect().await.unwrap()
}

pub async fn get(cache: &Near, key: &str) -> Option<String> {
    cache.get(key).await.unwrap().map(|value| value.to_string())
}

pub fn spawn_get(cache: &Near, key: &'static str) -> JoinHandle<Option<String>> {
    let cache = cache.clone();
    tokio::spawn(async move { get(&cache, key).await })
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "it never happens that {what}");
        tokio::time::sleep(millis(5)).await;
    }
}

/// Waits until `expected` is what the cache answers from a local copy.
pub async fn await_copy(cache: &Near, key: &str, expected: Option<&str>) {
    eventually(&format!("the copy of {key} is {expected:?}"), async || {
        let hits = cache.stats().local_hits;
        cache.get(key).await.is_ok_and(|value| value.as_deref() == expected) && cache.stats().local_hits > hits
    })
    .await;
}

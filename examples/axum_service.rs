//! A web service that reads through the cache, refreshes names in the background, and remembers for a short
//! while that a user does not exist. Its removal listener spawns a task.
//!
//! Run `cargo run --example axum_service`, and request the address that it prints.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use plimsoll::{Cache, Clock, RemovalCause};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

const FOUND_TTL: Duration = Duration::from_secs(300);
const REFRESH_AFTER: Duration = Duration::from_secs(240);
const MISSING_TTL: Duration = Duration::from_secs(5);

/// Stands in for a database on another machine.
#[derive(Default)]
struct Database {
    names: HashMap<u64, String>,
    is_down: bool,
    queries: u64,
    /// The users whose names have left the cache.
    uncached: Vec<u64>,
}

#[derive(Clone)]
struct Service {
    /// `None` is a cached "no such user".
    names: Cache<u64, Option<String>>,
    database: Arc<Mutex<Database>>,
}

impl Service {
    fn new(clock: Clock) -> Self {
        let database = Database { names: HashMap::from([(1, "admin".to_owned())]), ..Database::default() };
        let database = Arc::new(Mutex::new(database));
        let (runtime, log) = (Handle::current(), database.clone());
        let names = Cache::builder()
            .max_memory(64 << 20)
            .expire_after(|_, name: &Option<String>| Some(if name.is_some() { FOUND_TTL } else { MISSING_TTL }))
            .refresh_after(REFRESH_AFTER)
            .ttl_jitter(0.1)
            .on_removal(move |&id, _, cause| {
                if cause != RemovalCause::Replaced {
                    let log = log.clone();
                    tokio::spawn(async move { log.lock().await.uncached.push(id) });
                }
            })
            // The listener runs on a thread of the cache's, where `tokio::spawn` would find no runtime.
            .callback_context(move |work| {
                let _entered = runtime.enter();
                work();
            })
            .clock(clock)
            .build()
            .expect("the settings are valid");
        Self { names, database }
    }

    async fn query(&self, id: u64) -> io::Result<Option<String>> {
        let mut database = self.database.lock().await;
        database.queries += 1;
        if database.is_down {
            return Err(io::Error::other("the database is down"));
        }
        Ok(database.names.get(&id).cloned())
    }

    async fn name(&self, id: u64) -> Result<Option<String>, Arc<io::Error>> {
        let Some((name, refresh)) = self.names.get_with_refresh(&id) else {
            // Requests for one user share one query, and its error too. Errors are not cached.
            return Ok(self.names.load_shared_async(&id, || self.query(id)).await?.into_value());
        };
        if let Some(refresh) = refresh {
            let service = self.clone();
            tokio::spawn(async move { refresh.run_async(|| service.query(id)).await });
        }
        Ok(name)
    }

    async fn serve(self, listener: TcpListener) -> io::Result<()> {
        axum::serve(listener, Router::new().route("/users/{id}", get(show).put(rename)).with_state(self)).await
    }
}

async fn show(State(service): State<Service>, Path(id): Path<u64>) -> (StatusCode, String) {
    match service.name(id).await {
        Ok(Some(name)) => (StatusCode::OK, name),
        Ok(None) => (StatusCode::NOT_FOUND, "no such user".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    }
}

async fn rename(State(service): State<Service>, Path(id): Path<u64>, name: String) -> StatusCode {
    service.database.lock().await.names.insert(id, name);
    // This also keeps a query that is in flight from storing the old name.
    service.names.remove(&id);
    StatusCode::NO_CONTENT
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("try http://{}/users/1", listener.local_addr()?);
    Service::new(Clock::system()).serve(listener).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::SocketAddr;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::task::JoinSet;

    async fn start(clock: &Clock) -> (Service, SocketAddr) {
        let (service, listener) = (Service::new(clock.clone()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap();
        tokio::spawn(service.clone().serve(listener));
        (service, address)
    }

    /// The reply's status code and body, with a space between.
    async fn request(address: SocketAddr, method: &str, id: u64, body: &str) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let headers = format!("Host: {address}\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{method} /users/{id} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        format!("{} {body}", head.split(' ').nth(1).unwrap())
    }

    #[tokio::test]
    async fn simultaneous_requests_share_one_query() {
        let (service, address) = start(&Clock::manual()).await;
        let busy = service.database.lock().await;
        let requests: JoinSet<_> = (0..20).map(|_| request(address, "GET", 1, "")).collect();
        while service.names.stats().misses < 20 {
            tokio::task::yield_now().await;
        }
        drop(busy);
        assert_eq!(requests.join_all().await, ["200 admin"; 20]);
        assert_eq!(service.database.lock().await.queries, 1);
    }

    #[tokio::test]
    async fn a_missing_user_is_remembered_for_less_time_than_a_found_one() {
        let clock = Clock::manual();
        let (service, address) = start(&clock).await;
        for (wait, queries) in [(Duration::ZERO, 2), (MISSING_TTL / 2, 2), (MISSING_TTL, 3), (FOUND_TTL, 5)] {
            clock.advance(wait);
            assert_eq!(request(address, "GET", 1, "").await, "200 admin");
            assert_eq!(request(address, "GET", 2, "").await, "404 no such user");
            assert_eq!(service.database.lock().await.queries, queries);
        }
    }

    #[tokio::test]
    async fn a_failure_is_not_remembered() {
        let (service, address) = start(&Clock::manual()).await;
        service.database.lock().await.is_down = true;
        assert_eq!(request(address, "GET", 1, "").await, "503 the database is down");
        service.database.lock().await.is_down = false;
        assert_eq!(request(address, "GET", 1, "").await, "200 admin");
    }

    #[tokio::test]
    async fn no_request_waits_for_a_refresh() {
        let clock = Clock::manual();
        let (service, address) = start(&clock).await;
        assert_eq!(request(address, "GET", 1, "").await, "200 admin");
        let mut busy = service.database.lock().await;
        busy.names.insert(1, "root".to_owned());
        clock.advance(REFRESH_AFTER);
        assert_eq!(request(address, "GET", 1, "").await, "200 admin");
        drop(busy);
        for tries in 0.. {
            if request(address, "GET", 1, "").await == "200 root" {
                break;
            }
            assert!(tries < 100, "the name is never refreshed");
        }
        assert_eq!(service.database.lock().await.queries, 2);
    }

    #[tokio::test]
    async fn the_listener_can_spawn() {
        let (service, address) = start(&Clock::manual()).await;
        request(address, "GET", 1, "").await;
        request(address, "PUT", 1, "root").await;
        service.names.settle();
        assert_eq!(service.names.stats().panics, 0);
        while service.database.lock().await.uncached != [1] {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn a_write_is_seen_at_once() {
        let (_, address) = start(&Clock::manual()).await;
        assert_eq!(request(address, "GET", 2, "").await, "404 no such user");
        assert_eq!(request(address, "PUT", 2, "guest").await, "204 ");
        assert_eq!(request(address, "GET", 2, "").await, "200 guest");
    }
}

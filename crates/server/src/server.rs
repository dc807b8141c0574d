//! Starting and stopping.

use crate::commands::catalog;
use crate::config::{Config, Settings, directives::known};
use crate::keyspace::Keyspace;
use crate::listen::Listeners;
use crate::observed::Observed;
use crate::state::State;
use crate::threads;
use plimsoll::{Budget, Cache, Policy};
use std::hash::{BuildHasher, Hash};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, io};
use tokio::sync::watch;

/// A running server or admin port. Dropping it closes its sockets and ends its threads.
///
/// It has threads of its own, so its host needs no async runtime, and may have any.
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    state: Arc<State>,
    addresses: Vec<SocketAddr>,
    thread: Option<JoinHandle<()>>,
    running: watch::Receiver<()>,
}

/// Serves `INFO`, `CONFIG`, `MEMORY`, `DBSIZE` and `FLUSHALL` for a cache in this process, so that
/// Redis's tools can watch and tune it. The returned handle keeps the cache alive.
///
/// It has no password, so only loopback peers are served. To set one, use [`Server::start_admin`].
///
/// ```
/// let cache = plimsoll::Cache::<u64, String>::builder().max_memory(64 << 20).build()?;
/// let admin = plimsoll_server::admin(&cache, "127.0.0.1:0")?;
/// println!("redis-cli -p {} info memory", admin.addresses()[0].port());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the address cannot be resolved or bound.
pub fn admin<K, V, S>(cache: &Cache<K, V, S>, address: impl ToSocketAddrs) -> io::Result<Server>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher + Send + Sync + 'static,
{
    let addresses: Vec<_> = address.to_socket_addrs()?.collect();
    let port = addresses.first().ok_or(io::ErrorKind::AddrNotAvailable)?.port();
    // A name such as localhost may have addresses that this machine lacks.
    let optional = if addresses.len() > 1 { "-" } else { "" };
    let hosts: Vec<_> = addresses.iter().map(|address| format!("{optional}{}", address.ip())).collect();
    let config =
        Config::default().with("bind", &hosts.join(" ")).and_then(|config| config.with("port", &port.to_string()));
    Server::start_admin(cache, config.map_err(io::Error::other)?)
}

impl Server {
    /// Starts a standalone server, with a thread for each core.
    ///
    /// # Errors
    /// If a socket cannot be bound.
    pub fn start(config: Config) -> io::Result<Self> {
        let budget = Budget::builder().policy(Policy::NoEviction).clock(config.clock.clone()).build();
        Self::launch(config, budget.map_err(io::Error::other)?, None)
    }

    /// Starts an [`admin`] port with more settings than an address, such as `requirepass`.
    /// The cache's own settings change only where `config` gives them.
    ///
    /// # Errors
    /// If a socket cannot be bound.
    pub fn start_admin<K, V, S>(cache: &Cache<K, V, S>, config: Config) -> io::Result<Self>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
        S: BuildHasher + Send + Sync + 'static,
    {
        Self::launch(config, cache.budget().clone(), Some(Box::new(cache.clone())))
    }

    /// The TCP addresses that it listens on, in the order of `bind`.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Completes when a client has stopped the server with `SHUTDOWN`. Any executor can await it.
    pub async fn stopped(&self) {
        // Nothing is ever sent: the server's thread drops the sender as it ends.
        _ = self.running.clone().changed().await;
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.state.settings
    }

    fn launch(config: Config, budget: Budget, hosted: Option<Box<dyn Observed>>) -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        let (alive, running) = watch::channel(());
        // The runtime lives and dies on this thread, which tokio forbids inside a host's own runtime.
        let thread = thread::Builder::new().name("plimsoll-server".into()).spawn(move || {
            let _alive = alive;
            let threads = if hosted.is_some() { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
            let runtime = match threads::runtime(hosted.is_none().then_some(threads)) {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            runtime.block_on(async {
                let opened = open(config, budget, hosted, threads);
                let state = opened.as_ref().ok().map(|(state, _)| state.clone());
                _ = report.send(opened);
                if let Some(state) = state {
                    tokio::select! {
                        () = state.keep_house() => {}
                        () = state.expire_overdue() => {}
                        () = state.stop.notified() => {}
                    }
                    state.gate.stop();
                }
            });
        })?;
        let (state, addresses) = started.recv().map_err(io::Error::other)??;
        Ok(Self { state, addresses, thread: Some(thread), running })
    }
}

fn open(
    config: Config,
    budget: Budget,
    hosted: Option<Box<dyn Observed>>,
    threads: usize,
) -> io::Result<(Arc<State>, Vec<SocketAddr>)> {
    let Config { mut values, file, clock } = config;
    let listeners = Listeners::open(&values)?;
    let addresses = listeners.addresses()?;
    let port = addresses.first().map_or(0, SocketAddr::port);
    if hosted.is_some() {
        values.set(known("databases"), b"1").map_err(io::Error::other)?;
    }
    let databases = if hosted.is_some() { 0 } else { values.number("databases") as usize };
    let settings = Settings::new(values, file, budget.clone(), hosted.is_some());
    let (catalog, keyspace) = (catalog(hosted.is_some()), Keyspace::new(budget, clock, databases));
    let state = Arc::new(State::new(catalog, keyspace, hosted, settings, threads, port));
    listeners.start(&state);
    Ok((state, addresses))
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stop.notify_one();
        // A panic on that thread has been printed already, and there is nobody to pass it to.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

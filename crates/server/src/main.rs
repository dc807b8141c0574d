//! `plimsoll-server [redis.conf] [--name value ...]`

use plimsoll_server::{Config, Server};
use std::error::Error;
use std::io;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

const USAGE: &str = "\
Usage: plimsoll-server [redis.conf] [--name value ...]

A cache server that speaks Redis's protocol. It persists nothing.
Each --name is a redis.conf directive, and overrides the file.

Example:
  plimsoll-server --port 6380 --maxmemory 256mb --maxmemory-policy allkeys-lru";

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match args.first().and_then(|arg| arg.to_str()) {
        Some("-h" | "--help") => println!("{USAGE}"),
        Some("-v" | "--version") => println!("plimsoll-server {}", env!("CARGO_PKG_VERSION")),
        _ => {
            if let Err(error) = Config::from_args(args).map_err(Into::into).and_then(serve) {
                eprintln!("plimsoll-server: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

#[tokio::main(flavor = "current_thread")]
async fn serve(config: Config) -> Result<(), Box<dyn Error>> {
    if let Some(warning) = config.warning() {
        eprintln!("Warning: {warning}");
    }
    #[cfg(unix)]
    allow_more_sockets();
    let signal = stop_signal()?;
    let server = Server::start(config)?;
    let addresses: Vec<_> = server.addresses().iter().map(ToString::to_string).collect();
    let place = if addresses.is_empty() { "the Unix socket".to_owned() } else { addresses.join(" ") };
    println!("Ready to accept connections on {place}");
    tokio::select! {
        () = server.stopped() => {}
        () = signal => {}
    }
    Ok(())
}

/// The usual soft limit of 1024 files is far below `maxclients`. If it cannot be raised, clients
/// beyond it wait to be accepted.
#[cfg(unix)]
fn allow_more_sockets() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    _ = getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard));
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

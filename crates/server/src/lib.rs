//! Redis's protocol on the [`plimsoll`] cache: a standalone server, and an [`admin`] port that lets
//! `redis-cli` and Redis's exporters watch and tune a cache inside any program.
//!
//! ```
//! use plimsoll_server::{Config, Server};
//!
//! let config = Config::default().with("port", "0")?.with("maxmemory", "64mb")?;
//! let server = Server::start(config)?;
//! println!("redis-cli -p {}", server.addresses()[0].port());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod clients;
mod commands;
mod config;
mod connection;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod glob;
mod keyspace;
mod listen;
mod log;
mod lookahead;
mod number;
mod observed;
mod report;
mod resp;
mod server;
mod service;
mod session;
mod state;
mod stats;
mod value;

pub use config::{Config, ConfigError};
pub use server::{Server, admin};
#[doc(hidden)]
pub use service::run_as_process;

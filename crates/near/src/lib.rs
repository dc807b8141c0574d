//! A [`plimsoll`] cache in front of Redis, Valkey or a cluster of either. Hot keys are served from
//! this process, and the server's client tracking keeps the copies fresh.
//!
//! ```no_run
//! use plimsoll_near::{NearCache, Utf8};
//! use std::time::Duration;
//!
//! # async fn run() -> Result<(), plimsoll_near::Error> {
//! let cache = NearCache::builder("redis://127.0.0.1:6379", Utf8).max_memory(64 << 20).connect().await?;
//! cache.set("motd", "hello", Some(Duration::from_secs(60))).await?;
//! assert_eq!(cache.get("motd").await?.as_deref(), Some("hello")); // from Redis
//! assert_eq!(cache.get("motd").await?.as_deref(), Some("hello")); // from this process
//! # Ok(())
//! # }
//! ```
//!
//! # Staleness
//!
//! - A read that starts after a write through the same [`NearCache`] has returned sees that write
//!   or a later one.
//! - Another client's write is seen once its invalidation arrives, and at the latest by reads that
//!   start a [heartbeat deadline](Builder::heartbeat) after Redis acknowledged it.
//! - No copy is served past its key's TTL, or past the [maximum age](Builder::max_age).
//!
//! [`serve_stale`](Builder::serve_stale) relaxes the second rule while Redis is down. In a cluster
//! that rule rests on the key's primary knowing which slots are its own.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `json` | yes | the `Json` codec |
//! | `jemalloc` | yes | plimsoll's feature of that name |
//! | `tls` | no | `rediss://` URLs, through rustls |

#![forbid(unsafe_code)]

mod builder;
mod cache;
mod clock;
mod codec;
mod error;
mod flights;
mod lease;
mod load;
mod local;
mod remote;
mod stats;

pub use builder::Builder;
pub use cache::NearCache;
#[cfg(feature = "json")]
pub use codec::Json;
pub use codec::{Bytes, Codec, CodecError, Utf8};
pub use error::{Error, ErrorKind, LoadError};
pub use stats::Stats;

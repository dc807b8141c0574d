//! The keys and their values, and the locks that commands take on them.

mod db;
mod locks;
mod prefetch;
mod stores;

pub(crate) use db::{Db, incoming_bytes};
pub(crate) use locks::{Alarm, Locks, Stripes};
pub(crate) use prefetch::{MANY_KEYS, PREFETCHED_KEYS, Prefetcher};
pub(crate) use stores::{Keyspace, Store};

//! The keys and their values, and the locks that commands take on them.

mod db;
mod hasher;
mod locks;
mod overdue;
mod prefetch;
mod stores;

pub(crate) use db::{Db, incoming_bytes};
pub(crate) use locks::{Alarm, Locks, Stripes};
pub(crate) use prefetch::{MANY_KEYS, PREFETCHED_KEYS};
pub(crate) use stores::{Keyspace, Store};

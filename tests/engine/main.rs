//! The cache's behaviour, seen through its public API.
//!
//! These tests run side by side on the system allocator. Those that read process-wide state are
//! in `tests/process`.

mod adaptive;
mod backlog;
mod batches;
mod bounded_work;
#[cfg(target_os = "linux")]
mod cgroup;
mod config;
mod credit;
mod drops;
mod eviction;
mod expiry;
mod isolation;
mod iteration;
mod lazyfree;
mod lfu;
mod limits;
mod model;
mod panics;
mod pinning;
mod policies;
mod races;
mod readers;
mod refusals;
mod report;
mod rest;
mod stress;
mod support;

//! Workloads, subjects and the timed loop, shared by the criterion suites and `perf/probe`.

pub mod adapters;
mod driver;
mod keys;
pub mod rig;
mod subject;
mod threads;
mod values;
mod workload;

pub use keys::Streams;
pub use rig::{BATCH, Rig, Stop};
pub use subject::Subject;
pub use threads::{core_count, default_thread_counts, on_pinned_threads};
pub use workload::Workload;

#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

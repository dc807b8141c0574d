//! What values really cost: their allocations, the allocator's rounding and its statistics.

#![allow(unsafe_code)]

#[cfg(feature = "jemalloc")]
#[path = "jemalloc/mod.rs"]
pub(crate) mod allocator;
#[cfg(not(feature = "jemalloc"))]
#[path = "other_allocator.rs"]
pub(crate) mod allocator;
mod available;
#[cfg(feature = "bytes")]
mod bytes_types;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod cgroup;
#[cfg(feature = "chrono")]
mod chrono_types;
mod collections;
mod exempt;
#[cfg(feature = "hashbrown")]
mod hashbrown_types;
#[cfg(feature = "http")]
mod http_types;
#[cfg(feature = "indexmap")]
mod indexmap_types;
#[cfg(feature = "serde_json")]
mod json;
mod process;
mod regions;
mod size;
#[cfg(feature = "smallvec")]
mod smallvec_types;
mod std_types;
#[cfg(any(target_os = "linux", target_os = "android"))]
#[path = "linux.rs"]
mod system;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
#[path = "other_system.rs"]
mod system;
#[cfg(feature = "time")]
mod time_types;
#[cfg(feature = "url")]
mod url_types;
#[cfg(feature = "uuid")]
mod uuid_types;

pub(crate) use allocator::size_class;
pub use available::available_memory;
pub(crate) use available::default_process_limit;
pub use exempt::ExemptMemory;
pub(crate) use exempt::{exempt_bytes, released_exempt_bytes};
pub use process::ProcessMemory;
pub(crate) use regions::{Mapping, RegionMap};
pub use size::{HeapSize, Sizer};
pub(crate) use system::resident;

/// The allocator's figures for the whole process, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AllocatorStats {
    pub(crate) allocated: u64,
    pub(crate) active: u64,
    pub(crate) resident: u64,
    pub(crate) metadata: u64,
    pub(crate) thread_caches: u64,
    pub(crate) dirty: u64,
}

/// Has the global allocator return every free page that it can. It may take milliseconds.
pub(crate) fn return_pages() {
    if allocator::is_jemalloc() {
        allocator::flush_thread_cache();
        allocator::purge();
    } else {
        system::trim_malloc();
    }
}

/// [`size_class`] for a type. Up to 128 bytes every allocator that we know rounds as `malloc` does, so
/// there it is a constant.
#[inline(always)]
pub(crate) fn fixed_size_class<T>() -> u64 {
    if (16..=128).contains(&size_of::<T>()) { plain_size_class(size_of::<T>()) } else { size_class(size_of::<T>()) }
}

/// The rounding of a typical `malloc`, used where jemalloc is not the global allocator.
#[inline]
fn plain_size_class(bytes: usize) -> u64 {
    (bytes as u64).saturating_add(15) & !15
}

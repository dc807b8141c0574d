//! What values really cost: their allocations, the allocator's rounding and its statistics.

#![allow(unsafe_code)]

#[cfg(feature = "jemalloc")]
#[path = "jemalloc.rs"]
pub(crate) mod allocator;
#[cfg(not(feature = "jemalloc"))]
#[path = "other_allocator.rs"]
pub(crate) mod allocator;
mod available;
#[cfg(feature = "bytes")]
mod bytes_types;
mod collections;
#[cfg(feature = "serde_json")]
mod json;
#[cfg(any(target_os = "linux", target_os = "android"))]
#[path = "linux_memory.rs"]
mod memory;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
#[path = "other_memory.rs"]
mod memory;
mod size;
mod std_types;

pub(crate) use allocator::size_class;
pub use available::available_memory;
pub(crate) use available::default_process_limit;
pub use size::{HeapSize, Sizer};

/// The allocator's figures for the whole process, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AllocatorStats {
    pub(crate) allocated: u64,
    pub(crate) active: u64,
    pub(crate) resident: u64,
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

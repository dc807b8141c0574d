//! jemalloc: the allocator itself, its size classes, statistics and controls.

use super::AllocatorStats;
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::LazyLock;
use tikv_jemalloc_ctl::{epoch, stats, thread};

/// The jemalloc allocator, built with statistics.
///
/// As the global allocator it lets a cache charge exact size classes and keep the whole
/// process under a limit. `tikv_jemallocator::Jemalloc` of the same version works too.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Jemalloc;

// SAFETY: every call goes unchanged to an allocator that keeps the same contract.
unsafe impl GlobalAlloc for Jemalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { tikv_jemallocator::Jemalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { tikv_jemallocator::Jemalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { tikv_jemallocator::Jemalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { tikv_jemallocator::Jemalloc.realloc(pointer, layout, size) }
    }
}

/// Sizes up to this are looked up, in steps of the smallest class.
const CACHED_BYTES: usize = 4096;
const STEP: usize = 8;

/// The small size classes, or `None` if jemalloc is not the global allocator.
static SMALL_CLASSES: LazyLock<Option<[u16; CACHED_BYTES / STEP + 1]>> = LazyLock::new(|| {
    let class = |index| if index == 0 { 0 } else { ask_size_class(index * STEP) as u16 };
    serves_global_allocations().then(|| std::array::from_fn(class))
});

/// Allocates through Rust, and looks whether jemalloc's counter for this thread moved.
fn serves_global_allocations() -> bool {
    const PROBE_BYTES: usize = 1024;
    let Ok(allocated) = thread::allocatedp::read() else { return false };
    // SAFETY: the counter is this thread's own, and this thread is running.
    let read = || unsafe { std::hint::black_box(allocated).get() };
    let before = read();
    let _probe = std::hint::black_box(Vec::<u8>::with_capacity(PROBE_BYTES));
    read().wrapping_sub(before) >= PROBE_BYTES as u64
}

pub(crate) fn is_jemalloc() -> bool {
    SMALL_CLASSES.is_some()
}

/// The bytes that an allocation of `bytes` really takes.
#[inline]
pub(crate) fn size_class(bytes: usize) -> u64 {
    match &*SMALL_CLASSES {
        Some(classes) if bytes <= CACHED_BYTES => classes[bytes.div_ceil(STEP)].into(),
        Some(_) => ask_size_class(bytes),
        None => super::plain_size_class(bytes),
    }
}

fn ask_size_class(bytes: usize) -> u64 {
    // SAFETY: `nallocx` only computes, and both callers pass a size above zero.
    let class = unsafe { tikv_jemalloc_sys::nallocx(bytes, 0) };
    // It answers 0 for a size beyond its largest class.
    class.max(bytes) as u64
}

/// Takes 12 µs or far more, so callers ration it.
pub(crate) fn stats() -> Option<AllocatorStats> {
    is_jemalloc().then(epoch::advance)?.ok()?;
    Some(AllocatorStats {
        allocated: stats::allocated::read().ok()? as u64,
        active: stats::active::read().ok()? as u64,
        resident: stats::resident::read().ok()? as u64,
    })
}

/// Runs `work`, and returns the bytes that it freed beyond those that it allocated.
pub(crate) fn freed_by(work: impl FnOnce()) -> Option<u64> {
    static COUNTERS: LazyLock<Option<(thread::allocatedp_mib, thread::deallocatedp_mib)>> = LazyLock::new(|| {
        thread::allocatedp::mib().ok().zip(thread::deallocatedp::mib().ok()).filter(|_| is_jemalloc())
    });
    let counters = COUNTERS.as_ref().and_then(|(taken, freed)| taken.read().ok().zip(freed.read().ok()));
    // `black_box`: the compiler assumes that freeing changes no memory that we can see.
    let balance = || {
        // SAFETY: the counters are this thread's own, and this thread is running.
        std::hint::black_box(counters).map(|(taken, freed)| unsafe { freed.get().wrapping_sub(taken.get()) })
    };
    let before = balance();
    work();
    Some(balance()?.wrapping_sub(before?).cast_signed().max(0).cast_unsigned())
}

/// Returns this thread's cached blocks, which jemalloc counts as allocated.
pub(crate) fn flush_thread_cache() {
    command(c"thread.tcache.flush");
}

/// Returns the freed pages that are due. jemalloc does this itself only while it is being called.
pub(crate) fn decay() {
    // 4096 is MALLCTL_ARENAS_ALL.
    command(c"arena.4096.decay");
}

/// Returns all freed pages.
pub(crate) fn purge() {
    command(c"arena.4096.purge");
}

fn command(name: &CStr) {
    if is_jemalloc() {
        // SAFETY: the name ends in NUL, and these controls neither read nor write a value.
        // They fail only where the thing is switched off, which leaves nothing to do.
        unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
    }
}

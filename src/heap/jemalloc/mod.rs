//! jemalloc: the allocator itself, its size classes, statistics and controls.

mod control;
mod slabs;

use super::AllocatorStats;
use crate::sync::PerProcess;
use control::{Control, read};
pub(crate) use slabs::{Uncached, gap_at, measure_gaps, typical_gap};
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::CStr;
use std::sync::{LazyLock, Mutex};

/// The jemalloc allocator, built with statistics.
///
/// As the global allocator it lets a cache charge exact size classes and keep the whole
/// process under a limit. `tikv_jemallocator::Jemalloc` works too.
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
    serves(1024).then(|| std::array::from_fn(class))
});

/// Allocates through Rust, and looks whether jemalloc's counter for this thread moved.
fn serves(bytes: usize) -> bool {
    let allocated = || read::<u64>(c"thread.allocated").unwrap_or(0);
    let before = allocated();
    let _probe = std::hint::black_box(Vec::<u8>::with_capacity(bytes));
    allocated().wrapping_sub(before) >= bytes as u64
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

fn refresh_stats() -> Option<u64> {
    // SAFETY: the control takes any `u64`.
    unsafe { is_jemalloc().then(|| Control::named(c"epoch"))??.exchange(1_u64) }
}

/// Takes 12 µs or far more, so callers ration it.
pub(crate) fn stats() -> Option<AllocatorStats> {
    refresh_stats()?;
    let figure = |name| Some(read::<usize>(name)? as u64);
    // Here and below, arena 4096 stands for them all.
    Some(AllocatorStats {
        allocated: figure(c"stats.allocated")?,
        active: figure(c"stats.active")?,
        resident: figure(c"stats.resident")?,
        metadata: figure(c"stats.metadata")?,
        thread_caches: figure(c"stats.arenas.4096.tcache_bytes")?,
        dirty: figure(c"stats.arenas.4096.pdirty")? * figure(c"arenas.page")?,
    })
}

/// Runs `work`, and returns the bytes that it freed beyond those that it allocated.
pub(crate) fn freed_by(work: impl FnOnce()) -> Option<u64> {
    static COUNTERS: LazyLock<Option<(Control, Control)>> = LazyLock::new(|| {
        Control::named(c"thread.allocatedp").zip(Control::named(c"thread.deallocatedp")).filter(|_| is_jemalloc())
    });
    let counters = COUNTERS.and_then(|(taken, freed)| taken.read::<*const u64>().zip(freed.read::<*const u64>()));
    // `black_box`: the compiler assumes that freeing changes no memory that we can see.
    let balance = || {
        // SAFETY: the counters are this thread's own, and this thread is running.
        std::hint::black_box(counters).map(|(taken, freed)| unsafe { freed.read().wrapping_sub(taken.read()) })
    };
    let before = balance();
    work();
    Some(balance()?.wrapping_sub(before?).cast_signed().max(0).cast_unsigned())
}

/// Returns this thread's cached blocks, which jemalloc counts as allocated.
pub(crate) fn flush_thread_cache() {
    command(c"thread.tcache.flush");
}

/// jemalloc skips an arena whose pages another thread is returning, so a purge that met a decay would do nothing.
static RETURNING_PAGES: PerProcess<Mutex<()>> = PerProcess::new();

/// Returns the freed pages that are due. jemalloc does this itself only while it is being called.
pub(crate) fn decay() {
    if let Ok(_turn) = RETURNING_PAGES.get().try_lock() {
        command(c"arena.4096.decay");
    }
}

/// Returns all freed pages.
pub(crate) fn purge() {
    let _turn = RETURNING_PAGES.get().lock();
    command(c"arena.4096.purge");
}

fn command(name: &CStr) {
    if is_jemalloc() {
        control::command(name);
    }
}

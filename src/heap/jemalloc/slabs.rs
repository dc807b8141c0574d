//! How full jemalloc's slabs are. A slab is a run of pages cut into regions of one size class, and it stays
//! resident while any region is in use. Its free regions are its *gaps*.

use super::control::{Control, read};
use super::{is_jemalloc, refresh_stats, serves};
use crate::sync::RelaxedU64;
use std::ptr::NonNull;
use std::sync::LazyLock;

struct Class {
    bytes: u64,
    regions_per_slab: u64,
    /// The bytes of gaps for each region in use, at the last [`measure_gaps`].
    typical_gap: RelaxedU64,
}

struct Slabs {
    /// Ascending.
    classes: Vec<Class>,
    utilization: Control,
    arena_of: Control,
    thread_arena: Control,
    thread_cache: Control,
}

/// `None` unless the global allocator passes every small size on to jemalloc, which crashes if it is asked
/// about memory that is not its own.
static SLABS: LazyLock<Option<Slabs>> = LazyLock::new(|| {
    let (bytes, regions) = (Control::named(c"arenas.bin.0.size")?, Control::named(c"arenas.bin.0.nregs")?);
    let class = |index| {
        Some(Class {
            bytes: bytes.with_index(2, index).read::<usize>().filter(|&bytes| serves(bytes))? as u64,
            regions_per_slab: regions.with_index(2, index).read::<u32>()?.into(),
            typical_gap: RelaxedU64::default(),
        })
    };
    Some(Slabs {
        classes: (0..read::<u32>(c"arenas.nbins")? as usize).map(class).collect::<Option<_>>()?,
        utilization: Control::named(c"experimental.utilization.batch_query")?,
        arena_of: Control::named(c"arenas.lookup")?,
        thread_arena: Control::named(c"thread.arena")?,
        thread_cache: Control::named(c"thread.tcache.enabled")?,
    })
});

fn slabs() -> Option<&'static Slabs> {
    is_jemalloc().then(|| SLABS.as_ref())?
}

impl Slabs {
    /// `None` for a size that has pages of its own.
    fn class_of(&self, bytes: u64) -> Option<&Class> {
        self.classes.get(self.classes.partition_point(|class| class.bytes < bytes))
    }
}

/// The bytes of all the gaps in the process. It costs more than [`stats`](super::stats).
pub(crate) fn measure_gaps() -> Option<u64> {
    let slabs = slabs()?;
    refresh_stats()?;
    let in_use = Control::named(c"stats.arenas.4096.bins.0.curregs")?;
    let count = Control::named(c"stats.arenas.4096.bins.0.curslabs")?;
    let arenas_in_use = read::<u32>(c"stats.arenas.4096.nthreads")?.min(read(c"opt.narenas")?);
    let gaps_of = |(index, class): (usize, &Class)| {
        let figure = |control: Control| Some(control.with_index(4, index).read::<usize>()? as u64);
        let in_use = figure(in_use)?;
        let gaps = (figure(count)? * class.regions_per_slab).saturating_sub(in_use) * class.bytes;
        // Each arena has a slab that it is filling, which would make a class that is hardly used look sparse.
        let unavoidable = u64::from(arenas_in_use) * class.regions_per_slab * class.bytes;
        class.typical_gap.set(gaps.saturating_sub(unavoidable) / in_use.max(1));
        Some(gaps)
    };
    slabs.classes.iter().enumerate().map(gaps_of).sum()
}

/// The share of its slab's gaps that an allocation of this size has on average.
pub(crate) fn typical_gap(bytes: u64) -> u64 {
    slabs().and_then(|slabs| slabs.class_of(bytes)).map_or(0, |class| class.typical_gap.get())
}

/// One allocation's share of its slab's gaps.
///
/// # Safety
/// `within` points into a live allocation of about `bytes`, from the global allocator.
pub(crate) unsafe fn gap_at(within: NonNull<u8>, bytes: u64) -> u64 {
    let Some((slabs, class)) = slabs().and_then(|slabs| Some((slabs, slabs.class_of(bytes)?))) else { return 0 };
    // A lookup costs two cache misses, and in a class this dense it would find little.
    if class.typical_gap.get() < class.bytes / 16 {
        return class.typical_gap.get();
    }
    // SAFETY: the controls take pointers into jemalloc's memory. The caller's guarantee and `SLABS` make this one.
    // Should a wrapper have sent it elsewhere after all, a recent jemalloc says so in the first.
    let answer = unsafe {
        slabs.arena_of.exchange::<_, u32>(within).and_then(|_| slabs.utilization.exchange::<_, [usize; 3]>(within))
    };
    let [free, regions, slab_bytes] = answer.unwrap_or_default();
    (slab_bytes * free / (regions * regions.saturating_sub(free)).max(1)) as u64
}

/// While it lives, this thread's allocations and frees go straight to the slabs. Its cache would hand
/// out the very regions that are being vacated.
pub(crate) struct Uncached {
    slabs: &'static Slabs,
    had_cache: u8,
    own_arena: u32,
}

impl Uncached {
    pub(crate) fn begin() -> Option<Self> {
        let slabs = slabs()?;
        let own_arena = slabs.thread_arena.read()?;
        // SAFETY: the control takes a `bool`.
        Some(Self { slabs, own_arena, had_cache: unsafe { slabs.thread_cache.exchange(false) }? })
    }

    /// Has this thread allocate from the arena of another allocation, so that copies fill its gaps and take
    /// no new pages.
    ///
    /// # Safety
    /// `start` is a live allocation of `bytes`, from the global allocator.
    pub(crate) unsafe fn allocate_beside(&self, start: NonNull<u8>, bytes: u64) {
        // SAFETY: as in `gap_at`.
        let arena = self.slabs.class_of(bytes).and_then(|_| unsafe { self.slabs.arena_of.exchange(start) });
        arena.inspect(|&arena| self.use_arena(arena));
    }

    fn use_arena(&self, arena: u32) {
        // SAFETY: the control takes an `unsigned`, and checks its range.
        let _: Option<u32> = unsafe { self.slabs.thread_arena.exchange(arena) };
    }
}

impl Drop for Uncached {
    fn drop(&mut self) {
        self.use_arena(self.own_arena);
        // SAFETY: the control takes a `bool`.
        let _: Option<u8> = unsafe { self.slabs.thread_cache.exchange(self.had_cache != 0) };
    }
}

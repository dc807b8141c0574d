//! Finding sparse memory on an allocator that cannot be asked, by adding up what entries have in each *region* of
//! the address space. The rest of the program's allocations look like gaps, so this is only a guess.

use crate::sync::RelaxedU64;
use std::cell::RefCell;
use std::sync::Arc;

/// As large as the runs of pages that allocators give to one size class.
const REGION_BYTES: u64 = 64 << 10;

/// Regions share counters, which makes them look fuller. There are this many for each that the heap may have.
const COUNTERS_PER_REGION: u64 = 4;

/// One thread uses it at a time.
#[derive(Debug)]
pub(crate) struct RegionMap {
    bytes: Box<[RelaxedU64]>,
}

/// What measuring an allocation does with a map.
#[derive(Clone, Debug)]
pub(crate) enum Mapping {
    Count(Arc<RegionMap>),
    Consult(Arc<RegionMap>),
}

thread_local! {
    static MAPPING: RefCell<Option<Mapping>> = const { RefCell::new(None) };
}

impl RegionMap {
    pub(crate) fn for_heap_of(bytes: u64) -> Arc<Self> {
        Arc::new(Self { bytes: (0..=bytes / REGION_BYTES * COUNTERS_PER_REGION).map(|_| RelaxedU64::new(0)).collect() })
    }

    fn counter(&self, address: u64) -> &RelaxedU64 {
        &self.bytes[(address / REGION_BYTES) as usize % self.bytes.len()]
    }
}

impl Mapping {
    /// Applies to what this thread measures within `work`.
    pub(crate) fn during<R>(mapping: Option<Self>, work: impl FnOnce() -> R) -> R {
        MAPPING.set(mapping);
        let result = work();
        MAPPING.set(None);
        result
    }
}

/// An allocation's share of its region's gaps. A large one has pages of its own, and no gaps.
pub(super) fn gap_at(address: usize, bytes: u64) -> u64 {
    let address = address as u64;
    MAPPING.with_borrow(|mapping| match mapping {
        Some(Mapping::Count(map)) => {
            let here = bytes.min(REGION_BYTES - address % REGION_BYTES);
            map.counter(address).bump(here);
            map.counter(address + bytes).bump((bytes - here).min(REGION_BYTES));
            0
        }
        Some(Mapping::Consult(map)) if bytes < REGION_BYTES / 4 => {
            let counted = map.counter(address).get();
            (bytes * REGION_BYTES.saturating_sub(counted)).checked_div(counted).unwrap_or(0)
        }
        _ => 0,
    })
}

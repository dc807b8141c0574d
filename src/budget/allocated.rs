//! The limit on the bytes that the process has allocated, by jemalloc's statistics.

use super::Core;
use super::ceiling::{Ceiling, share};
use super::discount::Discount;
use super::governor::or_default;
use crate::heap::{AllocatorStats, allocator};
use crate::settings::{Setting, UNLIMITED};
use crate::sync::Mutex;

/// Thread caches make jemalloc's figure wander, so between this share of the limit and the limit
/// itself the ceiling holds still. Cuts and growth aim for the middle.
const BAND_FLOOR: f64 = 0.985;
const BAND_MIDDLE: f64 = (1.0 + BAND_FLOOR) / 2.0;

const MOST_READINGS_PER_TURNOVER: u64 = 128;

#[derive(Default)]
pub(super) struct AllocatedGovernor {
    pub(super) ceiling: Ceiling,
    steering: Mutex<()>,
}

pub(super) fn is_near(allocated: u64, limit: u64) -> bool {
    allocated >= share(limit, BAND_FLOOR)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Allocated {
    /// jemalloc's statistics, less the discounted bytes.
    pub(super) heap: AllocatorStats,
    discount: Discount,
}

pub(super) fn measure() -> Option<Allocated> {
    let (heap, discount) = Discount::during(allocator::stats)?;
    let bytes = discount.bytes.min(heap.allocated);
    let heap = AllocatorStats { allocated: heap.allocated - bytes, active: heap.active.saturating_sub(bytes), ..heap };
    Some(Allocated { heap, discount })
}

impl Core {
    /// The limit, where jemalloc's statistics can enforce one.
    pub(crate) fn process_limit(&self) -> Option<u64> {
        allocator::is_jemalloc().then(|| or_default(self.state.settings.get(Setting::MaxProcessMemory)))
    }

    pub(super) fn govern_allocated(&self, incoming: u64) {
        self.governor.allocated.ceiling.note_reading();
        let live = self.state.ledger.live().bytes;
        measure().inspect(|&reading| self.steer_allocated(live, reading, incoming));
    }

    /// Forgets any cut that was made for an earlier limit.
    pub(super) fn govern_allocated_afresh(&self) {
        let steering = self.governor.allocated.steering.lock();
        self.governor.allocated.ceiling.set(UNLIMITED);
        drop(steering);
        self.govern_allocated(0);
    }

    pub(super) fn steer_allocated(&self, live: u64, reading: Allocated, incoming: u64) {
        let Some(limit) = self.process_limit() else { return };
        let AllocatedGovernor { ceiling, steering } = &self.governor.allocated;
        let (steering, target) = (steering.lock(), share(limit, BAND_MIDDLE));
        let allocated = reading.heap.allocated.saturating_sub(incoming);
        let certain = reading.discount.certain(allocated);
        if allocated <= limit {
            let room = if is_near(allocated, limit) { 0 } else { target - allocated };
            ceiling.set(live.saturating_add(room));
        } else if certain > limit && ceiling.has_drained(live, &self.state.ledger) {
            ceiling.cut(live, certain, target);
        }
        ceiling.pace(live, allocated, limit, live / MOST_READINGS_PER_TURNOVER);
        drop(steering);
        self.derive_limits();
    }
}

//! The process limit: turns jemalloc's figure into a ceiling on a budget's charged bytes.
//!
//! Nobody knows how many real bytes a charged byte stands for: values may be under-reported, and
//! the host program has its own. So a cut assumes the most (that the whole process scales with the
//! cache), which cannot overshoot, and is followed by another measurement. Every budget cuts by
//! its own share of the process, so together they take one step. Growth assumes the least, and
//! writers measure again early.

use super::Core;
use crate::heap::{allocator, default_process_limit};
use crate::ledger::process_backlog_bytes;
use crate::settings::{Setting, UNLIMITED};
use crate::sync::{Mutex, RelaxedU64};

/// Thread caches make jemalloc's figure wander, so between this share of the limit and the limit
/// itself the ceiling holds still. Cuts and growth aim for the middle.
const BAND_FLOOR: f64 = 0.985;
const BAND_MIDDLE: f64 = (1.0 + BAND_FLOOR) / 2.0;

/// One cut takes at most this share of the live bytes.
const LARGEST_CUT: f64 = 0.125;

/// However far off the limit is, writers measure again before values that are under-reported
/// this many times over could reach it.
const WORST_UNDER_REPORTING: u64 = 4096;
const FEWEST_BYTES_BETWEEN_READINGS: u64 = 4096;

pub(super) struct Governor {
    ceiling: RelaxedU64,
    /// Writers measure again when they have admitted this much.
    allowed: RelaxedU64,
    admitted: RelaxedU64,
    /// How many cuts in a row have not been enough.
    cuts: Mutex<u32>,
}

impl Default for Governor {
    fn default() -> Self {
        Self {
            ceiling: RelaxedU64::new(UNLIMITED),
            allowed: RelaxedU64::new(UNLIMITED),
            admitted: RelaxedU64::default(),
            cuts: Mutex::default(),
        }
    }
}

impl Governor {
    pub(super) fn ceiling(&self) -> u64 {
        self.ceiling.get()
    }

    /// Whether the process was over the limit at the last reading.
    pub(super) fn is_cutting(&self) -> bool {
        *self.cuts.lock() != 0
    }

    pub(super) fn is_due_after(&self, bytes: u64) -> bool {
        self.admitted.add(bytes) >= self.allowed.get()
    }
}

/// Whether the process is too close to its limit for a budget to grow.
pub(super) fn is_near(allocated: u64, limit: u64) -> bool {
    allocated as f64 >= limit as f64 * BAND_FLOOR
}

/// The process's allocated bytes, less those that are about to be freed.
pub(super) fn measure() -> Option<u64> {
    // The greater of before and after, so that bytes freed meanwhile are not missed.
    let waiting = process_backlog_bytes();
    let allocated = allocator::stats()?.allocated;
    Some(allocated.saturating_sub(waiting.max(process_backlog_bytes())))
}

impl Core {
    /// The limit on the process, where jemalloc's statistics can enforce one.
    pub(crate) fn process_limit(&self) -> Option<u64> {
        allocator::is_jemalloc().then(|| match self.state.settings.get(Setting::MaxProcessMemory) {
            UNLIMITED => default_process_limit(),
            limit => limit,
        })
    }

    /// Measures and adjusts the ceiling. `incoming` bytes are allocated but not yet charged.
    pub(super) fn govern(&self, incoming: u64) {
        self.governor.admitted.set(0);
        let live = self.state.ledger.live().bytes;
        if let Some(allocated) = measure() {
            self.steer(live, allocated.saturating_sub(incoming));
        }
    }

    /// As [`govern`](Self::govern), forgetting any cut made for an earlier limit.
    pub(super) fn govern_afresh(&self) {
        self.governor.ceiling.set(UNLIMITED);
        *self.governor.cuts.lock() = 0;
        self.govern(0);
    }

    /// `live` was read just before `allocated`.
    pub(super) fn steer(&self, live: u64, allocated: u64) {
        let Some(limit) = self.process_limit() else { return };
        let (governor, ledger) = (&self.governor, &self.state.ledger);
        let mut cuts = governor.cuts.lock();
        let target = (limit as f64 * BAND_MIDDLE) as u64;
        if allocated <= limit {
            *cuts = 0;
            let is_in_band = is_near(allocated, limit);
            governor.ceiling.set(if is_in_band { live } else { live.saturating_add(target.saturating_sub(allocated)) });
        } else if live <= governor.ceiling() && (*cuts == 0 || ledger.backlog.bytes() <= live / 32) {
            // Only once the last cut has been evicted and freed, or its effect would be counted twice.
            let excess = (allocated - target) as f64;
            let share = live as f64 / allocated as f64;
            // Where the host program owns most of the memory, the cautious step is far too small.
            let cut = (excess * share * f64::from(1 << (*cuts).min(20))).min(excess).min(live as f64 * LARGEST_CUT);
            governor.ceiling.set(live - cut.ceil() as u64);
            *cuts += 1;
        }

        // Half the growth that would reach the limit if the whole process scaled with the cache.
        let headroom = limit.saturating_sub(allocated);
        let scaled = (live as f64 * headroom as f64 / allocated.max(1) as f64 / 2.0) as u64;
        let allowed = scaled.min(headroom / 2).max(headroom / WORST_UNDER_REPORTING).max(live / 128);
        governor.allowed.set(allowed.max(FEWEST_BYTES_BETWEEN_READINGS));
        drop(cuts);
        self.derive_limits();
    }
}

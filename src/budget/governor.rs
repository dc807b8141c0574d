//! The two limits on the whole process, taken together.

use super::Core;
use super::allocated::{self, Allocated, AllocatedGovernor};
use super::resident::{self, Resident, ResidentGovernor};
use crate::heap::default_process_limit;
use crate::settings::{Setting, UNLIMITED};

#[derive(Default)]
pub(super) struct Governor {
    pub(super) allocated: AllocatedGovernor,
    pub(super) resident: ResidentGovernor,
}

/// Maintenance's measurement of the process, which the budgets that are due share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) allocated: Option<Allocated>,
    pub(super) resident: Option<Resident>,
}

/// As they were set, so that [`UNLIMITED`] stands for the default.
#[derive(Clone, Copy, Debug)]
pub(super) struct ProcessLimits {
    allocated: u64,
    resident: u64,
}

pub(super) fn or_default(limit: u64) -> u64 {
    if limit == UNLIMITED { default_process_limit() } else { limit }
}

impl Governor {
    pub(super) fn ceiling(&self) -> u64 {
        self.allocated.ceiling.get().min(self.resident.ceiling.get())
    }

    /// Whether the process was over a limit at the last reading.
    pub(super) fn is_cutting(&self) -> bool {
        self.allocated.ceiling.is_cutting() || self.resident.ceiling.is_cutting()
    }
}

impl Reading {
    pub(super) fn take(returns_pages: bool) -> Self {
        Self { resident: Resident::measure(returns_pages), allocated: allocated::measure() }
    }

    /// Whether the process is too close to a limit for a budget to grow.
    pub(super) fn is_near(&self, limits: ProcessLimits) -> bool {
        self.allocated.is_some_and(|it| allocated::is_near(it.heap.allocated, or_default(limits.allocated)))
            || self.resident.is_some_and(|reading| resident::is_near(reading.bytes, or_default(limits.resident)))
    }

    /// Whether it is near `limits` or the defaults, which may since have fallen below them.
    pub(super) fn may_be_near(&self, limits: ProcessLimits) -> bool {
        self.is_near(limits) || self.is_near(ProcessLimits { allocated: UNLIMITED, resident: UNLIMITED })
    }
}

impl ProcessLimits {
    pub(super) fn min(self, other: Self) -> Self {
        Self { allocated: self.allocated.min(other.allocated), resident: self.resident.min(other.resident) }
    }
}

impl Core {
    pub(super) fn process_limits(&self) -> ProcessLimits {
        let setting = |setting| self.state.settings.get(setting);
        ProcessLimits { allocated: setting(Setting::MaxProcessMemory), resident: setting(Setting::MaxResidentMemory) }
    }

    /// Measures, and adjusts the ceilings. `incoming` bytes are allocated but not yet charged.
    pub(super) fn govern(&self, incoming: u64) {
        self.govern_allocated(incoming);
        self.try_govern_resident(incoming);
    }

    /// `live` was read just before the reading was taken.
    pub(super) fn steer(&self, live: u64, reading: Reading) {
        reading.allocated.inspect(|&allocated| self.steer_allocated(live, allocated, 0));
        reading.resident.inspect(|&resident| self.steer_resident(live, resident));
    }
}

//! Systems other than Linux: the machine's RAM, and no figure for anonymous resident memory.

use sysinfo::{MemoryRefreshKind, System};

pub(super) fn available() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system.total_memory()).filter(|&bytes| bytes != 0)
}

pub(crate) fn resident() -> Option<u64> {
    None
}

pub(super) fn trim_malloc() {}

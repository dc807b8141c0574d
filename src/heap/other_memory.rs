//! The machine's RAM, on systems that have no cgroups.

use sysinfo_ram::{MemoryRefreshKind, System};

pub(super) fn available() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system.total_memory()).filter(|&bytes| bytes != 0)
}

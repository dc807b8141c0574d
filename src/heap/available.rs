//! How much memory the process may use.

use std::sync::LazyLock;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes of memory that this process may use: the machine's RAM, or the lowest limit of its
/// cgroup and that cgroup's ancestors. It is `u64::MAX` where the system does not say.
///
/// ```
/// let cache = plimsoll::Cache::<u64, String>::builder()
///     .max_memory(plimsoll::available_memory() / 4)
///     .build()?;
/// # Ok::<(), plimsoll::ConfigError>(())
/// ```
pub fn available_memory() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let ram = Some(system.total_memory()).filter(|&bytes| bytes != 0).unwrap_or(u64::MAX);
    let container = sysinfo::get_current_pid().ok().and_then(|pid| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    container.map_or(ram, |limits| limits.total_memory.min(ram))
}

/// 90% of the memory that was available when first asked.
pub(crate) fn default_process_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| available_memory() / 10 * 9);
    *LIMIT
}

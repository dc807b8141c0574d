//! How much memory the process may use.

use std::sync::LazyLock;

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
    super::memory::available().unwrap_or(u64::MAX)
}

/// 90% of the memory that was available when first asked.
pub(crate) fn default_process_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| available_memory() / 10 * 9);
    *LIMIT
}

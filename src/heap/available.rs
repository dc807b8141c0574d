//! How much memory the process may use.

use crate::sync::RelaxedU64;

/// 0 until the system has been asked.
static LAST_ANSWER: RelaxedU64 = RelaxedU64::new(0);

/// The bytes of memory that this process may use now: the machine's RAM, or the lowest limit of its
/// cgroup and that cgroup's ancestors, `memory.high` included. It is `u64::MAX` where the system does not say.
///
/// ```
/// let cache = plimsoll::Cache::<u64, String>::builder()
///     .max_memory(plimsoll::available_memory() / 4)
///     .build()?;
/// # Ok::<(), plimsoll::ConfigError>(())
/// ```
pub fn available_memory() -> u64 {
    // The last answer stands through a failure, such as having no descriptor to spare.
    let last = Some(LAST_ANSWER.get()).filter(|&bytes| bytes != 0);
    let bytes = super::system::available().or(last).unwrap_or(u64::MAX);
    LAST_ANSWER.set(bytes);
    bytes
}

/// 90% of the memory that was available when last asked.
pub(crate) fn default_process_limit() -> u64 {
    Some(LAST_ANSWER.get()).filter(|&bytes| bytes != 0).unwrap_or_else(available_memory) / 10 * 9
}

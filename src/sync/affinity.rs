//! Where our background threads may run.

/// A thread inherits its creator's affinity, and our creator is whichever caller came first. In a
/// thread-per-core program that would leave us sharing one busy core.
pub(crate) fn use_the_process_cores() {
    #[cfg(all(target_os = "linux", not(plimsoll_loom)))]
    {
        use rustix::thread::{Pid, sched_getaffinity, sched_setaffinity};
        // If either call is forbidden, the inherited cores will do.
        if let Ok(cores) = sched_getaffinity(Pid::from_raw(std::process::id().cast_signed())) {
            let _ = sched_setaffinity(None, &cores);
        }
    }
}

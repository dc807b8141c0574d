//! Readings of the system's clocks that std does not offer, in nanoseconds.

/// The wall clock's second, where that is a single load. glibc's `time` is the vDSO's on x86-64.
#[inline(always)]
pub(crate) fn wall_second() -> Option<u64> {
    #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
    // SAFETY: given null, it writes nothing.
    return Some(unsafe { libc::time(std::ptr::null_mut()) } as u64);
    #[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
    None
}

/// The wall clock as of the kernel's last tick, where that is cheaper than the precise time.
#[inline]
pub(crate) fn coarse_wall() -> Option<u64> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return Some(read(libc::CLOCK_REALTIME_COARSE));
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    None
}

/// Never 0. It runs on through a suspend, which `Instant` does not on Linux or on Apple's systems.
#[inline]
pub(crate) fn since_boot() -> u64 {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return read(libc::CLOCK_BOOTTIME) + 1;
    #[cfg(target_vendor = "apple")]
    return read(libc::CLOCK_MONOTONIC) + 1;
    #[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
    {
        static ORIGIN: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
        ORIGIN.elapsed().as_nanos() as u64 + 1
    }
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
#[inline]
fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    let status = unsafe { libc::clock_gettime(clock, &raw mut time) };
    assert!(status == 0, "plimsoll: the system refuses to read its clock");
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

//! The kernel's figures for this process. Asking jemalloc might itself prompt a purge.

use std::fs;

use crate::report::MIB;

/// Figures of `/proc/self/status`, in bytes.
pub fn status<const N: usize>(names: [&str; N]) -> [u64; N] {
    let status = fs::read_to_string("/proc/self/status").expect("this probe needs Linux");
    let kib =
        |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse::<u64>().ok());
    names.map(|name| kib(name).expect("the kernel gives this figure") << 10)
}

/// Anonymous resident memory.
pub fn resident_mib() -> f64 {
    status(["RssAnon"])[0] as f64 / MIB as f64
}

//! Tests that read process-wide state, and so run one at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "jemalloc")]
mod allocated;
#[cfg(target_os = "linux")]
mod children;
mod crowds;
#[cfg(all(feature = "jemalloc", target_os = "linux"))]
mod defrag;
#[cfg(all(feature = "jemalloc", target_os = "linux"))]
mod exempt;
#[cfg(feature = "jemalloc")]
mod idle_memory;
#[cfg(feature = "jemalloc")]
mod process_limit;
#[cfg(target_os = "linux")]
mod resident;
#[allow(dead_code, reason = "the engine tests use the rest")]
#[path = "../engine/support.rs"]
mod support;
#[cfg(target_os = "linux")]
mod threads;

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

/// Keeps every other test waiting for as long as the guard lives.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes that jemalloc has handed out, right now.
#[cfg(feature = "jemalloc")]
fn allocated() -> u64 {
    tikv_jemalloc_ctl::epoch::advance().unwrap();
    tikv_jemalloc_ctl::stats::allocated::read().unwrap() as u64
}

/// The number that follows `field` in a status file under `/proc`.
#[cfg(target_os = "linux")]
fn status_field(file: &std::path::Path, field: &str) -> u64 {
    let status = std::fs::read_to_string(file).unwrap();
    let rest = status.lines().find_map(|line| line.strip_prefix(field));
    rest.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// The process's anonymous resident bytes, from another file than the library reads.
#[cfg(target_os = "linux")]
fn resident() -> u64 {
    status_field("/proc/self/status".as_ref(), "RssAnon:") << 10
}

/// Runs the calling test again in a new process, whose heap has no gaps left by other tests.
#[cfg(any(feature = "jemalloc", target_os = "linux"))]
#[track_caller]
fn in_a_new_process(test: impl FnOnce()) {
    const INSIDE: &str = "PLIMSOLL_TEST_IN_A_NEW_PROCESS";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let _alone = alone();
    let name = std::any::type_name_of_val(&test).split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", name]).env(INSIDE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}

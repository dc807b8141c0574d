//! What Linux says of the machine's memory, and of this process's.

use super::cgroup;
use crate::sync::{PerProcess, RelaxedU64};
use std::fs::{File, read_to_string};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;

pub(super) fn available() -> Option<u64> {
    let limit = cgroup::limit(&|file: &Path| match std::fs::read(file) {
        // Any mount's name may be in any encoding.
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(String::new()),
        Err(error) => Err(error),
    });
    // A process that can no longer see its cgroup's files, as after a `chroot`, is still in it.
    static HAS_SEEN_CGROUP: RelaxedU64 = RelaxedU64::new(0);
    let limit = limit.ok()?.inspect(|_| HAS_SEEN_CGROUP.set(1)).or((HAS_SEEN_CGROUP.get() == 0).then_some(u64::MAX))?;
    Some(ram()?.min(limit))
}

/// Not the `sysinfo` system call, because some containers have a `/proc/meminfo` of their own.
fn ram() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kib: u64 = total.split_ascii_whitespace().next()?.parse().ok()?;
    (kib != 0).then(|| kib.saturating_mul(1024))
}

/// The process's anonymous resident bytes. It takes a few microseconds.
pub(crate) fn resident() -> Option<u64> {
    // Kept open, so that it outlasts a `chroot` or a shortage of descriptors. A forked child needs its own.
    static STATM: PerProcess<OnceLock<File>> = PerProcess::new();
    let (statm, mut line) = (STATM.get(), [0; 160]);
    let file = statm.get().or_else(|| File::open("/proc/self/statm").ok().map(|file| statm.get_or_init(|| file)))?;
    let len = file.read_at(&mut line, 0).ok()?;
    let mut pages = str::from_utf8(&line[..len]).ok()?.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
    let (resident, backed_by_files) = (pages.next()??, pages.next()??);
    (resident != 0).then(|| resident.saturating_sub(backed_by_files) * rustix::param::page_size() as u64)
}

/// Has the C library's `malloc` return its free pages, if it can be asked to.
pub(super) fn trim_malloc() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}

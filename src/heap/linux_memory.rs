//! The machine's RAM and the limits of this process's cgroups.
//!
//! sysinfo finds a process's cgroups only in versions that need Rust 1.95.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

pub(super) fn available() -> Option<u64> {
    let cgroup = || {
        let membership = read_to_string("/proc/self/cgroup").ok()?;
        cgroup_limit(&membership, &read_to_string("/proc/self/mountinfo").ok()?, |file| read_to_string(file).ok())
    };
    ram().into_iter().chain(cgroup()).min()
}

/// Not the `sysinfo` system call, because some containers have a `/proc/meminfo` of their own.
fn ram() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kib: u64 = total.split_whitespace().next()?.parse().ok()?;
    (kib != 0).then(|| kib.saturating_mul(1024))
}

/// The lowest limit from the process's cgroup up to the top of what is mounted.
fn cgroup_limit(membership: &str, mountinfo: &str, read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let names_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut groups = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // Where both versions are mounted, a controller that version 1 has is missing from version 2.
    let v1 = groups.clone().find(|(controllers, _)| names_memory(controllers));
    let (_, group) = v1.or_else(|| groups.find(|(controllers, _)| controllers.is_empty()))?;
    let limit_file = if v1.is_some() { "memory.limit_in_bytes" } else { "memory.max" };

    let (top, below) = mountinfo.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
        let (root, top) = (mount.nth(3)?, mount.next()?);
        let (kind, options) = (filesystem.next()?, filesystem.nth(1)?);
        let wanted = if v1.is_some() { kind == "cgroup" && names_memory(options) } else { kind == "cgroup2" };
        wanted.then_some((unescape(top), Path::new(group).strip_prefix(unescape(root)).ok()?))
    })?;

    let mut limits = Vec::new();
    for group in below.ancestors() {
        match read(&top.join(group).join(limit_file)) {
            // No limit is written as "max".
            Some(text) => limits.extend(text.trim().parse::<u64>()),
            // The root of version 2 has no such file.
            None if group.as_os_str().is_empty() => {}
            None => return None,
        }
    }
    limits.into_iter().min()
}

/// The kernel escapes these four in mountinfo. The backslash is last, so that it starts no new escape.
fn unescape(path: &str) -> PathBuf {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /cg rw shared:9 - cgroup2 cgroup2 rw\n";

    fn limit(membership: &str, mountinfo: &str, files: &[(&str, &str)]) -> Option<u64> {
        let read = |file: &Path| files.iter().find(|(name, _)| file == Path::new(name));
        cgroup_limit(membership, mountinfo, |file| Some(format!("{}\n", read(file)?.1)))
    }

    #[test]
    fn the_lowest_limit_on_the_way_up_wins() {
        for (parent, own, lowest) in
            [("5", "7", Some(5)), ("7", "5", Some(5)), ("7", "max", Some(7)), ("max", "max", None)]
        {
            let files = [("/memory.max", "1"), ("/cg/a/memory.max", parent), ("/cg/a/b:c/memory.max", own)];
            assert_eq!(limit("0::/a/b:c\n", V2, &files), lowest);
        }
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_top() {
        assert_eq!(limit("0::/\n", V2, &[("/cg/memory.max", "5")]), Some(5));
    }

    #[test]
    fn a_mount_of_part_of_the_hierarchy_must_hold_the_group() {
        let mounts = "30 22 0:26 /po /other rw - cgroup2 none rw\n31 22 0:26 /pod /cg rw - cgroup2 none rw\n";
        let files = [("/other/memory.max", "1"), ("/cg/memory.max", "7"), ("/cg/app/memory.max", "5")];
        assert_eq!(limit("0::/pod/app\n", mounts, &files), Some(5));
        assert_eq!(limit("0::/elsewhere\n", mounts, &files), None);
    }

    #[test]
    fn a_group_outside_the_namespace_is_not_under_its_limit() {
        assert_eq!(limit("0::/../a\n", V2, &[("/cg/memory.max", "5")]), None);
    }

    #[test]
    fn version_1_is_used_if_it_has_the_memory_controller() {
        let mounts =
            format!("{V2}31 22 0:27 / /cpu rw - cgroup none rw,cpu\n32 22 0:28 / /m rw - cgroup none rw,memory\n");
        let files = [("/cg/memory.max", "5"), ("/m/memory.limit_in_bytes", "7")];
        assert_eq!(limit("0::/\n3:cpu:/\n4:blkio,memory:/\n", &mounts, &files), Some(7));
        assert_eq!(limit("3:cpu:/\n0::/\n", &mounts, &files), Some(5));
    }

    #[test]
    fn escapes_in_mountinfo_are_undone_once() {
        let mounts = r"30 22 0:26 /a\134x2db /c\040g\134040 rw - cgroup2 none rw";
        assert_eq!(limit(r"0::/a\x2db", mounts, &[(r"/c g\040/memory.max", "5")]), Some(5));
    }
}

//! The memory limits of this process's cgroups.
//!
//! sysinfo knows neither `memory.high` nor the limit of a parent that is not mounted.

use std::io;
use std::path::{Path, PathBuf};

/// Gives a file's text, which is empty if there is no such file.
type Read<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// The lowest limit on the process's cgroup and its ancestors, which may be `u64::MAX`. `None` if no file tells.
pub(super) fn limit(read: Read<'_>) -> io::Result<Option<u64>> {
    let (membership, mountinfo) = (read(Path::new("/proc/self/cgroup"))?, read(Path::new("/proc/self/mountinfo"))?);
    let Some((top, below, is_v1)) = locate(&membership, &mountinfo) else { return Ok(None) };
    let files: &[&str] = if is_v1 { &["memory.limit_in_bytes"] } else { &["memory.max", "memory.high"] };
    let mut limits = Vec::new();
    // A group has no such files if it is the root, or its parent has not given it the controller.
    for group in below.ancestors() {
        for file in files {
            let text = read(&top.join(group).join(file))?;
            limits.extend(if text.trim() == "max" { Some(u64::MAX) } else { text.trim().parse().ok() });
        }
    }
    if is_v1 {
        // This takes in the ancestors above the mount. Version 2 does not tell of them.
        let stat = read(&top.join(below).join("memory.stat"))?;
        let inherited = stat.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit "));
        limits.extend(inherited.and_then(|bytes| bytes.parse::<u64>().ok()));
    }
    Ok(limits.into_iter().min())
}

/// Where the memory controller is mounted, the process's group below that, and whether it is version 1.
fn locate<'a>(membership: &'a str, mountinfo: &str) -> Option<(PathBuf, &'a Path, bool)> {
    let names_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut groups = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // Where both versions are mounted, a controller that version 1 has is missing from version 2.
    let v1 = groups.clone().find(|(controllers, _)| names_memory(controllers));
    let (_, group) = v1.or_else(|| groups.find(|(controllers, _)| controllers.is_empty()))?;
    mountinfo.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
        let (root, top) = (mount.nth(3)?, mount.next()?);
        let (kind, options) = (filesystem.next()?, filesystem.nth(1)?);
        let wanted = if v1.is_some() { kind == "cgroup" && names_memory(options) } else { kind == "cgroup2" };
        let below = Path::new(group).strip_prefix(unescape(root)).ok().filter(|below| !below.starts_with(".."))?;
        wanted.then(|| (unescape(top), below, v1.is_some()))
    })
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
        let files = [&[("/proc/self/cgroup", membership), ("/proc/self/mountinfo", mountinfo)], files].concat();
        let find = |file: &Path| files.iter().find(|(name, _)| file == Path::new(name));
        super::limit(&|file| Ok(find(file).map_or(String::new(), |(_, text)| format!("{text}\n")))).unwrap()
    }

    #[test]
    fn a_group_without_the_controller_is_under_its_parents_limit() {
        assert_eq!(limit("0::/a/b\n", V2, &[("/cg/a/memory.max", "5")]), Some(5));
    }

    #[test]
    fn memory_high_is_a_limit() {
        for (high, lowest) in [("5", 5), ("9", 7), ("max", 7)] {
            let files = [("/cg/a/memory.high", high), ("/cg/a/b/memory.max", "7")];
            assert_eq!(limit("0::/a/b\n", V2, &files), Some(lowest));
        }
    }

    #[test]
    fn version_1_tells_of_a_limit_above_the_mount() {
        let mount = "32 22 0:28 /pod/app /m rw - cgroup none rw,memory\n";
        let stat = "rss 1\nhierarchical_memory_limit 5\nhierarchical_memsw_limit 3";
        let files = [("/m/memory.limit_in_bytes", "9223372036854771712"), ("/m/memory.stat", stat)];
        assert_eq!(limit("4:memory:/pod/app\n", mount, &files), Some(5));
    }

    #[test]
    fn the_lowest_limit_on_the_way_up_wins() {
        for (parent, own, lowest) in
            [("5", "7", Some(5)), ("7", "5", Some(5)), ("7", "max", Some(7)), ("max", "max", Some(u64::MAX))]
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

//! `available_memory` inside made-up cgroups.
//!
//! Each test runs itself again in a private mount namespace, where two files of its own cover
//! `/proc/PID/cgroup` and `/proc/PID/mountinfo`. No real cgroup is touched.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use crate::support::{MIB, wait_until};

const PARENT_LIMIT: u64 = 192 * MIB;
const INSIDE: &str = "PLIMSOLL_TEST_INSIDE_MOCK_CGROUP";

/// `exec` keeps the process id, so the test binary finds the covers in place.
const COVER_AND_RUN: &str = r#"mount --bind cgroup /proc/$$/cgroup &&
    mount --bind mountinfo /proc/$$/mountinfo && exec "$@""#;

struct Hierarchy {
    membership: &'static str,
    filesystem: &'static str,
    limit_file: &'static str,
    usage_file: &'static str,
    unlimited: &'static str,
}

/// A cache with no limit of its own gives way when its container is made smaller.
fn follows_a_resize(hierarchy: &Hierarchy) {
    let cache = plimsoll::Cache::builder().build().unwrap();
    (0..2500_u64).for_each(|key| cache.insert(key, vec![1_u8; 40_000]).unwrap());
    assert_eq!(cache.len(), 2500);
    fs::write(Path::new("hierarchy/pod").join(hierarchy.limit_file), (PARENT_LIMIT / 3).to_string()).unwrap();
    wait_until("the cache has shrunk", || cache.stats().used_memory < PARENT_LIMIT / 3);
    assert_eq!(plimsoll::available_memory(), PARENT_LIMIT / 3);
    fs::rename("hierarchy", "hidden").unwrap();
    assert_eq!(plimsoll::available_memory(), PARENT_LIMIT / 3, "a limit that has gone out of sight stands");
    fs::rename("hidden", "hierarchy").unwrap();
}

fn finds_the_parents_limit(hierarchy: &Hierarchy) {
    if env::var_os(INSIDE).is_some() {
        assert_eq!(plimsoll::available_memory(), PARENT_LIMIT);
        return follows_a_resize(hierarchy);
    }

    let test = thread::current().name().unwrap().to_owned();
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(test.replace("::", "-"));
    let root = dir.join("hierarchy");
    for (group, limit) in
        [("", hierarchy.unlimited), ("pod", &PARENT_LIMIT.to_string()), ("pod/app", hierarchy.unlimited)]
    {
        let group = root.join(group);
        fs::create_dir_all(&group).unwrap();
        fs::write(group.join(hierarchy.limit_file), limit).unwrap();
        fs::write(group.join(hierarchy.usage_file), "1048576\n").unwrap();
        fs::write(group.join("memory.stat"), "anon 4096\ntotal_rss 4096\n").unwrap();
    }
    let mount_point = root.display().to_string().replace(' ', "\\040");
    let mount = format!("30 20 0:26 / {mount_point} rw - {}\n", hierarchy.filesystem);
    fs::write(dir.join("mountinfo"), mount).unwrap();
    fs::write(dir.join("cgroup"), hierarchy.membership).unwrap();

    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "--propagation", "private"])
        .args(["sh", "-c", COVER_AND_RUN, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", &test])
        .current_dir(&dir)
        .env(INSIDE, "1")
        .output()
        .expect("unshare is installed");
    let ran = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    assert!(output.status.success() && ran, "{output:?}");
}

#[test]
#[ignore = "needs unshare and the right to make a mount namespace"]
fn a_parents_limit_is_found_and_followed_under_v2() {
    finds_the_parents_limit(&Hierarchy {
        membership: "0::/pod/app\n",
        filesystem: "cgroup2 cgroup2 rw",
        limit_file: "memory.max",
        usage_file: "memory.current",
        unlimited: "max\n",
    });
}

#[test]
#[ignore = "needs unshare and the right to make a mount namespace"]
fn a_parents_limit_is_found_and_followed_under_v1() {
    finds_the_parents_limit(&Hierarchy {
        membership: "4:memory:/pod/app\n0::/\n",
        filesystem: "cgroup cgroup rw,memory",
        limit_file: "memory.limit_in_bytes",
        usage_file: "memory.usage_in_bytes",
        unlimited: "9223372036854771712\n",
    });
}

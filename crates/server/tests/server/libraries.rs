//! Libraries from PyPI and npm. The programs that use them are in tests/clients.

use crate::tap::{Tap, program};
use crate::wire::{Process, installed, wait_until};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// What Redis 7.4 also answers: a script is tried by its digest first, and a hosted service's feature is probed for.
const EXPECTED_ERRORS: [&str; 2] = ["NOSCRIPT ", "ERR unknown subcommand 'MAINT_NOTIFICATIONS'"];

fn check(mut interpreter: Command, file: &str, args: &[&str], password: Option<&str>) {
    let server = Process::plimsoll(&["--requirepass", password.unwrap_or("")]);
    let tap = Tap::to(server.port);
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(file);
    let log = tempfile::NamedTempFile::new().unwrap();
    let share_log = || log.as_file().try_clone().unwrap();
    interpreter.arg(file).arg(tap.port.to_string()).args(args).stdout(share_log()).stderr(share_log());
    let mut running = Process { child: interpreter.spawn().unwrap(), port: 0 };
    wait_until("the program ends", || running.child.try_wait().unwrap().is_some());
    let (status, errors) = (running.child.wait().unwrap(), tap.errors());
    let text = std::fs::read_to_string(log.path()).unwrap();
    let unexpected: BTreeSet<_> =
        errors.iter().filter(|error| !EXPECTED_ERRORS.iter().any(|start| error.starts_with(start))).collect();
    let first: Vec<_> = unexpected.iter().take(5).collect();
    assert!(status.success() && unexpected.is_empty(), "{status}\n{text}\nerror replies: {first:#?}");

    let mut client = server.client();
    if let Some(password) = password {
        client.script(&format!("auth {password} => OK"));
    }
    assert_eq!(client.figure("total_error_replies"), errors.len() as u64, "a script has caught an error");
}

fn python() -> Command {
    let mut python = program("python/bin/python");
    // Compiled files stay out of the source tree.
    python.env("PYTHONPYCACHEPREFIX", installed("python/compiled")).env_remove("PYTHONPATH");
    python
}

fn node() -> Command {
    let (mut node, modules) = (program("node/bin/node"), installed("npm/node_modules"));
    assert!(modules.exists(), "{} is missing: run .ci/clients", modules.display());
    node.env("NODE_PATH", modules);
    node
}

#[test]
#[ignore = "needs .ci/clients"]
fn redis_py_reads_every_kind_of_reply() {
    check(python(), "redis_py_types.py", &[], Some("secret"));
}

#[test]
#[ignore = "needs .ci/clients"]
fn redis_pys_lock_has_one_holder() {
    check(python(), "redis_py_lock.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn redis_pys_cache_serves_copies_until_they_are_invalidated() {
    check(python(), "redis_py_cache.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn django_redis_loses_no_increment_and_its_lock_holds() {
    check(python(), "django_cache.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn django_cacheops_drops_the_queries_that_a_write_changes() {
    check(python(), "django_querysets.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn every_strategy_of_limits_admits_exactly_its_limit() {
    check(python(), "rate_limits.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn celery_gets_the_results_of_tasks_groups_and_chords() {
    check(python(), "celery_results.py", &[], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn rate_limiter_flexible_admits_exactly_its_limit_on_ioredis() {
    check(node(), "rate_limiter.js", &["ioredis"], None);
}

#[test]
#[ignore = "needs .ci/clients"]
fn rate_limiter_flexible_admits_exactly_its_limit_on_node_redis() {
    check(node(), "rate_limiter.js", &["node-redis"], None);
}

//! redis.conf, the command line and `CONFIG`.

use crate::Local;
use crate::wire::Process;
use plimsoll_server::Config;
use std::fs;
use std::io::Read;
use tempfile::TempDir;

const REWRITTEN: &str = include_str!("../fixtures/rewritten-0.1.conf");

fn file_with(text: &str) -> (TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("redis.conf").to_str().unwrap().to_owned();
    fs::write(&path, text.replace("HERE", directory.path().to_str().unwrap())).unwrap();
    (directory, path)
}

#[test]
fn a_file_loads_however_it_was_saved() {
    let (directory, path) =
        file_with("\u{feff}  # it's a comment\r\n\r\nMaxMemory\t1GB \r\nhz 20\r\ninclude HERE/*.inc\r\ntimeout '70'");
    fs::write(
        directory.path().join("a.inc"),
        "# CR only\rhz 30\rtimeout 60\nslave-ignore-maxmemory NO\nsave 1 2\nsave 3 4",
    )
    .unwrap();
    Local::start(&format!("{path} --maxmemory-samples 9")).client().script(
        "config get MAXMEMORY hz timeout maxmemory-sam* => hz 30 MAXMEMORY 1073741824 maxmemory-samples 9 timeout 70
         config get *ignore-maxmemory save => replica-ignore-maxmemory no save 1 2 3 4 slave-ignore-maxmemory no
         config get maxmemory-policy => maxmemory-policy noeviction",
    );
}

#[test]
fn dangerous_and_malformed_lines_are_refused_with_their_place() {
    for (line, reason) in [
        ("appendonly yes", "nothing is persisted"),
        ("replicaof 127.0.0.1 6379", "no replication"),
        ("slaveof 127.0.0.1 6379", "no replication"),
        ("user alice on >hunter2", "use requirepass"),
        ("aclfile users.acl", "use requirepass"),
        ("tls-port 6380", "no TLS"),
        ("rename-command FLUSHALL \"\"", "would stay available"),
        ("maxmemroy 1gb", "Bad directive"),
        ("maxmemory 1.5gb", "must be a memory value"),
        ("maxmemory 1gb # limit", "a comment needs a line of its own"),
        ("requirepass \"hunter2", "Unbalanced quotes"),
        ("include HERE/redis.conf", "nest deeper than 16"),
        ("include HERE/missing.conf", "cannot read"),
    ] {
        let (_directory, path) = file_with(&format!("port 0\n{line}\n"));
        let error = Config::from_file(&path).unwrap_err().to_string();
        assert!(error.contains(&format!("{path}, line 2: ")) && error.contains(reason), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_plimsoll-server"))
        .args(["--appendonly", "yes"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("command line: '--appendonly yes': not supported"));
}

#[test]
fn settings_with_no_effect_get_one_warning() {
    let mut process = Process::plimsoll(&["--save", "--hash-max-ziplist-entries", "5", "--hz", "20"]);
    process
        .client()
        .script("config set notify-keyspace-events Ex => OK\n config get notify* => notify-keyspace-events xE");
    process.client().send("shutdown\r\n");
    let mut log = String::new();
    process.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert_eq!(
        log,
        "Warning: nothing is persisted, and these settings have no effect: hash-max-listpack-entries, save\n"
    );
}

#[test]
fn config_set_is_all_or_nothing() {
    Local::start("").client().script(
        "config set maxmemory 5mb eviction-pool-size 999 => ERR CONFIG SET failed (possibly related to argument 'eviction-pool-size')...
         config set maxmemory 5mb appendonly yes => ERR CONFIG SET failed...
         config set maxmemory 5mb port 1 => ERR CONFIG SET failed (possibly related to argument 'port') - can't set immutable config
         config get maxmemory => maxmemory 0
         config set maxmemory 5mb hz 9999 => OK
         config get maxmemory hz => hz 500 maxmemory 5242880
         config rewrite => ERR The server is running without a config file",
    );
}

#[test]
fn rewrite_keeps_comments_and_cannot_be_made_to_forge_a_line() {
    let (directory, path) = file_with(
        "# The session cache.\r\nport 0\r\nmaxmemory 1gb\r\n\r\n# Snapshots\r\nsave 900 1\r\nsave 300 10\r\nMAXMEMORY 2gb\r\n",
    );
    let local = Local::start(&path);
    let mut client = local.client();
    client.call(&[
        "config",
        "set",
        "requirepass",
        "a\"b\nappendonly yes",
        "client-output-buffer-limit",
        "normal 1mb 0 0",
    ]);
    client.script("config set maxmemory 104857600 maxmemory-policy allkeys-lfu maxmemory-clients 10% => OK");
    for _ in 0..2 {
        client.script("config rewrite => OK");
        assert_eq!(fs::read_to_string(&path).unwrap(), REWRITTEN);
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_file_rewritten_by_version_0_1_loads() {
    let (_directory, path) = file_with(REWRITTEN);
    let local = Local::start(&path);
    let mut client = local.client();
    assert_eq!(client.call(&["auth", "a\"b\nappendonly yes"]).text(), "OK");
    client.script(
        "config get maxmemory maxmemory-policy => maxmemory 104857600 maxmemory-policy allkeys-lfu
         config get maxmemory-clients save => maxmemory-clients 10% save 900 1 300 10
         config get client-output-buffer-limit => client-output-buffer-limit normal 1048576 0 0 slave 268435456...",
    );
}

#[test]
fn a_rewritten_value_beats_a_later_include_and_a_broken_file_is_left_alone() {
    let (directory, path) = file_with("hz 20\ninclude HERE/more.conf\n");
    fs::write(directory.path().join("more.conf"), "hz 30\nsave 1 2").unwrap();
    let local = Local::start(&path);
    local.client().script("config set hz 10 save 5 => OK\n config rewrite => OK");
    Local::start(&path).client().script("config get hz save => hz 10 save 5");
    fs::write(&path, "half an edit").unwrap();
    local.client().script("config rewrite => ERR Rewriting config file...");
    assert_eq!(fs::read_to_string(&path).unwrap(), "half an edit");
}

#[test]
#[ignore = "needs Debian's /etc/redis/redis.conf to be readable"]
fn debians_stock_file_loads() {
    let path = std::env::var("PLIMSOLL_REDIS_CONF").unwrap_or("/etc/redis/redis.conf".into());
    let (_directory, path) = file_with(&fs::read_to_string(path).unwrap());
    assert!(Config::from_file(&path).unwrap().warning().unwrap().contains("daemonize"));
    let comments = || fs::read_to_string(&path).unwrap().lines().filter(|line| line.starts_with('#')).count();
    let before = comments();
    Local::start(&path).client().script("config set maxmemory 64mb => OK\n config rewrite => OK");
    Local::start(&path).client().script("config get maxmemory => maxmemory 67108864");
    assert_eq!(comments(), before + 1);
}

#[test]
fn defragmentation_settings_have_rediss_ranges_but_an_old_file_still_loads() {
    let (_directory, path) =
        file_with("activedefrag yes\nactive-defrag-cycle-max 100\nactive-defrag-threshold-lower -1\n");
    Local::start(&path).client().script(
        "config get activedefrag => activedefrag yes
         config get active-defrag-cycle-max => active-defrag-cycle-max 99
         config get active-defrag-threshold-lower => active-defrag-threshold-lower 0
         config set active-defrag-cycle-max 100 => ERR CONFIG SET failed (possibly related to argument 'active-defrag-cycle-max') - argument must be between 1 and 99...
         config set active-defrag-ignore-bytes 0 => OK
         config get active-defrag-ignore-bytes => active-defrag-ignore-bytes 0",
    );
}

//! `SLOWLOG`, `LATENCY` and `MONITOR`.

use crate::Local;
use crate::wire::Frame;

#[test]
fn the_slow_log_keeps_the_newest_commands_without_passwords() {
    let local = Local::start("--slowlog-log-slower-than 0 --slowlog-max-len 4");
    let mut client = local.client();
    let (long, many) = (format!("get {}", "k".repeat(130)), format!("del{}", " k".repeat(40)));
    for line in ["ping", "config set requirepass secret", "hello 2 auth default secret", &long, &many] {
        client.ask(line);
    }
    let Frame::List(_, entries) = client.call(&["slowlog", "get"]) else { panic!() };
    let words = |entry: &Frame| if let Frame::List(_, fields) = entry { fields[3].text() } else { panic!() };
    let expected = [
        &format!("del{} ... (10 more arguments)", " k".repeat(30)),
        &format!("get {}... (2 more bytes)", "k".repeat(128)),
        "hello 2 auth (redacted) (redacted)",
        "config set requirepass (redacted)",
    ];
    assert_eq!(entries.iter().map(words).collect::<Vec<_>>(), expected);
    client.script("config set slowlog-log-slower-than -1 => OK\n slowlog reset => OK\n slowlog len => 0");
}

#[test]
fn the_latency_monitor_sees_a_slow_command() {
    let local = Local::start("");
    let mut client = local.client();
    client.script(
        "setbit k 400000000 1 => 0
         latency latest =>
         config set latency-monitor-threshold 1 => OK
         bitop not j k => 50000001
         latency latest => command ...
         latency graph command => command: ...
         latency doctor => command: ...
         latency histogram bitop => bitop calls 1 histogram_usec ...
         config set latency-monitor-threshold 0 => OK
         latency reset => 1
         latency history command =>
         role => master 0 ...",
    );
}

#[test]
fn a_monitor_sees_each_command_as_one_line() {
    let local = Local::start("");
    let (mut monitor, mut client) = (local.client(), local.client());
    monitor.script("monitor => OK");
    let address = client.0.get_ref().local_addr().unwrap();
    client.call(&[&b"set"[..], b"k", b"a\r\n+\"\xff"]);
    for line in ["auth secret", "config get hz", "select 3", "multi", "get k", "exec"] {
        client.ask(line);
    }
    for (db, words) in [
        (0, r#""set" "k" "a\r\n+\"\xff""#),
        (0, r#""auth" "(redacted)""#),
        (3, r#""select" "3""#),
        (3, r#""multi""#),
        (3, r#""get" "k""#),
        (3, r#""exec""#),
    ] {
        assert_eq!(monitor.receive().text().split_once(' ').unwrap().1, format!("[{db} {address}] {words}"));
    }
    monitor.script("get k => ERR Replica can't interact with the keyspace\n reset => RESET");
    client.ask("ping");
    assert_eq!(monitor.mail(), [""; 0]);
}

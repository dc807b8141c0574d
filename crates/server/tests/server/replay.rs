//! plimsoll-sim on what `redis-cli monitor` captures from us.

use crate::wire::{Process, wait_until};
use std::path::Path;
use std::process::Command;

#[test]
#[ignore = "needs redis-cli and plimsoll-sim"]
fn a_capture_replays_with_the_hits_and_misses_that_the_server_counted() {
    let sim = Path::new(env!("CARGO_BIN_EXE_plimsoll-server")).with_file_name("plimsoll-sim");
    assert!(sim.exists(), "{} is missing: run cargo build -p plimsoll-sim", sim.display());
    let (server, capture) = (Process::plimsoll(&[]), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new("redis-cli");
    command.args(["-p", &server.port.to_string(), "monitor"]).stdout(capture.reopen().unwrap());
    let monitor = Process { child: command.spawn().unwrap(), port: 0 };
    let captured = || std::fs::read_to_string(capture.path()).unwrap();
    wait_until("the monitor is answered", || captured().contains('\n'));
    assert_eq!(captured(), "OK\n");

    let mut client = server.client();
    client.load((0..100).map(|key| format!("set key:{key} value ex 1000")));
    client.load((0..150).map(|key| format!("get key:{key}")));
    // Keys that differ only in what has to be escaped.
    client.call(&[&b"set"[..], b"a \"b\"\\\r\n\xff", b"\0"]);
    client.call(&[&b"mget"[..], b"a \"b\"\\\r\n\xff", b"a \"b\"\\\r\n\xfe"]);
    client.script(
        "multi => OK\n del key:0 => QUEUED\n mget key:0 key:1 => QUEUED\n exec => 1 nil value
         eval return(redis.call('get','key:2')) 0 => value
         select 1 => OK\n get key:3 => nil\n echo last => last",
    );
    wait_until("the capture is complete", || captured().ends_with("\"last\"\n"));
    drop(monitor);

    let mut command = Command::new(sim);
    command.args("replay --memory 1gb --policy allkeys-lru --format csv".split(' ')).arg(capture.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    let row = table.lines().find(|row| row.contains("allkeys-lru")).unwrap();
    let cell =
        |name| table.lines().next().unwrap().split(',').zip(row.split(',')).find(|cell| cell.0 == name).unwrap().1;
    assert_eq!([cell("hits"), cell("misses")], ["103", "53"], "{table}");
    assert_eq!([client.figure("keyspace_hits"), client.figure("keyspace_misses")], [103, 53]);
}

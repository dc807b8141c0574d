//! Redis's own tools, and the redis crate.

use crate::Local;
use crate::wire::{Process, wait_until};
use redis::Commands;
use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

fn run(program: &str, port: u16, args: &str, input: &str) -> String {
    let mut command = Command::new(program);
    command.args(args.replace("PORT", &port.to_string()).split(' '));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{program} {args}: {text}");
    text
}

#[test]
fn the_redis_crate_works_in_both_protocols() -> redis::RedisResult<()> {
    for protocol in ["resp2", "resp3"] {
        let local = Local::start("--requirepass secret");
        let url = format!("redis://:secret@{}/3?protocol={protocol}", local.server.addresses()[0]);
        let mut connection = redis::Client::open(url)?.get_connection()?;
        let () = connection.hset_multiple("h", &[("a", 1), ("b", 2)])?;
        assert_eq!(connection.hgetall::<_, HashMap<String, u8>>("h")?, [("a".into(), 1), ("b".into(), 2)].into());
        let () = connection.zadd("z", "m", 1.5)?;
        assert_eq!(connection.zrange_withscores::<_, Vec<(String, f64)>>("z", 0, -1)?, [("m".into(), 1.5)]);
        let (count,): (u8,) = redis::transaction(&mut connection, &["n"], |connection, pipeline| {
            pipeline.set_ex("n", 41, 100).ignore().incr("n", 1).query(connection)
        })?;
        assert_eq!((count, connection.scan::<String>()?.count()), (42, 3));
        let info: redis::InfoDict = redis::cmd("INFO").query(&mut connection)?;
        assert!(info.get::<String>("db3").unwrap().starts_with("keys=3,expires=1,"));
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_works_in_every_mode() {
    let process = Process::plimsoll(&["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0"]);
    let cli = |args: &str, input: &str| run("redis-cli", process.port, &format!("-p PORT {args}"), input);
    let input = "set hot v\r\nsetrange big 5000 x\r\nhset h a 1 b 2\r\nsadd s a\r\nrpush l a\r\nzadd z 1 a\r\n";
    assert!(cli("--pipe", &(input.to_owned() + &"get hot\r\n".repeat(50))).contains("errors: 0, replies: 56"));
    for (args, expected) in [
        ("--bigkeys", "Biggest   hash found '\"h\"' has 2 fields"),
        ("--memkeys", "Biggest string found '\"big\"' has 5"),
        ("--hotkeys", "counter: 56\tkeyname: \"hot\""),
        ("--scan --pattern b*", "big\n"),
        ("-3 --no-raw hgetall h", "1# \"a\" => \"1\""),
        ("memory doctor", "\n"),
    ] {
        let output = cli(args, "");
        assert!(output.contains(expected), "{args}: {output}");
    }

    // These two never end, and hold their output back unless it is line-buffered.
    let mut client = process.client();
    for (mode, expected) in [("--stat -i 0.1", "6  "), ("--lru-test 1000", "Gets/sec | Hits: ")] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("stdbuf");
        command.args(["-oL", "redis-cli", "-p", &process.port.to_string()]).args(mode.split(' '));
        let _tool = Process { child: command.stdout(log.reopen().unwrap()).spawn().unwrap(), port: 0 };
        wait_until(mode, || std::fs::read_to_string(log.path()).unwrap().contains(expected));
    }
    assert_eq!(client.figure("total_error_replies"), 0);
}

#[test]
#[ignore = "needs redis-benchmark"]
fn redis_benchmark_works_for_every_type() {
    let process = Process::plimsoll(&[]);
    let tests = "ping,set,get,incr,lpush,rpush,lpop,rpop,sadd,hset,spop,zadd,zpopmin,lrange_100,mset";
    let output = run("redis-benchmark", process.port, &format!("-p PORT -n 2000 -r 1000 -P 8 --csv -t {tests}"), "");
    assert!(output.lines().count() > 16 && !output.contains("WARN"), "{output}");
    assert_eq!(process.client().figure("total_error_replies"), 0);
}

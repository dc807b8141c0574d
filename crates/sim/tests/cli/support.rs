use serde_json::Value;
use std::io::{Seek, Write};
use std::process::{Command, Output};

pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll-sim"));
    command.args(arguments.split_whitespace());
    command
}

pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    command.stdin(file).output().unwrap()
}

#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn replay(arguments: &str, trace: impl AsRef<[u8]>) -> String {
    stdout(feed(&mut command(&format!("replay {arguments}")), trace))
}

/// What a run that must succeed prints to standard error.
#[track_caller]
pub fn notes(arguments: &str, trace: impl AsRef<[u8]>) -> String {
    let output = feed(&mut command(&format!("replay --entries 5 --policy allkeys-lru {arguments}")), trace);
    let notes = String::from_utf8(output.stderr.clone()).unwrap();
    stdout(output);
    notes
}

/// A table that changes with a trace's keys, sizes and TTLs.
#[track_caller]
pub fn outcome(arguments: &str, trace: impl AsRef<[u8]>) -> String {
    replay(&format!("--memory 16kb --policy allkeys-lru {arguments}"), trace)
}

#[track_caller]
pub fn assert_has(message: String, expected: &str) {
    assert!(message.contains(expected), "{expected:?} is not in {message:?}");
}

/// The message of a run that must fail cleanly.
#[track_caller]
pub fn refusal(arguments: &str, trace: impl AsRef<[u8]>) -> String {
    let output = feed(&mut command(&format!("replay {arguments}")), trace);
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Results at one size.
pub struct Results(Vec<Value>);

impl Results {
    #[track_caller]
    pub fn of(arguments: &str, trace: impl AsRef<[u8]>) -> Self {
        Self(serde_json::from_str(&replay(&format!("--format json {arguments}"), trace)).unwrap())
    }

    pub fn get(&self, policy: &str, field: &str) -> f64 {
        self.0.iter().find(|row| row["policy"] == policy).unwrap()[field].as_f64().unwrap()
    }

    pub fn counts<const N: usize>(&self, policy: &str, fields: [&str; N]) -> [u64; N] {
        fields.map(|field| self.get(policy, field) as u64)
    }
}

/// Hits and misses in a cache that has room for everything.
#[track_caller]
pub fn hits_and_misses(arguments: &str, trace: impl AsRef<[u8]>) -> [u64; 2] {
    Results::of(&format!("--memory 1gb --policy allkeys-lru {arguments}"), trace)
        .counts("allkeys-lru", ["hits", "misses"])
}

/// Keys below `keys`, the low ones far more often.
pub fn skewed(requests: usize, keys: u64) -> Vec<u64> {
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % keys
    };
    (0..requests).map(|_| next() * next() / keys * next() / keys).collect()
}

pub fn lines(keys: &[u64], line: impl Fn(u64) -> String) -> String {
    keys.iter().map(|&key| line(key) + "\n").collect()
}

/// A line for each of 400 requests, from its number, key and size.
pub fn requests(line: impl Fn(u64, u64, u64) -> String) -> String {
    (0..).zip(skewed(400, 200)).map(|(number, key)| line(number, key, 100 + key * 7) + "\n").collect()
}

/// A capture as `redis-cli --csv monitor` prints it.
pub fn quoted_again(capture: &str) -> String {
    capture.lines().map(|line| format!("\"{}\"\n", line.replace('\\', r"\\").replace('"', "\\\""))).collect()
}

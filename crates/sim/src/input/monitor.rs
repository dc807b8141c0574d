//! The lines of `redis-cli monitor`: `1700000000.123456 [0 127.0.0.1:50000] "set" "key" "value"`.
//! With `--csv` or `--json`, each whole line is quoted once more in the same way.

use super::skipped::Skipped;
use super::{MAX_MILLIS, commands, lines};
use crate::trace::{Millis, Recorder};
use crate::units::quoted;
use anyhow::{Context, Result, bail, ensure};
use std::borrow::Cow;
use std::io::BufRead;

/// A line holds whole values, at up to four characters a byte.
const MAX_LINE_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Command {
    /// Unix time.
    pub(super) time: Millis,
    pub(super) database: u32,
    /// In lower case.
    pub(super) name: Vec<u8>,
    pub(super) arguments: Vec<Vec<u8>>,
}

/// What redis-cli prints besides commands.
fn is_chatter(line: &[u8]) -> bool {
    matches!(line, b"OK" | b"+OK" | b"\"OK\"" | b"^C" | b"Error: Server closed the connection")
        || line.starts_with(b"Warning: Using a password")
}

pub(super) fn is_capture(head: &[u8]) -> bool {
    // The head may end inside a long line, so a quoted one is not unquoted here.
    let is_command = |line: &[u8]| match line.strip_prefix(b"\"") {
        Some(line) => parse_prefix(line, b"] \\\"").is_some(),
        None => parse_prefix(line, b"] \"").is_some(),
    };
    let is_idle = matches!(head.trim_ascii(), b"OK" | b"\"OK\"");
    is_idle || lines::mostly(lines::sample(head).filter(|line| !is_chatter(line)), is_command)
}

/// Returns notes for the user.
pub(super) fn read(text: impl BufRead, recorder: &mut Recorder) -> Result<Vec<String>> {
    let mut skipped = Skipped::default();
    let cut = lines::for_each(text, MAX_LINE_BYTES, |line, is_ended| {
        if is_chatter(line.trim_ascii()) {
            return Ok(());
        }
        ensure!(is_ended || !line.ends_with(b" "), "the line ends before an argument");
        let command = parse(&unquote(line.trim_ascii())?)?;
        recorder.set_time(command.time);
        if !commands::record(&command, recorder)? {
            skipped.count(&command.name);
        }
        Ok(())
    })?;
    Ok(skipped.note("commands").into_iter().chain(cut).collect())
}

fn unquote(mut line: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !line.starts_with(b"\"") {
        return Ok(line.into());
    }
    let inner = take_word(&mut line)?;
    ensure!(line.is_empty(), "expected the line to end at its closing quote");
    Ok(inner.into())
}

fn parse(line: &[u8]) -> Result<Command> {
    let (time, database, mut rest) = parse_prefix(line, b"] \"").with_context(|| {
        format!("{} does not start as a monitor line does: time [database client] \"command\"", quoted(line))
    })?;
    let mut name = take_word(&mut rest)?;
    name.make_ascii_lowercase();
    let mut arguments = Vec::new();
    while !rest.is_empty() {
        rest = rest.strip_prefix(b" ").context("expected a space after a closing quote")?;
        arguments.push(take_word(&mut rest)?);
    }
    Ok(Command { time, database, name, arguments })
}

/// The time, the database, and the line from the quote that opens the command.
fn parse_prefix<'a>(line: &'a [u8], after_client: &[u8]) -> Option<(Millis, u32, &'a [u8])> {
    // The client may hold brackets and spaces, as an IPv6 address or a socket's path.
    let end = line.windows(after_client.len()).position(|window| window == after_client)?;
    let mut words = line[..end].splitn(3, |&byte| byte == b' ').map(|word| str::from_utf8(word).ok());
    let (seconds, fraction) = words.next()??.split_once('.')?;
    let database = words.next()??.strip_prefix('[')?.parse().ok()?;
    let micros: u32 = fraction.parse().ok().filter(|_| fraction.len() == 6)?;
    let time = seconds.parse::<u64>().ok()?.checked_mul(1000)?.checked_add(u64::from(micros / 1000))?;
    (time < MAX_MILLIS).then_some((time, database, &line[end + 2..]))
}

/// Takes a quoted word, and undoes Redis's escapes.
fn take_word(rest: &mut &[u8]) -> Result<Vec<u8>> {
    ensure!(rest.split_off_first() == Some(&b'"'), "expected a quoted argument");
    let mut next = || rest.split_off_first().copied().context("the line ends inside a quoted argument");
    let mut word = Vec::new();
    loop {
        word.push(match next()? {
            b'"' => return Ok(word),
            b'\\' => match next()? {
                byte @ (b'\\' | b'"') => byte,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'a' => 0x07,
                b'b' => 0x08,
                b'x' => match [next()?, next()?].map(|digit| char::from(digit).to_digit(16)) {
                    [Some(high), Some(low)] => (high * 16 + low) as u8,
                    _ => bail!("\\x is not followed by two hexadecimal digits"),
                },
                other => bail!("\\{} is not one of Redis's escapes", other.escape_ascii()),
            },
            byte => byte,
        });
    }
}

/// Reads any bytes as a capture, and checks that they survive being quoted as a key.
#[cfg(fuzzing)]
pub fn fuzz_monitor(bytes: &[u8]) {
    let rules = crate::trace::Rules {
        default_value_bytes: 100,
        requests_per_second: 1,
        fills_misses: true,
        shows_every_write: true,
    };
    let mut recorder = Recorder::new(rules).expect("a temporary file");
    is_capture(bytes);
    if let Ok(trace) = read(bytes, &mut recorder).and_then(|notes| recorder.finish(notes)) {
        let mut requests = 0;
        trace.for_each(&indicatif::ProgressBar::hidden(), |_| requests += 1).expect("the spool reads back");
        assert_eq!(requests, trace.summary.requests);
    }
    // Rust escapes as Redis does, but for the single quote.
    let escaped: Vec<_> = bytes.split(|&byte| byte == b'\'').map(|part| part.escape_ascii().to_string()).collect();
    let line = format!("1.000000 [0 lua] \"get\" \"{}\"", escaped.join("'"));
    assert_eq!(parse(line.as_bytes()).expect("a well-formed line").arguments, [bytes]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_client_and_escape_is_read() {
        for client in ["127.0.0.1:1", "[::1]:6379", "lua", "unix:/run/my redis.sock"] {
            let line = format!(r#"12.345678 [3 {client}] "GET" "] \"\\\n\r\t\a\b\xfF" """#);
            let arguments = vec![b"] \"\\\n\r\t\x07\x08\xff".to_vec(), Vec::new()];
            let expected = Command { time: 12_345, database: 3, name: b"get".to_vec(), arguments };
            assert_eq!(parse(line.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn a_line_cut_anywhere_but_between_words_is_refused() {
        let line = br#"12.345678 [0 lua] "get" "a\x00\"b""#;
        let whole: Vec<_> = (0..=line.len()).filter(|&length| parse(&line[..length]).is_ok()).collect();
        assert_eq!(whole, [23, line.len()]);
    }
}

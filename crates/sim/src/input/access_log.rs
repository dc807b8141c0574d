//! The common and combined logs of nginx and Apache:
//! `192.0.2.1 - - [31/Jan/2025:12:00:00 +0000] "GET /a HTTP/1.1" 200 2048`, and any fields after those.

use super::records::MAX_RECORD_BYTES;
use super::skipped::Skipped;
use super::{MAX_MILLIS, cells, lines};
use crate::trace::{Action, Millis, Recorder, Size};
use crate::units::quoted;
use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use std::io::BufRead;
use std::net::Ipv4Addr;

struct Entry<'a> {
    /// Empty unless the log names it.
    host: &'a [u8],
    time: &'a [u8],
    request: &'a [u8],
    status: &'a [u8],
    bytes: &'a [u8],
    /// The referrer, the agent and so on.
    tail: &'a [u8],
}

pub(super) fn is_log(head: &[u8]) -> bool {
    lines::mostly(lines::sample(head), |line| split(line).is_some_and(|entry| time(entry.time).is_ok()))
}

/// Returns notes for the user.
pub(super) fn read(text: impl BufRead, recorder: &mut Recorder) -> Result<Vec<String>> {
    let (mut skipped, mut last_quotes) = (Skipped::default(), 0);
    let cut = lines::for_each(text, MAX_RECORD_BYTES, |line, is_ended| {
        let entry = split(line.trim_ascii()).with_context(|| {
            format!("{} is not an access log's line: client - user [time] \"request\" status bytes", quoted(line))
        })?;
        // A count of bytes that was cut is still a number. Only the lack of the fields after it shows the cut.
        let quotes = entry.tail.iter().filter(|&&byte| byte == b'"').count();
        ensure!(is_ended || quotes >= last_quotes.min(4), "the line is cut short");
        last_quotes = quotes;
        record(&entry, recorder, &mut skipped)
    })?;
    Ok(skipped.note("requests").into_iter().chain(cut).collect())
}

fn record(entry: &Entry<'_>, recorder: &mut Recorder, skipped: &mut Skipped) -> Result<()> {
    let time = time(entry.time)?;
    let bytes = if entry.bytes == b"-" { 0 } else { cells::size(entry.bytes)?.unwrap_or(0) };
    let (method, target) = split_request(entry.request).unwrap_or((b"malformed", b""));
    let size = match (method, entry.status) {
        (b"HEAD", [b'2', _, _]) | (b"GET" | b"HEAD", b"304") => Size::Unchanged,
        // A range, or a reply that the client did not wait for, is not the whole object.
        (b"GET", [b'2', _, _]) if entry.status == b"206" || bytes == 0 => Size::AtLeast(bytes),
        (b"GET", [b'2', _, _]) => Size::Exactly(bytes),
        // The body of a redirect or an error is not the object at that path.
        (b"GET" | b"HEAD", reason) | (reason, _) => {
            skipped.count(reason);
            return Ok(());
        }
    };
    recorder.set_time(time);
    recorder.record(0, &[entry.host, target].concat(), Action::Read { size, ttl: None })
}

fn split(line: &[u8]) -> Option<Entry<'_>> {
    let close = line.windows(3).position(|window| window == b"] \"")?;
    let open = line[..close].iter().rposition(|&byte| byte == b'[')?;
    let rest = &line[close + 3..];
    let mut is_escaped = false;
    let end = rest.iter().position(|&byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    })?;
    let mut fields = rest[end + 1..].strip_prefix(b" ")?.splitn(3, |&byte| byte == b' ');
    let is_status = |field: &&[u8]| *field == b"-" || field.len() == 3 && field.iter().all(u8::is_ascii_digit);
    Some(Entry {
        host: virtual_host(&line[..open]).unwrap_or_default().as_bytes(),
        time: &line[open + 1..close],
        request: &rest[..end],
        status: fields.next().filter(is_status)?,
        bytes: fields.next().filter(|field| !field.is_empty())?,
        tail: fields.next().unwrap_or_default(),
    })
}

/// The `name` or `name:port` before the client, where a proxy's address or syslog's tag may stand instead.
fn virtual_host(prefix: &[u8]) -> Option<&str> {
    let (before_identity, _) = str::from_utf8(prefix).ok()?.split_once(" - ")?;
    let host = before_identity.rsplit(' ').nth(1)?;
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    (is_name && port.parse::<u16>().is_ok() && host.parse::<Ipv4Addr>().is_err()).then_some(host)
}

/// The method and the target. A server logs whatever a client sent, so there may be neither.
fn split_request(request: &[u8]) -> Option<(&[u8], &[u8])> {
    let (method, rest) = request.split_at(request.iter().position(|&byte| byte == b' ')?);
    let version = rest.windows(6).rposition(|window| window == b" HTTP/").unwrap_or(rest.len());
    let target = rest[..version].trim_ascii();
    let is_method = !method.is_empty() && method.iter().all(u8::is_ascii_uppercase);
    (is_method && !target.is_empty()).then_some((method, target))
}

fn time(field: &[u8]) -> Result<Millis> {
    let text = str::from_utf8(field).unwrap_or_default();
    let date = DateTime::parse_from_str(text, "%d/%b/%Y:%T%.f %z").or_else(|_| text.parse());
    let millis = date.ok().and_then(|date| Millis::try_from(date.timestamp_millis()).ok());
    millis
        .filter(|&millis| millis < MAX_MILLIS)
        .with_context(|| format!("the time {} is not a date such as 31/Jan/2025:12:00:00 +0000", quoted(field)))
}

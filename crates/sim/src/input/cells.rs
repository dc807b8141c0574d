//! The values in a CSV trace's cells.

use super::MAX_MILLIS;
use super::records::MAX_RECORD_BYTES;
use crate::trace::Millis;
use crate::units::{MAX_BYTES, grouped, quoted, redis_size};
use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, FixedOffset, NaiveDateTime};
use clap::ValueEnum;

/// The most requests that one line may stand for.
const MAX_RUN: u64 = 1_000_000;

const DAY_MILLIS: f64 = 86_400_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
    D,
}

impl TimeUnit {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "s" | "sec" | "secs" | "seconds" => Some(Self::S),
            "ms" | "millis" | "milliseconds" => Some(Self::Ms),
            "us" | "µs" | "micros" | "microseconds" => Some(Self::Us),
            "ns" | "nanos" | "nanoseconds" => Some(Self::Ns),
            _ => None,
        }
    }

    fn in_millis(self, amount: f64) -> f64 {
        match self {
            Self::S => amount * 1e3,
            Self::Ms => amount,
            Self::Us => amount / 1e3,
            Self::Ns => amount / 1e6,
            Self::D => amount * DAY_MILLIS,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Read,
    Write,
    Add,
    Replace,
    Append,
    Modify,
    Delete,
    Expire,
}

const OPERATIONS: &[(Operation, &[&str])] = &[
    (Operation::Read, &["get", "gets", "mget", "read", "r", "lookup", "hit", "miss", "get_lease"]),
    (Operation::Write, &["set", "setex", "mset", "put", "write", "w", "insert", "update", "cas", "set_lease"]),
    (Operation::Add, &["add", "setnx"]),
    (Operation::Replace, &["replace"]),
    (Operation::Append, &["append", "prepend"]),
    (Operation::Modify, &["incr", "decr"]),
    (Operation::Delete, &["delete", "del", "d", "remove", "unlink"]),
    (Operation::Expire, &["expire"]),
];

pub(super) fn operation(cell: &[u8]) -> Result<Operation> {
    let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(cell.trim_ascii());
    let found = OPERATIONS.iter().find(|(_, names)| names.iter().any(is_it));
    found.map(|&(operation, _)| operation).with_context(|| {
        let names: Vec<_> = OPERATIONS.iter().map(|(_, names)| names[0]).collect();
        format!("the operation {} is not one of {}", quoted(cell), names.join(", "))
    })
}

fn text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell).ok().map(str::trim)
}

pub(super) fn looks_numeric(cell: &[u8]) -> bool {
    value(cell).is_some()
}

pub(super) fn value(cell: &[u8]) -> Option<f64> {
    text(cell).and_then(number)
}

/// Whether `mark` stands where a thousands separator would, as in 1,234,567.
fn is_grouped_by(text: &str, mark: char) -> bool {
    let mut groups = text.split('.').next().filter(|_| mark != '.').unwrap_or(text).split(mark);
    let is_first = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    text.contains(mark) && groups.next().is_some_and(is_first) && groups.all(|group| group.len() == 3)
}

/// A number as spreadsheets write it: 1234, 1234.0, 1.2E+3, 1,234 or 12,5.
fn number(text: &str) -> Option<f64> {
    let plain = || match [',', ' ', '\u{a0}', '\u{202f}', '\''].into_iter().find(|&mark| is_grouped_by(text, mark)) {
        Some(mark) => text.replace(mark, ""),
        None => text.replace(',', "."),
    };
    text.parse().or_else(|_| plain().parse()).ok().filter(|number: &f64| number.is_finite())
}

/// `None` for an empty cell.
fn whole(what: &str, unit: &str, cell: &[u8]) -> Result<Option<u64>> {
    if cell.trim_ascii().is_empty() {
        return Ok(None);
    }
    // 1.000 is one to some and a thousand to others.
    let amount = text(cell).filter(|text| !is_grouped_by(text, '.')).and_then(number);
    let Some(amount) = amount.filter(|amount| *amount >= 0.0 && amount.fract() == 0.0) else {
        bail!("the {what} {} is not a whole number of {unit}", quoted(cell));
    };
    Ok(Some(amount as u64))
}

fn bytes(what: &str, limit: u64, cell: &[u8]) -> Result<Option<u64>> {
    let bytes = whole(what, "bytes", cell)?;
    ensure!(bytes <= Some(limit), "the {what} {} is above {}", quoted(cell), redis_size(limit));
    Ok(bytes)
}

pub(super) fn size(cell: &[u8]) -> Result<Option<u64>> {
    bytes("size", MAX_BYTES, cell)
}

/// `None` if it is not known.
pub(super) fn key_size(cell: &[u8]) -> Result<Option<u32>> {
    Ok(bytes("key_size", MAX_RECORD_BYTES as u64, cell)?.filter(|&bytes| bytes != 0).map(|bytes| bytes as u32))
}

pub(super) fn op_count(cell: &[u8]) -> Result<u64> {
    run("op_count", whole("op_count", "requests", cell)?.unwrap_or(1))
}

pub(super) fn run(what: &str, requests: u64) -> Result<u64> {
    ensure!(requests <= MAX_RUN, "the {what} {} is above {}", grouped(requests), grouped(MAX_RUN));
    Ok(requests)
}

/// A number that may have a fraction, for which a single comma before three digits could be either mark.
fn amount(what: &str, cell: &[u8]) -> Result<Option<f64>> {
    let Some(text) = text(cell) else { return Ok(None) };
    let is_ambiguous = text.matches(',').count() == 1 && !text.contains('.') && is_grouped_by(text, ',');
    ensure!(!is_ambiguous, "the comma in the {what} {} is ambiguous; write 1234 or 1.234", quoted(cell));
    Ok(number(text))
}

/// `None` for no TTL, which memcached writes as 0 and Redis as -1.
pub(super) fn ttl(cell: &[u8], unit: TimeUnit) -> Result<Option<Millis>> {
    if cell.trim_ascii().is_empty() {
        return Ok(None);
    }
    match amount("TTL", cell)? {
        Some(0.0 | -1.0) => Ok(None),
        Some(ttl) if ttl > 0.0 => Ok(Some((unit.in_millis(ttl).round() as Millis).clamp(1, MAX_MILLIS))),
        _ => bail!("the TTL {} is not a positive number, 0 or -1", quoted(cell)),
    }
}

pub(super) fn decimals(cell: &[u8]) -> usize {
    let cell = cell.trim_ascii();
    cell.iter().rposition(|byte| b".,".contains(byte)).map_or(0, |mark| cell.len() - mark - 1)
}

/// The whole second, in milliseconds, that gives `days` when it is rounded to so many decimals.
pub(super) fn whole_second(days: f64, decimals: usize) -> Option<f64> {
    let millis = days * DAY_MILLIS;
    let nearest = (millis / 1e3).round() * 1e3;
    let slack = DAY_MILLIS / 2.0 / 10f64.powi(decimals as i32) + 0.1;
    ((millis - nearest).abs() <= slack).then_some(nearest)
}

pub(super) fn time(cell: &[u8], unit: TimeUnit) -> Result<Millis> {
    let in_millis = |time| {
        let exact = (unit == TimeUnit::D).then(|| whole_second(time, decimals(cell))).flatten();
        exact.unwrap_or(unit.in_millis(time).round())
    };
    let millis = amount("time", cell)?.map(in_millis).or_else(|| date(text(cell)?));
    let Some(millis) = millis.filter(|&millis| millis >= 0.0) else {
        bail!("the time {} is neither a number from 0 up nor a date such as 2025-01-31 12:00:00", quoted(cell));
    };
    ensure!(millis < MAX_MILLIS as f64, "the time {} is too large; give its unit with --time-unit", quoted(cell));
    Ok(millis as Millis)
}

pub(super) fn date(text: &str) -> Option<f64> {
    let zoned = text.parse::<DateTime<FixedOffset>>().map(|date| date.naive_utc());
    let naive = zoned.or_else(|_| text.parse()).or_else(|_| NaiveDateTime::parse_from_str(text, "%F %T%.f"));
    Some(naive.ok()?.and_utc().timestamp_millis() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_spreadsheets_write_them() {
        for cell in ["1200", " 1200 ", "1200.0", "1200,00", "1,200", "1,200.00", "1 200", "1.2E+03"] {
            assert_eq!(size(cell.as_bytes()).unwrap(), Some(1200), "{cell}");
        }
        for cell in ["1.200", "1.000", "12.5", "-1", "NaN", "inf", "1e30", "12kb", "1,2,3"] {
            assert!(size(cell.as_bytes()).is_err(), "{cell}");
        }
    }

    #[test]
    fn times_are_numbers_or_dates() {
        for cell in
            ["86401.5", "86401,5", "1970-01-02 00:00:01.5", "1970-01-02T00:00:01.5", "1970-01-02T01:00:01.5+01:00"]
        {
            assert_eq!(time(cell.as_bytes(), TimeUnit::S).unwrap(), 86_401_500, "{cell}");
        }
        assert_eq!(time(b"1700000000123000000", TimeUnit::Ns).unwrap(), 1_700_000_000_123);
        for cell in ["1,234", "01/02/2024 10:00", "1700000000123", "-5", ""] {
            assert!(time(cell.as_bytes(), TimeUnit::S).is_err(), "{cell}");
        }
    }
}

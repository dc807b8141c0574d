//! Sizes and counts as text.

use anyhow::{Result, anyhow, ensure};
use plimsoll::{Budget, Clock};

/// No limit or value is larger, so that sums and doublings cannot overflow.
pub(crate) const MAX_BYTES: u64 = 1 << 50;

/// How much of a bad value an error repeats.
const QUOTED_CHARS: usize = 60;

/// Reads a size as the library reads `maxmemory`.
pub(crate) fn parse_bytes(text: &str) -> Result<u64> {
    let budget = Budget::builder().clock(Clock::manual()).build()?;
    budget.config_set("maxmemory", text.trim()).map_err(|_| {
        anyhow!("expected a whole number with an optional unit (b, k, kb, m, mb, g or gb), such as 100mb")
    })?;
    let bytes = budget.max_memory().unwrap_or(0);
    ensure!(bytes <= MAX_BYTES, "the largest size is {}", redis_size(MAX_BYTES));
    Ok(bytes)
}

/// An exact size that redis.conf accepts.
pub(crate) fn redis_size(bytes: u64) -> String {
    [("gb", 1 << 30), ("g", 1_000_000_000), ("mb", 1 << 20), ("m", 1_000_000), ("kb", 1 << 10), ("k", 1000)]
        .into_iter()
        .find(|&(_, factor)| bytes.is_multiple_of(factor))
        .map_or_else(|| bytes.to_string(), |(unit, factor)| format!("{}{unit}", bytes / factor))
}

pub(crate) fn grouped(number: impl Into<u128>) -> String {
    let mut text = number.into().to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub(crate) fn percent(ratio: f64) -> String {
    format!("{:.2}%", ratio * 100.0)
}

/// Text from a trace, made short and safe for a terminal.
pub(crate) fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(text).chars().take(QUOTED_CHARS).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_back_as_printed() {
        for text in ["1", "1023", "2k", "64kb", "1536kb", "8m", "8mb", "3gb"] {
            assert_eq!(redis_size(parse_bytes(text).unwrap()), text);
        }
    }

    #[test]
    fn digits_are_grouped_from_the_right() {
        assert_eq!([0u64, 999, 1000, 123_456, 1_234_567].map(grouped), ["0", "999", "1,000", "123,456", "1,234,567"]);
    }
}

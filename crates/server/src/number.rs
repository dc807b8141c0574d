//! Numbers as Redis reads and writes them.

use crate::error::{Error, NOT_A_FLOAT, NOT_AN_INTEGER, NOT_POSITIVE, Outcome};

/// Redis's bound on the text of a float.
const LONGEST_FLOAT: usize = 5 * 1024;

/// Only the canonical spelling: no plus sign, spaces or leading zeros.
#[inline]
pub(crate) fn parse_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    match digits {
        b"0" if sign == 1 => Some(0),
        [b'1'..=b'9', ..] => digits.iter().try_fold(0i64, |value, digit| {
            digit.is_ascii_digit().then_some(value)?.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0'))
        }),
        _ => None,
    }
}

/// A number that overflows or underflows is refused, as is NaN.
pub(crate) fn parse_float(text: &[u8]) -> Option<f64> {
    let value: f64 = str::from_utf8(text).ok().filter(|text| text.len() <= LONGEST_FLOAT)?.parse().ok()?;
    let has_magnitude = || text.iter().take_while(|byte| !b"eE".contains(byte)).any(|byte| matches!(byte, b'1'..=b'9'));
    let is_lost = value.is_nan() || (value.is_infinite() || value == 0.0) && has_magnitude();
    // Adding zero turns -0 into 0.
    (!is_lost).then_some(value + 0.0)
}

pub(crate) fn integer(text: &[u8]) -> Outcome<i64> {
    parse_integer(text).ok_or(NOT_AN_INTEGER)
}

pub(crate) fn float(text: &[u8]) -> Outcome<f64> {
    parse_float(text).ok_or(NOT_A_FLOAT)
}

/// Zero or more.
pub(crate) fn parse_count(text: &[u8]) -> Option<usize> {
    parse_integer(text)?.try_into().ok()
}

pub(crate) fn count(text: &[u8]) -> Outcome<usize> {
    parse_count(text).ok_or(NOT_POSITIVE)
}

/// An integer whose sign gives a direction, and which must therefore have a negation.
pub(crate) fn signed_count(text: &[u8]) -> Outcome<i64> {
    Some(integer(text)?).filter(|&count| count != i64::MIN).ok_or(Error::fixed(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    ))
}

pub(crate) fn add_integers(value: i64, increment: i64) -> Outcome<i64> {
    value.checked_add(increment).ok_or(Error::fixed("ERR increment or decrement would overflow"))
}

/// The sum as text. It keeps no more decimals than its terms have, so that 0.1 and 0.2 make 0.3,
/// as they do in Redis's wider floats.
pub(crate) fn add_floats(value: f64, increment: f64) -> Outcome<String> {
    const MOST_DECIMALS: usize = 17;
    let sum = value + increment;
    if !sum.is_finite() {
        return Err(Error::fixed("ERR increment would produce NaN or Infinity"));
    }
    let decimals = |term: f64| term.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let decimals = decimals(value).max(decimals(increment)).min(MOST_DECIMALS);
    let rounded: f64 = format!("{sum:.decimals$}").parse().unwrap_or(sum);
    Ok((rounded + 0.0).to_string())
}

/// The shortest text that reads back as `score`, with an exponent where C's `%.17g` has one.
pub(crate) fn format_score(score: f64) -> String {
    if score == 0.0 || score.is_infinite() || (1e-4..1e17).contains(&score.abs()) {
        return score.to_string();
    }
    let text = format!("{score:e}");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    format!("{digits}e{:+03}", exponent.parse::<i32>().expect("an exponent is an integer"))
}

/// The positions that Redis's inclusive `start` and `stop` select, where negatives count from the end.
pub(crate) fn span(start: i64, stop: i64, len: usize) -> std::ops::Range<usize> {
    let len = len as i64;
    let absolute = |index: i64| if index < 0 { index + len } else { index };
    let (start, end) = (absolute(start).max(0), absolute(stop).min(len - 1) + 1);
    if start < end { start as usize..end as usize } else { 0..0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_spelling() {
        assert_eq!(parse_integer(b"-9223372036854775808"), Some(i64::MIN));
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn floats_are_written_as_redis_writes_them() {
        assert_eq!(add_floats(0.1, 0.2).unwrap(), "0.3");
        assert_eq!(add_floats(5e3, 2e2).unwrap(), "5200");
        assert_eq!([1e20, 1.5e-7, f64::NEG_INFINITY, 3.0].map(format_score), ["1e+20", "1.5e-07", "-inf", "3"]);
        assert_eq!([&b"1e999"[..], b"1e-999", b"nan"].map(parse_float), [None; 3]);
        assert_eq!([b"+inf", b"-0e5"].map(|text| format_score(parse_float(text).unwrap())), ["inf", "0"]);
    }
}

//! Lines of bounded length, with their numbers in errors.

use crate::units::redis_size;
use anyhow::{Context, Result, ensure};
use std::io::{self, BufRead, Read};

/// LF, unless a text's first bytes have only CR. Their last byte may be half of a CRLF.
fn terminator(head: &[u8]) -> u8 {
    let has_return = head.split_last().is_some_and(|(_, before)| before.contains(&b'\r'));
    if has_return && !head.contains(&b'\n') { b'\r' } else { b'\n' }
}

/// The lines of a text's first bytes that are not blank, without the spaces around them.
pub(super) fn sample(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let terminator = terminator(head);
    head.split(move |&byte| byte == terminator).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// Whether the first line fits, or most do. A stray first line must not hide what the rest are.
pub(super) fn mostly<'a>(lines: impl Iterator<Item = &'a [u8]>, fits: impl Fn(&[u8]) -> bool) -> bool {
    let fitting: Vec<_> = lines.map(fits).collect();
    fitting.first() == Some(&true) || fitting.iter().filter(|&&fits| fits).count() * 2 > fitting.len()
}

pub(super) fn cut_note(what: &str, number: u64) -> String {
    format!("{what} {number}, the last, is cut short and is skipped")
}

/// Visits the lines that are not blank, without their endings, and says whether each had one.
/// If a last line without one is refused, the writer was stopped there: it is skipped, and a note is returned.
pub(super) fn for_each(
    mut text: impl BufRead,
    limit: usize,
    mut visit: impl FnMut(&[u8], bool) -> Result<()>,
) -> Result<Option<String>> {
    let (mut buffer, mut number) = (Vec::new(), 0u64);
    let terminator = terminator(text.fill_buf()?);
    loop {
        number += 1;
        let place = || format!("line {number}");
        buffer.clear();
        if text.by_ref().take(limit as u64 + 1).read_until(terminator, &mut buffer).with_context(place)? == 0 {
            return Ok(None);
        }
        ensure!(buffer.len() <= limit, "line {number}: the line is longer than {}", redis_size(limit as u64));
        let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        let is_ended = line.len() < buffer.len();
        match visit(line, is_ended) {
            Err(error) if !is_ended && number > 1 && !error.is::<io::Error>() => {
                return Ok(Some(cut_note("line", number)));
            }
            result => result.with_context(place)?,
        }
    }
}

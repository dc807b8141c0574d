//! The `.lis` traces of the ARC paper. A line is `first-block block-count ignored request-number`.

use super::records::MAX_RECORD_BYTES;
use super::{cells, lines};
use crate::trace::{Action, Recorder, Size};
use crate::units::quoted;
use anyhow::{Context, Result};
use std::io::BufRead;

pub(super) const BLOCK_BYTES: u64 = 512;

fn parse(line: &[u8]) -> Option<[u64; 4]> {
    let mut fields = str::from_utf8(line).ok()?.split_ascii_whitespace().map(|field| field.parse().ok());
    let numbers = [fields.next()??, fields.next()??, fields.next()??, fields.next()??];
    fields.next().is_none().then_some(numbers)
}

/// Four numbers could be any columns, so the last two must also behave as they do in these traces.
pub(super) fn is_trace(head: &[u8]) -> bool {
    let mut rows: Vec<_> = lines::sample(head).filter_map(parse).collect();
    // Its request number may be cut.
    if rows.len() > 1 && !head.ends_with(b"\n") {
        rows.pop();
    }
    let is_numbered = rows.len() > 1 && rows.iter().zip(0..).all(|(row, number)| row[3] == number);
    let is_in_order = rows.iter().all(|row| row[2] == 0) && rows.is_sorted_by_key(|row| row[3]);
    lines::mostly(lines::sample(head), |line| parse(line).is_some())
        && rows.iter().all(|row| row[1] != 0)
        && (is_numbered || is_in_order)
}

/// Returns notes for the user.
pub(super) fn read(text: impl BufRead, recorder: &mut Recorder) -> Result<Vec<String>> {
    let cut = lines::for_each(text, MAX_RECORD_BYTES, |line, _| {
        let [first, count, ..] = parse(line).with_context(|| {
            format!("{} is not four whole numbers: first-block block-count ignored request-number", quoted(line))
        })?;
        let end = first.checked_add(cells::run("block count", count)?).context("the first block is too large")?;
        (first..end).try_for_each(|block| {
            recorder.record(0, block.to_string().as_bytes(), Action::Read { size: Size::Unchanged, ttl: None })
        })
    })?;
    Ok(Vec::from_iter(cut))
}

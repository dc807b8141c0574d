//! Traces in rows and columns: `key`, `key,size`, or any columns that a header or flags name.

use super::cells::{self, Operation};
use super::layout::{Columns, Layout};
use super::records::{Record, Records};
use crate::trace::{Action, Condition, Expiry, Recorder, Size};
use anyhow::{Context, Result, anyhow, ensure};
use std::io::BufRead;

/// Returns notes for the user.
pub(super) fn read(head: &[u8], text: impl BufRead, columns: &Columns, recorder: &mut Recorder) -> Result<Vec<String>> {
    let layout = columns.layout(head)?;
    let mut records = Records::new(text, layout.delimiter);
    let (mut widest, mut oddities) = (0, Oddities::default());
    while let Some(record) = records.next()? {
        widest = widest.max(record.cells().len());
        if record.line > layout.header_line {
            read_row(&record, &layout, recorder).with_context(|| format!("line {}", record.line))?;
            oddities.observe(&record, &layout);
        }
    }
    if let Some(column) = columns.last_numbered().filter(|&column| widest != 0 && column >= widest) {
        return Err(anyhow!("there is no column {}: the widest row has {widest}", column + 1));
    }
    Ok(oddities.notes(&layout))
}

/// The first lines that are valid requests but may be mistakes, such as a title with no header below it.
#[derive(Default)]
struct Oddities {
    has_sizes: bool,
    without_size: Option<u64>,
    padded_key: Option<u64>,
}

impl Oddities {
    fn observe(&mut self, record: &Record<'_>, layout: &Layout) {
        // Among operations, many rightly have no size.
        if let Some(column) = layout.size.filter(|_| layout.op.is_none()) {
            if record.cell(column).trim_ascii().is_empty() {
                self.without_size.get_or_insert(record.line);
            } else {
                self.has_sizes = true;
            }
        }
        let key = record.cell(layout.key);
        if key.trim_ascii().len() != key.len() {
            self.padded_key.get_or_insert(record.line);
        }
    }

    fn notes(&self, layout: &Layout) -> Vec<String> {
        let (unused, without_size) = (&layout.unused_headers, self.without_size.filter(|_| self.has_sizes));
        let notes = [
            (!unused.is_empty()).then(|| format!("columns not used: {}", unused.join(", "))),
            without_size
                .map(|line| format!("line {line}: a request without a size gets its key's last, or --value-size")),
            self.padded_key.map(|line| format!("line {line}: the spaces around a key count as part of it")),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn read_row(record: &Record<'_>, layout: &Layout, recorder: &mut Recorder) -> Result<()> {
    let explain = |error: anyhow::Error| match layout.is_plain {
        true => anyhow!(
            "{error}; with no header a line is key or key,size \
             (name other columns with --key-column and its like, or take whole lines with --input keys)"
        ),
        false => error,
    };
    if let Some(expected) = layout.width.filter(|&expected| record.width() > expected) {
        return Err(explain(anyhow!("the row has {} columns, not {expected}", record.width())));
    }
    let key = record.cell(layout.key);
    ensure!(!key.is_empty(), "the key is missing from column {}", layout.key + 1);
    let bytes = layout.size.map_or(Ok(None), |column| cells::size(record.cell(column))).map_err(explain)?;
    let ttl = layout.ttl.map_or(Ok(None), |(column, unit)| cells::ttl(record.cell(column), unit))?;
    let operation = layout.op.map_or(Ok(Operation::Read), |column| cells::operation(record.cell(column)))?;
    if let Some((column, unit)) = layout.time {
        recorder.set_time(cells::time(record.cell(column), unit)?);
    }

    let size = bytes.map_or(Size::Unchanged, Size::Exactly);
    let write = |condition| Action::Write { size, expiry: ttl.map_or(Expiry::Never, Expiry::In), condition };
    let modify = |size| Action::Write { size, expiry: Expiry::Keep, condition: Condition::Always };
    let action = match operation {
        // A log of operations gives a read that missed the size 0, which says nothing of the value.
        Operation::Read if layout.op.is_some() && bytes == Some(0) => Action::Read { size: Size::Unchanged, ttl },
        Operation::Read => Action::Read { size, ttl },
        Operation::Write => write(Condition::Always),
        Operation::Add => write(Condition::IfAbsent),
        Operation::Replace => write(Condition::IfPresent),
        Operation::Append => modify(bytes.map_or(Size::Unchanged, Size::Plus)),
        Operation::Modify => modify(size),
        Operation::Delete => Action::Delete,
        Operation::Expire => Action::Expire { ttl, condition: Condition::Always },
    };
    recorder.record(0, key, action)
}

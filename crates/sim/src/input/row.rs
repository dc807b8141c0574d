//! What one row of a CSV trace asks of the cache.

use super::cells::{self, Operation};
use super::layout::Layout;
use super::records::{Delimiter, Ending, OPEN_QUOTE, Record};
use crate::trace::{Action, Condition, Expiry, Millis, Recorder, Size};
use anyhow::{Result, anyhow, ensure};

pub(super) struct Row<'a> {
    key: &'a [u8],
    key_bytes: Option<u32>,
    time: Option<Millis>,
    action: Action<'static>,
    repeats: u64,
}

impl<'a> Row<'a> {
    pub(super) fn of(record: &'a Record<'_>, layout: &Layout) -> Result<Self> {
        ensure!(record.ending != Ending::OpenQuote, OPEN_QUOTE);
        let explain = |error: anyhow::Error| match layout.is_plain {
            true => anyhow!(
                "{error}; with no header a line is key or key,size (name other columns with --key-column and its \
                 like, leave them out with --ignore-column, or take whole lines with --input keys)"
            ),
            false => error,
        };
        if let Some(expected) = layout.width.filter(|&expected| record.width() > expected) {
            return Err(explain(anyhow!("the row has {} columns, not {expected}", record.width())));
        }
        let key = record.cell(layout.key);
        ensure!(!key.is_empty(), "the key is missing from column {}", layout.key + 1);
        let cell = |column| match record.cell(column) {
            // Between spaces, an empty cell needs a mark.
            b"-" if layout.delimiter == Delimiter::Spaces => b"",
            cell => cell,
        };
        let hint = |column: usize| {
            move |error| match layout.header {
                Some(_) => anyhow!("{error} (--ignore-column {} leaves the column out)", column + 1),
                None => explain(error),
            }
        };
        let bytes = layout.size.map_or(Ok(None), |at| cells::size(cell(at)).map_err(hint(at)))?;
        let ttl = layout.ttl.map_or(Ok(None), |(at, unit)| cells::ttl(cell(at), unit).map_err(hint(at)))?;
        let operation = layout.op.map_or(Ok(Operation::Read), |at| cells::operation(cell(at)).map_err(hint(at)))?;
        Ok(Self {
            key,
            key_bytes: layout.key_size.map_or(Ok(None), |at| cells::key_size(cell(at)).map_err(hint(at)))?,
            time: layout.time.map(|(at, unit)| cells::time(record.cell(at), unit).map_err(hint(at))).transpose()?,
            action: action(operation, bytes, ttl, layout),
            repeats: layout.op_count.map_or(Ok(1), |at| cells::op_count(cell(at)).map_err(hint(at)))?,
        })
    }

    pub(super) fn record(&self, recorder: &mut Recorder) -> Result<()> {
        if let Some(time) = self.time {
            recorder.set_time(time);
        }
        if let Some(bytes) = self.key_bytes.filter(|_| self.repeats != 0) {
            recorder.set_key_bytes(self.key, bytes)?;
        }
        (0..self.repeats).try_for_each(|_| recorder.record(0, self.key, self.action))
    }
}

fn action(operation: Operation, bytes: Option<u64>, ttl: Option<Millis>, layout: &Layout) -> Action<'static> {
    let size = bytes.map_or(Size::Unchanged, Size::Exactly);
    let write = |condition| Action::Write { size, expiry: ttl.map_or(Expiry::Never, Expiry::In), condition };
    let modify = |size| Action::Write { size, expiry: Expiry::Keep, condition: Condition::Always };
    // A log of operations gives a read that missed the size 0, which says nothing of the value.
    let has_missed = layout.op.is_some() && bytes == Some(0);
    match operation {
        Operation::Read if has_missed && layout.is_cachelib => Action::ReadInVain,
        Operation::Read if has_missed => Action::Read { size: Size::Unchanged, ttl },
        Operation::Read => Action::Read { size, ttl },
        Operation::Write => write(Condition::Always),
        Operation::Add => write(Condition::IfAbsent),
        Operation::Replace => write(Condition::IfPresent),
        Operation::Append => modify(bytes.map_or(Size::Unchanged, Size::Plus)),
        Operation::Modify => modify(size),
        Operation::Delete => Action::Delete,
        Operation::Expire => Action::Expire { ttl, condition: Condition::Always },
    }
}

//! Traces in rows and columns: `key`, `key,size`, or any columns that a header or flags name.

use super::columns::Columns;
use super::layout::Layout;
use super::records::{ENOUGH_ROWS, Ending, Record, Records};
use super::row::Row;
use super::{lines, margins};
use crate::trace::Recorder;
use crate::units::quoted;
use anyhow::{Context, Result, bail};
use std::io::BufRead;

/// Returns notes for the user.
pub(super) fn read(head: &[u8], text: impl BufRead, columns: &Columns, recorder: &mut Recorder) -> Result<Vec<String>> {
    let layout = Layout::of(head, columns)?;
    let mut records = Records::new(text, layout.delimiter);
    let mut body = Body { layout: &layout, recorder, seen: Seen::default() };
    // The first row that looks like a total waits to see whether it is the last. If more do, they are keys.
    let (mut widest, mut totals, mut held, mut total_note) = (0, 0u64, None, None);
    while let Some(record) = records.next()? {
        widest = widest.max(record.cells().len());
        if record.line <= layout.header_line || layout.header.as_ref().is_some_and(|it| it.is_repeated_by(&record)) {
            continue;
        }
        if let Some(total) = held.take() {
            body.read(&total)?;
        }
        let label = margins::total_label(&record);
        totals += u64::from(label.is_some());
        match label.filter(|_| totals == 1 && body.seen.rows > 1) {
            Some(label) => {
                total_note = Some(format!("line {}: {}", record.line, quoted(label)));
                held = Some(record.into_owned());
            }
            None => body.read(&record)?,
        }
    }
    if let Some(column) = columns.last_numbered().filter(|&column| widest != 0 && column >= widest) {
        bail!("there is no column {}: the widest row has {widest}", column + 1);
    }
    let fate = if held.is_some() { "is skipped as a total" } else { "is counted as a key, since rows follow it" };
    let total_note = total_note.filter(|_| totals == 1).map(|place| format!("{place} {fate}"));
    Ok(layout.notes.iter().cloned().chain(body.seen.notes()).chain(total_note).collect())
}

/// The rows below the header.
struct Body<'a> {
    layout: &'a Layout,
    recorder: &'a mut Recorder,
    seen: Seen,
}

impl Body<'_> {
    fn read(&mut self, record: &Record<'_>) -> Result<()> {
        let row = Row::of(record, self.layout);
        if record.ending != Ending::Line && self.is_cut(record, row.is_ok()) {
            self.seen.cut = Some(record.line);
            return Ok(());
        }
        self.seen.observe(record, self.layout);
        row.and_then(|row| row.record(self.recorder)).with_context(|| format!("line {}", record.line))
    }

    /// Whether a last row without a line ending has lost its end. A number or a key that was cut shows no sign of it.
    fn is_cut(&self, record: &Record<'_>, is_valid: bool) -> bool {
        let Some((fewest_cells, least_width)) = self.seen.narrowest else { return false };
        let cells = record.cells().len();
        let is_short = cells < fewest_cells || record.width() < least_width;
        if is_valid {
            return is_short && self.seen.rows >= ENOUGH_ROWS;
        }
        let Layout { key, op, time, .. } = *self.layout;
        let ends_in_word = [op, time.map(|time| time.0)].contains(&Some(cells - 1));
        is_short || ends_in_word || record.ending == Ending::OpenQuote || record.width() <= key
    }
}

/// What the rows so far were like, and the first that were valid requests but may be mistakes.
#[derive(Default)]
struct Seen {
    rows: usize,
    /// The fewest cells in a row, with and without the blank ones at its end.
    narrowest: Option<(usize, usize)>,
    has_sizes: bool,
    without_size: Option<u64>,
    padded_key: Option<u64>,
    cut: Option<u64>,
}

impl Seen {
    fn observe(&mut self, record: &Record<'_>, layout: &Layout) {
        self.rows += 1;
        let (cells, width) = self.narrowest.unwrap_or((usize::MAX, usize::MAX));
        self.narrowest = Some((cells.min(record.cells().len()), width.min(record.width())));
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

    fn notes(&self) -> impl Iterator<Item = String> {
        let without_size = self.without_size.filter(|_| self.has_sizes);
        let notes = [
            without_size
                .map(|line| format!("line {line}: a request without a size gets its key's last, or --value-size")),
            self.padded_key.map(|line| format!("line {line}: the spaces around a key count as part of it")),
            self.cut.map(|line| lines::cut_note("line", line)),
        ];
        notes.into_iter().flatten()
    }
}

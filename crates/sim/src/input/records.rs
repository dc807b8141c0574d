//! CSV records. It drives `csv_core` directly, since the `csv` crate would let a quote that is never
//! closed swallow the rest of the file, in memory and without an error.

use crate::units::redis_size;
use anyhow::{Context, Result, bail};
use csv_core::{ReadRecordResult, ReaderBuilder};
use std::borrow::Cow;
use std::io::BufRead;

pub(super) const MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;

/// Fewer rows than this say too little of what is usual in a trace.
pub(super) const ENOUGH_ROWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delimiter {
    Byte(u8),
    /// Any run of spaces and tabs.
    Spaces,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Line,
    /// The text ends here, perhaps because its writer was stopped.
    Text,
    /// The text ends inside quotes that were opened on its last line.
    OpenQuote,
}

pub(super) const OPEN_QUOTE: &str = "a quote is never closed (if each whole line is a key, use --input keys)";

pub(super) struct Records<R> {
    text: R,
    delimiter: Delimiter,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    lines: LineCounter,
}

pub(super) struct Record<'a> {
    /// Where it starts.
    pub(super) line: u64,
    pub(super) ending: Ending,
    bytes: Cow<'a, [u8]>,
    ends: Cow<'a, [usize]>,
}

impl Record<'_> {
    /// Empty beyond the last one.
    pub(super) fn cell(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends.get(column) else { return &[] };
        &self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(super) fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.ends.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn width(&self) -> usize {
        self.cells().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn into_owned(self) -> Record<'static> {
        let (bytes, ends) = (self.bytes.into_owned().into(), self.ends.into_owned().into());
        Record { line: self.line, ending: self.ending, bytes, ends }
    }
}

/// The records in a text's first bytes. A fault is reported when the whole text is read.
pub(super) fn sample(head: &[u8], delimiter: Delimiter) -> Vec<Record<'static>> {
    let (mut records, mut rows) = (Records::new(head, delimiter), Vec::new());
    while let Ok(Some(record)) = records.next() {
        // The last may be cut, and is left out if it can be spared.
        if record.ending == Ending::Line || record.ending == Ending::Text && rows.len() <= ENOUGH_ROWS {
            rows.push(record.into_owned());
        }
    }
    rows
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(text: R, delimiter: Delimiter) -> Self {
        let byte = if let Delimiter::Byte(byte) = delimiter { byte } else { b' ' };
        Self {
            text,
            delimiter,
            parser: ReaderBuilder::new().delimiter(byte).build(),
            bytes: vec![0; MAX_RECORD_BYTES],
            ends: vec![0; MAX_COLUMNS],
            lines: LineCounter { line: 1, is_after_return: false, record_start: None },
        }
    }

    /// The next record that is not blank.
    pub(super) fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            let parsed = self.parse().with_context(|| format!("line {}", self.lines.start()))?;
            let Some((columns, ending)) = parsed else { return Ok(None) };
            let length = self.ends[columns - 1];
            if ending == Ending::OpenQuote || !self.bytes[..length].trim_ascii().is_empty() {
                let (bytes, ends) = (self.bytes[..length].into(), self.ends[..columns].into());
                return Ok(Some(Record { line: self.lines.start(), ending, bytes, ends }));
            }
        }
    }

    fn parse(&mut self) -> Result<Option<(usize, Ending)>> {
        let (mut length, mut columns, mut ending, mut is_between_cells) = (0, 0, Ending::Line, true);
        self.lines.record_start = None;
        loop {
            let mut input = self.text.fill_buf()?;
            if input.is_empty() {
                // With a line ending added, only an open quote leaves a record unfinished.
                (input, ending) = match ending {
                    Ending::Line => (&b"\n"[..], Ending::Text),
                    _ => (&[][..], Ending::OpenQuote),
                };
            } else if self.delimiter == Delimiter::Spaces {
                let is_gap = |byte: &&u8| matches!(byte, b' ' | b'\t') || columns == 0 && byte.is_ascii_whitespace();
                let gap = input.iter().take_while(is_gap).count();
                if is_between_cells && gap != 0 {
                    self.lines.count(&input[..gap]);
                    self.lines.record_start = self.lines.record_start.filter(|_| columns != 0);
                    self.text.consume(gap);
                    continue;
                }
                input = next_piece(input);
            }
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[length..], &mut self.ends[columns..]);
            if ending == Ending::Line {
                self.lines.count(&input[..read]);
                self.text.consume(read);
            }
            (length, columns, is_between_cells) = (length + written, columns + ended, ended != 0);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::End => return Ok(None),
                ReadRecordResult::Record if ending == Ending::OpenQuote && self.lines.line != self.lines.start() => {
                    bail!(OPEN_QUOTE)
                }
                ReadRecordResult::Record => return Ok(Some((columns, ending))),
                ReadRecordResult::OutputFull => {
                    bail!("the row is longer than {}, or a quote is never closed", redis_size(MAX_RECORD_BYTES as u64))
                }
                ReadRecordResult::OutputEndsFull => bail!("the row has more than {MAX_COLUMNS} columns"),
            }
        }
    }
}

/// The parser knows one delimiter of one byte, so it is given text up to a gap, and then one space for the gap.
fn next_piece(input: &[u8]) -> &[u8] {
    match input.iter().position(|byte| matches!(byte, b' ' | b'\t')) {
        Some(0) => b" ",
        end => &input[..end.unwrap_or(input.len())],
    }
}

/// Counts lines as an editor does, whether they end in LF, CRLF or CR.
struct LineCounter {
    line: u64,
    is_after_return: bool,
    record_start: Option<u64>,
}

impl LineCounter {
    fn count(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' if self.is_after_return => {}
                b'\n' | b'\r' => self.line += 1,
                _ => self.record_start = Some(self.start()),
            }
            self.is_after_return = byte == b'\r';
        }
    }

    fn start(&self) -> u64 {
        self.record_start.unwrap_or(self.line)
    }
}

//! CSV records. It drives `csv_core` directly, since the `csv` crate would let a quote that is never
//! closed swallow the rest of the file, in memory and without an error.

use crate::units::redis_size;
use anyhow::{Context, Result, bail};
use csv_core::{ReadRecordResult, ReaderBuilder};
use std::io::{BufRead, Chain};

pub(super) const MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;

pub(super) struct Records<R> {
    /// With a line ending added, only an open quote leaves a record unfinished at the end.
    text: Chain<R, &'static [u8]>,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    lines: LineCounter,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// Where it starts.
    pub(super) line: u64,
    bytes: &'a [u8],
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    /// Empty beyond the last one.
    pub(super) fn cell(&self, column: usize) -> &'a [u8] {
        let Some(&end) = self.ends.get(column) else { return &[] };
        &self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(super) fn cells(&self) -> impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator {
        (0..self.ends.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn width(&self) -> usize {
        self.cells().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(text: R, delimiter: u8) -> Self {
        Self {
            text: text.chain(&b"\n"[..]),
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            bytes: vec![0; MAX_RECORD_BYTES],
            ends: vec![0; MAX_COLUMNS],
            lines: LineCounter { line: 1, is_after_return: false, record_start: None },
        }
    }

    /// The next record that is not blank.
    pub(super) fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            let columns = self.parse().with_context(|| format!("line {}", self.lines.start()))?;
            let Some(columns) = columns else { return Ok(None) };
            if !self.bytes[..self.ends[columns - 1]].trim_ascii().is_empty() {
                return Ok(Some(Record { line: self.lines.start(), bytes: &self.bytes, ends: &self.ends[..columns] }));
            }
        }
    }

    fn parse(&mut self) -> Result<Option<usize>> {
        let (mut length, mut columns) = (0, 0);
        self.lines.record_start = None;
        loop {
            let input = self.text.fill_buf()?;
            let is_at_end = input.is_empty();
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[length..], &mut self.ends[columns..]);
            self.lines.count(&input[..read]);
            self.text.consume(read);
            (length, columns) = (length + written, columns + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::End => return Ok(None),
                ReadRecordResult::Record if is_at_end => {
                    bail!("a quote is never closed (if each whole line is a key, use --input keys)")
                }
                ReadRecordResult::Record => return Ok(Some(columns)),
                ReadRecordResult::OutputFull => {
                    bail!("the row is longer than {}, or a quote is never closed", redis_size(MAX_RECORD_BYTES as u64))
                }
                ReadRecordResult::OutputEndsFull => bail!("the row has more than {MAX_COLUMNS} columns"),
            }
        }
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

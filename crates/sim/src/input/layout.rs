//! Finding a CSV trace's delimiter, header and columns.

use super::cells::{self, TimeUnit};
use super::records::{Record, Records};
use crate::units::quoted;
use anyhow::{Result, bail, ensure};
use clap::Args;

const DELIMITERS: [u8; 3] = *b",\t;";

/// The rows from which the delimiter is chosen, and among which a header may follow a title.
const SAMPLED_ROWS: usize = 32;

/// Headers in lower case, without spaces and punctuation. The earlier name wins.
const KEY_NAMES: &[&str] = &["key", "cachekey", "keyname", "keys", "objectid", "objid", "object", "url", "id"];
const SIZE_NAMES: &[&str] =
    &["valuesize", "size", "objectsize", "objsize", "sizebytes", "valuebytes", "bytes", "length", "len"];
const TTL_NAMES: &[&str] = &["ttl", "timetolive"];
const TIME_NAMES: &[&str] = &["time", "timestamp", "ts", "datetime", "date"];
const OP_NAMES: &[&str] = &["op", "operation", "command", "cmd", "action", "method"];

#[derive(Args)]
pub(super) struct Columns {
    /// The key's column, by header or by number from 1
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    key_column: Option<Column>,
    /// The column of value sizes, in bytes
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    size_column: Option<Column>,
    /// The column of TTLs; empty, 0 and -1 mean none
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    ttl_column: Option<Column>,
    /// The column of times: numbers, or dates such as 2025-01-31 12:00:00
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    time_column: Option<Column>,
    /// The column of operations, such as get, set and delete
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    op_column: Option<Column>,
    /// The unit of times [default: from a header such as time_ms, otherwise s]
    #[arg(long, value_enum, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,
    /// The unit of TTLs [default: from a header such as ttl_ms, otherwise s]
    #[arg(long, value_enum, value_name = "UNIT")]
    ttl_unit: Option<TimeUnit>,
    /// One character, or tab [default: comma, tab or semicolon, as the first rows suggest]
    #[arg(long, value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The first row is a header, whatever it holds
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is a request, whatever it holds
    #[arg(long)]
    no_header: bool,
}

#[derive(Clone)]
enum Column {
    Index(usize),
    Name(String),
}

fn parse_column(text: &str) -> Result<Column> {
    match text.parse::<usize>() {
        Ok(0) => bail!("columns are numbered from 1"),
        Ok(number) => Ok(Column::Index(number - 1)),
        Err(_) => Ok(Column::Name(text.to_owned())),
    }
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected one ASCII character other than a quote, or tab"),
    }
}

pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// The rows up to here are the title and header.
    pub(super) header_line: u64,
    /// Lines are `key` or `key,size`, since neither a header nor a flag says otherwise.
    pub(super) is_plain: bool,
    /// The most cells that a row may have, if that is known.
    pub(super) width: Option<usize>,
    pub(super) key: usize,
    pub(super) size: Option<usize>,
    pub(super) ttl: Option<(usize, TimeUnit)>,
    pub(super) time: Option<(usize, TimeUnit)>,
    pub(super) op: Option<usize>,
    pub(super) unused_headers: Vec<String>,
}

struct Header {
    line: u64,
    cells: Vec<Vec<u8>>,
    names: Vec<String>,
}

impl Header {
    fn of(record: &Record<'_>) -> Self {
        let cells: Vec<_> = record.cells().map(<[u8]>::to_vec).collect();
        Self { line: record.line, names: cells.iter().map(|cell| normalize(cell)).collect(), cells }
    }

    /// A column by its usual names, with any unit that follows the name.
    fn find(&self, usual: &[&str]) -> Option<(usize, Option<TimeUnit>)> {
        usual.iter().find_map(|usual| {
            self.names.iter().enumerate().find_map(|(index, name)| match name.strip_prefix(usual)? {
                "" => Some((index, None)),
                _ if !TTL_NAMES.contains(usual) && !TIME_NAMES.contains(usual) => None,
                suffix => Some((index, Some(TimeUnit::named(suffix)?))),
            })
        })
    }
}

fn normalize(name: &[u8]) -> String {
    String::from_utf8_lossy(name).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// How the first rows look when split by one delimiter.
struct Reading {
    delimiter: u8,
    header: Option<Header>,
    /// The rows that have the columns wanted of them, if those are most of the rows.
    fitting_rows: usize,
}

impl Columns {
    fn given(&self) -> impl Iterator<Item = &Column> {
        [&self.key_column, &self.size_column, &self.ttl_column, &self.time_column, &self.op_column]
            .into_iter()
            .flatten()
    }

    /// The index of the last column that a flag gives by number.
    pub(super) fn last_numbered(&self) -> Option<usize> {
        self.given().filter_map(|column| if let &Column::Index(index) = column { Some(index) } else { None }).max()
    }

    pub(super) fn layout(&self, head: &[u8]) -> Result<Layout> {
        // Excel's way to name the delimiter, on a first line of its own.
        let (declared, head) = match head {
            [b's', b'e', b'p', b'=', delimiter, rest @ ..] if matches!(rest, [b'\r' | b'\n', ..]) => {
                (Some(*delimiter), rest)
            }
            _ => (None, head),
        };
        let delimiter = self.delimiter.or(declared);
        let delimiters = delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        // Reversed, so that the first delimiter wins a tie.
        let readings = delimiters.iter().rev().map(|&delimiter| self.try_delimiter(head, delimiter));
        let best = readings.max_by_key(|reading| {
            (reading.header.as_ref().map_or(0, |header| header.cells.len() - 1), reading.fitting_rows)
        });
        let Reading { delimiter, header, .. } = best.expect("there is a delimiter");
        let layout = self.locate(delimiter, header.as_ref())?;
        Ok(Layout { header_line: layout.header_line.max(declared.is_some().into()), ..layout })
    }

    fn try_delimiter(&self, head: &[u8], delimiter: u8) -> Reading {
        let mut records = Records::new(head, delimiter);
        let (mut header, mut rows, mut fitting_rows) = (None, 0, 0);
        let mut is_in_title = !self.no_header;
        // A fault is reported when the whole text is read. Here it may only be the end of the head.
        while rows < SAMPLED_ROWS
            && let Ok(Some(record)) = records.next()
        {
            let has_number = record.cells().any(cells::looks_numeric);
            if is_in_title && (rows == 0 || record.width() > 1) && self.is_header(&record, has_number) {
                header = Some(Header::of(&record));
            }
            is_in_title &= header.is_none() && !(has_number && record.width() > 1);
            rows += 1;
            fitting_rows += usize::from(match self.given().next() {
                Some(_) => record.width() > 1,
                None => record.cells().skip(1).any(cells::looks_numeric),
            });
        }
        Reading { delimiter, header, fitting_rows: if fitting_rows * 2 >= rows { fitting_rows } else { 0 } }
    }

    fn is_header(&self, record: &Record<'_>, has_number: bool) -> bool {
        let header = Header::of(record);
        let is_named = |column: &Column| matches!(column, Column::Name(name) if header.names.contains(&normalize(name.as_bytes())));
        // Alone on a line, a word such as `id` is as likely to be a key.
        let key_names = if record.width() > 1 { KEY_NAMES } else { &KEY_NAMES[..2] };
        self.header || self.given().any(is_named) || (!has_number && header.find(key_names).is_some())
    }

    fn locate(&self, delimiter: u8, header: Option<&Header>) -> Result<Layout> {
        let by_flag = |column: &Column| match (column, header) {
            (&Column::Index(index), _) => Ok(index),
            (Column::Name(name), None) => bail!("the trace has no header with a column named {name:?}"),
            (Column::Name(name), Some(header)) => {
                match header.names.iter().position(|known| *known == normalize(name.as_bytes())) {
                    Some(index) => Ok(index),
                    None => bail!("line {}: the header has no column named {name:?}", header.line),
                }
            }
        };
        let flagged = self.given().map(by_flag).collect::<Result<Vec<_>>>()?;
        let find = |flag: &Option<Column>, usual: &[&str]| -> Result<_> {
            let found = header.and_then(|header| header.find(usual));
            let Some(column) = flag else { return Ok(found.filter(|(index, _)| !flagged.contains(index))) };
            let index = by_flag(column)?;
            Ok(Some(found.filter(|found| found.0 == index).unwrap_or((index, None))))
        };
        let index = |flag, usual| find(flag, usual).map(|found| found.map(|(index, _)| index));
        let timed = |flag, usual, unit: Option<TimeUnit>| {
            find(flag, usual).map(|found| found.map(|(index, named)| (index, unit.or(named).unwrap_or(TimeUnit::S))))
        };

        let is_plain = header.is_none() && flagged.is_empty();
        let key = index(&self.key_column, KEY_NAMES)?;
        ensure!(
            key.is_some() || !flagged.contains(&0) && header.is_none_or(|header| header.cells.len() == 1),
            "cannot tell which column holds the keys; name it with --key-column"
        );
        let mut layout = Layout {
            delimiter,
            header_line: header.map_or(0, |header| header.line),
            is_plain,
            width: header.map(|header| header.cells.len()).or(is_plain.then_some(2)),
            key: key.unwrap_or(0),
            size: index(&self.size_column, SIZE_NAMES)?.or(is_plain.then_some(1)),
            ttl: timed(&self.ttl_column, TTL_NAMES, self.ttl_unit)?,
            time: timed(&self.time_column, TIME_NAMES, self.time_unit)?,
            op: index(&self.op_column, OP_NAMES)?,
            unused_headers: Vec::new(),
        };
        let used =
            [Some(layout.key), layout.size, layout.ttl.map(|ttl| ttl.0), layout.time.map(|time| time.0), layout.op];
        for (index, cell) in header.iter().flat_map(|header| header.cells.iter().enumerate()) {
            if !used.contains(&Some(index)) && !cell.trim_ascii().is_empty() {
                layout.unused_headers.push(quoted(cell));
            }
        }
        Ok(layout)
    }
}

//! A CSV trace's header, and the usual names of its columns.

use super::cells::{self, TimeUnit};
use super::columns::{Column, Columns};
use super::records::{Delimiter, Record};

/// Headers in lower case, without spaces and punctuation. The earlier name wins.
pub(super) const KEY_NAMES: &[&str] =
    &["key", "cachekey", "keyname", "keys", "objectid", "objid", "object", "url", "id"];
pub(super) const SIZE_NAMES: &[&str] =
    &["valuesize", "size", "objectsize", "objsize", "sizebytes", "valuebytes", "bytes", "length", "len"];
pub(super) const TTL_NAMES: &[&str] = &["ttl", "timetolive"];
pub(super) const TIME_NAMES: &[&str] = &["time", "timestamp", "ts", "datetime", "date"];
pub(super) const OP_NAMES: &[&str] = &["op", "operation", "command", "cmd", "action", "method"];

#[derive(Clone)]
pub(super) struct Header {
    pub(super) line: u64,
    pub(super) cells: Vec<Vec<u8>>,
    names: Vec<String>,
}

impl Header {
    /// The header among the first rows, where it may follow a title.
    pub(super) fn among(rows: &[Record<'_>], delimiter: Delimiter, columns: &Columns) -> Option<Self> {
        for (index, row) in rows.iter().enumerate().filter(|_| !columns.no_header) {
            // In `# time key size`, the mark of a comment heads no column.
            let marks = usize::from(delimiter == Delimiter::Spaces && row.cell(0) == b"#");
            let cells: Vec<_> = row.cells().skip(marks).map(<[u8]>::to_vec).collect();
            let header = Self { line: row.line, names: cells.iter().map(|cell| normalize(cell)).collect(), cells };
            let (has_number, is_wide) = (row.cells().any(cells::looks_numeric), row.width() > 1);
            // Alone on a line, a word such as `id` is as likely to be a key.
            let key_names = if is_wide { KEY_NAMES } else { &KEY_NAMES[..2] };
            let is_it =
                columns.header || header.is_named_by(columns) || !has_number && header.find(key_names).is_some();
            if is_it && (index == 0 || is_wide) && !header.cells.is_empty() {
                return Some(header);
            }
            if has_number && is_wide {
                break;
            }
        }
        None
    }

    pub(super) fn is_named_by(&self, columns: &Columns) -> bool {
        columns.given().any(|column| matches!(column, Column::Name(name) if self.position(name).is_some()))
    }

    pub(super) fn names_key_and_more(&self) -> bool {
        let has = |usual: &&[&str]| self.find(usual).is_some();
        has(&KEY_NAMES) && [SIZE_NAMES, TTL_NAMES, TIME_NAMES, OP_NAMES].iter().any(has)
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let name = normalize(name.as_bytes());
        self.names.iter().position(|known| *known == name)
    }

    /// A column by its usual names, with any unit that follows the name.
    pub(super) fn find(&self, usual: &[&str]) -> Option<(usize, Option<TimeUnit>)> {
        usual.iter().find_map(|usual| {
            self.names.iter().enumerate().find_map(|(index, name)| match name.strip_prefix(usual)? {
                "" => Some((index, None)),
                _ if !TTL_NAMES.contains(usual) && !TIME_NAMES.contains(usual) => None,
                suffix => Some((index, Some(TimeUnit::named(suffix)?))),
            })
        })
    }

    /// The same header, in which these columns cannot be found.
    pub(super) fn without(&self, ignored: &[usize]) -> Self {
        let mut header = self.clone();
        header.names.iter_mut().enumerate().filter(|(at, _)| ignored.contains(at)).for_each(|(_, name)| name.clear());
        header
    }

    /// Files that are joined keep their headers. With one column, that cannot be told from a key.
    pub(super) fn is_repeated_by(&self, row: &Record<'_>) -> bool {
        self.cells.len() > 1 && row.cells().eq(self.cells.iter().map(Vec::as_slice))
    }
}

pub(super) fn normalize(name: &[u8]) -> String {
    String::from_utf8_lossy(name).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

//! Finding a CSV trace's delimiter, header and columns.

use super::cells::{self, TimeUnit};
use super::columns::{Column, Columns};
use super::header::{Header, KEY_NAMES, OP_NAMES, SIZE_NAMES, TIME_NAMES, TTL_NAMES};
use super::records::{self, Delimiter, Record};
use super::{margins, serial_dates, spaced};
use crate::units::quoted;
use anyhow::{Context, Result, bail, ensure};

const DELIMITERS: [Delimiter; 3] = [Delimiter::Byte(b','), Delimiter::Byte(b'\t'), Delimiter::Byte(b';')];

/// The rows from which the delimiter is chosen, and among which a header may follow a title.
const SAMPLED_ROWS: usize = 32;

pub(super) struct Layout {
    pub(super) delimiter: Delimiter,
    pub(super) header: Option<Header>,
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
    /// The header is that of CacheLib's key-value traces, which alone have the next two columns.
    pub(super) is_cachelib: bool,
    pub(super) op_count: Option<usize>,
    pub(super) key_size: Option<usize>,
    /// What the user should know of these choices.
    pub(super) notes: Vec<String>,
}

impl Layout {
    pub(super) fn of(head: &[u8], columns: &Columns) -> Result<Self> {
        // Excel's way to name the delimiter, on a first line of its own.
        let (declared, head) = match head {
            [b's', b'e', b'p', b'=', delimiter, rest @ ..] if matches!(rest, [b'\r' | b'\n', ..]) => {
                (Some(Delimiter::Byte(*delimiter)), rest)
            }
            _ => (None, head),
        };
        let reading = match columns.delimiter.or(declared) {
            Some(delimiter) => Reading::of(head, delimiter, columns),
            None => Reading::best(head, columns)?,
        };
        let layout = reading.locate(columns)?;
        Ok(Self { header_line: layout.header_line.max(declared.is_some().into()), ..layout })
    }
}

/// How the first rows look when split by one delimiter.
struct Reading {
    delimiter: Delimiter,
    header: Option<Header>,
    /// Those below the header.
    rows: Vec<Record<'static>>,
    /// The rows that have the columns wanted of them, if those are most of the rows.
    fitting_rows: usize,
    notes: Vec<String>,
}

impl Reading {
    fn of(head: &[u8], delimiter: Delimiter, columns: &Columns) -> Self {
        let mut rows = records::sample(head, delimiter);
        let first = &rows[..rows.len().min(SAMPLED_ROWS)];
        let header = Header::among(first, delimiter, columns);
        let fits = |row: &&Record<'_>| match columns.given().next() {
            Some(_) => row.width() > 1,
            None => row.cells().skip(1).any(cells::looks_numeric),
        };
        let fitting_rows = Some(first.iter().filter(fits).count()).filter(|rows| rows * 2 >= first.len()).unwrap_or(0);
        rows.retain(|row| header.as_ref().is_none_or(|header| row.line > header.line));
        Self { delimiter, header, rows, fitting_rows, notes: Vec::new() }
    }

    fn best(head: &[u8], columns: &Columns) -> Result<Self> {
        let score = |it: &Self| (it.header.as_ref().map_or(0, |header| header.cells.len() - 1), it.fitting_rows);
        // Reversed, so that the first delimiter wins a tie.
        let readings = DELIMITERS.into_iter().rev().map(|delimiter| Self::of(head, delimiter, columns));
        let best = readings.max_by_key(score).expect("there is a delimiter");
        if best.header.is_some() && !columns.header {
            return Ok(best);
        }
        let spaced = Self::of(head, Delimiter::Spaces, columns);
        let reaches = |it: &Self, last| it.rows.iter().filter(|row| row.cells().len() > last).count();
        let only_spaces_fit = |last| reaches(&best, last) == 0 && reaches(&spaced, last) * 2 > spaced.rows.len();
        if columns.last_numbered().is_some_and(only_spaces_fit) {
            return Ok(spaced);
        }
        if score(&best) == (0, 0) { best.or_spaced(spaced, columns) } else { Ok(best) }
    }

    /// Keys may hold spaces, so lines are split at them only if a header or a flag calls for columns.
    fn or_spaced(mut self, spaced: Self, columns: &Columns) -> Result<Self> {
        let evidence = spaced::evidence(&spaced.rows);
        let has_header = spaced.header.as_ref().is_some_and(|header| {
            let fitting = spaced.rows.iter().filter(|row| (2..=header.cells.len()).contains(&row.width())).count();
            let is_plausible = fitting >= (spaced.rows.len() * 9 / 10).max(1);
            let is_named =
                header.is_named_by(columns) && !self.header.as_ref().is_some_and(|it| it.is_named_by(columns));
            is_named || is_plausible && (header.names_key_and_more() || evidence.is_some())
        });
        let has_later_key = matches!(columns.key_column, Some(Column::Index(1..))) && spaced.fitting_rows != 0;
        if has_header || has_later_key || columns.last_numbered().is_some() && evidence.is_some() {
            return Ok(spaced);
        }
        match evidence {
            Some(evidence) if evidence.is_certain => bail!(evidence.message),
            Some(evidence) => self.notes.push(format!("lines are taken as keys, but {}", evidence.message)),
            None => {}
        }
        Ok(self)
    }

    fn index(&self, column: &Column) -> Result<usize> {
        match (column, &self.header) {
            (&Column::Index(index), _) => Ok(index),
            (Column::Name(name), None) => bail!("the trace has no header with a column named {name:?}"),
            (Column::Name(name), Some(header)) => header
                .position(name)
                .with_context(|| format!("line {}: the header has no column named {name:?}", header.line)),
        }
    }

    fn locate(self, columns: &Columns) -> Result<Layout> {
        let flagged = columns.used().map(|column| self.index(column)).collect::<Result<Vec<_>>>()?;
        let ignored = columns.ignore_column.iter().map(|column| self.index(column)).collect::<Result<Vec<_>>>()?;
        if let Some(index) = flagged.iter().find(|index| ignored.contains(index)) {
            bail!("column {} is given both to --ignore-column and to another flag", index + 1);
        }
        let header = self.header.as_ref().map(|header| header.without(&ignored));
        let find = |flag: &Option<Column>, usual: &[&str]| -> Result<_> {
            let found = header.as_ref().and_then(|header| header.find(usual));
            let Some(column) = flag else { return Ok(found.filter(|(index, _)| !flagged.contains(index))) };
            let index = self.index(column)?;
            Ok(Some(found.filter(|found| found.0 == index).unwrap_or((index, None))))
        };
        let index = |flag, usual| find(flag, usual).map(|found| found.map(|(index, _)| index));
        // Elsewhere `op_time` may be a latency, and `key_size` only repeats what the key shows.
        let is_cachelib = self.header.as_ref().is_some_and(|header| header.position("op_count").is_some());
        let cachelib = |name| header.as_ref()?.position(name).filter(|index| is_cachelib && !flagged.contains(index));

        let is_plain = header.is_none() && flagged.is_empty();
        let kept = |nth| (0..).filter(|index| !ignored.contains(index)).nth(nth).expect("there is no last number");
        let key = index(&columns.key_column, KEY_NAMES)?;
        let is_alone = |header: &Header| kept(0) < header.cells.len() && kept(1) >= header.cells.len();
        ensure!(
            key.is_some() || !flagged.contains(&kept(0)) && header.as_ref().is_none_or(is_alone),
            "cannot tell which column holds the keys; name it with --key-column"
        );
        let (key, op) = (key.unwrap_or(kept(0)), index(&columns.op_column, OP_NAMES)?);
        let size = index(&columns.size_column, SIZE_NAMES)?.or(is_plain.then_some(kept(1)));
        let ttl = find(&columns.ttl_column, TTL_NAMES)?
            .map(|(index, named)| (index, columns.ttl_unit.or(named).unwrap_or(TimeUnit::S)));
        let (op_count, key_size) = (cachelib("op_count"), cachelib("key_size"));

        let mut notes = self.notes.clone();
        let time = match find(&columns.time_column, TIME_NAMES)?.or(cachelib("op_time").map(|index| (index, None))) {
            Some((index, named)) => {
                let given = columns.time_unit.or(named);
                let (unit, note) = given.map_or_else(|| serial_dates::unit(&self.rows, index), |it| Ok((it, None)))?;
                notes.extend(note);
                Some((index, unit))
            }
            None => None,
        };

        let used = [Some(key), size, ttl.map(|ttl| ttl.0), time.map(|time| time.0), op, op_count, key_size];
        let headers = header.iter().flat_map(|header| header.cells.iter().enumerate());
        let unused = headers.filter(|(index, cell)| {
            !used.contains(&Some(*index)) && !ignored.contains(index) && !cell.trim_ascii().is_empty()
        });
        let unused: Vec<_> = unused.map(|(_, cell)| quoted(cell)).collect();
        notes.extend((!unused.is_empty()).then(|| format!("columns not used: {}", unused.join(", "))));

        let title = if header.is_none() && !columns.no_header { margins::title(&self.rows) } else { &[] };
        notes.extend(title.iter().map(|row| {
            format!("line {}: {} is skipped as a title (--no-header keeps it)", row.line, quoted(row.cell(0)))
        }));
        let plain_width = ignored.iter().fold(kept(1), |last, &index| last.max(index)).saturating_add(1);
        Ok(Layout {
            delimiter: self.delimiter,
            header_line: header.as_ref().map(|header| header.line).or(title.last().map(|row| row.line)).unwrap_or(0),
            width: header.as_ref().map(|header| header.cells.len()).or(is_plain.then_some(plain_width)),
            header: self.header,
            is_plain,
            key,
            size,
            ttl,
            time,
            op,
            is_cachelib,
            op_count,
            key_size,
            notes,
        })
    }
}

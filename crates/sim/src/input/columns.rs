//! The flags that say how to read a trace in columns.

use super::cells::TimeUnit;
use super::records::Delimiter;
use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub(super) struct Columns {
    /// The key's column, by header or by number from 1
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    pub(super) key_column: Option<Column>,
    /// The column of value sizes, in bytes
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    pub(super) size_column: Option<Column>,
    /// The column of TTLs; empty, 0 and -1 mean none
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    pub(super) ttl_column: Option<Column>,
    /// The column of times: numbers, or dates such as 2025-01-31 12:00:00
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    pub(super) time_column: Option<Column>,
    /// The column of operations, such as get, set and delete
    #[arg(long, value_name = "COLUMN", value_parser = parse_column)]
    pub(super) op_column: Option<Column>,
    /// Columns to leave out, whatever their headers say; may be repeated
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', value_parser = parse_column)]
    pub(super) ignore_column: Vec<Column>,
    /// The unit of times; d is for a spreadsheet's serial dates [default: from a header such as time_ms, otherwise s]
    #[arg(long, value_enum, value_name = "UNIT")]
    pub(super) time_unit: Option<TimeUnit>,
    /// The unit of TTLs [default: from a header such as ttl_ms, otherwise s]
    #[arg(long, value_enum, value_name = "UNIT")]
    pub(super) ttl_unit: Option<TimeUnit>,
    /// One character, tab, or spaces for any run of them [default: comma, tab, semicolon or spaces, as the first rows suggest]
    #[arg(long, value_parser = parse_delimiter)]
    pub(super) delimiter: Option<Delimiter>,
    /// The first row is a header, whatever it holds
    #[arg(long, conflicts_with = "no_header")]
    pub(super) header: bool,
    /// The first row is a request, whatever it holds
    #[arg(long)]
    pub(super) no_header: bool,
}

#[derive(Clone)]
pub(super) enum Column {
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

fn parse_delimiter(text: &str) -> Result<Delimiter> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(Delimiter::Byte(b'\t')),
        b"spaces" | b"space" => Ok(Delimiter::Spaces),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(Delimiter::Byte(byte)),
        _ => bail!("expected one ASCII character other than a quote, or tab, or spaces"),
    }
}

impl Columns {
    /// The columns that flags give a use.
    pub(super) fn used(&self) -> impl Iterator<Item = &Column> {
        [&self.key_column, &self.size_column, &self.ttl_column, &self.time_column, &self.op_column]
            .into_iter()
            .flatten()
    }

    pub(super) fn given(&self) -> impl Iterator<Item = &Column> {
        self.used().chain(&self.ignore_column)
    }

    /// The index of the last column that a flag gives by number.
    pub(super) fn last_numbered(&self) -> Option<usize> {
        self.given().filter_map(|column| if let &Column::Index(index) = column { Some(index) } else { None }).max()
    }
}

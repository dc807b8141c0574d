//! Reading traces: bytes to text, the choice of format, and a reader for each.

mod access_log;
mod arc;
mod binary;
mod cells;
mod columns;
mod commands;
mod delimited;
mod format;
mod header;
mod layout;
mod lines;
mod margins;
mod monitor;
mod oracle;
mod records;
mod row;
mod serial_dates;
mod skipped;
mod spaced;
mod stream;

use crate::progress;
use crate::trace::{Action, Millis, Recorder, Rules, Size, Trace};
use crate::units::parse_bytes;
use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use columns::Columns;
use encoding_rs_io::DecodeReaderBytesBuilder;
use format::Format;
#[cfg(fuzzing)]
pub use monitor::fuzz_monitor;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use stream::{Content, peek};

/// The format, delimiter and header are decided from this much of the text.
const HEAD_BYTES: u64 = 64 << 10;

/// Times and TTLs stay below this, the year 2286 in Unix time, so that their sums fit the clock.
const MAX_MILLIS: Millis = 10_000_000_000_000;

const DEFAULT_VALUE_BYTES: u64 = 100;

#[derive(Args)]
pub(crate) struct Source {
    /// The trace, plain, gzip, xz or zstd; - is standard input
    #[arg(default_value = "-", help_heading = None)]
    pub(crate) trace: PathBuf,
    /// The trace's format [default: what it looks like, otherwise csv]
    #[arg(long, value_enum, value_name = "FORMAT")]
    input: Option<Format>,
    /// The size of a value where the trace gives none [default: 100, or 512 for arc]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    value_size: Option<u64>,
    /// Requests a second where the trace gives no times
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    rate: u64,
    /// Store only what the trace writes, and not each key that a read misses
    #[arg(long)]
    no_fill: bool,
    #[command(flatten)]
    columns: Columns,
}

impl Source {
    fn is_stdin(&self) -> bool {
        self.trace.as_os_str() == "-"
    }

    pub(crate) fn name(&self) -> String {
        if self.is_stdin() { "standard input".to_owned() } else { self.trace.display().to_string() }
    }
}

pub(crate) fn read(source: &Source) -> Result<Trace> {
    let (bytes, length): (Box<dyn Read>, _) = if source.is_stdin() {
        ensure!(!io::stdin().is_terminal(), "it is a terminal; name a trace file, or pipe one in");
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(&source.trace)?;
        let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        (Box::new(file), length)
    };
    let progress = progress::bar("Reading", length);
    let mut content = Content::of(progress.wrap_read(bytes))?;
    read_content(&mut content, source).map_err(|error| content.blame(error))
}

fn read_content(bytes: impl Read, source: &Source) -> Result<Trace> {
    let (head, bytes) = peek(bytes, HEAD_BYTES)?;
    binary::refuse_known(&head)?;
    if source.input == Some(Format::OracleGeneral) || oracle::is_trace(&head) {
        ensure!(
            source.input.is_none_or(|format| format == Format::OracleGeneral),
            "this binary file is an oracleGeneral trace; leave out --input"
        );
        return read_as(Format::OracleGeneral, &head, BufReader::new(bytes), source);
    }
    let (head, text) =
        peek(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes), HEAD_BYTES)?;
    let format = source.input.map_or_else(|| Format::of_text(&head, &source.columns), Ok)?;
    read_as(format, &head, BufReader::new(text), source)
}

fn read_as(format: Format, head: &[u8], content: impl BufRead, source: &Source) -> Result<Trace> {
    let usual_bytes = if format == Format::Arc { arc::BLOCK_BYTES } else { DEFAULT_VALUE_BYTES };
    let default_value_bytes = source.value_size.unwrap_or(usual_bytes);
    let mut recorder = Recorder::new(Rules {
        default_value_bytes,
        requests_per_second: source.rate,
        fills_misses: !source.no_fill,
        shows_every_write: format == Format::Monitor,
    })?;
    let mut notes = match format {
        Format::Csv => delimited::read(head, content, &source.columns, &mut recorder)?,
        Format::Keys => read_keys(content, &mut recorder)?,
        Format::Monitor => monitor::read(content, &mut recorder)?,
        Format::AccessLog => access_log::read(content, &mut recorder)?,
        Format::Arc => arc::read(content, &mut recorder)?,
        Format::OracleGeneral => oracle::read(content, &mut recorder)?,
    };
    if format == Format::Arc && source.input.is_none() {
        notes.push(format!(
            "read as an ARC trace, in which a line is a run of blocks of {default_value_bytes} bytes; \
             if these are other columns, name them with --key-column and its like"
        ));
    }
    if format != Format::Csv && source.columns.given().next().is_some() {
        notes.push("the flags for columns are not used, as they are for --input csv".to_owned());
    }
    recorder.finish(notes)
}

fn read_keys(text: impl BufRead, recorder: &mut Recorder) -> Result<Vec<String>> {
    let read = Action::Read { size: Size::Unchanged, ttl: None };
    lines::for_each(text, records::MAX_RECORD_BYTES, |key, _| recorder.record(0, key, read)).map(Vec::from_iter)
}

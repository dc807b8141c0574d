//! Reading traces: bytes to text, the choice of format, and a reader for each.

mod cells;
mod commands;
mod delimited;
mod layout;
mod lines;
mod monitor;
mod records;

use crate::progress;
use crate::trace::{Action, Millis, Recorder, Rules, Size, Trace};
use crate::units::parse_bytes;
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use encoding_rs_io::DecodeReaderBytesBuilder;
use layout::Columns;
#[cfg(fuzzing)]
pub use monitor::fuzz_monitor;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::PathBuf;

/// The format, delimiter and header are decided from this much of the text.
const HEAD_BYTES: u64 = 64 << 10;

/// Times and TTLs stay below this, the year 2286 in Unix time, so that their sums fit the clock.
const MAX_MILLIS: Millis = 10_000_000_000_000;

#[derive(Args)]
pub(crate) struct Source {
    /// The trace, plain or zstd; - is standard input
    #[arg(default_value = "-", help_heading = None)]
    pub(crate) trace: PathBuf,
    /// The trace's format [default: monitor if it looks like it, otherwise csv]
    #[arg(long, value_enum, value_name = "FORMAT")]
    input: Option<InputFormat>,
    /// The size of a value where the trace gives none
    #[arg(long, value_name = "SIZE", default_value = "100", value_parser = parse_bytes)]
    value_size: u64,
    /// Requests a second where the trace gives no times
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    rate: u64,
    /// Store only what the trace writes, and not each key that a read misses
    #[arg(long)]
    no_fill: bool,
    #[command(flatten)]
    columns: Columns,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum InputFormat {
    /// key or key,size lines, or columns named by a header or by flags
    Csv,
    /// Each whole line is a key, commas and quotes included
    Keys,
    /// The output of redis-cli monitor
    Monitor,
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
    let bytes = decompress(progress.wrap_read(bytes))?;
    let (head, text) =
        peek(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes), HEAD_BYTES)?;
    let text = BufReader::new(text);

    let format =
        source.input.unwrap_or(if monitor::is_capture(&head) { InputFormat::Monitor } else { InputFormat::Csv });
    let mut recorder = Recorder::new(Rules {
        default_value_bytes: source.value_size,
        requests_per_second: source.rate,
        fills_misses: !source.no_fill,
        shows_every_write: format == InputFormat::Monitor,
    })?;
    let notes = match format {
        InputFormat::Csv => delimited::read(&head, text, &source.columns, &mut recorder)?,
        InputFormat::Keys => read_keys(text, &mut recorder).map(|()| Vec::new())?,
        InputFormat::Monitor => monitor::read(text, &mut recorder)?,
    };
    recorder.finish(notes)
}

fn decompress<'a>(bytes: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let (magic, bytes) = peek(bytes, 4)?;
    ensure!(!magic.starts_with(b"\x1f\x8b"), "this is a gzip file; pipe it through zcat");
    ensure!(magic != b"\xfd7zX", "this is an xz file; pipe it through xzcat");
    ensure!(magic != b"PK\x03\x04", "this is a zip file or a spreadsheet; unpack it or save it as CSV");
    Ok(match magic[..] {
        // A frame, or the skippable frame that pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(bytes).context("cannot start to decompress")?)
        }
        _ => Box::new(bytes),
    })
}

/// The first bytes of a stream, and the whole stream still.
fn peek(mut stream: impl Read, length: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(stream)))
}

fn read_keys(text: impl BufRead, recorder: &mut Recorder) -> Result<()> {
    lines::for_each(text, records::MAX_RECORD_BYTES, |key| {
        recorder.record(0, key, Action::Read { size: Size::Unchanged, ttl: None })
    })
}

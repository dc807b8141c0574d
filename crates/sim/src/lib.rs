//! The code of the `plimsoll-sim` command. It has no public API.
//!
//! A reader in `input` turns a file into events, `trace` spools them to a temporary file as requests,
//! `replay` plays that file through one `engine` for each policy and size, and `report` prints.

mod cli;
mod engine;
mod exact_lru;
mod input;
mod lfu_table;
mod optimum;
mod picture;
mod progress;
mod replay;
mod report;
mod trace;
mod units;

use anyhow::{Context, Result};
use clap::Parser;
use cli::{Cli, Command, Format, ReplayArgs};
#[cfg(fuzzing)]
pub use input::fuzz_monitor;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

#[doc(hidden)]
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Replay(args) => run_replay(&args),
        Command::LruPicture { keys, shards, seed, plot } => {
            let panels = picture::panels(keys, shards, seed)?;
            print(&report::picture::table(&panels))?;
            plot.map_or(Ok(()), |path| save(&path, &report::picture::svg(&panels)))
        }
        Command::LfuTable { seed } => print(&lfu_table::table(seed)?),
    }
}

fn run_replay(args: &ReplayArgs) -> Result<()> {
    // Before the trace, which may be long, or a stream that cannot be read again.
    args.check()?;
    let name = args.input.name();
    let trace = input::read(&args.input).with_context(|| name.clone())?;
    for note in &trace.notes {
        eprintln!("note: {note}");
    }
    // A table has it in place of the advice.
    if let Some(warning) = report::warning(&trace.summary).filter(|_| !matches!(args.format, Format::Table)) {
        eprintln!("warning: {warning}");
    }
    let rows = replay::compare(&trace, args)?;
    print(&match args.format {
        Format::Table => report::table(&trace.summary, &rows) + "\n" + &report::advice(&trace, &rows, &args.tuning)?,
        Format::Csv => report::csv(&rows),
        Format::Json => report::json(&rows),
    })?;
    args.plot.as_ref().map_or(Ok(()), |path| save(path, &report::plot(&name, &rows)))
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the results"),
    }
}

fn save(path: &Path, picture: &svg::Document) -> Result<()> {
    svg::save(path, picture).with_context(|| format!("cannot write {}", path.display()))
}

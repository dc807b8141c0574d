//! The log, in the line format that Redis's log parsers expect.

use std::fmt::{Display, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// In bytes. It bounds what one request can add to the log.
const LONGEST_LINE: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Debug,
    Verbose,
    Notice,
    Warning,
}

impl Level {
    /// `None` for `nothing`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "debug" => Some(Self::Debug),
            "verbose" => Some(Self::Verbose),
            "notice" => Some(Self::Notice),
            "warning" => Some(Self::Warning),
            _ => None,
        }
    }
}

/// With no file it is silent, until it is told that standard output is the server's own.
pub(crate) struct Log {
    file: Option<PathBuf>,
    owns_stdout: AtomicBool,
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// One line, whatever the message holds.
fn line(level: Level, message: &str) -> String {
    let time = chrono::Local::now().format("%d %b %Y %H:%M:%S%.3f");
    let mut line = format!("{}:M {time} {} ", std::process::id(), ['.', '-', '*', '#'][level as usize]);
    for character in message.chars() {
        if line.len() >= LONGEST_LINE {
            line.push_str("...");
            break;
        } else if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            _ = write!(line, "{}", character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

impl Log {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { file, owns_stdout: AtomicBool::new(false) }
    }

    /// Whether the file, if there is one, can be written.
    pub(crate) fn check(&self) -> Result<(), String> {
        let Some(path) = &self.file else { return Ok(()) };
        open(path).map(drop).map_err(|error| format!("cannot write the log file {}: {error}", path.display()))
    }

    /// From now on, lines that reach no file go to standard output, after `first_line`.
    pub(crate) fn take_stdout(&self, first_line: &str) {
        let mut stdout = io::stdout().lock();
        self.owns_stdout.store(true, Relaxed);
        _ = writeln!(stdout, "{first_line}");
    }

    pub(crate) fn write(&self, level: Level, message: impl Display) {
        let line = line(level, &message.to_string());
        // Opened for each line, so that a rotation needs no signal. One append keeps lines whole.
        let is_written = self
            .file
            .as_ref()
            .is_some_and(|path| open(path).and_then(|mut file| file.write_all(line.as_bytes())).is_ok());
        if !is_written && self.owns_stdout.load(Relaxed) {
            // There is nowhere left to report a failure.
            _ = io::stdout().write_all(line.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_bounded_line() {
        let forged = line(Level::Warning, "é\r\n1:M * Ready\u{1b}[2K\u{85}\u{2028}");
        assert!(forged.ends_with(" # é\\r\\n1:M * Ready\\u{1b}[2K\\u{85}\\u{2028}\n"), "{forged}");
        assert_eq!(line(Level::Debug, &"x".repeat(1 << 20)).len(), LONGEST_LINE + "...\n".len());
    }
}

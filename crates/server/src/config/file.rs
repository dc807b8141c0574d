//! Reading redis.conf.

use super::ConfigError;
use super::directives::{self, NO_ACCESS_CONTROL};
use super::kind::Kind;
use super::values::Values;
use crate::error::shown;
use crate::number::parse_integer;
use crate::resp::words;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 << 20;
const DEEPEST_INCLUDE: usize = 16;
const MOST_INCLUDES: usize = 1024;

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut text)? as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("the file is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(text)
}

/// Without their endings, or an editor's byte order mark. A lone CR ends a line too, or a file
/// saved that way would be one long comment.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split_inclusive(|&byte| byte == b'\n');
    lines
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .flat_map(|line| line.split(|&byte| byte == b'\r'))
}

/// None for a comment or a blank line. `None` if the quotes are unbalanced.
pub(crate) fn words_of(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    if line.trim_ascii_start().starts_with(b"#") { Some(Vec::new()) } else { words::split(line) }
}

#[derive(Default)]
pub(crate) struct Loader {
    pub(crate) values: Values,
    depth: usize,
    includes: usize,
    /// Several `save` lines of one source add up.
    has_seen_save: bool,
}

impl Loader {
    pub(super) fn load_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let text = read(path).map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        self.load_text(&text, path)
    }

    pub(crate) fn load_text(&mut self, text: &[u8], path: &Path) -> Result<(), ConfigError> {
        for (index, line) in lines(text).enumerate() {
            let words = words_of(line).ok_or_else(|| "Unbalanced quotes in configuration line".to_owned());
            words.and_then(|words| self.apply(&words)).map_err(|reason| {
                ConfigError(format!("{}, line {}: {}: {reason}", path.display(), index + 1, quoted(line)))
            })?;
        }
        Ok(())
    }

    pub(super) fn start_command_line(&mut self) {
        self.has_seen_save = false;
    }

    pub(super) fn apply(&mut self, words: &[Vec<u8>]) -> Result<(), String> {
        let [name, args @ ..] = words else { return Ok(()) };
        let directive = match (&*name.to_ascii_lowercase(), args) {
            (b"include", [pattern]) => return self.include(&String::from_utf8_lossy(pattern)),
            (b"user", _) => return Err(format!("not supported: {NO_ACCESS_CONTROL}")),
            (b"rename-command", _) => {
                return Err("not supported: the command would stay available under its own name".into());
            }
            (b"loadmodule" | b"sentinel", _) => return Err("not supported: this is only a cache server".into()),
            (name, _) => directives::named(name).ok_or("Bad directive or wrong number of arguments")?,
        };
        if args.is_empty() || args.len() > 1 && !directive.kind.has_many_words() {
            let has_comment = args.iter().any(|word| word.starts_with(b"#"));
            return Err(format!(
                "wrong number of arguments{}",
                if has_comment { "; a comment needs a line of its own" } else { "" }
            ));
        }
        let mut value = args.join(&b' ');
        if directive.name == "save" && std::mem::replace(&mut self.has_seen_save, true) && !value.is_empty() {
            value = [self.values.get(directive), &value].join(&b' ');
        }
        // Version 0.1 took any number for these, and rewrote files with it.
        if let (Kind::Number(low, high), Some(number)) = (directive.kind, parse_integer(&value))
            && directive.name.starts_with("active-defrag-")
        {
            value = number.clamp(low, high).to_string().into_bytes();
        }
        self.values.set(directive, &value)
    }

    fn include(&mut self, pattern: &str) -> Result<(), String> {
        // Redis has moved into `dir` by now, if that came first.
        let path = Path::new(&*self.values.text("dir")).join(pattern);
        let paths: Vec<PathBuf> = if pattern.contains(['*', '?', '[']) {
            let matches = glob::glob(&path.to_string_lossy()).map_err(|error| error.to_string())?;
            matches.take(MOST_INCLUDES + 1).collect::<Result<_, _>>().map_err(|error| error.to_string())?
        } else {
            vec![path]
        };
        self.includes += paths.len();
        if self.depth == DEEPEST_INCLUDE || self.includes > MOST_INCLUDES {
            return Err(format!("includes nest deeper than {DEEPEST_INCLUDE}, or number over {MOST_INCLUDES}"));
        }
        self.depth += 1;
        paths.iter().try_for_each(|path| self.load_file(path)).map_err(|error| format!("\n{error}"))?;
        self.depth -= 1;
        Ok(())
    }
}

/// A line as an error shows it. Of one that may hold a password, only the name is shown.
pub(super) fn quoted(line: &[u8]) -> String {
    let line = shown(line.trim_ascii());
    let name = line.split_ascii_whitespace().next().unwrap_or_default();
    let is_secret = ["pass", "auth", "user"].iter().any(|part| name.to_ascii_lowercase().contains(part));
    format!("'{}'", if is_secret { name } else { &line }.replace(char::is_control, " "))
}

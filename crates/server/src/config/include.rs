//! The files that an `include` line names.

use glob::{MatchOptions, Pattern};
use std::error::Error;
use std::path::{Component, Path, PathBuf};

/// As in glob(3), only a literal dot matches the one that starts a name.
const AS_IN_THE_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

fn normalised(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// Up to `most` of them, in alphabetical order. A relative pattern starts from `directory`.
pub(super) fn paths(directory: &str, pattern: &str, most: usize) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    if !pattern.contains(['*', '?', '[']) {
        return Ok(vec![Path::new(directory).join(pattern)]);
    }
    let pattern = Path::new(&Pattern::escape(directory)).join(pattern);
    let visible = Pattern::new(&normalised(&pattern).to_string_lossy())?;
    // Given those options, the search itself would skip even the hidden files that `.*.conf` asks for.
    let found = glob::glob(&pattern.to_string_lossy())?.filter(|found| {
        found.as_ref().map_or(true, |path| visible.matches_path_with(&normalised(path), AS_IN_THE_SHELL))
    });
    Ok(found.take(most).collect::<Result<_, _>>()?)
}

//! The error for a setting that cannot be used.

use std::fmt;

/// A setting that is unknown, out of range or in conflict with another. Nothing was changed.
///
/// ```
/// let cache = plimsoll::Cache::<u64, u64>::with_max_entries(100);
/// let error = cache.config_set("maxmemory", "plenty").unwrap_err();
/// assert_eq!(error.setting(), "maxmemory");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(setting: &str, problem: impl Into<String>) -> Self {
        Self { setting: setting.to_owned(), problem: problem.into() }
    }

    /// The name of the setting at fault.
    pub fn setting(&self) -> &str {
        &self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot set `{}`: {}", self.setting.escape_debug(), self.problem)
    }
}

impl std::error::Error for ConfigError {}

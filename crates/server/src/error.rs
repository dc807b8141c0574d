//! Error replies, in Redis's words.

use std::borrow::Cow;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error(pub(crate) Cow<'static, str>);

pub(crate) type Outcome<T = ()> = Result<T, Error>;

pub(crate) const SYNTAX: Error = Error::fixed("ERR syntax error");
pub(crate) const WRONG_TYPE: Error = Error::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
pub(crate) const NOT_AN_INTEGER: Error = Error::fixed("ERR value is not an integer or out of range");
pub(crate) const NOT_A_FLOAT: Error = Error::fixed("ERR value is not a valid float");
pub(crate) const NOT_POSITIVE: Error = Error::fixed("ERR value is out of range, must be positive");
pub(crate) const NO_SUCH_KEY: Error = Error::fixed("ERR no such key");
pub(crate) const OUT_OF_MEMORY: Error = Error::fixed("OOM command not allowed when used memory > 'maxmemory'.");
pub(crate) const NEVER_FITS: Error = Error::fixed(
    "OOM command not allowed when used memory > 'maxmemory'. The value would not fit even in an empty server.",
);

impl Error {
    pub(crate) const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    pub(crate) fn new(text: String) -> Self {
        Self(Cow::Owned(text))
    }

    pub(crate) fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// For a subcommand that takes at most so many arguments.
    pub(crate) fn wrong_subcommand(args: &[&[u8]]) -> Self {
        let (parent, name) = (shown(args[0]).to_uppercase(), shown(args[1]));
        Self::new(format!("ERR unknown subcommand or wrong number of arguments for '{name}'. Try {parent} HELP."))
    }

    pub(crate) fn code(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }
}

/// As much of a client's text as an error repeats.
pub(crate) fn shown(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(128)])
}

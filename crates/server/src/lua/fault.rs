//! Errors on their way through Lua. mlua carries an error from Rust as a userdata, so every place
//! that catches one must turn it into the value that Redis would have raised.

use mlua::{Lua, Value};
use std::fmt;

/// Lua's own words for a failed allocation.
pub(super) const NO_MEMORY: &str = "not enough memory";
/// The chunk that `sandbox.lua` is loaded as. Errors are never laid at its lines.
pub(super) const SANDBOX: &str = "(sandbox)";
/// Where a [`Fault::Thrown`] keeps its value.
const THROWN: &str = "thrown";

pub(super) type Fallible<T = ()> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// What is wrong with the argument of this number.
    Argument(usize, String),
    /// A message that is to get the caller's position before it.
    Here(String),
    Message(String),
    /// An error reply, raised as a table with an `err` field.
    Reply(Vec<u8>),
    /// Whatever a function of the script raised when we called it.
    Thrown,
    Memory,
    /// The host has ended the script.
    Stopped,
}

impl Fault {
    pub(super) fn here(message: impl Into<String>) -> Self {
        Self::Here(message.into())
    }

    pub(super) fn argument(number: usize, problem: impl Into<String>) -> Self {
        Self::Argument(number, problem.into())
    }

    pub(super) fn reply(text: &str) -> Self {
        Self::Reply(format!("ERR {text}").into())
    }

    pub(super) fn thrown(lua: &Lua, value: Value) -> Self {
        match value {
            Value::Error(error) => Self::from(*error),
            value => lua.set_named_registry_value(THROWN, value).map_or_else(Self::from, |()| Self::Thrown),
        }
    }

    /// Call it in the function that failed, while the stack still says who called that.
    #[cold]
    pub(super) fn raise(self, lua: &Lua) -> mlua::Error {
        let message = match self {
            Self::Argument(number, problem) => {
                let names = lua.inspect_stack(0, |frame| {
                    let names = frame.names();
                    (names.name.map(|name| name.chars().take(128).collect()), names.name_what == Some("method"))
                });
                let (name, is_method) = names.unwrap_or_default();
                let name: String = name.unwrap_or_else(|| "?".into());
                match number.checked_sub(is_method.into()) {
                    Some(0) if is_method => format!("calling '{name}' on bad self ({problem})"),
                    number => format!("bad argument #{} to '{name}' ({problem})", number.unwrap_or(0)),
                }
            }
            Self::Here(message) => message,
            other => return mlua::Error::external(other),
        };
        // As in Lua, there is no position if the caller is in C. The sandbox's `pcall` counts as that.
        let is_c = |level| lua.inspect_stack(level, |frame| frame.source().what == "C").unwrap_or(true);
        let is_sandbox = lua.inspect_stack(1, |frame| frame.source().short_src.is_some_and(|chunk| chunk == SANDBOX));
        let position = Position::find(lua).filter(|_| !is_c(if is_sandbox == Some(true) { 2 } else { 1 }));
        mlua::Error::external(Self::Message(position.map_or_else(String::new, |at| format!("{at}: ")) + &message))
    }

    /// The value that a script sees.
    pub(super) fn into_value(self, lua: &Lua) -> Fallible<Value> {
        Ok(match self {
            Self::Reply(text) => Value::Table(lua.create_table_from([("err", lua.create_string(text)?)])?),
            Self::Thrown => {
                let value = lua.named_registry_value(THROWN)?;
                lua.unset_named_registry_value(THROWN)?;
                value
            }
            other => Value::String(lua.create_string(other.to_string())?),
        })
    }
}

impl From<mlua::Error> for Fault {
    #[cold]
    fn from(error: mlua::Error) -> Self {
        use mlua::Error::*;
        match error {
            CallbackError { cause, .. } => Self::from((*cause).clone()),
            MemoryError(_) => Self::Memory,
            StackError => Self::here("stack overflow"),
            SyntaxError { message, .. } => Self::Message(message),
            RuntimeError(text) => Self::Message(text.split("\nstack traceback:").next().unwrap_or_default().into()),
            other => other.downcast_ref().cloned().unwrap_or_else(|| Self::Message(other.to_string())),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Argument(_, text) | Self::Here(text) | Self::Message(text) => formatter.write_str(text),
            Self::Reply(text) => formatter.write_str(&String::from_utf8_lossy(text)),
            Self::Thrown => formatter.write_str("unknown error"),
            Self::Memory => formatter.write_str(NO_MEMORY),
            Self::Stopped => formatter.write_str("the script was stopped"),
        }
    }
}

impl std::error::Error for Fault {}

/// A line of a script.
pub(super) struct Position {
    chunk: String,
    line: usize,
}

impl Position {
    /// The innermost line that is running. A script that has left by a tail call has none.
    pub(super) fn find(lua: &Lua) -> Option<Self> {
        const MOST_FRAMES: usize = 32;
        let position = |frame: &mlua::debug::Debug| {
            let line = frame.current_line()?;
            let chunk = frame.source().short_src.filter(|chunk| chunk != SANDBOX)?.into_owned();
            Some(Self { chunk, line })
        };
        (0..MOST_FRAMES).map_while(|level| lua.inspect_stack(level, position)).flatten().next()
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.chunk, self.line)
    }
}

/// The rest of a message that Lua has laid at a line of the sandbox.
pub(super) fn after_sandbox_position(message: &[u8]) -> Option<&[u8]> {
    let rest = message.strip_prefix(SANDBOX.as_bytes())?.strip_prefix(b":")?;
    rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..].strip_prefix(b": ")
}

//! Library functions written in Rust, which take their arguments and fail as those in C do.

use super::fault::{Fallible, Fault};
use super::numbers::truncate;
use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};

/// Lua's bound on the values that a function in C can return.
pub(super) const MOST_RESULTS: usize = 8000;

pub(super) fn function<R: IntoLuaMulti>(
    lua: &Lua,
    body: impl Fn(&Lua, Arguments) -> Fallible<R> + Send + 'static,
) -> mlua::Result<Function> {
    lua.create_function(move |lua, values| body(lua, Arguments { lua, values }).map_err(|fault| fault.raise(lua)))
}

pub(super) fn define<R: IntoLuaMulti>(
    lua: &Lua,
    library: &Table,
    name: &str,
    body: impl Fn(&Lua, Arguments) -> Fallible<R> + Send + 'static,
) -> mlua::Result<()> {
    library.raw_set(name, function(lua, body)?)
}

/// They are numbered from 1.
pub(super) struct Arguments<'a> {
    lua: &'a Lua,
    values: MultiValue,
}

impl Arguments<'_> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Value> {
        self.values.iter()
    }

    pub(super) fn get(&self, number: usize) -> &Value {
        self.values.get(number - 1).unwrap_or(&Value::Nil)
    }

    pub(super) fn mismatch(&self, number: usize, expected: &str) -> Fault {
        let found = self.values.get(number - 1).map_or("no value", type_name);
        Fault::argument(number, format!("{expected} expected, got {found}"))
    }

    pub(super) fn string(&self, number: usize) -> Fallible<LuaString> {
        as_string(self.lua, self.get(number))?.ok_or_else(|| self.mismatch(number, "string"))
    }

    pub(super) fn number(&self, number: usize) -> Fallible<f64> {
        let value = match self.get(number) {
            text @ Value::String(_) => self.lua.coerce_number(text.clone())?,
            other => as_number(other),
        };
        value.ok_or_else(|| self.mismatch(number, "number"))
    }

    pub(super) fn integer(&self, number: usize) -> Fallible<i64> {
        self.number(number).map(truncate)
    }

    pub(super) fn integer_or(&self, number: usize, default: i64) -> Fallible<i64> {
        if self.get(number).is_nil() { Ok(default) } else { self.integer(number) }
    }
}

/// Lua 5.1 has only floats, but mlua gives the whole ones as integers.
pub(super) fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(integer) => Some(integer as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// A string, or a number as Lua writes it.
pub(super) fn as_string(lua: &Lua, value: &Value) -> Fallible<Option<LuaString>> {
    Ok(match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(_) | Value::Number(_) => lua.coerce_string(value.clone())?,
        _ => None,
    })
}

pub(super) fn is_true(value: &Value) -> bool {
    !matches!(value, Value::Nil | Value::Boolean(false))
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) => "userdata",
        other => other.type_name(),
    }
}

/// As much of a string as C sees.
pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

//! A command's reply as a value for the script.

use super::fault::{Fallible, Fault};
use super::memory::{self, string};
use super::numbers::parse_prefix;
use crate::number::{parse_count, parse_integer};
use mlua::{IntoLua, Lua, Value};

/// More than Lua allocates for each byte of any reply. The worst is a short line that becomes a table.
const MOST_GROWTH: usize = 64;

pub(super) fn read(lua: &Lua, mut reply: &[u8]) -> Fallible<Value> {
    memory::within(lua, reply.len().saturating_mul(MOST_GROWTH), || next(lua, &mut reply))
}

/// A table with one field.
pub(super) fn tagged(lua: &Lua, tag: &str, value: impl IntoLua) -> Fallible<Value> {
    let table = lua.create_table_with_capacity(0, 1)?;
    table.raw_set(tag, value)?;
    Ok(Value::Table(table))
}

fn malformed() -> Fault {
    Fault::reply("the command gave no reply that a script can use")
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Fallible<&'a [u8]> {
    let taken = input.split_off(..len).ok_or_else(malformed)?;
    *input = input.strip_prefix(b"\r\n").ok_or_else(malformed)?;
    Ok(taken)
}

/// It recurses only as deep as the server's own replies go.
fn next(lua: &Lua, input: &mut &[u8]) -> Fallible<Value> {
    let end = memchr::memchr(b'\r', input).ok_or_else(malformed)?;
    let (&kind, line) = take(input, end)?.split_first().ok_or_else(malformed)?;
    let number = || parse_prefix(line).map(|(number, _)| number).ok_or_else(malformed);
    let len = || parse_count(line).ok_or_else(malformed);
    match kind {
        b':' => Ok(Value::Number(parse_integer(line).map_or_else(number, |integer| Ok(integer as f64))?)),
        b'$' | b'*' if line == b"-1" => Ok(Value::Boolean(false)),
        b'$' => string(lua, take(input, len()?)?),
        b'+' => tagged(lua, "ok", string(lua, line)?),
        b'-' => tagged(lua, "err", string(lua, line)?),
        b'_' => Ok(Value::Nil),
        b'#' => Ok(Value::Boolean(line == b"t")),
        b',' => tagged(lua, "double", number()?),
        b'(' => tagged(lua, "big_number", string(lua, line)?),
        b'=' => {
            let (format, text) = take(input, len()?)?.split_at_checked(4).ok_or_else(malformed)?;
            let parts = [("string", string(lua, text)?), ("format", string(lua, &format[..3])?)];
            tagged(lua, "verbatim_string", lua.create_table_from(parts)?)
        }
        b'*' => {
            let array = lua.create_table_with_capacity(len()?.min(input.len()), 0)?;
            for index in 1..=len()? {
                array.raw_seti(index, next(lua, input)?)?;
            }
            Ok(Value::Table(array))
        }
        b'%' | b'~' => {
            let members = lua.create_table()?;
            for _ in 0..len()? {
                let key = Some(next(lua, input)?).filter(|key| !key.is_nil()).ok_or_else(malformed)?;
                members.raw_set(key, if kind == b'%' { next(lua, input)? } else { Value::Boolean(true) })?;
            }
            tagged(lua, if kind == b'%' { "map" } else { "set" }, members)
        }
        _ => Err(malformed()),
    }
}

//! A script's result as a reply.

use super::fault::{Fallible, Fault};
use super::host::{Pacer, Run};
use super::memory::Claim;
use super::native::{as_number, until_nul};
use super::numbers::{shortest, truncate};
use crate::error::{Error, Outcome};
use crate::resp::Reply;
use mlua::{Lua, LuaString, Table, Value};

const DEEPEST: usize = 128;
const LONGEST_ERROR: usize = 64 << 10;

/// A script's text as an error, on one line.
pub(super) fn error(text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(until_nul(&text[..text.len().min(LONGEST_ERROR)]));
    Error::new(text.trim_end_matches(['\r', '\n']).replace(['\r', '\n'], " "))
}

/// The inner error is the result itself. After a fault, `out` may have part of a reply.
pub(super) fn write(lua: &Lua, tags: &Tags, value: &Value, out: &mut Reply) -> Fallible<Outcome> {
    if let Value::Table(table) = value
        && let Value::String(text) = table.raw_get(&tags.0[0])?
    {
        return Ok(Err(error(&text.as_bytes())));
    }
    let has_booleans = (value.is_boolean() || value.is_table()) && Run::with(lua, |run| run.is_resp3);
    let (claim, pacer) = (Claim::new(lua), Pacer::new(lua));
    Writer { start: out.buffer.len(), out, has_booleans, claim, pacer, lua, tags }.value(value, 0).map(Ok)
}

fn string_field(table: &Table, name: &str) -> Fallible<Option<LuaString>> {
    Ok(table.raw_get::<Value>(name)?.as_string().cloned())
}

/// The fields that make a table something other than an array, in their order of precedence.
const TAGS: [&str; 7] = ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"];

/// [`TAGS`] as Lua's strings, which are made only once.
pub(super) struct Tags(Vec<LuaString>);

impl Tags {
    pub(super) fn new(lua: &Lua) -> mlua::Result<Self> {
        TAGS.iter().map(|tag| lua.create_string(tag)).collect::<Result<_, _>>().map(Self)
    }
}

struct Writer<'a> {
    lua: &'a Lua,
    out: &'a mut Reply,
    start: usize,
    /// The script has chosen RESP3, where false is not null.
    has_booleans: bool,
    tags: &'a Tags,
    /// A table that holds another many times over makes a reply far bigger than itself.
    claim: Claim<'a>,
    pacer: Pacer<'a>,
}

impl Writer<'_> {
    fn reserve(&mut self, more: usize) -> Fallible {
        const GRAIN: usize = 1 << 10;
        self.claim.grow_to((self.out.buffer.len() - self.start + more).next_multiple_of(GRAIN))
    }

    fn value(&mut self, value: &Value, depth: usize) -> Fallible {
        self.pacer.step(1)?;
        self.reserve(0)?;
        match value {
            Value::String(text) => self.bulk(&text.as_bytes())?,
            Value::Integer(integer) => self.out.integer(*integer),
            Value::Number(number) => self.out.integer(truncate(*number)),
            Value::Boolean(flag) if self.has_booleans => self.boolean(*flag),
            Value::Boolean(true) => self.out.flag(true),
            Value::Table(_) if depth == DEEPEST => return Err(Fault::reply("reached lua stack limit")),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => self.out.null(),
        }
        Ok(())
    }

    fn boolean(&mut self, flag: bool) {
        if self.out.is_resp3 { self.out.line(b'#', if flag { b"t" } else { b"f" }) } else { self.out.flag(flag) }
    }

    fn bulk(&mut self, bytes: &[u8]) -> Fallible {
        self.reserve(bytes.len())?;
        self.out.bulk(bytes);
        Ok(())
    }

    /// A line of this kind, or else a bulk string, with its line breaks blanked.
    fn one_line(&mut self, kind: Option<u8>, text: &[u8]) -> Fallible {
        self.reserve(2 * text.len())?;
        let text: Vec<u8> = text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }).collect();
        match kind {
            Some(kind) => self.out.line(kind, &text),
            None => self.out.bulk(text),
        }
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Fallible {
        for (tag, key) in TAGS.into_iter().zip(&self.tags.0) {
            let field = table.raw_get(key)?;
            match (tag, &field) {
                (_, Value::Nil) => {}
                ("map" | "set", Value::Table(members)) => return self.members(members, tag == "map", depth),
                _ if self.scalar(tag, &field)? => return Ok(()),
                _ => {}
            }
        }
        // Elements end at the first nil, which `#` may overlook.
        let mut len = 0;
        while !table.raw_get::<Value>(len + 1)?.is_nil() {
            len += 1;
        }
        self.out.array(len);
        (1..=len).try_for_each(|index| self.value(&table.raw_get(index)?, depth))
    }

    /// False if `field` is of the wrong type for its tag.
    fn scalar(&mut self, tag: &str, field: &Value) -> Fallible<bool> {
        let is_resp3 = self.out.is_resp3;
        match (tag, field, as_number(field)) {
            ("err", Value::String(text), _) => self.out.error(&error(&text.as_bytes())),
            ("ok", Value::String(text), _) => self.one_line(Some(b'+'), until_nul(&text.as_bytes()))?,
            ("double", _, Some(number)) => {
                let text = match number {
                    _ if number.is_nan() => "nan".into(),
                    0.0 => number.to_string(),
                    _ => shortest(number),
                };
                self.one_line(is_resp3.then_some(b','), text.as_bytes())?;
            }
            ("big_number", Value::String(text), _) => self.one_line(is_resp3.then_some(b'('), &text.as_bytes())?,
            ("verbatim_string", Value::Table(parts), _) => {
                let parts = string_field(parts, "format")?.zip(string_field(parts, "string")?);
                let Some((format, text)) = parts else { return Ok(false) };
                self.verbatim(until_nul(&format.as_bytes()), &text.as_bytes())?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn verbatim(&mut self, format: &[u8], text: &[u8]) -> Fallible {
        if !self.out.is_resp3 {
            return self.bulk(text);
        }
        self.reserve(text.len())?;
        self.out.header(b'=', text.len() + 4);
        self.out.buffer.extend(format.iter().chain(b"   ").take(3));
        self.out.line(b':', text);
        Ok(())
    }

    fn members(&mut self, table: &Table, is_map: bool, depth: usize) -> Fallible {
        // A collection may empty a weak table between counting and writing, so write from a copy.
        let copy = self.lua.create_table()?;
        let mut len = 0;
        table.for_each(|key: Value, value: Value| {
            len += 1;
            copy.raw_seti(2 * len - 1, key)?;
            copy.raw_seti(2 * len, value)
        })?;
        if is_map {
            self.out.map(len)
        } else {
            self.out.set(len)
        }
        (1..=2 * len).step_by(if is_map { 1 } else { 2 }).try_for_each(|index| self.value(&copy.raw_get(index)?, depth))
    }
}

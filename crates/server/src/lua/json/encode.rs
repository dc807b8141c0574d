//! Lua's values to JSON.

use super::settings::{NonFinite, Settings};
use crate::lua::fault::{Fallible, Fault};
use crate::lua::host::Pacer;
use crate::lua::memory::Buffer;
use crate::lua::native::{as_number, type_name};
use crate::lua::numbers::general;
use mlua::{Function, Lua, LuaString, Table, Value};

/// A table that has been begun.
enum Open {
    Array { table: Table, written: usize, len: usize },
    Object { table: Table, last_key: Value },
}

struct Encoder<'a> {
    settings: Settings,
    /// Lua's `next`. mlua's iterators borrow their table, so cannot wait on a stack beside it.
    next: Function,
    out: Buffer<'a>,
    open: Vec<Open>,
    pacer: Pacer<'a>,
}

pub(super) fn encode(lua: &Lua, value: &Value, settings: Settings, next: Function) -> Fallible<LuaString> {
    let mut encoder = Encoder { settings, next, out: Buffer::new(lua), open: Vec::new(), pacer: Pacer::new(lua) };
    encoder.begin(value)?;
    while let Some(open) = encoder.open.pop() {
        encoder.resume(open)?;
    }
    encoder.out.finish()
}

fn refusal(value: &Value, reason: &str) -> Fault {
    Fault::here(format!("Cannot serialise {}: {reason}", type_name(value)))
}

impl Encoder<'_> {
    /// Writes a scalar, or opens a table.
    fn begin(&mut self, value: &Value) -> Fallible {
        self.pacer.step(1)?;
        match value {
            Value::String(text) => self.string(&text.as_bytes()),
            Value::Integer(_) | Value::Number(_) => self.number(value),
            Value::Boolean(flag) => self.out.push(if *flag { "true" } else { "false" }),
            Value::Nil | Value::LightUserData(_) => self.out.push("null"),
            Value::Table(table) => {
                let (table, depth) = (table.clone(), self.open.len() + 1);
                if depth > self.settings.encode_depth {
                    return Err(Fault::here(format!("Cannot serialise, excessive nesting ({depth})")));
                }
                let (bracket, open) = match self.array_len(&table)? {
                    0 => ("{", Open::Object { table, last_key: Value::Nil }),
                    len => ("[", Open::Array { table, written: 0, len }),
                };
                self.open.push(open);
                self.out.push(bracket)
            }
            _ => Err(refusal(value, "type not supported")),
        }
    }

    /// Begins the table's next member, or closes it.
    fn resume(&mut self, open: Open) -> Fallible {
        let value: Value = match open {
            Open::Array { written, len, .. } if written == len => return self.out.push("]"),
            Open::Array { table, written, len } => {
                self.out.push(if written == 0 { "" } else { "," })?;
                let value = table.raw_get(written + 1)?;
                self.open.push(Open::Array { table, written: written + 1, len });
                value
            }
            Open::Object { table, last_key } => {
                let (key, value): (Value, _) = self.next.call((&table, &last_key))?;
                if key.is_nil() {
                    return self.out.push("}");
                }
                self.out.push(if last_key.is_nil() { "" } else { "," })?;
                self.key(&key)?;
                self.open.push(Open::Object { table, last_key: key });
                value
            }
        };
        self.begin(&value)
    }

    /// Zero for a table that is to be an object.
    fn array_len(&mut self, table: &Table) -> Fallible<usize> {
        let (mut len, mut count) = (0, 0usize);
        for pair in table.pairs::<Value, Value>() {
            self.pacer.step(1)?;
            let Value::Integer(index @ 1..) = pair?.0 else { return Ok(0) };
            (len, count) = (len.max(index as usize), count + 1);
        }
        let Settings { sparse_ratio, sparse_safe, converts_sparse, .. } = self.settings;
        match sparse_ratio > 0 && len > count.saturating_mul(sparse_ratio) && len > sparse_safe {
            false => Ok(len),
            true if converts_sparse => Ok(0),
            true => Err(Fault::here("Cannot serialise table: excessively sparse array")),
        }
    }

    fn key(&mut self, key: &Value) -> Fallible {
        match key {
            Value::String(text) => self.string(&text.as_bytes())?,
            Value::Integer(_) | Value::Number(_) => {
                self.out.push("\"")?;
                self.number(key)?;
                self.out.push("\"")?;
            }
            _ => return Err(refusal(key, "table key must be a number or string")),
        }
        self.out.push(":")
    }

    fn number(&mut self, value: &Value) -> Fallible {
        let number = as_number(value).unwrap_or_default();
        match self.settings.non_finite {
            NonFinite::Refused if !number.is_finite() => Err(refusal(value, "must not be NaN or Inf")),
            NonFinite::Null if !number.is_finite() => self.out.push("null"),
            _ if number.is_nan() => self.out.push("nan"),
            _ => self.out.push(general(number, self.settings.digits)),
        }
    }

    /// Bytes above ASCII pass as they are, whether or not they are UTF-8.
    fn string(&mut self, mut text: &[u8]) -> Fallible {
        self.pacer.step(text.len() / 16)?;
        self.out.push("\"")?;
        while let Some(at) = text.iter().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\' | b'/' | 0x7f)) {
            self.out.push(&text[..at])?;
            let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
            match b"\"\\/\x08\x0c\n\r\t".iter().position(|&byte| byte == text[at]) {
                Some(index) => self.out.push([b'\\', b"\"\\/bfnrt"[index]])?,
                None => self.out.push([b'\\', b'u', b'0', b'0', hex(text[at] >> 4), hex(text[at] & 15)])?,
            }
            text = &text[at + 1..];
        }
        self.out.push(text)?;
        self.out.push("\"")
    }
}

//! The `cmsgpack` library: MessagePack, without the binary and extension types.

use super::fault::{Fallible, Fault};
use super::host::Pacer;
use super::memory::{Buffer, string};
use super::native::{Arguments, MOST_RESULTS, define};
use mlua::{Lua, MultiValue, Table, Value};
use rmp::{Marker, encode};

/// A table nested deeper is packed as nil, which also ends a cycle.
const DEEPEST_PACKED: usize = 16;
const DEEPEST_UNPACKED: usize = 128;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let library = lua.create_table_from([("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")])?;
    define(lua, &library, "pack", |lua, args| {
        if args.len() == 0 {
            return Err(Fault::argument(0, "MessagePack pack needs input."));
        }
        let mut packer = Packer { out: Buffer::new(lua), pacer: Pacer::new(lua) };
        args.iter().try_for_each(|value| packer.value(value, 0))?;
        packer.out.finish()
    })?;
    define(lua, &library, "unpack", |lua, args| unpack(lua, &args, 0, 0))?;
    define(lua, &library, "unpack_one", |lua, args| unpack(lua, &args, 1, args.integer_or(2, 0)?))?;
    define(lua, &library, "unpack_limit", |lua, args| unpack(lua, &args, args.integer(2)?, args.integer_or(3, 0)?))?;
    Ok(library)
}

struct Packer<'a> {
    out: Buffer<'a>,
    pacer: Pacer<'a>,
}

impl Packer<'_> {
    /// Writes a marker and the number after it.
    fn head<T, E>(&mut self, write: impl FnOnce(&mut &mut [u8]) -> Result<T, E>) -> Fallible {
        let mut bytes = [0; 9];
        let mut free = &mut bytes[..];
        assert!(write(&mut free).is_ok(), "no head is longer");
        let unused = free.len();
        self.out.push(&bytes[..bytes.len() - unused])
    }

    fn value(&mut self, value: &Value, depth: usize) -> Fallible {
        self.pacer.step(1)?;
        match *value {
            Value::Boolean(flag) => self.head(|out| encode::write_bool(out, flag)),
            Value::Integer(integer) => self.head(|out| encode::write_sint(out, integer)),
            // Negative zero.
            Value::Number(0.0) => self.head(|out| encode::write_sint(out, 0)),
            Value::Number(number) if f64::from(number as f32) == number => {
                self.head(|out| encode::write_f32(out, number as f32))
            }
            Value::Number(number) => self.head(|out| encode::write_f64(out, number)),
            Value::String(ref text) => {
                let text = text.as_bytes();
                let len = u32::try_from(text.len()).map_err(|_| Fault::Memory)?;
                self.head(|out| encode::write_str_len(out, len))?;
                self.out.push(text)
            }
            Value::Table(ref table) if depth < DEEPEST_PACKED => self.table(table, depth + 1),
            _ => self.head(|out| encode::write_nil(out)),
        }
    }

    /// It is an array if its keys are exactly 1 to some number.
    fn table(&mut self, table: &Table, depth: usize) -> Fallible {
        let (mut count, mut highest) = (0, Some(0));
        table.for_each(|key: Value, _: Value| {
            count += 1;
            highest =
                highest.zip(key.as_integer().filter(|&index| index > 0)).map(|(highest, index)| index.max(highest));
            Ok(())
        })?;
        if highest == Some(count.into()) {
            self.head(|out| encode::write_array_len(out, count))?;
            return (1..=count).try_for_each(|index| self.value(&table.raw_get(index)?, depth));
        }
        self.head(|out| encode::write_map_len(out, count))?;
        table.pairs().try_for_each(|pair| {
            let (key, value) = pair?;
            self.value(&key, depth)?;
            self.value(&value, depth)
        })
    }
}

/// With a limit or an offset, the first result is the offset to go on from, or -1 at the end.
fn unpack(lua: &Lua, args: &Arguments, limit: i64, offset: i64) -> Fallible<MultiValue> {
    let text = args.string(1)?.as_bytes();
    let len = text.len();
    if limit < 0 || offset < 0 {
        return Err(Fault::here(format!("Invalid request to unpack with offset of {offset} and limit of {len}.")));
    }
    let input = usize::try_from(offset).ok().and_then(|offset| text.get(offset..));
    let input = input.ok_or_else(|| Fault::here(format!("Start offset {offset} greater than input length {len}.")))?;
    let is_whole = limit == 0 && offset == 0;
    let (mut unpacker, mut values) = (Unpacker { lua, input, pacer: Pacer::new(lua) }, MultiValue::new());
    while !unpacker.input.is_empty() && (is_whole || (values.len() as i64) < limit) {
        if values.len() == MOST_RESULTS {
            return Err(Fault::here("too many results to unpack"));
        }
        values.push_back(unpacker.value(0)?);
    }
    if !is_whole {
        let left = unpacker.input.len();
        values.push_front(Value::Number(if left == 0 { -1.0 } else { (len - left) as f64 }));
    }
    Ok(values)
}

struct Unpacker<'a> {
    lua: &'a Lua,
    input: &'a [u8],
    pacer: Pacer<'a>,
}

/// What a marker and the number after it say.
enum Head {
    Scalar(Value),
    String(u64),
    Array(u64),
    Map(u64),
}

impl<'a> Unpacker<'a> {
    fn take(&mut self, len: u64) -> Fallible<&'a [u8]> {
        self.input.split_off(..len as usize).ok_or_else(|| Fault::here("Missing bytes in input."))
    }

    fn unsigned(&mut self, len: u64) -> Fallible<u64> {
        Ok(self.take(len)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn head(&mut self) -> Fallible<Head> {
        let number = |number: f64| Head::Scalar(Value::Number(number));
        Ok(match Marker::from_u8(self.take(1)?[0]) {
            Marker::Null => Head::Scalar(Value::Nil),
            Marker::False => Head::Scalar(Value::Boolean(false)),
            Marker::True => Head::Scalar(Value::Boolean(true)),
            Marker::FixPos(value) => number(value.into()),
            Marker::FixNeg(value) => number(value.into()),
            Marker::U8 => number(self.unsigned(1)? as f64),
            Marker::U16 => number(self.unsigned(2)? as f64),
            Marker::U32 => number(self.unsigned(4)? as f64),
            Marker::I8 => number((self.unsigned(1)? as i8).into()),
            Marker::I16 => number((self.unsigned(2)? as i16).into()),
            Marker::I32 => number((self.unsigned(4)? as i32).into()),
            // Redis reads both as signed.
            Marker::U64 | Marker::I64 => number(self.unsigned(8)? as i64 as f64),
            Marker::F32 => number(f32::from_bits(self.unsigned(4)? as u32).into()),
            Marker::F64 => number(f64::from_bits(self.unsigned(8)?)),
            Marker::FixStr(len) => Head::String(len.into()),
            Marker::Str8 => Head::String(self.unsigned(1)?),
            Marker::Str16 => Head::String(self.unsigned(2)?),
            Marker::Str32 => Head::String(self.unsigned(4)?),
            Marker::FixArray(len) => Head::Array(len.into()),
            Marker::Array16 => Head::Array(self.unsigned(2)?),
            Marker::Array32 => Head::Array(self.unsigned(4)?),
            Marker::FixMap(len) => Head::Map(len.into()),
            Marker::Map16 => Head::Map(self.unsigned(2)?),
            Marker::Map32 => Head::Map(self.unsigned(4)?),
            _ => return Err(Fault::here("Bad data format in input.")),
        })
    }

    fn value(&mut self, depth: usize) -> Fallible<Value> {
        self.pacer.step(1)?;
        let (len, is_map) = match self.head()? {
            Head::Scalar(value) => return Ok(value),
            Head::String(len) => return string(self.lua, self.take(len)?),
            _ if depth == DEEPEST_UNPACKED => return Err(Fault::here("Too many nested tables in input.")),
            Head::Array(len) => (len, false),
            Head::Map(len) => (len, true),
        };
        let table = self.lua.create_table()?;
        for index in 1..=len {
            let key = if is_map { self.value(depth + 1)? } else { Value::Number(index as f64) };
            table.raw_set(key, self.value(depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }
}

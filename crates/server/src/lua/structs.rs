//! The `struct` library: values to and from C's layouts, with the sizes of a 64-bit Unix.

use super::fault::{Fallible, Fault};
use super::host::Pacer;
use super::memory::{Buffer, string};
use super::native::{Arguments, MOST_RESULTS, as_number, define, until_nul};
use super::numbers::truncate;
use mlua::{Lua, LuaString, MultiValue, Table, Value};

const WIDEST_INTEGER: usize = 32;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let library = lua.create_table()?;
    define(lua, &library, "pack", pack)?;
    define(lua, &library, "unpack", unpack)?;
    define(lua, &library, "size", size)?;
    Ok(library)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Of a fixed length, or of any if its size is zero.
    Characters,
    Terminated,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
    pacer: Pacer<'a>,
}

impl<'a> Format<'a> {
    fn new(lua: &'a Lua, text: &'a [u8]) -> Self {
        Self { rest: until_nul(text), is_big_endian: cfg!(target_endian = "big"), alignment: 1, pacer: Pacer::new(lua) }
    }

    fn number_or(&mut self, default: usize) -> Fallible<usize> {
        let (digits, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.rest = rest;
        let number = digits.iter().try_fold(0i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        let number = number.ok_or_else(|| Fault::here("integral size overflow"))?;
        Ok(if digits.is_empty() { default } else { number as usize })
    }

    /// The next field's kind, its size, and the padding that it needs at `offset`.
    fn next(&mut self, offset: usize) -> Fallible<Option<(Kind, usize, usize)>> {
        while let Some(&option) = self.rest.split_off_first() {
            self.pacer.step(1)?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number_or(4)? {
                    size @ ..=WIDEST_INTEGER => (integer, size),
                    size => {
                        return Err(Fault::here(format!(
                            "integral size {size} is larger than limit of {WIDEST_INTEGER}"
                        )));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(option)?;
                    continue;
                }
            };
            let mask = if kind == Kind::Characters { 0 } else { size.clamp(1, self.alignment) - 1 };
            return Ok(Some((kind, size, (mask + 1 - (offset & mask)) & mask)));
        }
        Ok(None)
    }

    fn control(&mut self, option: u8) -> Fallible {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return Err(Fault::here(format!("alignment {other} is not a power of 2"))),
            },
            _ => return Err(Fault::argument(1, format!("invalid format option '{}'", char::from(option)))),
        }
        Ok(())
    }

    /// Bytes past the eighth are zero, even for a negative number.
    fn write(&self, bits: u64, size: usize, out: &mut Buffer) -> Fallible {
        let mut bytes = [0; WIDEST_INTEGER];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.is_big_endian {
            bytes[..size].reverse();
        }
        out.push(&bytes[..size])
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

fn pack(lua: &Lua, args: Arguments) -> Fallible<LuaString> {
    let text = args.string(1)?.as_bytes();
    let (mut format, mut out, mut number) = (Format::new(lua, &text), Buffer::new(lua), 1);
    while let Some((kind, size, padding)) = format.next(out.bytes().len())? {
        out.repeat(b"\0", padding)?;
        number += usize::from(kind != Kind::Padding);
        if number > args.len() {
            let expected = if matches!(kind, Kind::Characters | Kind::Terminated) { "string" } else { "number" };
            return Err(Fault::argument(number, format!("{expected} expected, got nil")));
        }
        match kind {
            Kind::Signed | Kind::Unsigned => {
                let value = args.number(number)?;
                format.write(if value < 0.0 { truncate(value) as u64 } else { value as u64 }, size, &mut out)?;
            }
            Kind::Float if size == 4 => format.write((args.number(number)? as f32).to_bits().into(), size, &mut out)?,
            Kind::Float => format.write(args.number(number)?.to_bits(), size, &mut out)?,
            Kind::Padding => out.push([0])?,
            Kind::Characters | Kind::Terminated => {
                let text = args.string(number)?.as_bytes();
                let part = if size == 0 { Some(&text[..]) } else { text.get(..size) };
                // Redis blames the argument after it.
                out.push(part.ok_or_else(|| Fault::argument(number + 1, "string too short"))?)?;
                out.repeat(b"\0", usize::from(kind == Kind::Terminated))?;
            }
        }
    }
    out.finish()
}

/// The last result is the position after the fields.
fn unpack(lua: &Lua, args: Arguments) -> Fallible<MultiValue> {
    let (text, data) = (args.string(1)?.as_bytes(), args.string(2)?.as_bytes());
    let too_short = || Fault::argument(2, "data string too short");
    let mut at = match args.integer_or(3, 1)? {
        ..=0 => return Err(Fault::argument(3, "offset must be 1 or greater")),
        position => usize::try_from(position - 1).map_err(|_| too_short())?,
    };
    let (mut format, mut values) = (Format::new(lua, &text), MultiValue::new());
    while let Some((kind, mut size, padding)) = format.next(at)? {
        if values.len() == MOST_RESULTS {
            return Err(Fault::here("too many results to unpack"));
        }
        let rest = data.get(at + padding..).ok_or_else(too_short)?;
        if kind == Kind::Terminated {
            size = 1 + memchr::memchr(0, rest).ok_or_else(|| Fault::here("unfinished string in data"))?;
        } else if kind == Kind::Characters && size == 0 {
            let previous = match values.pop_back() {
                Some(text @ Value::String(_)) => lua.coerce_number(text)?,
                other => other.as_ref().and_then(as_number),
            };
            let previous = previous.ok_or_else(|| Fault::here("format 'c0' needs a previous size"))?;
            size = usize::try_from(truncate(previous)).map_err(|_| too_short())?;
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        at += padding + size;
        values.push_back(match kind {
            Kind::Padding => continue,
            Kind::Characters => string(lua, bytes)?,
            Kind::Terminated => string(lua, &bytes[..size - 1])?,
            Kind::Float if size == 4 => Value::Number(f32::from_bits(format.read(bytes) as u32).into()),
            Kind::Float => Value::Number(f64::from_bits(format.read(bytes))),
            Kind::Unsigned => Value::Number(format.read(bytes) as f64),
            Kind::Signed => {
                let unused = 64 - 8 * size.clamp(1, 8);
                Value::Number(((format.read(bytes) << unused) as i64 >> unused) as f64)
            }
        });
    }
    values.push_back(Value::Number(at as f64 + 1.0));
    Ok(values)
}

fn size(lua: &Lua, args: Arguments) -> Fallible<usize> {
    let text = args.string(1)?.as_bytes();
    let (mut format, mut total) = (Format::new(lua, &text), 0usize);
    while let Some(field) = format.next(total)? {
        match field {
            (Kind::Terminated, ..) => return Err(Fault::argument(1, "option 's' has no fixed size")),
            (Kind::Characters, 0, _) => return Err(Fault::argument(1, "option 'c0' has no fixed size")),
            (_, size, padding) => total = total.saturating_add(size + padding),
        }
    }
    Ok(total)
}

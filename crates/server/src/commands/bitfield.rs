//! `BITFIELD`: integers of any width, at any bit of a string.

use super::bits::{bit_at, offset, set_bit_at};
use crate::error::{Error, Outcome, SYNTAX};
use crate::keyspace::Db;
use crate::number::{integer, parse_integer};
use crate::resp::options::{Options, keyword};
use crate::resp::{Args, Reply};

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
struct Field {
    offset: u64,
    width: u32,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

impl Field {
    fn parse(db: Db, kind: &[u8], place: &[u8]) -> Outcome<Self> {
        let (is_signed, width) = match kind.split_first().map(|(sign, width)| (sign, parse_integer(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
            Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
            _ => {
                return Err(Error::fixed(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = place.strip_prefix(b"#").map_or_else(|| offset(db, place, 1), |index| offset(db, index, width))?;
        Ok(Self { offset, width, is_signed })
    }

    fn end(self) -> u64 {
        self.offset + u64::from(self.width)
    }

    /// What a number becomes in the field.
    fn fit(self, number: i128, overflow: Overflow) -> Option<i128> {
        let (span, least) = (1 << self.width, -(i128::from(self.is_signed) << (self.width - 1)));
        match overflow {
            Overflow::Wrap => Some((number - least).rem_euclid(span) + least),
            Overflow::Saturate => Some(number.clamp(least, least + span - 1)),
            Overflow::Fail => (least..least + span).contains(&number).then_some(number),
        }
    }

    fn read(self, bytes: &[u8]) -> i128 {
        let bits = (self.offset..self.end()).fold(0, |bits, at| bits << 1 | i128::from(bit_at(bytes, at)));
        if self.is_signed { bits << (128 - self.width) >> (128 - self.width) } else { bits }
    }

    /// Replies, and says whether the field changed.
    fn apply(self, action: Action, bytes: &mut [u8], out: &mut Reply) -> bool {
        let old = self.read(bytes);
        let new = match action {
            Action::Get => Some(old),
            // As in Redis, a negative number is a very large one to an unsigned field.
            Action::Set(number, overflow) if !self.is_signed => self.fit(number.cast_unsigned().into(), overflow),
            Action::Set(number, overflow) => self.fit(number.into(), overflow),
            Action::Add(number, overflow) => self.fit(old + i128::from(number), overflow),
        };
        out.integer_or_null(new.map(|new| if matches!(action, Action::Set(..)) { old } else { new }));
        let Some(new) = new.filter(|&new| new != old) else { return false };
        (self.offset..self.end()).for_each(|at| set_bit_at(bytes, at, new >> (self.end() - 1 - at) & 1 == 1));
        true
    }
}

fn parse(db: Db, args: Args) -> Outcome<Vec<(Field, Action)>> {
    let (mut options, mut overflow, mut steps) = (Options(args), Overflow::Wrap, Vec::new());
    while let Some(word) = options.keyword() {
        match (&*word, options.0.len()) {
            (b"overflow", 1..) => {
                overflow = match &*keyword(options.value()?) {
                    b"wrap" => Overflow::Wrap,
                    b"sat" => Overflow::Saturate,
                    b"fail" => Overflow::Fail,
                    _ => return Err(Error::fixed("ERR Invalid OVERFLOW type specified")),
                }
            }
            (b"get", 2..) => steps.push((Field::parse(db, options.value()?, options.value()?)?, Action::Get)),
            (name @ (b"set" | b"incrby"), 3..) => {
                let (field, number) =
                    (Field::parse(db, options.value()?, options.value()?)?, integer(options.value()?)?);
                steps.push((
                    field,
                    if name == b"set" { Action::Set(number, overflow) } else { Action::Add(number, overflow) },
                ));
            }
            _ => return Err(SYNTAX),
        }
    }
    Ok(steps)
}

pub(super) fn bitfield(db: Db, args: Args, out: &mut Reply, may_write: bool) -> Outcome {
    let steps = parse(db, &args[2..])?;
    out.array(steps.len());
    match steps.iter().filter(|(_, action)| !matches!(action, Action::Get)).map(|(field, _)| field.end()).max() {
        Some(_) if !may_write => Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand")),
        Some(end) => db.edit_string(
            args[1],
            "setbit",
            |_| end.div_ceil(8) as usize,
            |bytes| steps.iter().filter(|&&(field, action)| field.apply(action, bytes, out)).count() != 0,
        ),
        None => {
            let mut read = |bytes: &[u8]| steps.iter().for_each(|(field, _)| out.integer(field.read(bytes)));
            db.read_string(args[1], &mut read)?.unwrap_or_else(|| read(&[]));
            Ok(())
        }
    }
}

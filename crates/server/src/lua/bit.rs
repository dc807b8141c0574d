//! The `bit` library: operations on 32-bit integers.

use super::fault::Fallible;
use super::native::{Arguments, define};
use mlua::{Lua, Table};

type Unary = fn(i32) -> i32;
type Binary = fn(i32, i32) -> i32;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let bit = lua.create_table()?;
    let unary: [(_, Unary); 3] = [("tobit", |x| x), ("bnot", |x| !x), ("bswap", i32::swap_bytes)];
    for (name, apply) in unary {
        define(lua, &bit, name, move |_, args| Ok(apply(bits(&args, 1)?)))?;
    }
    let folds: [(_, Binary); 3] = [("band", |x, y| x & y), ("bor", |x, y| x | y), ("bxor", |x, y| x ^ y)];
    for (name, apply) in folds {
        define(lua, &bit, name, move |_, args| {
            (2..=args.len()).rev().try_fold(bits(&args, 1)?, |all, number| Ok(apply(all, bits(&args, number)?)))
        })?;
    }
    let shifts: [(_, Binary); 5] = [
        ("lshift", |x, by| x << by),
        ("rshift", |x, by| (x as u32 >> by) as i32),
        ("arshift", |x, by| x >> by),
        ("rol", |x, by| x.rotate_left(by as u32)),
        ("ror", |x, by| x.rotate_right(by as u32)),
    ];
    for (name, apply) in shifts {
        define(lua, &bit, name, move |_, args| Ok(apply(bits(&args, 1)?, bits(&args, 2)? & 31)))?;
    }
    define(lua, &bit, "tohex", |_, args| {
        let (value, width) = (bits(&args, 1)?, if args.len() < 2 { 8 } else { bits(&args, 2)? });
        let mut text = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
        Ok(text.split_off(8 - width.unsigned_abs().min(8) as usize))
    })?;
    Ok(bit)
}

fn bits(args: &Arguments, number: usize) -> Fallible<i32> {
    // The sum's last place is the units, so its low bits are the number rounded, modulo 2^32.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    Ok((args.number(number)? + SHIFTER).to_bits() as i32)
}

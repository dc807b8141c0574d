//! `math.random`. After `math.randomseed` it is POSIX's `lrand48`, as in Redis, until the script ends.

use super::fault::Fault;
use super::host::Run;
use super::native::define;
use mlua::{Lua, Table};

pub(super) fn install(lua: &Lua, math: &Table) -> mlua::Result<()> {
    define(lua, math, "randomseed", |lua, args| {
        let seed = args.integer(1)? as u32;
        Run::with(lua, |run| run.random_state = Some(u64::from(seed) << 16 | 0x330e));
        Ok(())
    })?;
    define(lua, math, "random", |lua, args| {
        let fraction = Run::with(lua, |run| next(run.random_state.get_or_insert_with(rand::random)));
        let bound = |number| args.integer(number).map(|bound| f64::from(bound as i32));
        let (low, high) = match args.len() {
            0 => return Ok(fraction),
            1 => (1.0, bound(1)?),
            2 => (bound(1)?, bound(2)?),
            _ => return Err(Fault::here("wrong number of arguments")),
        };
        if low > high {
            return Err(Fault::argument(args.len(), "interval is empty"));
        }
        Ok((fraction * (high - low + 1.0)).floor() + low)
    })
}

/// At least 0, and less than 1.
fn next(state: &mut u64) -> f64 {
    const RANGE: u64 = i32::MAX as u64;
    *state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
    ((*state >> 17) % RANGE) as f64 / RANGE as f64
}

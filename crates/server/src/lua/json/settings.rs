//! The functions that configure `cjson`. Each sets what it is given, and returns what is now in force.

use crate::error::shown;
use crate::lua::fault::{Fallible, Fault};
use crate::lua::native::{Arguments, define};
use mlua::{IntoLuaMulti, Lua, Table, Value};
use parking_lot::Mutex;
use std::sync::Arc;

const UNBOUNDED: usize = i32::MAX as usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NonFinite {
    Refused,
    Written,
    Null,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// An array that is too sparse becomes an object, where it would be an error.
    pub(super) converts_sparse: bool,
    /// Too sparse is longer than this many times its elements, and longer than `sparse_safe`.
    pub(super) sparse_ratio: usize,
    pub(super) sparse_safe: usize,
    pub(super) encode_depth: usize,
    pub(super) decode_depth: usize,
    pub(super) digits: usize,
    pub(super) non_finite: NonFinite,
    pub(super) reads_any_number: bool,
    /// Only reported: no buffer is kept.
    keeps_buffer: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            converts_sparse: false,
            sparse_ratio: 2,
            sparse_safe: 10,
            encode_depth: 1000,
            decode_depth: 1000,
            digits: 14,
            non_finite: NonFinite::Refused,
            reads_any_number: true,
            keeps_buffer: true,
        }
    }
}

#[derive(Clone, Default)]
pub(in crate::lua) struct SharedSettings(Arc<Mutex<Settings>>);

impl SharedSettings {
    pub(super) fn get(&self) -> Settings {
        *self.0.lock()
    }

    pub(in crate::lua) fn reset(&self) {
        *self.0.lock() = Settings::default();
    }

    fn define<R: IntoLuaMulti + 'static>(
        &self,
        (lua, cjson): (&Lua, &Table),
        name: &str,
        most_args: usize,
        body: fn(&Lua, &Arguments, &mut Settings) -> Fallible<R>,
    ) -> mlua::Result<()> {
        let shared = self.clone();
        define(lua, cjson, name, move |lua, args| {
            if args.len() > most_args {
                return Err(Fault::argument(most_args + 1, "found too many arguments"));
            }
            body(lua, &args, &mut shared.0.lock())
        })
    }
}

pub(super) fn install(lua: &Lua, cjson: &Table, shared: &SharedSettings) -> mlua::Result<()> {
    let at = (lua, cjson);
    shared.define(at, "encode_sparse_array", 3, |_, args, settings| {
        Ok((
            switch(args, &mut settings.converts_sparse)?,
            count(args, 2, 0, UNBOUNDED, &mut settings.sparse_ratio)?,
            count(args, 3, 0, UNBOUNDED, &mut settings.sparse_safe)?,
        ))
    })?;
    shared.define(at, "encode_max_depth", 1, |_, args, all| count(args, 1, 1, UNBOUNDED, &mut all.encode_depth))?;
    shared.define(at, "decode_max_depth", 1, |_, args, all| count(args, 1, 1, UNBOUNDED, &mut all.decode_depth))?;
    shared.define(at, "encode_number_precision", 1, |_, args, all| count(args, 1, 1, 14, &mut all.digits))?;
    shared.define(at, "encode_keep_buffer", 1, |_, args, all| switch(args, &mut all.keeps_buffer))?;
    shared.define(at, "decode_invalid_numbers", 1, |_, args, all| switch(args, &mut all.reads_any_number))?;
    shared.define(at, "encode_invalid_numbers", 1, |lua, args, settings| {
        if let Some(index) = choice(args, &["off", "on", "null"])? {
            settings.non_finite = [NonFinite::Refused, NonFinite::Written, NonFinite::Null][index];
        }
        Ok(match settings.non_finite {
            NonFinite::Null => Value::String(lua.create_string("null")?),
            other => Value::Boolean(other == NonFinite::Written),
        })
    })
}

fn count(args: &Arguments, number: usize, least: usize, most: usize, setting: &mut usize) -> Fallible<usize> {
    let value = usize::try_from(args.integer_or(number, *setting as i64)?).ok();
    // cjson blames the first argument, whichever it was.
    let refusal = || Fault::argument(1, format!("expected integer between {least} and {most}"));
    *setting = value.filter(|value| (least..=most).contains(value)).ok_or_else(refusal)?;
    Ok(*setting)
}

fn switch(args: &Arguments, setting: &mut bool) -> Fallible<bool> {
    *setting = choice(args, &["off", "on"])?.map_or(*setting, |index| index == 1);
    Ok(*setting)
}

/// Which of `names` the first argument is. False and true stand for the first two.
fn choice(args: &Arguments, names: &[&str]) -> Fallible<Option<usize>> {
    match args.get(1) {
        Value::Nil => Ok(None),
        Value::Boolean(flag) => Ok(Some(usize::from(*flag))),
        _ => {
            let word = args.string(1)?.as_bytes();
            let index = names.iter().position(|name| *name.as_bytes() == *word);
            index.map(Some).ok_or_else(|| Fault::argument(1, format!("invalid option '{}'", shown(&word))))
        }
    }
}

//! The `cjson` library. Neither direction recurses, since a script chooses how deep they may go.

mod decode;
mod encode;
mod settings;

pub(super) use settings::SharedSettings;

use super::fault::{Fallible, Fault};
use super::native::{Arguments, define};
use mlua::{Function, Lua, Table, Value};

pub(super) fn library(lua: &Lua, settings: &SharedSettings) -> mlua::Result<Table> {
    // `instance` finds it here, since the globals are about to be replaced.
    lua.set_named_registry_value(NEXT, lua.globals().raw_get::<Function>("next")?)?;
    instance(lua, settings)
}

const NEXT: &str = "next";

fn instance(lua: &Lua, settings: &SharedSettings) -> mlua::Result<Table> {
    let cjson = lua.create_table_from([("_NAME", "cjson"), ("_VERSION", "2.1.0")])?;
    cjson.raw_set("null", Value::NULL)?;
    let shared = settings.clone();
    define(lua, &cjson, "encode", move |lua, args| {
        check_count(&args)?;
        encode::encode(lua, args.get(1), shared.get(), lua.named_registry_value(NEXT)?)
    })?;
    let shared = settings.clone();
    define(lua, &cjson, "decode", move |lua, args| {
        check_count(&args)?;
        decode::decode(lua, &args.string(1)?.as_bytes(), shared.get())
    })?;
    define(lua, &cjson, "new", |lua, _| Ok(instance(lua, &SharedSettings::default())?))?;
    settings::install(lua, &cjson, settings)?;
    Ok(cjson)
}

fn check_count(args: &Arguments) -> Fallible {
    if args.len() == 1 { Ok(()) } else { Err(Fault::argument(1, "expected 1 argument")) }
}

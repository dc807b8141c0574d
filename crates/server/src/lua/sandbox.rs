//! The half of the sandbox that is in Rust. The other half is `sandbox.lua`.

use super::fault::{Fallible, Fault, NO_MEMORY, Position, SANDBOX, after_sandbox_position};
use super::host::{self, Run};
use super::native::{Arguments, define, until_nul};
use super::{memory, random, strings};
use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, MultiValue, Table, Value};

/// The lexer keeps some lengths in an int.
const LONGEST_SOURCE: usize = 1 << 30;
/// More than Lua shows of a chunk's name.
const LONGEST_NAME: usize = 256;

/// Makes the globals read-only, with `libraries` among them. The function that it returns takes a
/// script, its keys and its arguments, and gives whether it succeeded and its result or error.
pub(super) fn seal(lua: &Lua, libraries: Table) -> mlua::Result<Function> {
    let helpers = lua.create_table()?;
    strings::install(lua, &lua.globals().raw_get("string")?, &helpers)?;
    random::install(lua, &lua.globals().raw_get("math")?)?;
    define(lua, &helpers, "caught", caught)?;
    define(lua, &helpers, "loadstring", load_string)?;
    define(lua, &helpers, "poll", |lua, _| host::poll(lua))?;
    define(lua, &helpers, "locate", |lua, _| {
        let position = Position::find(lua);
        Run::with(lua, |run| run.failed_at = position);
        Ok(())
    })?;
    let chunk = lua.load(include_str!("sandbox.lua")).set_name(format!("={SANDBOX}"));
    let (globals, runner) = chunk.call((helpers, libraries))?;
    // All that is compiled from now on, in any coroutine, gets these.
    lua.set_globals(globals)?;
    Ok(runner)
}

/// Only from text: Lua does not check bytecode, which can therefore reach any memory.
pub(super) fn compile(lua: &Lua, source: &[u8], name: &str) -> Fallible<Function> {
    if source.len() > LONGEST_SOURCE {
        return Err(Fault::Memory);
    }
    // After a space, the mark of bytecode is a syntax error like any other.
    let source = if source.starts_with(b"\x1b") { b" \x1b" } else { source };
    Ok(lua.load(source).set_name(name).set_mode(ChunkMode::Text).into_function()?)
}

fn load_string(lua: &Lua, args: Arguments) -> Fallible<MultiValue> {
    let source = args.string(1)?.as_bytes();
    let name = args.string(if args.get(2).is_nil() { 1 } else { 2 })?.as_bytes();
    let name = String::from_utf8_lossy(until_nul(&name[..name.len().min(LONGEST_NAME)]));
    host::poll(lua)?;
    Ok(match compile(lua, &source, &name) {
        Ok(function) => function.into_lua_multi(lua)?,
        Err(fault) => (Value::Nil, fault.into_value(lua)?).into_lua_multi(lua)?,
    })
}

/// The error that a script has caught, as it is to see it.
fn caught(lua: &Lua, args: Arguments) -> Fallible<Value> {
    host::check_running(lua)?;
    let error = match args.get(1).clone() {
        Value::Error(error) => Fault::from(*error).into_value(lua)?,
        error => error,
    };
    let Value::String(message) = &error else { return Ok(error) };
    let message = message.as_bytes();
    if *message == *NO_MEMORY.as_bytes() {
        // Lua 5.1 does not collect when an allocation fails.
        memory::collect(lua);
        host::poll(lua)?;
    }
    after_sandbox_position(&message).map_or(Ok(error), |rest| memory::string(lua, rest))
}

//! The `redis` library.

use super::fault::{Fallible, Fault};
use super::from_resp::{self, tagged};
use super::host::{self, Run};
use super::memory::{self, Buffer, Claim, string};
use super::native::{Arguments, as_number, as_string, define, until_nul};
use super::numbers::shortest;
use super::sha::Sha;
use crate::resp::Reply;
use mlua::{BorrowedBytes, Lua, Table, Value};
use smallvec::SmallVec;

const CONSTANTS: [(&str, i32); 10] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
    ("REDIS_VERSION_NUM", 0x07_04_00),
];

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let redis = lua.create_table_from(CONSTANTS)?;
    redis.raw_set("REDIS_VERSION", "7.4.0")?;
    define(lua, &redis, "call", call)?;
    define(lua, &redis, "pcall", |lua, args| match call(lua, args) {
        Err(fault @ Fault::Reply(_)) => fault.into_value(lua),
        other => other,
    })?;
    define(lua, &redis, "error_reply", |lua, args| reply_of_text(lua, &args, error_reply))?;
    define(lua, &redis, "status_reply", |lua, args| {
        reply_of_text(lua, &args, |lua, text| tagged(lua, "ok", string(lua, text)?))
    })?;
    define(lua, &redis, "sha1hex", |lua, args| {
        require(args.len() == 1, "wrong number of arguments")?;
        let text = as_string(lua, args.get(1))?.map(|text| text.as_bytes());
        Ok(Sha::of(text.as_deref().unwrap_or_default()).to_string())
    })?;
    define(lua, &redis, "log", log)?;
    define(lua, &redis, "setresp", |lua, args| {
        require(args.len() == 1, "redis.setresp() requires one argument.")?;
        let version = args.integer(1).unwrap_or(0);
        require(matches!(version, 2 | 3), "RESP version must be 2 or 3.")?;
        Run::with(lua, |run| run.is_resp3 = version == 3);
        Ok(())
    })?;

    // The server has no replicas, no debugger, and no user that is denied a command.
    define(lua, &redis, "set_repl", |_, args| {
        require(args.len() == 1, "redis.set_repl() requires one argument.")?;
        let is_known = (0..=3).contains(&args.integer(1).unwrap_or(0));
        require(is_known, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
    })?;
    define(lua, &redis, "replicate_commands", |_, _| Ok(true))?;
    define(lua, &redis, "breakpoint", |_, _| Ok(false))?;
    define(lua, &redis, "debug", |_, _| Ok(()))?;
    define(lua, &redis, "acl_check_cmd", |_, args| words(&args).map(|_| true))?;
    Ok(redis)
}

fn require(is_so: bool, otherwise: &str) -> Fallible {
    if is_so { Ok(()) } else { Err(Fault::reply(otherwise)) }
}

enum Word {
    Text(BorrowedBytes),
    Number(String),
}

fn words(args: &Arguments) -> Fallible<SmallVec<[Word; 8]>> {
    require(args.len() > 0, "Please specify at least one argument for this redis lib call")?;
    let word = |value: &Value| match (value, as_number(value)) {
        (Value::String(text), _) => Ok(Word::Text(text.as_bytes())),
        (_, Some(number)) => Ok(Word::Number(shortest(number))),
        _ => Err(Fault::reply("Lua redis lib command arguments must be strings or integers")),
    };
    args.iter().map(word).collect()
}

fn call(lua: &Lua, args: Arguments) -> Fallible<Value> {
    let words = words(&args)?;
    let command = words.iter().map(|word| match word {
        Word::Text(text) => &text[..],
        Word::Number(text) => text.as_bytes(),
    });
    let command: SmallVec<[&[u8]; 8]> = command.collect();
    let mut reply = Reply::new();
    reply.is_resp3 = Run::with(lua, |run| run.is_resp3);
    reply.limit = memory::room(lua).max(memory::SMALL);
    host::with(|host| host.call(&command, &mut reply));
    if reply.has_overflowed {
        return Err(Fault::Memory);
    }
    if let [b'-', text @ .., b'\r', b'\n'] = &reply.buffer[..] {
        return Err(Fault::Reply(text.into()));
    }
    let mut claim = Claim::new(lua);
    claim.grow_to(reply.buffer.len())?;
    from_resp::read(lua, &reply.buffer)
}

/// A wrong argument gives an error reply, and raises nothing.
fn reply_of_text(lua: &Lua, args: &Arguments, make: impl Fn(&Lua, &[u8]) -> Fallible<Value>) -> Fallible<Value> {
    match args.get(1) {
        Value::String(text) if args.len() == 1 => make(lua, &text.as_bytes()),
        _ => Fault::reply("wrong number or type of arguments").into_value(lua),
    }
}

/// The first of several words is the error's code. A lone word gets the usual one.
fn error_reply(lua: &Lua, text: &[u8]) -> Fallible<Value> {
    let text = until_nul(text.strip_prefix(b"-").unwrap_or(text));
    let (code, mut message) = memchr::memchr(b' ', text).map_or((&b"ERR "[..], text), |at| text.split_at(at + 1));
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    let mut out = Buffer::new(lua);
    out.push(code)?;
    out.push(message)?;
    tagged(lua, "err", out.finish()?)
}

fn log(lua: &Lua, args: Arguments) -> Fallible {
    require(args.len() >= 2, "redis.log() requires two arguments or more.")?;
    let level = args.integer(1).map_err(|_| Fault::reply("First argument must be a number (log level)."))?;
    require((0..=3).contains(&level), "Invalid log level.")?;
    let mut message = Buffer::new(lua);
    for (index, value) in args.iter().skip(1).enumerate() {
        if let Some(text) = as_string(lua, value)? {
            message.push(if index == 0 { "" } else { " " })?;
            message.push(text.as_bytes())?;
        }
    }
    host::with(|host| host.log(level as u8, message.bytes()));
    Ok(())
}

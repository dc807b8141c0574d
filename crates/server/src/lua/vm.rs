//! The interpreter: compiling a script, running it, and tidying up after it.

use super::fault::{Fallible, Fault, NO_MEMORY, after_sandbox_position};
use super::host::{self, Run};
use super::sha::Sha;
use super::{bit, json, memory, msgpack, redis, sandbox, structs, to_resp};
use crate::error::{Error, Outcome};
use crate::resp::{Args, Reply};
use mlua::{Function, HookTriggers, Lua, LuaOptions, RegistryKey, StdLib, Table, Value, VmState};

const INSTRUCTIONS_PER_POLL: u32 = 100_000;
/// Less garbage than this is left to the collector's own pace.
const IDLE_GARBAGE: usize = 128 << 10;
/// A longer script is worth two collections, to learn its exact size.
const LONG_SOURCE: usize = 16 << 10;
/// A script's entry in the cache and in the registry.
const SCRIPT_OVERHEAD: usize = 128;

pub(super) struct Vm {
    runner: Function,
    tags: to_resp::Tags,
    json_settings: json::SharedSettings,
    /// The memory in use after the last full collection between scripts.
    resting_bytes: usize,
    lua: Lua,
}

impl Vm {
    pub(super) fn new() -> Outcome<Self> {
        Self::build().map_err(|error| Error::new(format!("ERR Lua did not start: {}", Fault::from(error))))
    }

    fn build() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::MATH | StdLib::OS | StdLib::STRING | StdLib::TABLE, LuaOptions::new())?;
        lua.set_app_data(Run::default());
        let json_settings = json::SharedSettings::default();
        let libraries = lua.create_table_from([
            ("bit", bit::library(&lua)?),
            ("cjson", json::library(&lua, &json_settings)?),
            ("cmsgpack", msgpack::library(&lua)?),
            ("redis", redis::library(&lua)?),
            ("struct", structs::library(&lua)?),
        ])?;
        let runner = sandbox::seal(&lua, libraries)?;
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_POLL), |lua, _| {
            host::poll(lua).map(|()| VmState::Continue).map_err(mlua::Error::external)
        })?;
        lua.gc_collect()?;
        Ok(Self { runner, tags: to_resp::Tags::new(&lua)?, json_settings, resting_bytes: lua.used_memory(), lua })
    }

    pub(super) fn memory(&self) -> usize {
        self.lua.used_memory()
    }

    /// The function, and about how many bytes it takes.
    pub(super) fn compile(&mut self, source: &[u8], limit: usize) -> Outcome<(RegistryKey, usize)> {
        memory::set_limit(&self.lua, limit);
        let is_long = source.len() > LONG_SOURCE;
        if is_long {
            self.collect();
        }
        let before = self.memory();
        let function = sandbox::compile(&self.lua, source, "@user_script");
        let key = function.and_then(|function| Ok(self.lua.create_registry_value(function)?));
        if is_long || matches!(key, Err(Fault::Memory)) {
            self.collect();
        }
        // A collection may have run meanwhile, and a constant may have been interned already.
        let bytes = self.memory().saturating_sub(before).max(source.len()) + SCRIPT_OVERHEAD;
        key.map(|key| (key, bytes)).map_err(|fault| match fault {
            Fault::Memory => out_of_memory(limit),
            fault => to_resp::error(format!("ERR Error compiling script (new function): {fault}").as_bytes()),
        })
    }

    pub(super) fn free_dropped_scripts(&mut self, bytes: usize, limit: usize) {
        memory::set_limit(&self.lua, limit);
        self.lua.expire_registry_values();
        self.resting_bytes = self.resting_bytes.saturating_sub(bytes);
        self.tidy(limit);
    }

    /// Only within [`host::lend`].
    pub(super) fn run(
        &mut self,
        sha: Sha,
        script: &RegistryKey,
        args: [Args; 2],
        limit: usize,
        out: &mut Reply,
    ) -> Outcome {
        memory::set_limit(&self.lua, limit);
        Run::with(&self.lua, |run| *run = Run::default());
        self.json_settings.reset();
        let (start, had_overflowed) = (out.buffer.len(), out.has_overflowed);
        let outcome = self.call(script, args, out).unwrap_or_else(|fault| Err(self.failure(fault, sha, limit)));
        if outcome.is_err() {
            out.buffer.truncate(start);
            out.has_overflowed = had_overflowed;
        }
        self.tidy(limit);
        outcome
    }

    /// The inner error is one that the script returned.
    fn call(&self, script: &RegistryKey, args: [Args; 2], out: &mut Reply) -> Fallible<Outcome> {
        const STRING_OVERHEAD: usize = 128;
        let lua = &self.lua;
        let bytes = args.iter().copied().flatten().map(|arg| arg.len() + STRING_OVERHEAD).sum();
        let [keys, argv] = memory::within(lua, bytes, || args.map(|args| strings(lua, args)));
        let (is_ok, result) = self.runner.call((script, keys?, argv?))?;
        if is_ok {
            return to_resp::write(lua, &self.tags, &result, out);
        }
        Err(match result {
            Value::Error(error) => match Fault::from(*error) {
                Fault::Thrown => self.uncaught(&Fault::Thrown.into_value(lua)?)?,
                fault => fault,
            },
            error => self.uncaught(&error)?,
        })
    }

    fn uncaught(&self, error: &Value) -> Fallible<Fault> {
        Ok(match error {
            Value::Table(table) => match table.raw_get("err")? {
                Value::String(text) => Fault::Reply(to_resp::error(&text.as_bytes()).0.into_owned().into()),
                _ => Fault::reply("unknown error"),
            },
            Value::String(text) if *text.as_bytes() == *NO_MEMORY.as_bytes() => Fault::Memory,
            Value::String(text) => {
                let text = text.as_bytes();
                let rest = after_sandbox_position(&text);
                let position = Run::with(&self.lua, |run| rest.and(run.failed_at.as_ref()).map(|at| format!("{at}: ")));
                Fault::Message(position.unwrap_or_default() + &*to_resp::error(rest.unwrap_or(&text)).0)
            }
            other => Fault::Message(other.to_string()?),
        })
    }

    #[cold]
    fn failure(&mut self, fault: Fault, sha: Sha, limit: usize) -> Error {
        // A value on its way through `gsub` when the script ended would stay in the registry.
        let _ = Fault::Thrown.into_value(&self.lua);
        let (stop, position) = Run::with(&self.lua, |run| (run.stop.take(), run.failed_at.take()));
        let text = match (stop, fault) {
            (Some(stop), _) => stop.0,
            (_, Fault::Memory) => {
                self.collect();
                out_of_memory(limit).0
            }
            (_, fault @ Fault::Reply(_)) => fault.to_string().into(),
            (_, fault) => format!("ERR {fault}").into(),
        };
        let position = position.map_or_else(String::new, |position| format!(", on @{position}"));
        Error::new(format!("{text} script: {sha}{position}."))
    }

    /// Gives back what a script has left, which an idle collector would hold for good.
    fn tidy(&mut self, limit: usize) {
        let garbage = self.memory().saturating_sub(self.resting_bytes);
        if garbage > (self.resting_bytes + IDLE_GARBAGE).min(limit / 4) {
            self.collect();
        }
    }

    fn collect(&mut self) {
        memory::collect(&self.lua);
        self.resting_bytes = self.memory();
    }
}

fn strings(lua: &Lua, args: Args) -> mlua::Result<Table> {
    let table = lua.create_table_with_capacity(args.len(), 0)?;
    (1..).zip(args).try_for_each(|(index, arg)| table.raw_seti(index, lua.create_string(arg)?))?;
    Ok(table)
}

fn out_of_memory(limit: usize) -> Error {
    Error::new(format!("ERR {NO_MEMORY} (scripts may use {limit} bytes)"))
}

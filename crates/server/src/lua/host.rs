//! What a running script may ask of the server, and the state that lasts for one run.

use super::fault::{Fallible, Fault, Position};
use crate::error::{Error, Outcome};
use crate::resp::{Args, Reply};
use mlua::Lua;

pub(crate) trait Host {
    /// Runs one command and appends its reply, or its error, to `out.buffer` in `out`'s protocol.
    fn call(&mut self, args: Args, out: &mut Reply);

    /// Called now and then while a script runs. An error ends the script, which cannot catch it.
    fn poll(&mut self) -> Outcome;

    /// `level` goes from 0 for `LOG_DEBUG` to 3 for `LOG_WARNING`.
    fn log(&mut self, level: u8, message: &[u8]);
}

// Lua's functions outlive any borrow. Finding the host here saves making them anew for each run.
scoped_tls_hkt::scoped_thread_local!(static mut HOST: for<'a> &'a mut (dyn Host + 'a));

pub(super) fn lend<R>(host: &mut dyn Host, body: impl FnOnce() -> R) -> R {
    HOST.set(host, body)
}

/// Only within [`lend`], which is the only time that a script runs.
pub(super) fn with<R>(body: impl FnOnce(&mut dyn Host) -> R) -> R {
    HOST.with(|host| body(host))
}

/// Starts afresh for each script.
#[derive(Default)]
pub(super) struct Run {
    /// Why the host ended it.
    pub(super) stop: Option<Error>,
    pub(super) failed_at: Option<Position>,
    /// Set by `redis.setresp`.
    pub(super) is_resp3: bool,
    /// How many calls from `gsub` to the script have yet to return.
    pub(super) callbacks: usize,
    /// Set by `math.randomseed`, or at random when first needed.
    pub(super) random_state: Option<u64>,
}

impl Run {
    /// `body` must not call into Lua.
    pub(super) fn with<R>(lua: &Lua, body: impl FnOnce(&mut Self) -> R) -> R {
        body(&mut lua.app_data_mut().expect("it is set when the interpreter is made"))
    }
}

pub(super) fn check_running(lua: &Lua) -> Fallible {
    if Run::with(lua, |run| run.stop.is_some()) { Err(Fault::Stopped) } else { Ok(()) }
}

pub(super) fn poll(lua: &Lua) -> Fallible {
    check_running(lua)?;
    with(|host| host.poll()).map_err(|error| {
        Run::with(lua, |run| run.stop = Some(error));
        Fault::Stopped
    })
}

/// Polls from a loop in Rust, which the interpreter's hook never sees.
pub(super) struct Pacer<'a> {
    lua: &'a Lua,
    steps: usize,
}

impl<'a> Pacer<'a> {
    const STEPS_PER_POLL: usize = 20_000;

    pub(super) fn new(lua: &'a Lua) -> Self {
        Self { lua, steps: 0 }
    }

    #[inline]
    pub(super) fn step(&mut self, steps: usize) -> Fallible {
        self.steps += steps;
        if self.steps < Self::STEPS_PER_POLL {
            return Ok(());
        }
        self.steps = 0;
        poll(self.lua)
    }
}

//! Scripts in Lua 5.1, with Redis's libraries, conversions and sandbox. The engine knows nothing of
//! keys or clients: it reaches them through a [`Host`].

mod bit;
mod cache;
mod fault;
mod from_resp;
mod host;
mod json;
mod memory;
mod msgpack;
mod native;
mod numbers;
mod pattern;
mod random;
mod redis;
mod sandbox;
mod sha;
mod shebang;
mod strings;
mod structs;
#[cfg(test)]
mod tests;
mod to_resp;
mod vm;

pub(crate) use host::Host;
pub(crate) use sha::Sha;
pub(crate) use shebang::Flags;

use crate::error::{Error, Outcome};
use crate::resp::{Args, Reply};
use cache::{Cache, Script};
use vm::Vm;

const DEFAULT_MEMORY_LIMIT: usize = 64 << 20;
/// The libraries take a tenth of this.
const LEAST_MEMORY_LIMIT: usize = 1 << 20;
/// The cache may take one part in this many of the memory limit.
const CACHE_SHARE: usize = 4;

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

pub(crate) struct Engine {
    vm: Option<Vm>,
    cache: Cache,
    memory_limit: usize,
}

pub(crate) struct Usage {
    /// All that the interpreter holds, the cached scripts included.
    pub(crate) vm_bytes: u64,
    pub(crate) cached_bytes: u64,
    pub(crate) cached_scripts: u64,
    pub(crate) evicted_scripts: u64,
}

impl Default for Engine {
    fn default() -> Self {
        Self { vm: None, cache: Cache::default(), memory_limit: DEFAULT_MEMORY_LIMIT }
    }
}

impl Engine {
    /// Compiles and caches. A script that `is_kept`, as by SCRIPT LOAD, is never evicted.
    pub(crate) fn load(&mut self, body: &[u8], is_kept: bool) -> Outcome<Sha> {
        let sha = Sha::of(body);
        let is_cached = self.cache.touch(sha).is_some();
        if is_cached && !is_kept {
            return Ok(sha);
        }
        let vm = match &mut self.vm {
            Some(vm) => vm,
            none => none.insert(Vm::new()?),
        };
        let share = self.memory_limit / CACHE_SHARE;
        let mut offered_bytes = self.cache.bytes();
        let outcome = if is_cached {
            self.cache.keep(sha, share)
        } else {
            let (flags, source) = shebang::split(body)?;
            let (function, bytes) = vm.compile(source, self.memory_limit)?;
            offered_bytes += bytes;
            self.cache.insert(sha, Script { function, flags, bytes }, is_kept, share)
        };
        vm.free_dropped_scripts(offered_bytes - self.cache.bytes(), self.memory_limit);
        outcome.map(|()| sha)
    }

    /// `None` if the script is not cached.
    pub(crate) fn flags(&self, sha: Sha) -> Option<Flags> {
        self.cache.get(sha).map(|script| script.flags)
    }

    /// Writes one reply to `out`, or fails and writes nothing.
    pub(crate) fn run(&mut self, sha: Sha, keys: Args, argv: Args, host: &mut dyn Host, out: &mut Reply) -> Outcome {
        let (vm, script) = self.vm.as_mut().zip(self.cache.touch(sha)).ok_or(NO_SCRIPT)?;
        host::lend(host, || vm.run(sha, &script.function, [keys, argv], self.memory_limit, out))
    }

    /// Forgets every script, and frees the interpreter.
    pub(crate) fn flush(&mut self) {
        self.cache.clear();
        self.vm = None;
    }

    pub(crate) fn set_memory_limit(&mut self, bytes: usize) {
        self.memory_limit = bytes.clamp(LEAST_MEMORY_LIMIT, isize::MAX as usize);
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage {
            vm_bytes: self.vm.as_ref().map_or(0, Vm::memory) as u64,
            cached_bytes: self.cache.bytes() as u64,
            cached_scripts: self.cache.len() as u64,
            evicted_scripts: self.cache.evictions(),
        }
    }
}

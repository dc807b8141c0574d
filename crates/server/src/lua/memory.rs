//! One limit over the interpreter's heap and the buffers that we fill for a script.

use super::fault::{Fallible, Fault};
use mlua::{Lua, LuaString, Value};

/// Smaller buffers go uncounted. Only a few can be live at once.
pub(super) const SMALL: usize = 4 << 10;

/// What the interpreter may hold: the limit, less every live [`Claim`].
struct Allowance(usize);

fn allowance(lua: &Lua) -> usize {
    lua.app_data_ref::<Allowance>().map_or(0, |allowance| allowance.0)
}

/// Zero is no limit.
fn enforce(lua: &Lua, bytes: usize) {
    lua.set_memory_limit(bytes).expect("the interpreter allocates through mlua");
}

pub(super) fn set_limit(lua: &Lua, bytes: usize) {
    if lua.app_data_mut::<Allowance>().map(|mut allowance| allowance.0 = bytes).is_none() {
        lua.set_app_data(Allowance(bytes));
    }
    enforce(lua, bytes);
}

pub(super) fn room(lua: &Lua) -> usize {
    allowance(lua).saturating_sub(lua.used_memory())
}

/// Runs `body`, which allocates at most `bytes` and runs no script. If that surely fits, the limit
/// is lifted meanwhile, which spares mlua a protected call for each allocation.
pub(super) fn within<R>(lua: &Lua, bytes: usize, body: impl FnOnce() -> R) -> R {
    let allowance = allowance(lua);
    if bytes > allowance.saturating_sub(lua.used_memory()) {
        return body();
    }
    enforce(lua, 0);
    let result = body();
    enforce(lua, allowance);
    result
}

/// Frees all that can be freed.
pub(super) fn collect(lua: &Lua) {
    // Shrinking the table of strings needs memory.
    enforce(lua, 0);
    // Each cycle only halves the stacks, that table, and the buffer for concatenation.
    let mut before = usize::MAX;
    while lua.used_memory() + SMALL < before {
        before = lua.used_memory();
        // It fails only when calls are nested to their limit, and then nothing is lost but memory.
        let _ = lua.gc_collect();
    }
    enforce(lua, allowance(lua));
}

/// Memory outside the interpreter, which is taken from its allowance until this is dropped.
pub(super) struct Claim<'a> {
    lua: &'a Lua,
    bytes: usize,
}

impl<'a> Claim<'a> {
    pub(super) fn new(lua: &'a Lua) -> Self {
        Self { lua, bytes: 0 }
    }

    pub(super) fn grow_to(&mut self, bytes: usize) -> Fallible {
        if bytes <= self.bytes.max(SMALL) {
            return Ok(());
        }
        let more = bytes - self.bytes;
        if more > room(self.lua) {
            collect(self.lua);
        }
        if more > room(self.lua) {
            return Err(Fault::Memory);
        }
        self.bytes = bytes;
        set_limit(self.lua, allowance(self.lua) - more);
        Ok(())
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            set_limit(self.lua, allowance(self.lua) + self.bytes);
        }
    }
}

/// A string being built.
pub(super) struct Buffer<'a> {
    bytes: Vec<u8>,
    claim: Claim<'a>,
}

impl<'a> Buffer<'a> {
    pub(super) fn new(lua: &'a Lua) -> Self {
        Self { bytes: Vec::new(), claim: Claim::new(lua) }
    }

    #[inline]
    fn reserve(&mut self, more: usize) -> Fallible {
        if more <= self.bytes.capacity() - self.bytes.len() { Ok(()) } else { self.grow(more) }
    }

    fn grow(&mut self, more: usize) -> Fallible {
        let len = self.bytes.len();
        let capacity = len.saturating_add(more).max(len + len / 2).max(128);
        self.claim.grow_to(capacity)?;
        self.bytes.try_reserve_exact(capacity - len).map_err(|_| Fault::Memory)
    }

    #[inline]
    pub(super) fn push(&mut self, bytes: impl AsRef<[u8]>) -> Fallible {
        self.reserve(bytes.as_ref().len())?;
        self.bytes.extend_from_slice(bytes.as_ref());
        Ok(())
    }

    pub(super) fn repeat(&mut self, bytes: &[u8], count: usize) -> Fallible {
        let (start, total) = (self.bytes.len(), bytes.len().saturating_mul(count));
        self.reserve(total)?;
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(total)]);
        while self.bytes.len() - start < total {
            let done = self.bytes.len() - start;
            self.bytes.extend_from_within(start..start + done.min(total - done));
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn finish(self) -> Fallible<LuaString> {
        Ok(self.claim.lua.create_string(&self.bytes)?)
    }
}

pub(super) fn string(lua: &Lua, bytes: &[u8]) -> Fallible<Value> {
    Ok(Value::String(lua.create_string(bytes)?))
}

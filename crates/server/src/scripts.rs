//! The script engine that all clients share, and its memory.

#[cfg(feature = "lua")]
use crate::lua::Engine;
use parking_lot::Mutex;
use plimsoll::ExemptMemory;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// As of the engine's last use.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScriptFigures {
    pub(crate) interpreter_bytes: u64,
    pub(crate) cached_bytes: u64,
    pub(crate) cached: u64,
    pub(crate) evicted: u64,
}

#[derive(Default)]
pub(crate) struct Scripts {
    #[cfg(feature = "lua")]
    engine: Mutex<Engine>,
    /// Apart from the engine, since a script may ask for `INFO`.
    figures: Mutex<(ScriptFigures, ExemptMemory)>,
    /// It orders nothing.
    memory_limit: AtomicU64,
}

impl Scripts {
    pub(crate) fn figures(&self) -> ScriptFigures {
        self.figures.lock().0
    }

    pub(crate) fn memory(&self) -> u64 {
        self.figures.lock().1.bytes()
    }

    pub(crate) fn memory_limit(&self) -> u64 {
        self.memory_limit.load(Relaxed)
    }

    pub(crate) fn set_memory_limit(&self, bytes: u64) {
        self.memory_limit.store(bytes, Relaxed);
    }

    #[cfg(feature = "lua")]
    pub(crate) fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self.engine.lock();
        engine.set_memory_limit(self.memory_limit() as usize);
        let (outcome, usage) = (work(&mut engine), engine.usage());
        let (figures, exempt) = &mut *self.figures.lock();
        *figures = ScriptFigures {
            interpreter_bytes: usage.vm_bytes,
            cached_bytes: usage.cached_bytes,
            cached: usage.cached_scripts,
            evicted: usage.evicted_scripts,
        };
        exempt.set(usage.vm_bytes);
        outcome
    }
}

//! Telling what is this process's own from what it inherited through `fork`, where only the forking
//! thread lives on and a lock that another held stays held.

use super::RelaxedU64;
use std::sync::OnceLock;

/// A static of which a forked child gets a fresh one.
pub(crate) struct PerProcess<T>(OnceLock<Box<(u32, T, PerProcess<T>)>>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self) -> &T {
        let id = std::process::id();
        let (process, value, child) = &**self.0.get_or_init(|| Box::new((id, T::default(), Self::new())));
        // Only the last can be ours: a dead ancestor's id may have been given out again.
        if *process == id && child.0.get().is_none() { value } else { child.get() }
    }
}

/// The process in which some threads were started, if any were.
#[derive(Debug, Default)]
pub(crate) struct Birthplace(RelaxedU64);

impl Birthplace {
    pub(crate) fn note_thread(&self) {
        if self.0.get() == 0 {
            self.0.set(std::process::id().into());
        }
    }

    pub(crate) fn is_elsewhere(&self) -> bool {
        self.0.get() != 0 && self.0.get() != u64::from(std::process::id())
    }
}

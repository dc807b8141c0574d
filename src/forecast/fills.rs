//! Whether the program stores a key after missing it.
//!
//! A miniature that misses where the real cache hit must do what the program would have done. And a write that only
//! makes up for a real miss is not for a miniature that had the key.

use super::slots::place;
use crate::tap::KeyId;

/// How many misses can await their writes.
const PLACES: usize = 128;

/// The share of fills is over about this many misses.
const MEMORY: f32 = 64.0;

pub(super) struct Fills {
    /// A key that was missed, and whether it is known to exist. Lookups of keys that never did say nothing.
    missed: [(KeyId, bool); PLACES],
    share_filled: f32,
}

impl Fills {
    pub(super) fn new() -> Self {
        Self { missed: [Default::default(); PLACES], share_filled: 1.0 }
    }

    pub(super) fn are_usual(&self) -> bool {
        self.share_filled >= 0.5
    }

    pub(super) fn note_miss(&mut self, key: KeyId, exists: bool) {
        let (earlier, existed) = std::mem::replace(&mut self.missed[place(key, PLACES)], (key, exists));
        // Callers who wait for one load all miss.
        if existed && earlier != key {
            self.share_filled -= self.share_filled / MEMORY;
        }
    }

    /// Says whether the write is a fill.
    pub(super) fn note_write(&mut self, key: KeyId) -> bool {
        let missed = &mut self.missed[place(key, PLACES)];
        let is_fill = missed.0 == key;
        if is_fill && std::mem::take(missed).1 {
            self.share_filled += (1.0 - self.share_filled) / MEMORY;
        }
        is_fill
    }
}

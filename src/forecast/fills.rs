//! Whether the program stores a key after missing it, which is a *fill*.
//!
//! A miniature that misses where the real cache hit must do what the program would have done. And a write that only
//! makes up for a real miss is not for a miniature that had the key.

use super::slots::place;
use crate::tap::KeyId;

/// How many misses can await their writes.
const PLACES: usize = 128;

/// The share of fills is over about this many misses.
const MEMORY: f32 = 64.0;

/// A bit for each miniature.
pub(super) type Miniatures = u8;

#[derive(Clone, Copy, Default)]
struct Miss {
    key: KeyId,
    /// Those that had it. If none did it may never have existed, and then says nothing by going unfilled.
    hit_in: Miniatures,
    /// It was stored with no TTL, which a second call may yet give it.
    is_filled: bool,
}

pub(super) struct Fills {
    misses: [Miss; PLACES],
    /// `None` until there has been one.
    share_filled: Option<f32>,
    has_seen_write: bool,
}

impl Fills {
    pub(super) fn new() -> Self {
        Self { misses: [Miss::default(); PLACES], share_filled: None, has_seen_write: false }
    }

    /// With nothing to go by they are taken to be, or a miniature would keep whichever entries it adopted.
    pub(super) fn are_usual(&self) -> bool {
        self.share_filled.map_or(!self.has_seen_write, |share| share >= 0.5)
    }

    pub(super) fn note_miss(&mut self, key: KeyId, hit_in: Miniatures) {
        let earlier = std::mem::replace(&mut self.misses[place(key, PLACES)], Miss { key, hit_in, is_filled: false });
        // Callers who wait for one load all miss.
        if earlier.hit_in != 0 && !earlier.is_filled && earlier.key != key {
            self.share_filled = self.share_filled.map(|share| share - share / MEMORY);
        }
    }

    /// Returns the miniatures for which the write would not have been made.
    pub(super) fn note_write(&mut self, key: KeyId, has_ttl: bool) -> Miniatures {
        self.has_seen_write = true;
        let place = &mut self.misses[place(key, PLACES)];
        if place.key != key {
            return 0;
        }
        let miss = std::mem::take(place);
        if miss.is_filled {
            return if has_ttl { miss.hit_in } else { 0 };
        }
        let share = self.share_filled.get_or_insert(1.0);
        *share += if miss.hit_in == 0 { 0.0 } else { (1.0 - *share) / MEMORY };
        if !has_ttl {
            *place = Miss { is_filled: true, ..miss };
        }
        miss.hit_in
    }
}

//! Least recently used, and least recently modified.

use super::{Access, Score, Tick};

/// Scores count down from here by the tick of the last access, so pooled ones never go stale.
/// LFU puts its count in the bits above.
pub(super) const TICK_MASK: u64 = (1 << 55) - 1;

/// The count stops here. It plays no part in LRU, and is kept for a change to another ranking.
const MAX_COUNT: u8 = Access::INITIAL_COUNT + 15;

#[inline]
pub(super) fn score(access: Access, now: Tick) -> Score {
    TICK_MASK - access.tick(now)
}

pub(super) fn age_in(score: Score, now: Tick) -> u64 {
    now.saturating_sub(TICK_MASK - (score & TICK_MASK))
}

#[inline]
pub(crate) fn touched(access: Access, now: Tick) -> Access {
    if access.is_at(now) {
        return access;
    }
    Access::new(now, access.count() + u8::from(access.count() < MAX_COUNT))
}

//! The access word: 24 bits of tick, and an 8-bit count.
//!
//! Every ranking gives both halves the same meaning (when last used; how often, from 5 up), so
//! hot keys stay hot when the policy changes.

/// A reading of the LRU clock. Entries keep its low 24 bits.
pub(crate) type Tick = u64;

const RANGE: u64 = 1 << 24;

/// Shards walk their entries and bring greater ages back to this, well before they could wrap.
pub(crate) const OLDEST_AGE: u64 = RANGE / 2;

/// An age above this is a stamp from a thread that read the clock later than we did.
const FROM_THE_FUTURE: u64 = RANGE / 8 * 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access(pub(crate) u32);

impl Access {
    /// Redis's count for a new key, which leaves room below it for decayed keys.
    pub(crate) const INITIAL_COUNT: u8 = 5;

    /// The first tick, late enough that subtracting an age cannot underflow.
    pub(crate) const FIRST_TICK: Tick = RANGE;

    #[inline]
    pub(crate) fn new(tick: Tick, count: u8) -> Self {
        Self((tick as u32) << 8 | u32::from(count))
    }

    #[inline]
    pub(crate) const fn count(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub(crate) fn is_at(self, now: Tick) -> bool {
        (self.0 ^ (now as u32) << 8) >> 8 == 0
    }

    #[inline]
    pub(crate) fn age(self, now: Tick) -> u64 {
        let age = now.wrapping_sub(u64::from(self.0 >> 8)) % RANGE;
        if age > FROM_THE_FUTURE { 0 } else { age }
    }

    #[inline]
    pub(crate) fn tick(self, now: Tick) -> Tick {
        now - self.age(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_hold_across_the_wrap() {
        let stamp = Access::new(3 * RANGE - 2, 9);
        assert_eq!(stamp.age(3 * RANGE + 5), 7);
        assert_eq!(stamp.count(), 9);
    }

    #[test]
    fn a_stamp_from_a_later_reading_is_young() {
        assert_eq!(Access::new(RANGE + 10, 5).age(RANGE + 8), 0);
    }
}

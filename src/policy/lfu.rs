//! Least frequently used: Redis's logarithmic (Morris) counter, with decay.

use super::{Access, Score, Tick, lru};
use crate::sync::RelaxedU64;
use std::sync::OnceLock;

/// Turns the tick of an access into the decay periods that have passed since.
#[derive(Debug, Default)]
pub(crate) struct Decay {
    /// An access before tick `n` of these has lost more than `n`. Allocated on LFU's first use.
    thresholds: OnceLock<Box<[RelaxedU64]>>,
    pub(crate) updates: RelaxedU64,
}

impl Decay {
    /// `threshold(n)` is the first tick that has lost fewer than `n` counts.
    pub(crate) fn update(&self, threshold: impl Fn(u64) -> Tick) {
        let thresholds = self.thresholds.get_or_init(|| (0..u8::MAX).map(|_| RelaxedU64::default()).collect());
        for (periods, stored) in (1..).zip(thresholds) {
            stored.publish(threshold(periods));
        }
        self.updates.add(1);
    }

    #[inline]
    fn periods_since(&self, tick: Tick) -> u8 {
        match self.thresholds.get() {
            Some(thresholds) if tick < thresholds[0].get() => {
                thresholds.partition_point(|threshold| tick < threshold.get()) as u8
            }
            _ => 0,
        }
    }
}

#[inline]
pub(super) fn decayed(access: Access, now: Tick, decay: &Decay) -> u8 {
    access.count().saturating_sub(decay.periods_since(access.tick(now)))
}

/// Among equal counts the least recently used goes first.
#[inline]
pub(super) fn score(access: Access, now: Tick, decay: &Decay) -> Score {
    u64::from(u8::MAX - decayed(access, now, decay)) * (lru::TICK_MASK + 1) + lru::score(access, now)
}

/// A counter in five bits, the lowest first: exact up to 16, and in four steps to each doubling above.
#[inline]
pub(super) fn rank(count: u8) -> u16 {
    let count = u16::from(count);
    let octave = (count | 16).ilog2() as u16;
    31 - if count < 16 { count } else { 4 * octave + (count >> (octave - 2)) % 4 }
}

/// Decays, and then [counts](counted).
#[inline]
pub(crate) fn touched(access: Access, now: Tick, decay: &Decay, log_factor: u64, random: u32) -> Access {
    counted(Access::new(now, decayed(access, now, decay)), log_factor, random)
}

/// Adds one with probability `1 / ((count - 5) × log_factor + 1)`.
#[inline(always)]
pub(crate) fn counted(access: Access, log_factor: u64, random: u32) -> Access {
    let odds = u64::from(access.count().saturating_sub(Access::INITIAL_COUNT)) * log_factor + 1;
    let rises = u64::from(random).saturating_mul(odds) <= u32::MAX.into() && access.count() < u8::MAX;
    Access(access.0 + u32::from(rises))
}

//! A limit on the whole process, turned into a ceiling on one budget's charged bytes.
//!
//! Nobody knows how many real bytes a charged byte stands for: values may be under-reported, and
//! the host program has its own. So a cut assumes the most (that the whole process scales with the
//! cache), which cannot overshoot, and is followed by another measurement. Every budget cuts by
//! its own share of the process, so together they take one step. Growth assumes the least, and
//! writers measure again early.

use crate::ledger::Ledger;
use crate::settings::UNLIMITED;
use crate::sync::RelaxedU64;

/// One cut takes at most this share of the live bytes.
const LARGEST_CUT: f64 = 0.125;

/// However far off the limit is, writers measure again before values that are under-reported
/// this many times over could reach it.
const WORST_UNDER_REPORTING: u64 = 4096;
const FEWEST_BYTES_BETWEEN_READINGS: u64 = 4096;

/// Apart from `admitted`, it is written under its governor's lock.
pub(super) struct Ceiling {
    bytes: RelaxedU64,
    /// How many cuts in a row have not been enough.
    cuts: RelaxedU64,
    /// Writers measure again when they have admitted this much.
    allowed: RelaxedU64,
    admitted: RelaxedU64,
}

impl Default for Ceiling {
    fn default() -> Self {
        let (cuts, admitted) = Default::default();
        Self { bytes: RelaxedU64::new(UNLIMITED), cuts, allowed: RelaxedU64::new(UNLIMITED), admitted }
    }
}

pub(super) fn share(limit: u64, share: f64) -> u64 {
    (limit as f64 * share) as u64
}

impl Ceiling {
    pub(super) fn get(&self) -> u64 {
        self.bytes.get()
    }

    /// Ends a series of cuts.
    pub(super) fn set(&self, bytes: u64) {
        self.bytes.set(bytes);
        self.cuts.set(0);
    }

    /// Likewise, where it is.
    pub(super) fn hold(&self) {
        self.cuts.set(0);
    }

    pub(super) fn is_cutting(&self) -> bool {
        self.cuts.get() != 0
    }

    /// Whether the last cut has been evicted and freed. Until then its effect would be counted twice.
    pub(super) fn has_drained(&self, live: u64, ledger: &Ledger) -> bool {
        live <= self.get() && (!self.is_cutting() || ledger.backlog.bytes() <= live / 32)
    }

    /// Takes a step from the process's `used` bytes towards `target`.
    pub(super) fn cut(&self, live: u64, used: u64, target: u64) {
        let (excess, share) = ((used - target) as f64, live as f64 / used as f64);
        // Where the host program owns most of the memory, the cautious step is far too small.
        let cut = (excess * share * f64::from(1 << self.cuts.get().min(20))).min(excess).min(live as f64 * LARGEST_CUT);
        self.bytes.set(live - cut.ceil() as u64);
        self.cuts.bump(1);
    }

    /// Has writers measure again after half the growth that would reach `limit` if the whole process scaled
    /// with the cache, but no sooner than after `least`.
    pub(super) fn pace(&self, live: u64, used: u64, limit: u64, least: u64) {
        let headroom = limit.saturating_sub(used);
        let scaled = (live as f64 * headroom as f64 / used.max(1) as f64 / 2.0) as u64;
        let allowed = scaled.min(headroom / 2).max(headroom / WORST_UNDER_REPORTING).max(least);
        self.allowed.set(allowed.max(FEWEST_BYTES_BETWEEN_READINGS));
    }

    pub(super) fn admit(&self, bytes: u64) {
        self.admitted.add(bytes);
    }

    /// Whether writers are to measure, or would be after `more` bytes.
    pub(super) fn is_due(&self, more: u64) -> bool {
        self.admitted.get().saturating_add(more) >= self.allowed.get()
    }

    pub(super) fn make_due(&self) {
        self.allowed.set(0);
    }

    pub(super) fn note_reading(&self) {
        self.admitted.set(0);
    }
}

//! Spot checks of what dropping an entry really frees, against what it was charged.

use crate::heap::allocator;
use crate::sync::RelaxedU64;

/// One entry is checked in each of the first batches, and after that in every `STRIDE`th. That is
/// prime, so that it does not fall in step with the shards.
const FIRST_BATCHES: u64 = 256;
const STRIDE: u64 = 13;

/// The sums over the entries that were checked.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    batches: RelaxedU64,
    pub(crate) entries: RelaxedU64,
    pub(crate) charged: RelaxedU64,
    pub(crate) freed: RelaxedU64,
}

impl Audit {
    /// Counts a batch, and says whether to check it. A count lost in a race only shifts the sample.
    pub(super) fn wants_next_batch(&self) -> bool {
        let seen = self.batches.get();
        self.batches.set(seen + 1);
        seen < FIRST_BATCHES || seen.is_multiple_of(STRIDE)
    }

    /// Runs `free`, which drops an entry that was charged `charge`.
    #[cold]
    pub(crate) fn check(&self, charge: u64, free: impl FnOnce()) {
        if let Some(freed) = allocator::freed_by(free) {
            self.entries.add(1);
            self.charged.add(charge);
            self.freed.add(freed);
        }
    }

    pub(crate) fn reset(&self) {
        [&self.batches, &self.entries, &self.charged, &self.freed].into_iter().for_each(|sum| sum.set(0));
    }
}

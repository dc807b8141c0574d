//! How many of a cache's entries are big, by powers of two.

use crate::sync::RelaxedU64;

/// Smaller entries cost a write one comparison, and are not counted.
pub(crate) const SMALLEST_COUNTED: u64 = 64 << 10;

/// The last class also takes everything above it, from 2 GiB.
const CLASSES: usize = 16;

/// Written under the lock of the entry's shard.
#[derive(Debug, Default)]
pub(crate) struct Census([RelaxedU64; CLASSES]);

impl Census {
    #[inline]
    pub(super) fn count_in(&self, charge: u64) {
        if charge >= SMALLEST_COUNTED {
            self.0[class_of(charge)].add(1);
        }
    }

    #[inline]
    pub(super) fn count_out(&self, charge: u64) {
        if charge >= SMALLEST_COUNTED {
            self.0[class_of(charge)].sub(1);
        }
    }

    /// The caller holds every shard's lock.
    pub(super) fn clear(&self) {
        self.0.iter().for_each(|class| class.set(0));
    }

    /// The entries charged `bytes` or more, which is a power of two from [`SMALLEST_COUNTED`] up.
    pub(crate) fn at_least(&self, bytes: u64) -> u64 {
        self.0[class_of(bytes)..].iter().map(RelaxedU64::get).sum()
    }
}

fn class_of(charge: u64) -> usize {
    ((charge / SMALLEST_COUNTED).ilog2() as usize).min(CLASSES - 1)
}

//! What all clients hold together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The atomics order nothing: each share of `used` changes under a lock of its own.
pub(crate) struct ClientMemory {
    used: AtomicU64,
    limit: AtomicU64,
}

impl Default for ClientMemory {
    fn default() -> Self {
        Self { used: AtomicU64::new(0), limit: AtomicU64::new(u64::MAX) }
    }
}

impl ClientMemory {
    #[inline]
    pub(crate) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    #[inline]
    pub(crate) fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub(crate) fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes, Relaxed);
    }

    pub(super) fn change_share(&self, old: u64, new: u64) {
        if old != new {
            self.used.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }
}

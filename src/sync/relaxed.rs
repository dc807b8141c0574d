//! Numbers whose every access is `Relaxed` and pairs with nothing: no other memory is ever published through one.

use super::Ordering;

/// A statistic, setting or hint, which loom does not see.
#[derive(Debug, Default)]
pub(crate) struct RelaxedU64(std::sync::atomic::AtomicU64);

/// One that a guarantee rests on, which loom sees.
#[cfg(not(plimsoll_loom))]
pub(crate) type ModelledU64 = RelaxedU64;
#[cfg(plimsoll_loom)]
#[derive(Debug, Default)]
pub(crate) struct ModelledU64(super::AtomicU64);

impl RelaxedU64 {
    #[inline]
    pub(crate) const fn new(value: u64) -> Self {
        Self(std::sync::atomic::AtomicU64::new(value))
    }
}

#[cfg(plimsoll_loom)]
impl ModelledU64 {
    pub(crate) fn new(value: u64) -> Self {
        Self(super::AtomicU64::new(value))
    }
}

macro_rules! operations {
    ($name:ident) => {
        #[cfg_attr(plimsoll_loom, allow(dead_code))]
        impl $name {
            #[inline]
            pub(crate) fn get(&self) -> u64 {
                self.0.load(Ordering::Relaxed)
            }

            #[inline]
            pub(crate) fn set(&self, value: u64) {
                self.0.store(value, Ordering::Relaxed);
            }

            /// Sets the value without dirtying the cache line when it is already there.
            #[inline]
            pub(crate) fn publish(&self, value: u64) {
                if self.get() != value {
                    self.set(value);
                }
            }

            /// Adds without a locked instruction. For values with one writer at a time.
            #[inline]
            pub(crate) fn bump(&self, amount: u64) {
                self.set(self.get().wrapping_add(amount));
            }

            /// Returns the new value.
            #[inline]
            pub(crate) fn add(&self, amount: u64) -> u64 {
                self.0.fetch_add(amount, Ordering::Relaxed).wrapping_add(amount)
            }

            #[inline]
            pub(crate) fn sub(&self, amount: u64) {
                self.0.fetch_sub(amount, Ordering::Relaxed);
            }

            /// Leaves 0, without dirtying the cache line when that is already there.
            #[inline]
            pub(crate) fn take(&self) -> u64 {
                if self.get() == 0 { 0 } else { self.0.swap(0, Ordering::Relaxed) }
            }

            #[inline]
            pub(crate) fn raise_to(&self, value: u64) {
                if self.get() < value {
                    self.0.fetch_max(value, Ordering::Relaxed);
                }
            }

            #[inline]
            pub(crate) fn lower_to(&self, value: u64) {
                if self.get() > value {
                    self.0.fetch_min(value, Ordering::Relaxed);
                }
            }
        }
    };
}

operations!(RelaxedU64);
#[cfg(plimsoll_loom)]
operations!(ModelledU64);

//! An asymmetric fence: readers pay nothing, and the rare reclaimer pays for them.
//!
//! A [`light`] fence and a [`heavy`] one order memory as two `SeqCst` fences would, which is
//! how loom models them.

use super::Ordering;

/// The reader's half. Pairs with [`heavy`].
#[inline(always)]
pub(crate) fn light() {
    #[cfg(not(plimsoll_loom))]
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
    #[cfg(plimsoll_loom)]
    super::fence(Ordering::SeqCst);
}

pub(crate) use system::{heavy, is_available};

#[cfg(all(target_os = "linux", not(plimsoll_loom), not(plimsoll_crossbeam_pin)))]
mod system {
    use rustix::thread::{MembarrierCommand, membarrier};
    use std::sync::OnceLock;

    /// False on kernels before 4.14, and in sandboxes that filter the call.
    pub(crate) fn is_available() -> bool {
        static REGISTERED: OnceLock<bool> = OnceLock::new();
        *REGISTERED.get_or_init(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok() && heavy())
    }

    /// Runs a full fence on every running thread of the process, and says whether it did.
    /// Pairs with [`super::light`].
    pub(crate) fn heavy() -> bool {
        membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }
}

#[cfg(all(any(not(target_os = "linux"), plimsoll_crossbeam_pin), not(plimsoll_loom)))]
mod system {
    pub(crate) fn is_available() -> bool {
        false
    }

    pub(crate) fn heavy() -> bool {
        false
    }
}

#[cfg(plimsoll_loom)]
pub(crate) mod system {
    use std::cell::Cell;

    // A real thread-local: loom runs all the threads of one model on one system thread.
    std::thread_local!(static AVAILABLE: Cell<bool> = const { Cell::new(true) });

    /// Chooses the pin of the caches that this model builds: `false` is crossbeam-epoch's.
    pub fn set_membarrier_available(available: bool) {
        AVAILABLE.set(available);
    }

    pub(crate) fn is_available() -> bool {
        AVAILABLE.get()
    }

    pub(crate) fn heavy() -> bool {
        super::light();
        true
    }
}

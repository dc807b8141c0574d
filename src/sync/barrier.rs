//! An asymmetric fence: readers pay nothing, and the rare reclaimer pays for them.
//!
//! A [`light`] fence and a [`heavy`] one order memory as two `SeqCst` fences would. A light one
//! pairs with nothing else.

/// The reader's half. Pairs with [`heavy`].
#[inline(always)]
pub(crate) fn light() {
    #[cfg(not(plimsoll_loom))]
    std::sync::atomic::compiler_fence(super::Ordering::SeqCst);
    #[cfg(plimsoll_loom)]
    system::light();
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
    use crate::sync::{AtomicBool, Ordering, RelaxedU64};
    use std::cell::Cell;

    /// A light fence meets a heavy one at its thread's atomic. As a `SeqCst` fence it would pair
    /// with every other, and a model would pass with no heavy fence at all.
    #[derive(Default)]
    struct Cores {
        meeting_points: [AtomicBool; loom::MAX_THREADS],
        taken: RelaxedU64,
    }

    loom::lazy_static!(static ref CORES: Cores = Cores::default(););
    loom::thread_local!(static CORE: usize = CORES.taken.add(1) as usize - 1);

    fn meet(point: &AtomicBool) {
        // AcqRel: pairs with itself, in the other kind of fence.
        point.swap(false, Ordering::AcqRel);
    }

    pub(super) fn light() {
        meet(&CORES.meeting_points[CORE.with(|core| *core)]);
    }

    // A real thread-local: loom runs all the threads of one model on one system thread.
    std::thread_local!(static AVAILABLE: Cell<bool> = const { Cell::new(true) });

    /// Chooses the pin of the caches that this model builds: `false` is crossbeam-epoch's.
    pub fn set_membarrier_available(available: bool) {
        AVAILABLE.set(available);
    }

    pub(crate) fn is_available() -> bool {
        // Made now, with the cache: a later first use would order the threads that share it.
        let _ = &*CORES;
        AVAILABLE.get()
    }

    pub(crate) fn heavy() -> bool {
        CORES.meeting_points.iter().for_each(meet);
        true
    }
}

//! The fences that lock-free reads rest on.
//!
//! [`light`] and [`heavy`] are the halves of an asymmetric fence: readers pay nothing, and the rare
//! reclaimer pays for them. Together they order memory as two `SeqCst` fences would. A light one
//! pairs with nothing else.
//!
//! [`unlock_and_publish`] and [`LOOKUP`] make operations linearizable.

use super::{MutexGuard, Ordering, fence};

/// The ordering of the loads that lead a lookup to its entry. Two readers must not see two writes
/// in opposite orders. x86-64, AArch64, RISC-V and s390x show a store to all other cores at once, so
/// there `Acquire` is enough.
pub(crate) const LOOKUP: Ordering =
    if cfg!(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64", target_arch = "s390x")) {
        Ordering::Acquire
    } else {
        Ordering::SeqCst
    };

/// Unlocks, and makes what was written under the lock visible to lock-free readers before this
/// thread goes on. An unlock promises that only to the lock's next holder.
#[inline(always)]
pub(crate) fn unlock_and_publish<T>(guard: MutexGuard<'_, T>) {
    drop(guard);
    // std's mutex on Linux and Windows unlocks with a swap, to learn whether anybody sleeps on it,
    // and on x86-64 every swap is a full fence.
    if !cfg!(all(target_arch = "x86_64", any(target_os = "linux", windows), not(plimsoll_loom))) {
        // SeqCst: pairs with itself. Of two threads that each write a key and then read the other's,
        // the one with the later fence sees the other's write.
        fence(Ordering::SeqCst);
    }
}

/// The reader's half. Pairs with [`heavy`].
#[inline(always)]
pub(crate) fn light() {
    #[cfg(not(plimsoll_loom))]
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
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

    /// Chooses how the caches that this model builds pin: with `false`, readers run full fences.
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

//! Memory of the program's own that the limits on the process leave out.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The sum of them all.
static PROCESS_BYTES: AtomicU64 = AtomicU64::new(0);

/// The sum of every fall in that, which wraps.
static RELEASED_BYTES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn exempt_bytes() -> u64 {
    // Acquire: pairs with the Release in `set`, so whoever sees a fall then finds it among the released bytes.
    PROCESS_BYTES.load(Acquire)
}

pub(crate) fn released_exempt_bytes() -> u64 {
    // Acquire: keeps a measurement from beginning before this load. `exempt_bytes` orders the load after one.
    RELEASED_BYTES.load(Acquire)
}

/// A count of bytes that no cache should shrink for, such as network buffers that have a bound of their own.
///
/// [`max_resident_memory`](crate::BudgetBuilder::max_resident_memory) and
/// [`max_process_memory`](crate::BudgetBuilder::max_process_memory) leave them out, in every budget, so the process can
/// pass those limits by as much. Dropping it takes its bytes back.
///
/// ```
/// let mut exempt = plimsoll::ExemptMemory::default();
/// exempt.set(1 << 20);
/// let upload = vec![0_u8; 1 << 20];
/// assert_eq!(exempt.bytes(), upload.len() as u64);
/// ```
#[derive(Debug, Default)]
pub struct ExemptMemory(u64);

impl ExemptMemory {
    /// Changes the count. A cache may measure the process at any time, so raise it before you allocate, and lower it
    /// after you free.
    #[inline]
    pub fn set(&mut self, bytes: u64) {
        let old = std::mem::replace(&mut self.0, bytes);
        if bytes < old {
            // Relaxed: the Release below publishes it.
            RELEASED_BYTES.fetch_add(old - bytes, Relaxed);
        }
        if bytes != old {
            // Release: pairs with the Acquire in `exempt_bytes`.
            PROCESS_BYTES.fetch_add(bytes.wrapping_sub(old), Release);
        }
    }

    /// The bytes that it counts.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0
    }
}

impl Drop for ExemptMemory {
    fn drop(&mut self) {
        self.set(0);
    }
}

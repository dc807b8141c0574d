//! Memory of the program's own that the limits on the process leave out.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The sum of them all. Like each of them, it is a figure that orders nothing.
static PROCESS_BYTES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn exempt_bytes() -> u64 {
    PROCESS_BYTES.load(Relaxed)
}

/// A count of bytes that no cache should shrink for, such as network buffers that have a bound of their own.
///
/// [`max_resident_memory`](crate::BudgetBuilder::max_resident_memory) and
/// [`max_process_memory`](crate::BudgetBuilder::max_process_memory) leave them out, in every budget, so the process can
/// pass those limits by as much. Dropping it takes its bytes back.
///
/// ```
/// let buffers = plimsoll::ExemptMemory::default();
/// buffers.add(1 << 20);
/// let upload = vec![0_u8; 1 << 20];
/// drop(upload);
/// buffers.sub(1 << 20);
/// assert_eq!(buffers.bytes(), 0);
/// ```
#[derive(Debug, Default)]
pub struct ExemptMemory(AtomicU64);

impl ExemptMemory {
    /// Counts more bytes. Call it before they are allocated, since a cache may measure the process at any time.
    #[inline]
    pub fn add(&self, bytes: u64) {
        PROCESS_BYTES.fetch_add(bytes, Relaxed);
        // Release: pairs with the update in `sub`, so that the sum has these bytes before it can lose them.
        self.0.fetch_add(bytes, Release);
    }

    /// Takes back bytes that have been freed, but no more than it counts.
    #[inline]
    pub fn sub(&self, bytes: u64) {
        let less = |held: u64| Some(held.saturating_sub(bytes));
        // Acquire: pairs with the addition in `add`.
        let (Ok(held) | Err(held)) = self.0.fetch_update(Acquire, Relaxed, less);
        PROCESS_BYTES.fetch_sub(held.min(bytes), Relaxed);
    }

    /// The bytes that it counts.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Drop for ExemptMemory {
    fn drop(&mut self) {
        self.sub(u64::MAX);
    }
}

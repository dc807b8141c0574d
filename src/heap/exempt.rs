//! Memory of the program's own that the limits on the process leave out.

use crate::sync::RelaxedU64;

/// The sum of them all.
static PROCESS_BYTES: RelaxedU64 = RelaxedU64::new(0);

pub(crate) fn exempt_bytes() -> u64 {
    PROCESS_BYTES.get()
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
        if bytes != self.0 {
            PROCESS_BYTES.add(bytes.wrapping_sub(std::mem::replace(&mut self.0, bytes)));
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

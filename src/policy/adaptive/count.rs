//! What the count of an access word means to the adaptive ranking. From a new entry's count up, it is reuses. The three
//! below that are *marks*, which a new entry may have until it is reused:
//!
//! ```text
//! │ 2: large explorer │ 3: large │ 4: explorer │ 5: fresh │ 6: reused once │ … │ 20: reused 15 times │
//! ```

use crate::policy::Access;

/// Reuses are counted up to here, which is what a ghost has room for.
pub(super) const MAX_REUSES: u8 = 15;

const LARGE_EXPLORER: u8 = unused(true, true);
const EXPLORER: u8 = unused(false, true);

/// How many counts have a lease of their own: the last stands for all that are reused.
pub(super) const LEASE_KINDS: usize = 5;

/// The class of reuses for each count. An explorer ranks as if reused, or a long loop would never get a foothold.
pub(super) const CLASSES: [u8; 256] = {
    let (mut classes, mut count) = ([0; 256], 0);
    while count < 256 {
        classes[count] = [0, 1, 2, 3, 4, 5, 5, 5, 6, 6, 6, 6, 6, 7, 7, 7][reuses(Access(count as u32)) as usize];
        count += 1;
    }
    (classes[EXPLORER as usize], classes[LARGE_EXPLORER as usize]) = (1, 1);
    classes
};

/// The count of a new entry with no head start.
#[inline(always)]
pub(super) const fn unused(is_large: bool, is_explorer: bool) -> u8 {
    Access::INITIAL_COUNT - 2 * is_large as u8 - is_explorer as u8
}

#[inline]
pub(crate) const fn reuses(access: Access) -> u8 {
    let reuses = access.count().saturating_sub(Access::INITIAL_COUNT);
    if reuses < MAX_REUSES { reuses } else { MAX_REUSES }
}

/// Counts that LFU has decayed pass for marks, which misleads only until their next use.
#[inline(always)]
pub(crate) fn is_marked(access: Access) -> bool {
    access.count() < Access::INITIAL_COUNT
}

/// If it is an explorer, whether it is a large one.
pub(super) fn explorer(access: Access) -> Option<bool> {
    matches!(access.count(), EXPLORER | LARGE_EXPLORER).then_some(access.count() == LARGE_EXPLORER)
}

#[inline(always)]
pub(crate) fn is_fresh(access: Access) -> bool {
    CLASSES[usize::from(access.count())] == 0
}

#[inline(always)]
pub(super) const fn lease_kind(count: u8) -> usize {
    let kind = count.wrapping_sub(LARGE_EXPLORER) as usize;
    if kind < LEASE_KINDS { kind } else { LEASE_KINDS - 1 }
}

//! Each thread's count of the bytes that it writes, to any cache. Overwrites count in full: they admit
//! nothing, but they allocate.

use crate::sync::RelaxedU64;
use std::cell::Cell;

static WRITERS: RelaxedU64 = RelaxedU64::new(0);

struct Tally {
    /// What may be written before the next check-in, and what that was after the last.
    left: Cell<i64>,
    granted: Cell<i64>,
    /// What it has written since it last emptied its allocator cache.
    unflushed: Cell<u64>,
    /// What it has written up to its latest check-in.
    total: Cell<u64>,
}

struct Enrolment;

impl Drop for Enrolment {
    fn drop(&mut self) {
        WRITERS.sub(1);
    }
}

thread_local! {
    static TALLY: Tally =
        const { Tally { left: Cell::new(0), granted: Cell::new(0), unflushed: Cell::new(0), total: Cell::new(0) } };
    static ENROLMENT: Enrolment = {
        WRITERS.add(1);
        Enrolment
    };
}

/// Says whether the thread is to check in. Loom's threads would share one tally, so they keep none.
#[inline(always)]
pub(crate) fn count_written(bytes: u64) -> bool {
    cfg!(not(plimsoll_loom))
        && TALLY.with(|tally| {
            tally.left.update(|left| left.wrapping_sub_unsigned(bytes));
            tally.left.get() < 0
        })
}

/// If the tally has run out, returns the bytes written since the last grant. `stride` is told them, and gives the next.
pub(super) fn renew(stride: impl FnOnce(u64) -> u64) -> Option<u64> {
    let left = TALLY.with(|tally| Some(tally.left.get()).filter(|&left| left < 0))?;
    // It fails only in a thread that is ending.
    let _ = ENROLMENT.try_with(|_| ());
    TALLY.with(|tally| {
        let written = tally.granted.get().abs_diff(left);
        tally.total.update(|total| total.saturating_add(written));
        tally.granted.set(stride(written).cast_signed());
        tally.left.set(tally.granted.get());
        Some(written)
    })
}

/// Counts `written`. Says whether that makes `between` bytes since it last said so.
pub(super) fn is_flush_due(written: u64, between: u64) -> bool {
    TALLY.with(|tally| {
        let unflushed = tally.unflushed.get().saturating_add(written);
        tally.unflushed.set(if unflushed < between { unflushed } else { 0 });
        unflushed >= between
    })
}

pub(super) fn total_written() -> u64 {
    TALLY.with(|tally| tally.total.get())
}

/// The live threads that have written to a cache.
pub(super) fn writer_count() -> u64 {
    WRITERS.get()
}

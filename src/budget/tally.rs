//! Each thread's count of the bytes that it writes, to any cache. Overwrites count in full: they admit
//! nothing, but they allocate.

use crate::sync::RelaxedU64;
use std::cell::Cell;

static WRITERS: RelaxedU64 = RelaxedU64::new(0);

struct Tally {
    /// What may be written before the next check-in, and what that was after the last.
    left: Cell<i64>,
    granted: Cell<i64>,
}

struct Enrolment;

impl Drop for Enrolment {
    fn drop(&mut self) {
        WRITERS.sub(1);
    }
}

thread_local! {
    static TALLY: Tally = const { Tally { left: Cell::new(0), granted: Cell::new(0) } };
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

/// If the tally has run out, grants `stride` more bytes and returns those written since the last grant.
pub(super) fn renew(stride: impl FnOnce() -> u64) -> Option<u64> {
    let left = TALLY.with(|tally| Some(tally.left.get()).filter(|&left| left < 0))?;
    // It fails only in a thread that is ending.
    let _ = ENROLMENT.try_with(|_| ());
    let stride = stride().cast_signed();
    TALLY.with(|tally| {
        tally.left.set(stride);
        Some(tally.granted.replace(stride).abs_diff(left))
    })
}

/// The live threads that have written to a cache.
pub(super) fn writer_count() -> u64 {
    WRITERS.get()
}

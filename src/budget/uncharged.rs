//! Noticing that the process grows far faster than a budget's charges, step for step.
//!
//! One comparison would blame the cache for all of the host program's memory. So the process is measured
//! each time that the budget has grown by a quarter, and only an unbroken run of such steps counts.

use super::allocated;
use crate::sync::RelaxedU64;
use std::sync::Mutex;

/// The live bytes of every budget, each to within a sixty-fourth.
static PROCESS_CHARGES: RelaxedU64 = RelaxedU64::new(0);

const FIRST_MARK: u64 = 64 << 10;

/// A step counts if the process gained this many uncharged bytes for each charged one.
const TELLING_RATIO: i64 = 3;
const FEWEST_STEPS: u32 = 4;

#[derive(Default)]
pub(crate) struct Uncharged {
    /// This budget's part of the total. It is written under the lock.
    published: RelaxedU64,
    run: Mutex<Option<Run>>,
}

#[derive(Clone, Copy)]
struct Run {
    first: Point,
    last: Point,
    steps: u32,
}

#[derive(Clone, Copy)]
struct Point {
    live: u64,
    uncharged: i64,
}

/// What the process has allocated and no budget has charged for.
fn measure() -> Option<i64> {
    let heap = allocated::measure()?.heap;
    Some(heap.allocated.wrapping_sub(heap.thread_caches).wrapping_sub(PROCESS_CHARGES.get()).cast_signed())
}

impl Uncharged {
    pub(super) fn observe(&self, live: u64) {
        if live.abs_diff(self.published.get()) <= live / 64 {
            return;
        }
        let Ok(mut run) = self.run.try_lock() else { return };
        PROCESS_CHARGES.add(live.wrapping_sub(self.published.get()));
        self.published.set(live);
        *run = run.filter(|run| live > run.last.live / 4);
        if live < run.map_or(FIRST_MARK, |run| run.last.live + run.last.live / 4) {
            return;
        }
        let Some(now) = measure().map(|uncharged| Point { live, uncharged }) else { return };
        let goes_on = |run: &Run| {
            now.uncharged.saturating_sub(run.last.uncharged) / TELLING_RATIO >= (live - run.last.live).cast_signed()
        };
        let (first, steps) = run.filter(goes_on).map_or((now, 0), |run| (run.first, run.steps + 1));
        *run = Some(Run { first, last: now, steps });
    }

    /// The charged bytes that the budget gained in a run, and the uncharged ones that the process gained and still has.
    pub(crate) fn growth(&self) -> Option<(u64, u64)> {
        let Run { first, last, .. } = (*self.run.lock().ok()?).filter(|run| run.steps >= FEWEST_STEPS)?;
        let uncharged = measure()?.min(last.uncharged).saturating_sub(first.uncharged);
        let charged = last.live - first.live;
        (uncharged / TELLING_RATIO >= charged.cast_signed()).then_some((charged, uncharged.cast_unsigned()))
    }
}

impl Drop for Uncharged {
    fn drop(&mut self) {
        PROCESS_CHARGES.sub(self.published.get());
    }
}

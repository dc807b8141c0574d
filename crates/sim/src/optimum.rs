//! Belady's optimum by count: keep the keys that are read soonest, and decline the incoming one if
//! it is read last. It ignores TTLs and may keep any key that it sees, so no policy can beat it.

use crate::replay::Tally;
use crate::trace::{Op, Trace};
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use std::collections::BTreeSet;

const NEVER: u32 = u32::MAX;

pub(crate) struct Foresight {
    /// For each request, the one that next reads its key, unless a write or delete comes first.
    next_read: Vec<u32>,
}

impl Foresight {
    pub(crate) fn of(trace: &Trace) -> Result<Self> {
        let requests = trace.summary.requests;
        ensure!(requests < NEVER.into(), "the optimum takes fewer than {NEVER} requests; use --no-optimum");
        let mut next_read = vec![NEVER; requests as usize];
        let mut latest = vec![NEVER; trace.summary.keys as usize];
        let mut index = 0;
        trace.for_each(&ProgressBar::hidden(), |request| {
            let latest = &mut latest[request.key as usize];
            match request.op {
                Op::Read | Op::ReadOrFill if *latest != NEVER => {
                    next_read[std::mem::replace(latest, index) as usize] = index;
                }
                Op::Read | Op::ReadOrFill | Op::Write => *latest = index,
                Op::Delete => *latest = NEVER,
                Op::Expire => {}
            }
            index += 1;
        })?;
        Ok(Self { next_read })
    }

    /// A key that will not be read again is dropped at once, as neither an eviction nor a refusal.
    pub(crate) fn play(&self, trace: &Trace, entries: u64, progress: &ProgressBar) -> Result<Tally> {
        // A kept key is known by the request that will read it.
        let mut kept = BTreeSet::new();
        let mut tally = Tally::default();
        let mut index = 0;
        trace.for_each(progress, |request| {
            let is_hit = kept.first() == Some(&index);
            if is_hit {
                kept.pop_first();
            }
            if matches!(request.op, Op::Read | Op::ReadOrFill) {
                tally.count_read(is_hit, request.value_bytes);
            }
            let next = self.next_read[index as usize];
            if next != NEVER {
                kept.insert(next);
            }
            if kept.len() as u64 > entries {
                *if kept.pop_last() == Some(next) { &mut tally.refusals } else { &mut tally.evictions } += 1;
            }
            index += 1;
        })?;
        Ok(tally)
    }
}

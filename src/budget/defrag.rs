//! `activedefrag`: Redis's thresholds for starting a [pass](super::pass), and its share of the processor.

use super::Core;
use super::compaction::{Order, Purpose};
use super::pass::{Brief, FULL, LARGEST_MOVE, Outcome};
use super::roster::Roster;
use crate::heap::AllocatorStats;
use crate::settings::{Setting, Settings};
use crate::shard::Member;
use crate::sync::RelaxedU64;
use std::time::Duration;

/// A pass must promise this part of the live bytes, and at least a few slabs.
const LIVE_PER_LEAST_GAIN: u64 = 64;
const LEAST_GAIN: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct Defrag {
    /// The percentage of a core that the pass may take. As in Redis, it only rises during one.
    cpu: RelaxedU64,
    /// The fragmented and the live bytes when the last pass was ordered.
    fragmented_before: RelaxedU64,
    live_before: RelaxedU64,
    /// Fragmented bytes that moving has failed to lower. They are the host program's, or cannot be helped.
    beyond_help: RelaxedU64,
}

impl Defrag {
    pub(super) fn note_outcome(&self, outcome: Outcome, live: u64) {
        // Removals during a pass open new gaps, and hide its effect.
        let is_in_vain = outcome == Outcome::NotWorthIt
            || outcome == Outcome::InVain && live.abs_diff(self.live_before.get()) <= live / 64;
        self.beyond_help.set(if is_in_vain { self.fragmented_before.get() } else { 0 });
    }

    pub(super) fn reset(&self) {
        self.beyond_help.set(0);
    }
}

/// The percentage of a core that this much fragmentation calls for, if it calls for any.
fn cpu_for(settings: &Settings, fragmented: u64, allocated: u64) -> Option<u64> {
    let percent = fragmented * 100 / allocated.max(1);
    let (lower, upper) = (settings.get(Setting::DefragLowerThreshold), settings.get(Setting::DefragUpperThreshold));
    let (least, most) = (settings.get(Setting::DefragLeastCpu), settings.get(Setting::DefragMostCpu));
    let beyond = percent.checked_sub(lower).filter(|_| fragmented >= settings.get(Setting::DefragIgnoredBytes))?;
    Some(if percent >= upper {
        most
    } else {
        (least + most.saturating_sub(least) * beyond / (upper - lower)).min(most)
    })
}

/// It moves the entries that have more gaps than the lower threshold allows the whole process.
fn brief(settings: &Settings, live: u64) -> Brief {
    let threshold = FULL * 100 / (100 + settings.get(Setting::DefragLowerThreshold) as usize);
    let (threshold, least) = (threshold.clamp(FULL / 2, FULL - 2), (live / LIVE_PER_LEAST_GAIN).max(LEAST_GAIN));
    Brief {
        may_move: true,
        may_evict: false,
        thresholds: threshold..=threshold,
        wanted: 0,
        least,
        largest_move: LARGEST_MOVE,
        heap_to_map: None,
    }
}

impl Core {
    /// Gives a pass its time for the next `period`, or all that it needs if there is none.
    pub(super) fn defragment(&self, roster: &Roster<'_>, heap: AllocatorStats, period: Option<Duration>) {
        let (defrag, settings) = (&self.defrag, &self.state.settings);
        if !settings.is_on(Setting::ActiveDefrag)
            || !self.compaction.is_under_way() && !roster.members().any(Member::can_move)
        {
            return;
        }
        let (fragmented, live) = (heap.active.saturating_sub(heap.allocated), self.state.ledger.live().bytes);
        defrag.beyond_help.lower_to(fragmented);
        let is_new = fragmented - defrag.beyond_help.get().min(fragmented) > (fragmented / 8).max(LEAST_GAIN);
        let cpu = cpu_for(settings, fragmented, heap.allocated).filter(|_| is_new);
        let mut state = self.compaction.state();
        match (state.order.as_ref().map(|order| order.purpose), cpu) {
            (Some(Purpose::Relief(_)), _) | (None, None) => return,
            (Some(_), cpu) => defrag.cpu.raise_to(cpu.unwrap_or(0)),
            (None, Some(cpu)) => {
                defrag.cpu.set(cpu);
                defrag.fragmented_before.set(fragmented);
                defrag.live_before.set(live);
            }
        }
        let time_left = period.map_or(Duration::MAX, |period| period * defrag.cpu.get() as u32 / 100);
        match &mut state.order {
            Some(Order { purpose: Purpose::Defragmentation { time_left: left }, .. }) => *left = time_left.max(*left),
            _ => {
                self.compaction.place(&mut state, Some((Purpose::Defragmentation { time_left }, brief(settings, live))))
            }
        }
        self.carry_out(&mut state);
    }

    /// As Redis's `active_defrag_running`: the percentage of a core that a pass may take, or 0 if there is none.
    pub(crate) fn defrag_cpu(&self) -> u64 {
        if self.compaction.is_relieving() {
            100
        } else {
            self.defrag.cpu.get() * u64::from(self.compaction.is_under_way())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_of_the_processor_runs_from_one_threshold_to_the_other() {
        let (settings, allocated) = (Settings::default(), 2000 << 20);
        let cpu = |percent: u64| cpu_for(&settings, allocated / 100 * percent, allocated);
        assert_eq!([9, 10, 55, 100, 900].map(cpu), [None, Some(1), Some(13), Some(25), Some(25)]);
        assert_eq!(cpu_for(&settings, (100 << 20) - 1, 1), None);
        settings.set(Setting::DefragUpperThreshold, 10);
        assert_eq!(cpu(10), Some(25));
    }
}

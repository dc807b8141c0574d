//! The latency monitor: for each kind of event, the seconds in which it passed `latency-monitor-threshold`.

use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, UNIX_EPOCH};

const KEPT_SPIKES: usize = 160;

/// The worst of one second.
#[derive(Clone, Copy)]
pub(crate) struct Spike {
    pub(crate) unix_time: u64,
    pub(crate) millis: u64,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    /// The oldest first. It is never empty.
    pub(crate) spikes: VecDeque<Spike>,
    pub(crate) worst_millis: u64,
}

#[derive(Default)]
pub(crate) struct LatencyMonitor(Mutex<BTreeMap<&'static str, History>>);

impl LatencyMonitor {
    #[inline]
    pub(crate) fn observe(&self, event: &'static str, duration: Duration, threshold: Option<Duration>) {
        if threshold.is_some_and(|threshold| duration >= threshold) {
            self.record(event, duration.as_millis() as u64);
        }
    }

    #[cold]
    fn record(&self, event: &'static str, millis: u64) {
        let (mut events, unix_time) = (self.0.lock(), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        let History { spikes, worst_millis } = events.entry(event).or_default();
        let earlier = spikes.pop_back_if(|last| last.unix_time == unix_time).map_or(0, |last| last.millis);
        if spikes.len() == KEPT_SPIKES {
            spikes.pop_front();
        }
        spikes.push_back(Spike { unix_time, millis: millis.max(earlier) });
        *worst_millis = millis.max(*worst_millis);
    }

    pub(crate) fn events(&self) -> BTreeMap<&'static str, History> {
        self.0.lock().clone()
    }

    /// Forgets the chosen events, and counts them.
    pub(crate) fn reset(&self, is_chosen: impl Fn(&str) -> bool) -> usize {
        self.0.lock().extract_if(.., |event, _| is_chosen(event)).count()
    }
}

//! A short log of when ticks happened, exact for the recent past and coarser with age.

use crate::clock::Nanos;
use crate::policy::Tick;

/// Enough to keep an idle time within about a tenth, from a second to a month.
const POINTS: usize = 128;

pub(super) struct TickLog {
    /// Ticks ascend, and times never descend. Never empty.
    points: Vec<(Tick, Nanos)>,
}

impl TickLog {
    pub(super) const MOST_BYTES: usize = POINTS * size_of::<(Tick, Nanos)>();

    pub(super) fn new(tick: Tick, time: Nanos) -> Self {
        Self { points: vec![(tick, time)] }
    }

    pub(super) fn record(&mut self, tick: Tick, time: Nanos) {
        let &(last_tick, last_time) = self.points.last().expect("never empty");
        if tick <= last_tick {
            return;
        }
        if self.points.len() == POINTS {
            // Forget the point whose neighbours are closest together for their age.
            let blur = |&index: &usize| {
                let (before, after) = (self.points[index - 1].1, self.points[index + 1].1);
                ((after - before) as f64 / (time.saturating_sub(after) + 1) as f64).to_bits()
            };
            let index = (1..POINTS - 1).min_by_key(blur).expect("the log is full");
            self.points.remove(index);
        }
        self.points.push((tick, time.max(last_time)));
    }

    /// When `tick` began. `present` is the current tick and time.
    pub(super) fn time_of(&self, tick: Tick, present: (Tick, Nanos)) -> Nanos {
        let next = self.points.partition_point(|point| point.0 <= tick);
        let Some(before) = next.checked_sub(1).map(|index| self.points[index]) else { return self.points[0].1 };
        interpolate(tick, before, self.points.get(next).copied().unwrap_or(present))
    }

    /// The first tick that began at or after `time`.
    pub(super) fn first_tick_from(&self, time: Nanos) -> Tick {
        let next = self.points.partition_point(|point| point.1 < time);
        let Some(before) = next.checked_sub(1).map(|index| self.points[index]) else { return 0 };
        match self.points.get(next) {
            Some(&after) => (interpolate(time - 1, (before.1, before.0), (after.1, after.0)) + 1).min(after.0),
            None => before.0 + 1,
        }
    }
}

/// The value at `x` on the line between two points.
fn interpolate(x: u64, (x0, y0): (u64, u64), (x1, y1): (u64, u64)) -> u64 {
    let rise = u128::from(x - x0) * u128::from(y1.saturating_sub(y0));
    y0 + rise.checked_div(x1.saturating_sub(x0).into()).unwrap_or(0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thinned_log_keeps_idle_times_within_a_tenth_under_uneven_traffic() {
        let mut log = TickLog::new(0, 1);
        let mut truth = Vec::new();
        let mut tick = 0;
        for step in 1..=100_000u64 {
            tick += if step / 700 % 2 == 0 { 1 } else { 20 };
            log.record(tick, step * 1000);
            truth.push((tick, step * 1000));
        }
        let present = *truth.last().unwrap();
        for &(tick, time) in &truth {
            let error = log.time_of(tick, present).abs_diff(time);
            assert!(error * 10 <= present.1 - time, "tick {tick} is off by {error}");
        }
    }
}

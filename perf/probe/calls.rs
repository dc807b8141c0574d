//! The times of many calls, and how many of them were refused.

use std::iter::Sum;
use std::time::Instant;

use crate::report::highest;

#[derive(Default)]
pub struct Calls {
    seconds: Vec<f64>,
    pub refused: u64,
}

impl Calls {
    /// `call` says whether it succeeded.
    pub fn time(&mut self, call: impl FnOnce() -> bool) {
        let start = Instant::now();
        self.refused += u64::from(!call());
        self.seconds.push(start.elapsed().as_secs_f64());
    }

    pub fn count(&self) -> usize {
        self.seconds.len()
    }

    pub fn worst(&self) -> f64 {
        highest(self.seconds.iter().copied())
    }

    pub fn p99(&mut self) -> f64 {
        let rank = self.count() * 99 / 100;
        *self.seconds.select_nth_unstable_by(rank, f64::total_cmp).1
    }
}

impl Sum for Calls {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut all, part| {
            all.seconds.extend(part.seconds);
            Self { refused: all.refused + part.refused, ..all }
        })
    }
}

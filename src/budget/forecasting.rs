//! Running a budget's forecast: starting and stopping it, charging for it, and who replays its requests.
//!
//! Writers replay them as they check in, and maintenance does the rest. Neither waits for the other. A reader does so
//! only under a manual clock, where there is no maintenance.

use super::Core;
use crate::clock::Nanos;
use crate::forecast::{Forecast, Forecaster, Lookups, NoForecast};
use crate::ledger::Usage;
use crate::settings::Setting;
use crate::shard::Member;
use std::time::Duration;

/// Fewer requests than this are not worth a writer's while, or an early cycle.
pub(super) const BATCH: u64 = 64;

/// How soon the next cycle comes when one has found a batch that no writer took.
pub(super) const BUSY_GAP: Duration = Duration::from_millis(10);

/// `None` while it is off. It is locked before the members are, and no shard is locked under it.
pub(super) type Forecasting = Option<Box<Forecaster>>;

impl Core {
    /// Starts afresh, or stops, as the settings say.
    pub(super) fn restart_forecast(&self) {
        self.restart(&mut self.forecasting.lock());
    }

    fn restart(&self, forecasting: &mut Forecasting) {
        let (state, is_on) = (&self.state, self.state.settings.is_on(Setting::Forecast));
        if let Some(bytes) = forecasting.take().map(|forecaster| forecaster.bytes) {
            state.fixed_bytes.sub(bytes);
            state.ledger.release(Usage::bytes(bytes));
        }
        state.tap.reset(is_on);
        if is_on {
            let bytes = forecasting.insert(Box::new(Forecaster::new(state, self.lookups()))).bytes;
            state.ledger.overdraw(Usage::bytes(bytes));
            state.fixed_bytes.add(bytes);
        }
        self.publish_threshold(forecasting);
    }

    pub(super) fn publish_threshold(&self, forecasting: &Forecasting) {
        let threshold = forecasting.as_ref().map_or(0, |forecaster| forecaster.threshold);
        self.members().caches.iter().for_each(|member| member.follow_keys_below(threshold));
    }

    fn lookups(&self) -> Lookups {
        let add = |sum: Lookups, member: &dyn Member| {
            let (hits, misses) = member.hits_and_misses();
            Lookups { hits: sum.hits + hits, misses: sum.misses + misses }
        };
        self.members().caches.iter().fold(Lookups::default(), |sum, member| add(sum, &**member))
    }

    /// Replays the requests, as having happened at `time`, if there are `fewest` and nobody else is at it. Says how
    /// many there were.
    pub(super) fn feed_forecast(&self, fewest: u64, time: impl FnOnce() -> Nanos) -> u64 {
        // The setting first, since the queue's line is often another core's.
        let waiting = if self.state.settings.is_on(Setting::Forecast) { self.state.tap.len() } else { 0 };
        if waiting >= fewest
            && let Some(mut forecasting) = self.forecasting.try_lock()
        {
            self.catch_up(&mut forecasting, time());
        }
        waiting
    }

    fn catch_up(&self, forecasting: &mut Forecasting, time: Nanos) {
        let Some(forecaster) = forecasting else { return };
        let threshold = forecaster.threshold;
        forecaster.catch_up(&self.state, time, self.lookups());
        if forecaster.is_spent() {
            self.restart(forecasting);
        } else if forecaster.threshold != threshold {
            self.publish_threshold(forecasting);
        }
    }

    /// Brings the forecaster up to date first. `None` if it is off.
    pub(crate) fn with_forecaster<R>(&self, work: impl FnOnce(&mut Forecaster) -> R) -> Option<R> {
        let mut forecasting = self.forecasting.lock();
        self.catch_up(&mut forecasting, self.state.clock.nanos());
        forecasting.as_deref_mut().map(work)
    }

    pub(crate) fn forecast(&self) -> Result<Forecast, NoForecast> {
        self.with_forecaster(|forecaster| forecaster.forecast()).unwrap_or(Err(NoForecast::Off))
    }
}

//! Running a budget's forecast: starting and stopping it, charging for it, and who replays its requests.
//!
//! Writers replay them as they check in, and maintenance does the rest. Neither waits for the other. A reader does so
//! only under a manual clock, where there is no maintenance.

use super::Core;
use crate::clock::Nanos;
use crate::forecast::{Forecast, Forecaster, Lookups, NoForecast};
use crate::ledger::Usage;
use crate::settings::{Scope, Setting};
use crate::shard::Visitor;
use std::time::Duration;

/// Fewer requests than this are not worth a writer's while, or an early cycle.
pub(super) const BATCH: u64 = 64;

/// How soon the next cycle comes when one has found a batch that no writer took.
pub(super) const BUSY_GAP: Duration = Duration::from_millis(10);

/// It is locked before the members are, and no shard is locked under it.
pub(super) type Forecasting = Result<Box<Forecaster>, NoForecast>;

impl Core {
    /// Starts afresh, or stops, as the settings say.
    pub(super) fn restart_forecast(&self) {
        self.restart(&mut self.forecasting.lock());
    }

    fn restart(&self, forecasting: &mut Forecasting) {
        let state = &self.state;
        if let Ok(bytes) = std::mem::replace(forecasting, Err(NoForecast::Off)).map(|forecaster| forecaster.bytes()) {
            state.fixed_bytes.sub(bytes);
            state.ledger.release(Usage::bytes(bytes));
        }
        *forecasting = Forecaster::start(state, self.lookups());
        state.tap.reset(forecasting.is_ok());
        if let Ok(forecaster) = forecasting {
            state.ledger.overdraw(Usage::bytes(forecaster.bytes()));
            state.fixed_bytes.add(forecaster.bytes());
        }
        self.publish_threshold(forecasting, 0);
    }

    /// Tells the caches which keys to follow. If those are more than they were below `old`, their entries are adopted.
    pub(super) fn publish_threshold(&self, forecasting: &mut Forecasting, old: u64) {
        let threshold = forecasting.as_ref().map_or(0, |forecaster| forecaster.threshold());
        for member in &self.members().caches {
            member.follow_keys_below(threshold);
            if let Some(forecaster) = forecasting.as_mut().ok().filter(|_| threshold > old) {
                member.outline_followed(&mut |key, outline| forecaster.adopt(&self.state, key, outline));
            }
        }
        // Adoption may have crowded a miniature.
        if forecasting.as_ref().is_ok_and(|forecaster| forecaster.threshold() < threshold) {
            self.publish_threshold(forecasting, threshold);
        }
    }

    fn lookups(&self) -> Lookups {
        let add = |sum: Lookups, (hits, misses)| Lookups { hits: sum.hits + hits, misses: sum.misses + misses };
        self.members().caches.iter().map(|member| member.hits_and_misses()).fold(Lookups::default(), add)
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
        let Ok(forecaster) = forecasting else { return };
        let old = forecaster.threshold();
        forecaster.catch_up(&self.state, time, self.lookups());
        if forecaster.is_spent() {
            self.restart(forecasting);
        } else if forecaster.threshold() != old {
            self.publish_threshold(forecasting, old);
        }
    }

    /// Brings the forecaster up to date first.
    pub(crate) fn with_forecaster<R>(&self, work: impl FnOnce(&mut Forecaster) -> R) -> Result<R, NoForecast> {
        let mut forecasting = self.forecasting.lock();
        self.catch_up(&mut forecasting, self.state.clock.nanos());
        forecasting.as_deref_mut().map(work).map_err(|none| *none)
    }

    pub(crate) fn forecast(&self) -> Result<Forecast, NoForecast> {
        self.with_forecaster(|forecaster| forecaster.forecast())?
    }

    /// Whether half the limits could cost more than hits: they would not hold entries that cannot be evicted.
    pub(crate) fn may_need_over_half(&self) -> bool {
        let (live, limit) = (self.state.ledger.live(), self.own_limits());
        let may_withhold = self.state.settings.scope() != Scope::AllKeys || self.roster(Visitor::Owner).has_pinning();
        may_withhold && !(live + live).fits_in(limit)
    }
}

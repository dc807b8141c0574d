//! What the doctor makes of the forecast.

use super::Finding;
use crate::budget::Budget;
use crate::forecast::Forecast;
use crate::settings::{Policy, Ranking};

/// In hit ratio. A gain must be about twice the forecast's error. Where there is nothing to lose, it has next to none.
const NOTABLE_GAIN: f64 = 0.02;
const NOTABLE_LOSS: f64 = 0.005;

/// At most one finding on the size, and one on the policy.
pub(super) fn advice(budget: &Budget) -> Vec<Finding> {
    let (core, present) = (budget.core(), budget.policy());
    let Ok((Ok(forecast), has_levelled_off)) = core.with_forecaster(|it| (it.forecast(), it.has_levelled_off())) else {
        return Vec::new();
    };
    let Forecast { hit_ratio, half, double, quadruple, lru, lfu, adaptive, .. } = forecast;
    let could_halve = has_levelled_off && core.state.settings.has_limit() && !core.may_need_over_half();
    let helps = |forecast: f64| forecast - hit_ratio >= NOTABLE_GAIN;
    let size = match [(2, double), (4, quadruple)].into_iter().find(|&(_, forecast)| helps(forecast)) {
        Some((multiple, forecast)) => Some(Finding::MoreMemoryWouldHelp { multiple, hit_ratio, forecast }),
        None => (hit_ratio - half < NOTABLE_LOSS && could_halve)
            .then_some(Finding::HalfTheMemoryWouldDo { hit_ratio, forecast: half }),
    };
    // Whoever chose `noeviction` did not choose it for its hits.
    let rankings = [(Ranking::Lru, lru), (Ranking::Lfu, lfu), (Ranking::Adaptive, adaptive)];
    let best = rankings.into_iter().filter(|&(_, forecast)| helps(forecast) && present != Policy::NoEviction);
    let policy = best.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(ranking, forecast)| Finding::AnotherPolicyWouldHelp {
        policy: present.ranked_by(ranking),
        hit_ratio,
        forecast,
    });
    size.into_iter().chain(policy).collect()
}

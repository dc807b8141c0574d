//! What a forecast says.

use std::fmt;

/// What other limits and policies would do for the hit ratio, from [`Cache::forecast`](crate::Cache::forecast).
///
/// Each ratio runs from 0 to 1, and is for all the caches of the budget together. Sizes are multiples of the limit
/// that binds, be that on bytes, on entries or on the process.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The lookups of followed keys that it rests on. One counts for half after an hour.
    pub requests: u64,
    /// The real hit ratio over the same time.
    pub hit_ratio: f64,
    /// With a quarter of the limit.
    pub quarter: f64,
    /// With half of it.
    pub half: f64,
    /// With twice the limit.
    pub double: f64,
    /// With four times the limit.
    pub quadruple: f64,
    /// Under `allkeys-lru`, or `volatile-lru` if the present policy is a volatile one.
    pub lru: f64,
    /// Likewise under LFU.
    pub lfu: f64,
    /// Likewise under the adaptive policy.
    pub adaptive: f64,
}

/// Why there is no [`Forecast`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoForecast {
    /// The setting `forecast` is off.
    Off,
    /// `max_memory` is under 384 KiB, of which a forecast would take too much.
    LimitTooLow,
    /// It has followed fewer than 1,000 lookups.
    #[non_exhaustive]
    TooFewRequests {
        /// How many, counted as in [`Forecast::requests`].
        requests: u64,
    },
}

pub(super) const FEWEST_REQUESTS: u64 = 1_000;
pub(super) const FEWEST_BYTES: u64 = 96 << 10;
pub(super) const LOWEST_LIMIT: u64 = 4 * FEWEST_BYTES;

impl fmt::Display for NoForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("the forecast is off: set `forecast` to yes"),
            Self::LimitTooLow => f.write_str("a forecast takes 96 KiB, so it needs a `maxmemory` of 384 KiB or more"),
            Self::TooFewRequests { requests } => {
                write!(f, "too few requests for a forecast: it has followed {requests}, and needs {FEWEST_REQUESTS}")
            }
        }
    }
}

impl std::error::Error for NoForecast {}

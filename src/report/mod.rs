//! What a cache says about itself.

mod advice;
mod doctor;
#[cfg(feature = "metrics")]
mod exporter;
mod finding;
mod info;
mod metric;
mod prometheus;
mod stats;

pub(crate) use doctor::examine;
#[cfg(feature = "metrics")]
pub(crate) use exporter::Exporter;
pub use finding::Finding;
pub use info::Info;
pub(crate) use metric::Levels;
pub use prometheus::PrometheusText;
pub(crate) use stats::Counters;
pub use stats::Stats;

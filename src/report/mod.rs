//! What a cache says about itself.

mod doctor;
#[cfg(feature = "metrics")]
mod exporter;
mod finding;
mod info;
mod stats;

pub(crate) use doctor::examine;
#[cfg(feature = "metrics")]
pub(crate) use exporter::Exporter;
pub use finding::Finding;
pub use info::Info;
pub(crate) use stats::Counters;
pub use stats::Stats;

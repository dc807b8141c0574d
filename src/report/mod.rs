//! What a cache says about itself.

mod info;
mod stats;

pub use info::Info;
pub(crate) use stats::Counters;
pub use stats::Stats;

//! What a cache says about itself.

mod doctor;
mod finding;
mod info;
mod stats;

pub(crate) use doctor::examine;
pub use finding::Finding;
pub use info::Info;
pub(crate) use stats::Counters;
pub use stats::Stats;

//! The clients that are told of what others do.

mod keyspace_events;
mod monitors;
mod pubsub;
mod tracked_keys;
mod tracking;

pub(crate) use keyspace_events::Audience;
pub(crate) use monitors::Monitors;
pub(crate) use pubsub::Topic;
pub(crate) use tracking::Tracker;

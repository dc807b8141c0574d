//! What a write may ask for, and what it reports.

use crate::clock::{LAST, nanos};
use std::time::{Duration, SystemTime};

/// The conditions and TTL of one write. The default is that of [`insert`](crate::Cache::insert).
///
/// Of the four TTL methods the last one called counts, as does the last of the two conditions.
///
/// ```
/// use plimsoll::{Cache, InsertOptions, Written};
/// use std::time::Duration;
///
/// let locks = Cache::with_max_entries(1000);
/// let lease = InsertOptions::default().if_absent().ttl(Duration::from_secs(30));
/// assert_eq!(locks.insert_with_options("job", "first", lease)?, Written::Inserted);
/// assert_eq!(locks.insert_with_options("job", "second", lease)?, Written::Skipped);
/// # Ok::<(), plimsoll::Rejected>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct InsertOptions {
    pub(super) expiry: Expiry,
    /// Whether the key must be present, must be absent, or neither.
    pub(super) requires_presence: Option<bool>,
    pub(super) overdraft: bool,
    /// In nanoseconds.
    pub(super) idle_time: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Expiry {
    /// Whatever the cache was built with.
    #[default]
    Inherited,
    After(Duration),
    At(SystemTime),
    Kept,
    Never,
}

impl InsertOptions {
    /// Expires the entry after `ttl`. Zero stores nothing, and removes the old entry.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { expiry: Expiry::After(ttl), ..self }
    }

    /// Expires the entry when the wall clock reaches `deadline`, even if that is set meanwhile. A past one stores
    /// nothing, and removes the old entry.
    pub fn expires_at(self, deadline: SystemTime) -> Self {
        Self { expiry: Expiry::At(deadline), ..self }
    }

    /// Keeps the old entry's deadline, or its lack of one, and its own [idle time](Self::time_to_idle). A new key
    /// gets the cache's TTL.
    pub fn keep_ttl(self) -> Self {
        Self { expiry: Expiry::Kept, ..self }
    }

    /// Gives the entry no TTL, even if the cache has one.
    pub fn no_ttl(self) -> Self {
        Self { expiry: Expiry::Never, ..self }
    }

    /// Expires the entry if it is neither read nor written for `idle`, whatever its TTL. It takes the place of the
    /// cache's [`time_to_idle`](crate::CacheBuilder::time_to_idle). Zero stores nothing, and removes the old entry.
    pub fn time_to_idle(self, idle: Duration) -> Self {
        Self { idle_time: Some(nanos(idle).min(LAST)), ..self }
    }

    /// Writes only if the key has no value.
    pub fn if_absent(self) -> Self {
        Self { requires_presence: Some(false), ..self }
    }

    /// Writes only if the key has a value.
    pub fn if_present(self) -> Self {
        Self { requires_presence: Some(true), ..self }
    }

    /// Stores the entry whatever the limits: it neither evicts nor is rejected. The excess goes in
    /// the next maintenance cycle, or in [`Budget::make_room`](crate::Budget::make_room).
    pub fn overdraft(self) -> Self {
        Self { overdraft: true, ..self }
    }
}

/// What a write that was not rejected did.
///
/// ```
/// use plimsoll::{Cache, InsertOptions, Written};
///
/// let cache = Cache::with_max_entries(100);
/// let once = InsertOptions::default().if_absent();
/// assert_eq!(cache.insert_with_options("lock", 1, once)?, Written::Inserted);
/// assert_eq!(cache.insert_with_options("lock", 2, once)?, Written::Skipped);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Written {
    /// The key had no value, and now has this one.
    Inserted,
    /// This value took the place of another.
    Replaced,
    /// The condition did not hold, and nothing changed.
    Skipped,
    /// The deadline had already come: nothing was stored, and any old value was removed.
    Expired,
}

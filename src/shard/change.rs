//! The stream of committed changes.

use crate::table::RemovalCause;
use std::time::SystemTime;

/// One committed change, as given to [`on_change`](crate::CacheBuilder::on_change).
///
/// Applying a cache's changes to another, in order, reproduces its contents.
///
/// ```
/// use plimsoll::{Cache, Change};
///
/// let (log, logged) = std::sync::mpsc::channel();
/// let record = move |change: Change<'_, u32, u32>| {
///     if let Change::Put { key, value, .. } = change {
///         let _ = log.send((*key, *value));
///     }
/// };
/// let cache = Cache::builder().max_entries(100).on_change(record).build()?;
/// cache.insert(1, 10)?;
/// assert_eq!(logged.try_recv()?, (1, 10));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Change<'a, K, V> {
    /// A value was stored, or changed in place by [`update`](crate::Cache::update).
    #[non_exhaustive]
    Put {
        /// The key.
        key: &'a K,
        /// The new value.
        value: &'a V,
        /// The entry's deadline, if it has one.
        expires_at: Option<SystemTime>,
    },
    /// An entry's deadline was set or lifted.
    #[non_exhaustive]
    Deadline {
        /// The key.
        key: &'a K,
        /// The new deadline, if there is one.
        expires_at: Option<SystemTime>,
    },
    /// An entry was removed, evicted or found expired. A replacement is only a `Put`.
    #[non_exhaustive]
    Remove {
        /// The key.
        key: &'a K,
        /// Why it went.
        cause: RemovalCause,
    },
    /// Every entry was removed.
    Clear,
}

pub(crate) type KeyLock<K> = Box<dyn Fn(&K, &mut dyn FnMut()) + Send + Sync>;

pub(crate) type ChangeHook<K, V> = Box<dyn Fn(Change<'_, K, V>) + Send + Sync>;

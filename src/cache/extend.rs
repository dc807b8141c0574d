//! Filling a cache from an iterator, on one thread or on rayon's.

use super::Cache;
#[cfg(feature = "rayon")]
use rayon::iter::{IntoParallelIterator, ParallelExtend, ParallelIterator};
use std::hash::{BuildHasher, Hash};

/// Inserts each pair as [`insert`](Cache::insert) does. A pair that is refused is dropped, and
/// counted in [`Stats::rejected`](crate::Stats::rejected).
impl<K, V, S> Extend<(K, V)> for &Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(key, value)| _ = self.insert(key, value));
    }
}

/// As for `&Cache`.
impl<K, V, S> Extend<(K, V)> for Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        (&*self).extend(pairs);
    }
}

/// As [`Extend`], on rayon's threads. Of two pairs with one key, either may stay.
///
/// ```
/// use rayon::prelude::*;
///
/// let mut cache = plimsoll::Cache::<u64, String>::builder().build()?;
/// cache.par_extend((0..1000u64).into_par_iter().map(|id| (id, format!("user {id}"))));
/// assert_eq!(cache.len(), 1000);
/// # Ok::<(), plimsoll::ConfigError>(())
/// ```
#[cfg(feature = "rayon")]
impl<K, V, S> ParallelExtend<(K, V)> for &Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher + Send + Sync,
{
    fn par_extend<I: IntoParallelIterator<Item = (K, V)>>(&mut self, pairs: I) {
        pairs.into_par_iter().for_each(|(key, value)| _ = self.insert(key, value));
    }
}

/// As for `&Cache`.
#[cfg(feature = "rayon")]
impl<K, V, S> ParallelExtend<(K, V)> for Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher + Send + Sync,
{
    fn par_extend<I: IntoParallelIterator<Item = (K, V)>>(&mut self, pairs: I) {
        (&*self).par_extend(pairs);
    }
}

//! Looking many keys up at once, so that their waits for memory overlap.

use super::Cache;
use crate::shard::{KeyHash, PREFETCH_BATCH};
use equivalent::Equivalent;
use std::hash::{BuildHasher, Hash};

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher> Cache<K, V, S> {
    /// What [`get`](Self::get) gives for each key, in order. In a cache too big for the processor's
    /// own, this is about twice as quick as a loop.
    ///
    /// Each lookup stands alone: a write may come between two of them.
    ///
    /// ```
    /// let cache = plimsoll::Cache::<String, u32>::with_max_entries(100);
    /// cache.insert("a".into(), 1)?;
    /// assert_eq!(cache.get_many(["a", "b", "a"]), [Some(1), None, Some(1)]);
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    pub fn get_many<'k, Q>(&self, keys: impl IntoIterator<Item = &'k Q>) -> Vec<Option<V>>
    where
        Q: Hash + Equivalent<K> + ?Sized + 'k,
        V: Clone,
    {
        let (store, keys) = (&*self.inner.store, keys.into_iter());
        let mut values = Vec::with_capacity(keys.size_hint().0);
        self.in_prefetched_batches(keys, |hashes, keys| {
            let read = |(&hash, &key)| store.read(hash, key, |entry| entry.value().clone());
            values.extend(hashes.iter().zip(keys).map(read));
        });
        values
    }

    /// Says that these keys are about to be read or written, so that the processor can fetch them
    /// together. It is only a hint: it changes nothing, and counts as no access, hit or miss.
    ///
    /// Use it ahead of calls that [`get_many`](Self::get_many) cannot make, a few dozen keys at a
    /// time. It hashes each key, so it pays only in a cache too big for the processor's own.
    ///
    /// ```
    /// let pages = plimsoll::Cache::<String, Vec<u8>>::with_max_entries(100);
    /// pages.insert("/a".into(), vec![0; 4096])?;
    /// let paths = ["/a", "/b"];
    /// pages.prefetch(paths);
    /// assert_eq!(paths.map(|path| pages.read(path, Vec::len)), [Some(4096), None]);
    /// # Ok::<(), plimsoll::Rejected>(())
    /// ```
    pub fn prefetch<'k, Q>(&self, keys: impl IntoIterator<Item = &'k Q>)
    where
        Q: Hash + Equivalent<K> + ?Sized + 'k,
    {
        self.in_prefetched_batches(keys.into_iter(), |_, _| ());
    }

    /// The iterator and the keys' `Hash` run under no pin.
    #[inline(always)]
    fn in_prefetched_batches<'k, Q: Hash + ?Sized + 'k>(
        &self,
        keys: impl Iterator<Item = &'k Q>,
        mut visit: impl FnMut(&[KeyHash], &[&'k Q]),
    ) {
        let mut keys = keys.fuse();
        while let Some(first) = keys.next() {
            let (mut batch, mut len) = ([first; PREFETCH_BATCH], 1);
            for (place, key) in batch[1..].iter_mut().zip(&mut keys) {
                (*place, len) = (key, len + 1);
            }
            let mut hashes = [KeyHash::default(); PREFETCH_BATCH];
            hashes.iter_mut().zip(&batch[..len]).for_each(|(hash, key)| *hash = self.inner.hash(*key));
            self.inner.store.prefetch_entries(&hashes[..len]);
            visit(&hashes[..len], &batch[..len]);
        }
    }
}

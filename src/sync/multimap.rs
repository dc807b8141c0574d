//! A concurrent map from a key to a short list: dashmap, or a mutex that loom can see into.

use std::hash::Hash;

#[cfg(not(plimsoll_loom))]
pub(crate) struct MultiMap<K, T>(dashmap::DashMap<K, Vec<T>, foldhash::fast::RandomState>);

#[cfg(not(plimsoll_loom))]
impl<K: Hash + Eq, T> MultiMap<K, T> {
    pub(crate) fn new() -> Self {
        Self(dashmap::DashMap::default())
    }

    /// Runs `visit` on a key's list, under a lock.
    pub(crate) fn with<R>(&self, key: K, visit: impl FnOnce(&mut Vec<T>) -> R) -> R {
        match self.0.entry(key) {
            dashmap::Entry::Occupied(mut entry) => {
                let result = visit(entry.get_mut());
                if entry.get().is_empty() {
                    entry.remove();
                }
                result
            }
            dashmap::Entry::Vacant(entry) => {
                let mut list = Vec::new();
                let result = visit(&mut list);
                if !list.is_empty() {
                    entry.insert(list);
                }
                result
            }
        }
    }

    /// Clones of all the items. Each list is as it was at some moment of the call.
    pub(crate) fn items(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.0.iter().flat_map(|list| list.value().clone()).collect()
    }

    pub(crate) fn shrink(&self) {
        self.0.shrink_to_fit();
    }
}

#[cfg(plimsoll_loom)]
pub(crate) struct MultiMap<K, T>(super::Mutex<std::collections::HashMap<K, Vec<T>>>);

#[cfg(plimsoll_loom)]
impl<K: Hash + Eq, T> MultiMap<K, T> {
    pub(crate) fn new() -> Self {
        Self(super::Mutex::default())
    }

    pub(crate) fn with<R>(&self, key: K, visit: impl FnOnce(&mut Vec<T>) -> R) -> R {
        visit(self.0.lock().entry(key).or_default())
    }

    pub(crate) fn items(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.0.lock().values().flatten().cloned().collect()
    }

    pub(crate) fn shrink(&self) {}
}

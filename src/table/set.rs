//! The tables of one cache, which share its grace periods.

use super::{KeyHash, Retired, Stored, Table};
use crate::lazyfree::Reclaimer;
use std::sync::Arc;

pub(crate) struct Tables<K: Stored, V: Stored, X> {
    /// A power of two of them.
    tables: Box<[Table<K, V, X>]>,
    mask: usize,
    /// That of every table. A pin reaches it from here, and so need not wait for the key's hash.
    pub(crate) reclaimer: Arc<Reclaimer<Retired<K, V>>>,
}

impl<K: Stored, V: Stored, X> Tables<K, V, X> {
    pub(crate) fn new(reclaimer: Arc<Reclaimer<Retired<K, V>>>, owners: impl Iterator<Item = X>) -> Self {
        let tables: Box<[_]> = owners.map(|owner| Table::new(reclaimer.clone(), owner)).collect();
        assert!(tables.len().is_power_of_two());
        Self { mask: tables.len() - 1, tables, reclaimer }
    }

    #[inline(always)]
    pub(crate) fn index_of(&self, hash: KeyHash) -> usize {
        hash.shard(self.mask)
    }

    #[inline(always)]
    pub(crate) fn of(&self, hash: KeyHash) -> &Table<K, V, X> {
        // SAFETY: the index is masked by one less than the length, which is not zero.
        unsafe { self.tables.get_unchecked(self.index_of(hash)) }
    }
}

impl<K: Stored, V: Stored, X> std::ops::Deref for Tables<K, V, X> {
    type Target = [Table<K, V, X>];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.tables
    }
}

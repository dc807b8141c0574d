//! How a cache learns what an entry owns.

use crate::heap::{HeapSize, Sizer};
use crate::shard::{Measure, Weight};
use std::sync::Arc;

/// From here a value is dropped on a worker. Either takes a few microseconds to free, which is
/// about what the hand-over costs.
const BIG_BYTES: u64 = 64 << 10;
const BIG_ALLOCATIONS: u64 = 64;

type WeighFn<K, V> = Arc<dyn Fn(&K, &V) -> u64 + Send + Sync>;

pub(super) enum Weigher<K, V> {
    /// Only the entry itself is charged.
    Unweighed,
    /// The first gives the bytes and allocations that the second would report, and is compiled for just that.
    HeapSize(fn(&K, &V) -> (u64, u64), Measure<K, V>),
    Custom(WeighFn<K, V>),
}

impl<K: HeapSize, V: HeapSize> Weigher<K, V> {
    pub(super) fn heap_size() -> Self {
        let totals = |key: &K, value: &V| {
            let mut sizer = Sizer::of(key);
            value.heap_size(&mut sizer);
            (sizer.bytes(), sizer.allocations())
        };
        Self::HeapSize(totals, |key, value, sizer| {
            key.heap_size(sizer);
            value.heap_size(sizer);
        })
    }
}

impl<K, V> Clone for Weigher<K, V> {
    fn clone(&self) -> Self {
        match self {
            Self::Unweighed => Self::Unweighed,
            Self::HeapSize(totals, measure) => Self::HeapSize(*totals, *measure),
            Self::Custom(weigh) => Self::Custom(weigh.clone()),
        }
    }
}

impl<K, V> Weigher<K, V> {
    pub(super) fn measure(&self) -> Option<Measure<K, V>> {
        if let Self::HeapSize(_, measure) = self { Some(*measure) } else { None }
    }

    /// `None` if the pair owns nothing and never can.
    #[inline]
    pub(super) fn weigh(&self, key: &K, value: &V) -> Option<Weight> {
        let (bytes, allocations) = match self {
            Self::Unweighed => (0, 0),
            Self::HeapSize(totals, _) => totals(key, value),
            Self::Custom(weigh) => (weigh(key, value), 0),
        };
        let is_big = bytes.saturating_add(size_of::<(K, V)>() as u64) >= BIG_BYTES || allocations > BIG_ALLOCATIONS;
        let may_change = match self {
            Self::Unweighed => false,
            Self::HeapSize(..) => std::mem::needs_drop::<(K, V)>(),
            Self::Custom(_) => true,
        };
        (may_change || is_big || bytes != 0).then_some(Weight { bytes, is_big })
    }
}

//! How a cache learns what an entry owns.

use crate::heap::{HeapSize, Sizer};
use crate::shard::Weight;

/// From here a value is dropped on a worker. Either takes a few microseconds to free, which is
/// about what the hand-over costs.
const BIG_BYTES: u64 = 64 << 10;
const BIG_ALLOCATIONS: u64 = 64;

type WeighFn<K, V> = Box<dyn Fn(&K, &V) -> u64 + Send + Sync>;

pub(super) enum Weigher<K, V> {
    /// Only the entry itself is charged.
    Unweighed,
    HeapSize(fn(&K, &V) -> Sizer),
    Custom(WeighFn<K, V>),
}

impl<K: HeapSize, V: HeapSize> Weigher<K, V> {
    pub(super) fn heap_size() -> Self {
        Self::HeapSize(|key, value| {
            let mut sizer = Sizer::of(key);
            value.heap_size(&mut sizer);
            sizer
        })
    }
}

impl<K, V> Weigher<K, V> {
    /// `None` if the pair owns nothing and never can.
    #[inline]
    pub(super) fn weigh(&self, key: &K, value: &V) -> Option<Weight> {
        let (bytes, allocations) = match self {
            Self::Unweighed => (0, 0),
            Self::HeapSize(measure) => {
                let sizer = measure(key, value);
                (sizer.bytes(), sizer.allocations())
            }
            Self::Custom(weigh) => (weigh(key, value), 0),
        };
        let is_big = bytes.saturating_add(size_of::<(K, V)>() as u64) >= BIG_BYTES || allocations > BIG_ALLOCATIONS;
        let may_change = match self {
            Self::Unweighed => false,
            Self::HeapSize(_) => std::mem::needs_drop::<(K, V)>(),
            Self::Custom(_) => true,
        };
        (may_change || is_big || bytes != 0).then_some(Weight { bytes, is_big })
    }
}

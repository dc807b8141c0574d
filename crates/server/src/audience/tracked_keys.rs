//! The keys that tracking clients have read, each with their ids. As in Redis, a key is the same in every database.

use crate::value::Blob;
use indexmap::IndexMap;
use parking_lot::Mutex;
use plimsoll::{ExemptMemory, Sizer};
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const PARTS: usize = 32;

/// In ascending order.
pub(super) type Readers = SmallVec<[u64; 1]>;

/// The entry, its hash and its index.
const SLOT_BYTES: usize = size_of::<(Blob, Readers)>() + 18;

#[derive(Default)]
#[repr(align(128))]
struct Part {
    keys: IndexMap<Blob, Readers>,
    /// What the keys and their lists own.
    owned: u64,
    exempt: ExemptMemory,
}

/// The totals change under a part's lock, and order nothing.
#[derive(Default)]
pub(super) struct TrackedKeys {
    parts: Box<[Mutex<Part>; PARTS]>,
    /// Colliding keys only share a lock, so this hasher need not resist flooding.
    hasher: foldhash::fast::RandomState,
    len: AtomicU64,
    bytes: AtomicU64,
}

fn owned_by(key: &Blob, readers: &Readers) -> u64 {
    Sizer::of(key).bytes() + list_bytes(readers)
}

fn list_bytes(readers: &Readers) -> u64 {
    if readers.spilled() { (readers.capacity() * size_of::<u64>()) as u64 } else { 0 }
}

impl Part {
    fn remove(&mut self, index: usize) -> Option<(Blob, Readers)> {
        let (key, readers) = self.keys.swap_remove_index(index)?;
        self.owned -= owned_by(&key, &readers);
        if self.keys.len() <= self.keys.capacity() / 4 {
            self.keys.shrink_to(self.keys.len() * 2);
        }
        Some((key, readers))
    }
}

impl TrackedKeys {
    #[inline]
    pub(super) fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    fn change<R>(&self, part: usize, change: impl FnOnce(&mut Part) -> R) -> R {
        let part = &mut *self.parts[part % PARTS].lock();
        let (len, outcome) = (part.keys.len(), change(part));
        let bytes = part.owned + (part.keys.capacity() * SLOT_BYTES) as u64;
        for (total, old, new) in
            [(&self.len, len as u64, part.keys.len() as u64), (&self.bytes, part.exempt.bytes(), bytes)]
        {
            if old != new {
                total.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        }
        part.exempt.set(bytes);
        outcome
    }

    /// A list that is about to grow first drops the readers that have gone.
    pub(super) fn insert(&self, key: &[u8], reader: u64, is_tracking: impl Fn(u64) -> bool) {
        self.change(self.hasher.hash_one(key) as usize, |part| {
            let Some(readers) = part.keys.get_mut(key) else {
                let (key, readers) = (key.into(), Readers::from_buf([reader]));
                part.owned += owned_by(&key, &readers);
                return drop(part.keys.insert(key, readers));
            };
            if readers.binary_search(&reader).is_err() {
                part.owned -= list_bytes(readers);
                if readers.len() == readers.capacity() {
                    readers.retain(|id| is_tracking(*id));
                }
                readers.insert(readers.partition_point(|&id| id < reader), reader);
                part.owned += list_bytes(readers);
            }
        });
    }

    pub(super) fn remove(&self, key: &[u8]) -> Readers {
        let removed = self.change(self.hasher.hash_one(key) as usize, |part| part.remove(part.keys.get_index_of(key)?));
        removed.map(|(_, readers)| readers).unwrap_or_default()
    }

    pub(super) fn remove_any(&self) -> Option<(Blob, Readers)> {
        let (start, draw) = (rand::random_range(0..PARTS), rand::random::<u32>() as usize);
        (start..start + PARTS)
            .find_map(|part| self.change(part, |part| part.remove(draw.checked_rem(part.keys.len())?)))
    }

    pub(super) fn clear(&self) {
        (0..PARTS).for_each(|part| self.change(part, |part| (part.keys, part.owned) = Default::default()));
    }
}

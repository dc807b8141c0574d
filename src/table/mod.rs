//! A hash table with lock-free reads, which grows and shrinks one small segment at a time.
//!
//! ```text
//! Table ─▶ directory (indexed by the top hash bits; neighbours may share a segment)
//!            └─▶ segment (2 to 96 buckets, probed linearly)
//!                  └─▶ bucket (one cache line: 5 tags, 5 links, 5 ranks) ─▶ entry
//! ```
//!
//! Safety arguments cite these rules.
//!
//! 1. Only the holder of the writer lock changes the directory, a segment or a bucket, or
//!    reads ranks and ghosts.
//! 2. An entry, segment or directory is complete before a Release store links it. Afterwards only
//!    its atomics change, and an entry never moves within a segment.
//! 3. Whatever is unlinked goes to the table's limbo, once, and is not freed before the lock's holder
//!    has begun to unlock. So a pointer loaded under the lock is valid while that is held. For a
//!    reader, segments and directories are valid while its pin searches, and an entry while its pin
//!    protects it. A pin that finds itself ejected uses nothing that it had loaded.
//! 4. A replaced segment or directory is never written again. A reader still in it sees the table
//!    as it was at the replacement, which is an instant within that reader's call.

#![allow(unsafe_code)]

mod block;
mod bucket;
mod entry;
mod hash;
mod locked;
mod page;
mod probe;
mod ranks;
mod resize;
mod retired;
mod segment;
mod set;
mod slots;
mod walk;

use crate::lazyfree::{Limbo, Reclaimer};
use crate::sync::{AtomicPtr, Mutex, barrier};
use crossbeam_utils::CachePadded;
pub(crate) use entry::{EntryRef, NewEntry, Timers, Weight};
pub(crate) use hash::KeyHash;
pub(crate) use locked::Locked;
pub(crate) use page::Page;
pub(crate) use probe::{Glance, Hit, PREFETCH_BATCH};
pub(crate) use ranks::{BucketRef, Buckets, UNRANKED};
pub(crate) use resize::{Growth, smallest_table_bytes};
pub use retired::RemovalCause;
pub(crate) use retired::{RemovalListener, Retired};
pub(crate) use segment::Position;
pub(crate) use set::Tables;
pub(crate) use slots::Slots;
use std::sync::Arc;

/// What may be stored.
pub(crate) trait Stored: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Stored for T {}

/// `X` is whatever else the owner keeps under the writer lock. A table must be cleared before it
/// is dropped, or its entries leak.
pub(crate) struct Table<K: Stored, V: Stored, X> {
    /// A [`segment::Directory`], or null while the table is empty.
    directory: AtomicPtr<u8>,
    reclaimer: Arc<Reclaimer<Retired<K, V>>>,
    /// Padded, so that writers never dirty the line above.
    writer: CachePadded<Mutex<WriterState<K, V, X>>>,
}

/// In this order, so that what an overwrite changes shares a cache line with the lock word.
#[repr(C)]
struct WriterState<K, V, X> {
    limbo: Limbo<Retired<K, V>>,
    occupancy: resize::Occupancy,
    owner: X,
}

impl<K: Stored, V: Stored, X> Table<K, V, X> {
    fn new(reclaimer: Arc<Reclaimer<Retired<K, V>>>, owner: X) -> Self {
        let state = WriterState { owner, limbo: Limbo::default(), occupancy: resize::Occupancy::default() };
        Self { directory: AtomicPtr::new(std::ptr::null_mut()), reclaimer, writer: CachePadded::new(Mutex::new(state)) }
    }

    /// # Safety
    /// The caller uses it, and what it leads to, only as rule 3 allows.
    #[inline(always)]
    unsafe fn directory<'a>(&self) -> Option<segment::Directory<'a, K, V>> {
        // Pairs with the Release store in `Root::set_directory`.
        let directory = self.directory.load(barrier::LOOKUP);
        // SAFETY: the caller's guarantee.
        unsafe { segment::Directory::from_raw(directory) }
    }
}

//! One value for each thread, found without a lock and visible to all.
//!
//! Each live thread leases the lowest free number. Values sit in chunks that double in size and
//! never move. A finished thread's value passes, as it is, to the next holder of its number.

use crate::sync::{AtomicPtr, AtomicU64, Ordering, RelaxedU64, const_thread_local};
use std::cell::Cell;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

const FIRST_CHUNK: usize = 4;

/// The last chunk is never allocated: a thread with no number points there, and so the fast path
/// has a single check. The others hold 2^33 - 4 threads.
const CHUNKS: usize = if cfg!(plimsoll_loom) { 2 } else { 32 };

#[derive(Clone, Copy, PartialEq, Eq)]
struct Location {
    chunk: u32,
    offset: u32,
}

const NOWHERE: Location = Location { chunk: CHUNKS as u32 - 1, offset: 0 };

/// A bit for each number that is leased, enough for as many threads as Linux allows. It has no lock,
/// which a preempted thread or a `fork` could leave held. Pages that are never touched cost nothing.
#[cfg(not(plimsoll_loom))]
static LEASED: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];
#[cfg(plimsoll_loom)]
loom::lazy_static!(static ref LEASED: [AtomicU64; 1] = Default::default(););

const_thread_local! { static LOCATION: Cell<Location> = Cell::new(NOWHERE); }
const_thread_local! { static LEASE: Cell<Option<Lease>> = Cell::new(None); }

/// This thread's hold on a number.
struct Lease(usize);

impl Lease {
    fn take() -> Self {
        let take_lowest = |(index, word): (usize, &AtomicU64)| {
            // Acquire: pairs with the Release update in `drop`, by the number's last holder.
            let was = word.fetch_update(Ordering::Acquire, Ordering::Relaxed, |bits| Some(bits | bits.checked_add(1)?));
            Some(index * 64 + was.ok()?.trailing_ones() as usize)
        };
        let number = LEASED.iter().enumerate().find_map(take_lowest).expect("there are fewer than 2^22 threads");
        let chunk = (number / FIRST_CHUNK + 1).ilog2();
        assert!(chunk < NOWHERE.chunk);
        let offset = number + FIRST_CHUNK - (FIRST_CHUNK << chunk);
        LOCATION.with(|location| location.set(Location { chunk, offset: offset as u32 }));
        Self(number)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Loom destroys its statics and all thread-locals before it runs this.
        if cfg!(not(plimsoll_loom)) {
            LOCATION.with(|location| location.set(NOWHERE));
            // Release: pairs with the Acquire update in `take`.
            LEASED[self.0 / 64].fetch_and(!(1 << (self.0 % 64)), Ordering::Release);
        }
    }
}

pub(super) struct PerThread<T> {
    chunks: [AtomicPtr<T>; CHUNKS],
    len: RelaxedU64,
}

impl<T: Default + Send + Sync> PerThread<T> {
    pub(super) fn new() -> Self {
        Self { chunks: std::array::from_fn(|_| AtomicPtr::new(null_mut())), len: RelaxedU64::default() }
    }

    /// This thread's value, if it has one yet.
    #[inline]
    pub(super) fn get(&self) -> Option<&T> {
        let location = LOCATION.with(Cell::get);
        // SAFETY: the chunk is `NOWHERE`'s, or one that `Lease::take` has checked.
        // Acquire: pairs with the Release exchange in `create`.
        let chunk = unsafe { self.chunks.get_unchecked(location.chunk as usize) }.load(Ordering::Acquire);
        // SAFETY: a published chunk lives as long as `self`, and a location's offset is inside its chunk.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(location.offset as usize) })
    }

    /// Makes this thread's value, unless it is so far through its thread-local destructors that it could
    /// not give its number back.
    #[cold]
    pub(super) fn create(&self) -> Option<&T> {
        if LOCATION.with(Cell::get) == NOWHERE {
            LEASE.try_with(|lease| lease.set(Some(Lease::take()))).ok()?;
        }
        if self.get().is_none() {
            let index = LOCATION.with(Cell::get).chunk as usize;
            let values: Box<[T]> = (0..FIRST_CHUNK << index).map(|_| T::default()).collect();
            let values = Box::into_raw(values);
            // Release: pairs with the Acquire loads in `get` and `iter`. Acquire on failure: pairs
            // with the winner's exchange.
            let published =
                self.chunks[index].compare_exchange(null_mut(), values.cast(), Ordering::AcqRel, Ordering::Acquire);
            if published.is_err() {
                // SAFETY: the box was made above, and nobody else has seen it.
                drop(unsafe { Box::from_raw(values) });
            } else {
                self.len.add(values.len() as u64);
            }
        }
        self.get()
    }

    /// How many values [`iter`](Self::iter) gives.
    pub(super) fn len(&self) -> u64 {
        self.len.get()
    }

    /// The values of all threads, and some that no thread has used.
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: a published chunk lives as long as `self`.
        self.chunks().flat_map(|chunk| unsafe { &*chunk })
    }
}

impl<T> PerThread<T> {
    fn chunks(&self) -> impl Iterator<Item = *mut [T]> {
        self.chunks[..CHUNKS - 1].iter().enumerate().filter_map(|(index, chunk)| {
            // Acquire: pairs with the Release exchange in `create`.
            let chunk = chunk.load(Ordering::Acquire);
            (!chunk.is_null()).then(|| slice_from_raw_parts_mut(chunk, FIRST_CHUNK << index))
        })
    }
}

impl<T> Drop for PerThread<T> {
    fn drop(&mut self) {
        for chunk in self.chunks() {
            // SAFETY: `create` made the chunk from a box of this length, and no borrow of it is left.
            drop(unsafe { Box::from_raw(chunk) });
        }
    }
}

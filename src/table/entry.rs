//! An entry: one allocation of header, key, value and up to four more words.
//!
//! ```text
//! │ access (4) │ prefix, kind (4) │ deadline (8) │ key │ value │ weight? │ idle deadline? │ idle time, refresh time? │
//! ```
//!
//! The weight is left out where it can only be the size of the entry itself, so that a pair of
//! `u64`s takes 32 bytes and never straddles a cache line. The others are its [`Timers`].

use super::KeyHash;
use super::hash::PREFIX_MASK;
use crate::clock::{Deadline, IDLE_ONLY, NEVER, Nanos, instant_of};
use crate::heap::allocator::Uncached;
use crate::heap::{Sizer, fixed_size_class};
use crate::lazyfree::FreeStats;
use crate::policy::Access;
use crate::sync::{AtomicU32, AtomicU64, ModelledU64, Ordering};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

const BIG: u64 = 1 << 63;

/// Charges are capped here, so that no sum of them can overflow.
const MAX_CHARGE: u64 = 1 << 50;

#[repr(C)]
struct Header {
    access: AtomicU32,
    /// The prefix, with the kind in its low bits: the number of extra words, or 3 for all four.
    prefix: u32,
    deadline: AtomicU64,
}

#[repr(C)]
struct Entry<K, V> {
    header: Header,
    key: ManuallyDrop<K>,
    value: ManuallyDrop<V>,
}

#[repr(C)]
struct Allocation<K, V, const WORDS: usize> {
    entry: Entry<K, V>,
    words: [ModelledU64; WORDS],
}

/// What an entry with this many extra words takes from the allocator.
#[inline(always)]
fn own_bytes<K, V, const WORDS: usize>() -> u64 {
    fixed_size_class::<Allocation<K, V, WORDS>>()
}

/// What a key and value own beyond their entry.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weight {
    pub(crate) bytes: u64,
    /// Whether dropping them would hold a caller up.
    pub(crate) is_big: bool,
}

/// The words that an entry has for times other than its deadline. One that is unused holds `NEVER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timers {
    None,
    /// An idle deadline, for the cache's idle time.
    Idle,
    /// Also an idle time of its own, and when it is to be refreshed.
    All,
}

/// Starts fetching the entry at or a byte before `start`, with a second line if its key and value reach into one.
#[inline(always)]
pub(super) fn prefetch_whole<K, V>(start: *const u8) {
    crate::arch::prefetch(start);
    if !size_of::<Entry<K, V>>().is_power_of_two() {
        crate::arch::prefetch(start.wrapping_add(size_of::<Entry<K, V>>().min(64) - 2));
    }
}

/// A borrowed entry.
pub(crate) struct EntryRef<'a, K, V> {
    /// Raw, since a reference to the entry would not reach the words behind it.
    pointer: NonNull<Entry<K, V>>,
    _entry: PhantomData<&'a Entry<K, V>>,
}

impl<K, V> Clone for EntryRef<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for EntryRef<'_, K, V> {}

impl<'a, K, V> EntryRef<'a, K, V> {
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        prefetch_whole::<K, V>(self.pointer.as_ptr().cast());
    }

    /// # Safety
    /// `pointer` is an entry of these types that stays alive for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(pointer: NonNull<u8>) -> Self {
        Self { pointer: pointer.cast(), _entry: PhantomData }
    }

    #[inline(always)]
    fn entry(self) -> &'a Entry<K, V> {
        // SAFETY: `new` requires the entry to live for `'a`, and only its atomics change (table rule 2).
        unsafe { self.pointer.as_ref() }
    }

    #[inline(always)]
    fn kind(self) -> usize {
        (self.entry().header.prefix & !PREFIX_MASK) as usize
    }

    #[inline(always)]
    fn word<const INDEX: usize>(self) -> Option<&'a ModelledU64> {
        const { assert!(INDEX < 4) };
        // SAFETY: `NewEntry::new` put the words of this kind right behind the entry, whose size is a
        // multiple of their alignment.
        (self.kind() > const { if INDEX < 2 { INDEX } else { 2 } })
            .then(|| unsafe { self.pointer.add(1).cast().add(INDEX).as_ref() })
    }

    #[inline(always)]
    pub(crate) fn key(self) -> &'a K {
        &self.entry().key
    }

    #[inline(always)]
    pub(crate) fn value(self) -> &'a V {
        &self.entry().value
    }

    /// Tells this entry from every other that is alive.
    #[inline]
    pub(crate) fn address(self) -> usize {
        self.pointer.addr().get()
    }

    #[inline]
    pub(crate) fn prefix(self) -> u32 {
        self.entry().header.prefix & PREFIX_MASK
    }

    #[inline(always)]
    pub(crate) fn access(self) -> Access {
        // Relaxed: a hint that pairs with nothing. Racing touches may lose one another.
        Access(self.entry().header.access.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub(crate) fn set_access(self, access: Access) {
        // Relaxed: as in `access`.
        self.entry().header.access.store(access.0, Ordering::Relaxed);
    }

    #[inline(always)]
    pub(crate) fn deadline(self) -> Deadline {
        // Acquire: pairs with the exchange in `swap_deadline`.
        self.entry().header.deadline.load(Ordering::Acquire)
    }

    /// Changes the deadline if it is still `current`, or else returns what it is.
    pub(crate) fn swap_deadline(self, current: Deadline, new: Deadline) -> Result<Deadline, Deadline> {
        // AcqRel: pairs with the load in `deadline`, and with itself in a racing caller.
        self.entry().header.deadline.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn idle_deadline(self) -> Option<&'a ModelledU64> {
        self.word::<1>()
    }

    /// A deadline as this entry must hold it. One that can go idle is volatile even with no TTL.
    #[inline]
    pub(crate) fn fit_deadline(self, deadline: Deadline) -> Deadline {
        if self.idle_deadline().is_some_and(|idle| idle.get() != NEVER) { deadline.min(IDLE_ONLY) } else { deadline }
    }

    /// The idle time that it has in place of the cache's.
    #[inline]
    pub(crate) fn own_idle_time(self) -> Option<u64> {
        self.word::<2>().map(ModelledU64::get).filter(|&idle| idle != NEVER)
    }

    #[inline]
    pub(crate) fn refresh_word(self) -> Option<&'a ModelledU64> {
        self.word::<3>()
    }

    /// When an entry with this deadline expires, unless it is read first.
    #[inline]
    pub(crate) fn due(self, deadline: Deadline) -> Nanos {
        // An entry that can go idle never has `NEVER`.
        if deadline == NEVER {
            return NEVER;
        }
        let end = instant_of(deadline);
        self.idle_deadline().map_or(end, |idle| idle.get().min(end))
    }

    /// The bytes that the ledger holds for this entry.
    #[inline]
    pub(crate) fn charge(self) -> u64 {
        self.word::<0>().map_or_else(own_bytes::<K, V, 0>, |weight| weight.get() & !BIG)
    }

    #[inline]
    pub(crate) fn is_big(self) -> bool {
        self.word::<0>().is_some_and(|weight| weight.get() & BIG != 0)
    }

    /// Records a new weight, in an entry that has a word for it.
    #[inline]
    pub(crate) fn set_weight(self, weight: Weight) {
        if let Some(word) = self.word::<0>() {
            word.set((self.own_bytes() + weight.bytes.min(MAX_CHARGE)) | if weight.is_big { BIG } else { 0 });
        }
    }

    #[inline(always)]
    fn own_bytes(self) -> u64 {
        match self.kind() {
            0 => own_bytes::<K, V, 0>(),
            1 => own_bytes::<K, V, 1>(),
            2 => own_bytes::<K, V, 2>(),
            _ => own_bytes::<K, V, 4>(),
        }
    }

    pub(crate) fn report_own_allocation(self, sizer: &mut Sizer) {
        // SAFETY: the entry is a box, and lives for `'a`.
        unsafe { sizer.allocation_at(self.pointer.as_ptr(), self.own_bytes() as usize) };
    }

    pub(crate) fn allocate_beside(self, allocator: &Uncached) {
        // SAFETY: as above.
        unsafe { allocator.allocate_beside(self.pointer.cast(), self.own_bytes()) };
    }
}

/// Owns an entry, and frees it when dropped.
pub(crate) struct OwnedEntry<K, V>(NonNull<Entry<K, V>>);

// SAFETY: it owns a key and a value, as a box would.
unsafe impl<K: Send, V: Send> Send for OwnedEntry<K, V> {}
// SAFETY: as above.
unsafe impl<K: Sync, V: Sync> Sync for OwnedEntry<K, V> {}

impl<K, V> OwnedEntry<K, V> {
    /// # Safety
    /// `pointer` is an entry of these types with no other owner, and the result is dropped
    /// only as table rule 3 allows.
    #[inline]
    pub(super) unsafe fn from_raw(pointer: NonNull<u8>) -> Self {
        Self(pointer.cast())
    }

    #[inline]
    pub(super) fn borrow(&self) -> EntryRef<'_, K, V> {
        // SAFETY: the entry lives as long as its owner.
        unsafe { EntryRef::new(self.0.cast()) }
    }

    /// For a write, since the allocator will hand the memory to this thread's next entry.
    #[inline]
    pub(super) fn prefetch(&self) {
        crate::arch::prefetch_for_write(self.0.as_ptr());
        if size_of::<Entry<K, V>>() > 32 {
            crate::arch::prefetch_for_write(self.0.as_ptr().wrapping_add(1));
        }
    }

    /// Frees the allocation, and returns what was in it.
    #[inline]
    fn into_parts(self) -> (K, V) {
        /// # Safety
        /// `pointer` is the last use of a box of this type.
        unsafe fn unbox<K, V, const WORDS: usize>(pointer: NonNull<Entry<K, V>>) -> (K, V) {
            // SAFETY: the caller's guarantee.
            let Entry { key, value, .. } =
                unsafe { Box::from_raw(pointer.cast::<Allocation<K, V, WORDS>>().as_ptr()) }.entry;
            (ManuallyDrop::into_inner(key), ManuallyDrop::into_inner(value))
        }
        let this = ManuallyDrop::new(self);
        // SAFETY: we are the owner, and the header says which box `NewEntry::new` made.
        unsafe {
            match this.borrow().kind() {
                0 => unbox::<K, V, 0>(this.0),
                1 => unbox::<K, V, 1>(this.0),
                2 => unbox::<K, V, 2>(this.0),
                _ => unbox::<K, V, 4>(this.0),
            }
        }
    }

    /// Drops key and value apart, since a second panic during the first would abort.
    #[inline]
    pub(super) fn drop_shielded(self, stats: &FreeStats) {
        let (key, value) = self.into_parts();
        stats.shield(|| drop(key));
        stats.shield(|| drop(value));
    }
}

impl<K, V> Drop for OwnedEntry<K, V> {
    fn drop(&mut self) {
        drop(Self(self.0).into_parts());
    }
}

/// An entry that no table has linked yet.
pub(crate) struct NewEntry<K, V> {
    pub(super) owned: OwnedEntry<K, V>,
    pub(super) hash: KeyHash,
    charge: u64,
}

impl<K, V> NewEntry<K, V> {
    /// One with no timers. `weight` is `None` if the pair can never own anything.
    #[inline(always)]
    pub(crate) fn new(hash: KeyHash, key: K, value: V, weight: Option<Weight>) -> Self {
        match weight {
            None => Self::allocate(hash, key, value, [], false),
            Some(weight) => Self::allocate(hash, key, value, [weight.bytes], weight.is_big),
        }
    }

    /// `timers` are the idle deadline, the idle time and the refresh time, as far as `kept` has words for them.
    pub(crate) fn timed(
        hash: KeyHash,
        key: K,
        value: V,
        weight: Option<Weight>,
        kept: Timers,
        timers: [u64; 3],
    ) -> Self {
        let (Weight { bytes, is_big }, [idle_deadline, idle_time, refresh]) = (weight.unwrap_or_default(), timers);
        match kept {
            Timers::None => Self::new(hash, key, value, weight),
            Timers::Idle => Self::allocate(hash, key, value, [bytes, idle_deadline], is_big),
            Timers::All => Self::allocate(hash, key, value, [bytes, idle_deadline, idle_time, refresh], is_big),
        }
    }

    /// The first word is the bytes that the pair owns.
    #[inline(always)]
    fn allocate<const WORDS: usize>(hash: KeyHash, key: K, value: V, mut words: [u64; WORDS], is_big: bool) -> Self {
        let mut charge = own_bytes::<K, V, WORDS>();
        if let Some(weight) = words.first_mut() {
            charge += MAX_CHARGE.min(*weight);
            *weight = charge | if is_big { BIG } else { 0 };
        }
        let header = Header {
            access: AtomicU32::new(0),
            prefix: hash.prefix() | WORDS.min(3) as u32,
            deadline: AtomicU64::new(NEVER),
        };
        let entry = Entry { header, key: ManuallyDrop::new(key), value: ManuallyDrop::new(value) };
        let allocation = Box::leak(Box::new(Allocation { entry, words: words.map(ModelledU64::new) }));
        Self { owned: OwnedEntry(NonNull::from(allocation).cast()), hash, charge }
    }

    /// With another's access word, deadline and timers. It has too little of the hash to be linked anywhere else.
    pub(crate) fn in_place_of(old: EntryRef<'_, K, V>, key: K, value: V, weight: Option<Weight>) -> Self {
        let kept = [Timers::None, Timers::None, Timers::Idle, Timers::All][old.kind()];
        let timers =
            [old.word::<1>(), old.word::<2>(), old.word::<3>()].map(|word| word.map_or(NEVER, ModelledU64::get));
        let mut new = Self::timed(KeyHash::with_prefix(old.prefix()), key, value, weight, kept, timers);
        new.set_deadline(old.deadline());
        new.borrow().set_access(old.access());
        new
    }

    /// Frees it, and returns what it was made from. It runs none of users' code.
    pub(crate) fn into_parts(self) -> (K, V, Weight) {
        let weight = Weight { bytes: self.charge - self.borrow().own_bytes(), is_big: self.borrow().is_big() };
        let (key, value) = self.owned.into_parts();
        (key, value, weight)
    }

    #[inline]
    pub(crate) fn borrow(&self) -> EntryRef<'_, K, V> {
        self.owned.borrow()
    }

    #[inline]
    pub(crate) fn charge(&self) -> u64 {
        self.charge
    }

    #[inline]
    pub(crate) fn hash(&self) -> KeyHash {
        self.hash
    }

    #[inline]
    pub(crate) fn set_deadline(&mut self, deadline: Deadline) {
        // Relaxed: the store that links the entry publishes this.
        self.borrow().entry().header.deadline.store(deadline, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<u8> {
        ManuallyDrop::new(self).owned.0.cast()
    }
}

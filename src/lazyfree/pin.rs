//! The reader's side of [grace periods](super::grace): what it publishes, and how it learns that it
//! has been ejected.
//!
//! A pin is always in one of two phases. While it *searches*, it may use the table, and no entry.
//! While it *protects* entries, it may use those, and not the table. Users' code runs only in the
//! second. Each change of phase is a store to the hazard, a light fence, and a load of the alert.
//! An ejection is the reverse, with a heavy fence. So either the ejector sees the new phase, or the
//! reader sees the alert before it touches anything. The alert stays until the reader rejoins, so a pin
//! that finds none has not been ejected since then, and may go from one entry that it found to another.
//!
//! A search that is ejected again and again is made *firm* for its last try, and cannot be.

use crate::sync::{AtomicPtr, AtomicU64, Ordering, RelaxedU64, RwLock, barrier, fence};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::PoisonError;

// A hazard is one of these, or else an entry's address, whose lowest bit means nothing.
const IDLE: u64 = 0;
const SEARCHING: u64 = 1;
/// The addresses are in the slot's list.
const SEVERAL: u64 = 2;
/// The pin protects whatever it can reach, and cannot be ejected.
const FIRM: u64 = 3;

// The bits of an alert. With any of them set, a reader leaves its fast path.
/// The slot's readers run full fences, as there is no heavy one. Only they set it, and for good.
const SELF_FENCING: u64 = 1;
/// The reader must rejoin before it changes phase.
const EJECTED: u64 = 2;
/// A fence has made sure that the reader will see `EJECTED`.
const CONFIRMED: u64 = 4;
/// The rest numbers the ejection, so that a fence confirms none that came after it.
const NUMBER_SHIFT: u32 = 3;

/// One pin's cache line, which is 128 bytes on some processors. Pollers write only the alert.
#[repr(C, align(128))]
pub(crate) struct ReaderSlot {
    hazard: AtomicU64,
    /// The epoch at which its last pin began, or rejoined.
    epoch: AtomicU64,
    alert: AtomicU64,
    // Here because a read has this line at hand already.
    pub(crate) hits: RelaxedU64,
    pub(crate) misses: RelaxedU64,
    /// The slot for a pin that its thread takes while this one is in use. Set once, and owned.
    next: AtomicPtr<ReaderSlot>,
    several: RwLock<Vec<usize>>,
    /// What the hazard would be if the pin were not firm.
    relaxed_hazard: RelaxedU64,
}

impl Default for ReaderSlot {
    fn default() -> Self {
        Self {
            hazard: AtomicU64::new(IDLE),
            epoch: AtomicU64::new(0),
            // So its first pin rejoins, and a poller that has not seen the slot misses nothing.
            alert: AtomicU64::new(EJECTED | CONFIRMED),
            hits: RelaxedU64::default(),
            misses: RelaxedU64::default(),
            next: AtomicPtr::new(null_mut()),
            several: RwLock::default(),
            relaxed_hazard: RelaxedU64::default(),
        }
    }
}

impl Drop for ReaderSlot {
    fn drop(&mut self) {
        // Relaxed: we have the only reference. A loop, since the chain may be long.
        let mut next = self.next.swap(null_mut(), Ordering::Relaxed);
        while !next.is_null() {
            // SAFETY: `next_or_new` made it from a box, and the swap took its only pointer.
            next = unsafe { Box::from_raw(next) }.next.swap(null_mut(), Ordering::Relaxed);
        }
    }
}

/// What a slot's reader may still use of all that was unlinked after the slot's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Nothing,
    /// Those whose addresses were reported.
    Entries,
    Table,
    Anything,
}

/// An alert that waits for its fence.
pub(super) struct Ejection<'a> {
    slot: &'a ReaderSlot,
    alert: u64,
}

impl ReaderSlot {
    #[inline]
    pub(super) fn next(&self) -> Option<&Self> {
        // SAFETY: a published slot lives as long as `self`. Acquire: pairs with the Release store in `next_or_new`.
        unsafe { self.next.load(Ordering::Acquire).as_ref() }
    }

    /// Only one thread at a time may call this on a chain.
    pub(super) fn next_or_new(&self) -> &Self {
        if self.next().is_none() {
            // Release: pairs with the Acquire load in `next`.
            self.next.store(Box::into_raw(Box::default()), Ordering::Release);
        }
        self.next().expect("it was published above")
    }

    /// This slot and those behind it.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |slot| slot.next())
    }

    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        // Acquire: pairs with the Release store that ends a pin. A coroutine may do that on another thread.
        self.hazard.load(Ordering::Acquire) == IDLE
    }

    /// The slot's readers have no sight of what was unlinked before this.
    pub(super) fn epoch(&self) -> u64 {
        // Acquire: pairs with the Release store in `Pin::enter`, which follows the earlier pins' accesses.
        self.epoch.load(Ordering::Acquire)
    }

    /// For a poller, after a `SeqCst` fence. The protected addresses are added to `entries`.
    pub(super) fn reach(&self, entries: &mut Vec<usize>) -> Reach {
        // Acquire: pairs with the Release exchange in `Ejection::confirm`, so the hazard is read after that fence.
        // If the reader has rejoined and we miss it, its fence is after ours, and it sees our unlinking.
        let alert = self.alert.load(Ordering::Acquire);
        // Acquire: pairs with the Release store in `Pin::publish`, so what the reader has left, it has done with.
        match self.hazard.load(Ordering::Acquire) {
            IDLE if alert & (CONFIRMED | SELF_FENCING) != 0 => Reach::Nothing,
            hazard if hazard == FIRM || alert & CONFIRMED == 0 => Reach::Anything,
            SEARCHING => Reach::Table,
            // A later list will do as well: the lock orders the reader's use of the earlier before us.
            SEVERAL => self.several.try_read().map_or(Reach::Anything, |several| {
                entries.extend(&*several);
                Reach::Entries
            }),
            address => {
                entries.push(address as usize & !1);
                Reach::Entries
            }
        }
    }

    /// Sets the alert. `number` is one that no earlier call for this slot had. `None` if it is confirmed already.
    pub(super) fn eject(&self, number: u64) -> Option<Ejection<'_>> {
        let ejected = |alert: u64| alert | EJECTED | number << NUMBER_SHIFT;
        // Relaxed: the fence that follows publishes it.
        let was = self
            .alert
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |alert| (alert & EJECTED == 0).then(|| ejected(alert)));
        let alert = was.map_or_else(|alert| alert, ejected);
        (alert & CONFIRMED == 0).then_some(Ejection { slot: self, alert })
    }
}

impl Ejection<'_> {
    pub(super) fn needs_heavy_fence(&self) -> bool {
        self.alert & SELF_FENCING == 0
    }

    /// After the fence. It does nothing if the reader has rejoined meanwhile.
    pub(super) fn confirm(&self) {
        let (alert, confirmed) = (&self.slot.alert, self.alert | CONFIRMED);
        // Release: pairs with the Acquire load in `ReaderSlot::reach`. Acquire on failure: pairs with
        // another poller's exchange, whose fence then counts for us.
        let _ = alert.compare_exchange(self.alert, confirmed, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// Nothing that the pin has loaded may be used. The search must start again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ejected;

/// A reader's use of a slot. It begins by searching. Each pin has its own slot, so they may end in any order.
pub(crate) struct Pin<'a> {
    slot: &'a ReaderSlot,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl<'a> Pin<'a> {
    /// Takes an idle slot of this thread's. The caller checks the alert before it uses the table.
    #[inline(always)]
    pub(super) fn begin(slot: &'a ReaderSlot, epoch: &AtomicU64) -> Self {
        let pin = Self { slot, _stays_on_its_thread: PhantomData };
        pin.enter(epoch);
        pin.publish(SEARCHING);
        pin
    }

    #[inline(always)]
    fn enter(&self, epoch: &AtomicU64) {
        // Acquire: pairs with the AcqRel update in `Grace::seal`. Release: pairs with the Acquire
        // load in `ReaderSlot::epoch`.
        self.slot.epoch.store(epoch.load(Ordering::Acquire), Ordering::Release);
    }

    #[inline(always)]
    fn publish(&self, hazard: u64) {
        // Release: pairs with the Acquire loads in `ReaderSlot::reach` and `ReaderSlot::is_idle`.
        self.slot.hazard.store(hazard, Ordering::Release);
    }

    /// Whether the last change of phase stands with no more ado.
    #[inline(always)]
    pub(super) fn is_undisturbed(&self) -> bool {
        // Pairs with the heavy fence in `Grace::eject`.
        barrier::light();
        // Relaxed: ordered by that fence.
        self.slot.alert.load(Ordering::Relaxed) == 0
    }

    /// Whether the last change of phase stands.
    #[inline(always)]
    pub(super) fn check(&self) -> Result<(), Ejected> {
        if self.is_undisturbed() { Ok(()) } else { self.check_after_fence() }
    }

    #[cold]
    fn check_after_fence(&self) -> Result<(), Ejected> {
        // SeqCst: pairs with the fence in `Grace::eject`.
        fence(Ordering::SeqCst);
        // Relaxed: ordered by that fence.
        if self.slot.alert.load(Ordering::Relaxed) & EJECTED == 0 { Ok(()) } else { Err(Ejected) }
    }

    /// Gives up all that the pin had loaded, and searches afresh.
    pub(super) fn rejoin(&self, epoch: &AtomicU64, is_firm: bool, is_self_fencing: bool) {
        self.publish(if is_firm { FIRM } else { SEARCHING });
        self.slot.relaxed_hazard.set(SEARCHING);
        // Relaxed: ordered by the fence below, as is the hazard. An ejection that this erases came before
        // that fence, and one that comes later stays.
        self.slot.alert.swap(if is_self_fencing { SELF_FENCING } else { 0 }, Ordering::Relaxed);
        // SeqCst: pairs with the fence in `Grace::scan`. That sees the alert gone, or we see the unlinking.
        fence(Ordering::SeqCst);
        self.enter(epoch);
    }

    /// Lets a firm pin be ejected again. It needs no check: no poll has passed it since it rejoined.
    #[cold]
    pub(super) fn relax(&self) {
        self.publish(self.slot.relaxed_hazard.get());
    }

    /// [`protect`](Self::protect) for a pin from [`try_pin`](super::grace::Grace::try_pin). It may
    /// fail for no cause.
    #[inline(always)]
    pub(crate) fn try_protect(&self, address: usize) -> bool {
        self.publish(address as u64);
        self.is_undisturbed()
    }

    /// Protects one entry, which the pin has found since it last rejoined, in place of all else.
    #[inline(always)]
    pub(crate) fn protect(&self, address: usize) -> Result<(), Ejected> {
        self.change_phase(address as u64)
    }

    /// As [`protect`](Self::protect), for several.
    pub(crate) fn protect_all(&self, addresses: impl Iterator<Item = usize>) -> Result<(), Ejected> {
        let mut several = self.slot.several.write().unwrap_or_else(PoisonError::into_inner);
        several.clear();
        several.extend(addresses);
        drop(several);
        self.change_phase(SEVERAL)
    }

    /// Gives up the entry, and goes on with the search that found it.
    #[inline(always)]
    pub(crate) fn resume_search(&self) -> Result<(), Ejected> {
        self.change_phase(SEARCHING)
    }

    #[inline(always)]
    fn change_phase(&self, hazard: u64) -> Result<(), Ejected> {
        // Relaxed: only this pin writes the hazard.
        if self.slot.hazard.load(Ordering::Relaxed) == FIRM {
            self.slot.relaxed_hazard.set(hazard);
            return Ok(());
        }
        self.publish(hazard);
        self.check()
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> &ReaderSlot {
        self.slot
    }
}

impl Drop for Pin<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.publish(IDLE);
    }
}

//! Grace periods: knowing when no reader can still see what was unlinked.
//!
//! Sealing a batch advances the epoch, and the new epoch is the batch's ticket. A reader copies
//! the epoch into its own slot when it pins, with plain stores, and leaves it there when it
//! unpins. A ticket is ripe once each slot shows one of these:
//!
//! 1. An epoch at or past the ticket. That thread has seen the unlinking, and its earlier pins
//!    are over. Busy readers get here by themselves, at no cost to anyone.
//! 2. Unpinned and *dormant*. A dormant thread runs a full fence when it next pins, so either the
//!    poller sees that pin or the pin sees the unlinking.
//!
//! An unpinned slot with an old epoch proves nothing, as its next pin may be sitting in a store
//! buffer. A poller that cannot wait marks it dormant and runs the heavy fence, once per spell of
//! idleness. Where there is no heavy fence, every pin goes to crossbeam-epoch instead.

use super::fallback::{Fallback, Participant};
use super::per_thread::{Lease, PerThread};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, RelaxedU64, barrier, fence};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;

/// Epochs are even, so that a slot's state is an epoch plus this.
const PINNED: u64 = 1;
const EPOCH_STEP: u64 = 2;

/// Ripe once everything unlinked before it was issued is out of every reader's sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// One thread's cache line, which is 128 bytes on some processors. Only that thread writes it, apart
/// from a poller setting `dormant`.
#[repr(align(128))]
pub(crate) struct ReaderSlot {
    state: AtomicU64,
    dormant: AtomicBool,
    participant: Participant,
    // Here because a read has this line at hand already.
    pub(crate) hits: RelaxedU64,
    pub(crate) misses: RelaxedU64,
}

impl Default for ReaderSlot {
    fn default() -> Self {
        Self {
            state: AtomicU64::new(0),
            dormant: AtomicBool::new(true),
            participant: Participant::default(),
            hits: RelaxedU64::default(),
            misses: RelaxedU64::default(),
        }
    }
}

pub(crate) struct Grace {
    epoch: CachePadded<AtomicU64>,
    slots: PerThread<ReaderSlot>,
    fallback: Option<Fallback>,
    polls: CachePadded<Polls>,
}

#[derive(Default)]
struct Polls {
    ripe_through: AtomicU64,
    /// Held from marking slots dormant until the heavy fence has made that true.
    turn: Mutex<()>,
}

/// While this lives, nothing that its thread could reach through the cache is freed. A thread has
/// at most one for each cache.
pub(crate) struct Pin<'a> {
    slot: &'a ReaderSlot,
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// A pin for any thread in any state. Inside another pin it rests on that one, so a thread's pins
/// must end in the reverse of the order they began, as local variables do.
///
/// Its fields are in drop order: the guard and the pin use the slot that the lease holds.
pub(crate) struct FullPin<'a> {
    slot: &'a ReaderSlot,
    _outermost: Option<Pin<'a>>,
    guard: Option<crossbeam_epoch::Guard>,
    _lease: Option<Lease>,
}

impl<'a> FullPin<'a> {
    #[inline]
    pub(crate) fn slot(&self) -> &'a ReaderSlot {
        self.slot
    }
}

impl<'a> Pin<'a> {
    /// `None` if this thread is pinned already.
    #[inline(always)]
    fn begin(slot: &'a ReaderSlot, epoch: &AtomicU64) -> Option<Self> {
        // Relaxed: only this thread writes the state.
        if slot.state.load(Ordering::Relaxed) & PINNED != 0 {
            return already_pinned();
        }
        // Acquire: pairs with the AcqRel update in `seal`.
        let epoch = epoch.load(Ordering::Acquire);
        // Release: pairs with the Acquire load in `scan`, which may see this and not the unpin before.
        slot.state.store(epoch | PINNED, Ordering::Release);
        // Pairs with the heavy fence in `put_idle_slots_to_sleep`: it sees this pin, or this pin sees `dormant`.
        barrier::light();
        Some(Self { slot, _stays_on_its_thread: PhantomData })
    }

    #[inline]
    pub(crate) fn slot(&self) -> &'a ReaderSlot {
        self.slot
    }
}

#[cold]
fn already_pinned<'a>() -> Option<Pin<'a>> {
    None
}

impl Drop for Pin<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let state = &self.slot.state;
        // Relaxed: only this thread writes the state. Release: pairs with the Acquire load in
        // `scan`, so our reads come before any free.
        state.store(state.load(Ordering::Relaxed) - PINNED, Ordering::Release);
    }
}

impl Grace {
    pub(crate) fn new() -> Self {
        Self::with_fallback(!barrier::is_available())
    }

    fn with_fallback(fallback: bool) -> Self {
        Self {
            epoch: CachePadded::new(AtomicU64::new(0)),
            slots: PerThread::new(),
            fallback: fallback.then(Fallback::new),
            polls: CachePadded::default(),
        }
    }

    /// Pins with plain stores, unless this thread is new, dormant or pinned already.
    #[inline(always)]
    pub(crate) fn try_pin(&self) -> Option<Pin<'_>> {
        let pin = Pin::begin(self.slots.get()?, &self.epoch)?;
        // Relaxed: ordered by the fences in `begin` and `poll`.
        (!pin.slot.dormant.load(Ordering::Relaxed)).then_some(pin)
    }

    #[inline]
    pub(crate) fn pin(&self) -> FullPin<'_> {
        self.try_pin().map_or_else(
            || self.pin_dormant(),
            |pin| FullPin { slot: pin.slot, _outermost: Some(pin), guard: None, _lease: None },
        )
    }

    /// Lets this thread's next [`try_pin`](Self::try_pin) succeed, where any can.
    #[cold]
    pub(crate) fn wake(&self) {
        if self.fallback.is_none() {
            drop(self.pin());
        }
    }

    #[cold]
    fn pin_dormant(&self) -> FullPin<'_> {
        let (slot, lease) = self.slots.get().map_or_else(|| self.slots.create(), |slot| (slot, None));
        let pin = Pin::begin(slot, &self.epoch);
        // SAFETY: the slot is this thread's until its lease ends, which is after the guard does,
        // and leases change hands under a lock.
        let guard = self.fallback.as_ref().map(|fallback| unsafe { fallback.pin(&slot.participant) });
        if guard.is_none() && pin.is_some() {
            // Relaxed: ordered by the fence below.
            slot.dormant.store(false, Ordering::Relaxed);
            // SeqCst: pairs with the fence in `poll`.
            fence(Ordering::SeqCst);
        }
        FullPin { slot, _outermost: pin, guard, _lease: lease }
    }

    pub(crate) fn is_pinned_by_this_thread(&self) -> bool {
        // Relaxed: only this thread writes the state.
        self.slots.get().is_some_and(|slot| slot.state.load(Ordering::Relaxed) & PINNED != 0)
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &ReaderSlot> {
        self.slots.iter()
    }

    /// Issues a ticket for everything that this thread has seen unlinked.
    pub(crate) fn seal(&self) -> Ticket {
        // AcqRel: pairs with the Acquire loads in `Pin::begin` and `poll`, and with earlier seals,
        // so that a ticket covers the tickets before it.
        let ticket = self.epoch.fetch_add(EPOCH_STEP, Ordering::AcqRel) + EPOCH_STEP;
        if let Some(fallback) = &self.fallback {
            self.with_guard(|guard| fallback.defer(ticket, guard));
        }
        Ticket(ticket)
    }

    /// Whether an earlier poll has found the ticket ripe.
    #[inline]
    pub(crate) fn is_ripe(&self, ticket: Ticket) -> bool {
        match &self.fallback {
            // Acquire: pairs with the Release store in `poll`.
            None => self.polls.ripe_through.load(Ordering::Acquire) >= ticket.0,
            Some(fallback) => fallback.ripe_through() >= ticket.0,
        }
    }

    /// Looks at the readers, and says whether the ticket is ripe. With `insist`, only a reader
    /// that is pinned right now can make the answer no.
    pub(crate) fn poll(&self, ticket: Ticket, insist: bool) -> bool {
        if self.is_ripe(ticket) {
            return true;
        }
        if self.fallback.is_some() {
            // A deferred closure runs two epochs later, and each flush advances by at most one.
            let mut flushes = 0..if insist { 3 } else { 1 };
            return flushes.any(|_| {
                self.with_guard(crossbeam_epoch::Guard::flush);
                self.is_ripe(ticket)
            });
        }
        let turn = if insist { Some(self.polls.turn.lock()) } else { self.polls.turn.try_lock() };
        let Some(_turn) = turn else { return false };
        // Acquire: pairs with the AcqRel update in `seal`.
        let epoch = self.epoch.load(Ordering::Acquire);
        // SeqCst: pairs with the fence in `pin_dormant`.
        fence(Ordering::SeqCst);
        let mut ripe = self.scan(epoch, false);
        if ripe < ticket.0 && insist && self.put_idle_slots_to_sleep(ticket) {
            ripe = self.scan(epoch, true);
        }
        // Relaxed: `turn` orders the writers.
        if ripe > self.polls.ripe_through.load(Ordering::Relaxed) {
            // Release: pairs with the Acquire load in `is_ripe`.
            self.polls.ripe_through.store(ripe, Ordering::Release);
        }
        ripe >= ticket.0
    }

    /// The latest ticket, up to `epoch`, that every slot has passed.
    fn scan(&self, epoch: u64, after_heavy_fence: bool) -> u64 {
        let own = self.slots.get().map(std::ptr::from_ref);
        self.slots.iter().fold(epoch, |ripe, slot| {
            // Relaxed: ordered by the caller's fence.
            let no_pin_in_flight = after_heavy_fence || own == Some(slot) || slot.dormant.load(Ordering::Relaxed);
            // Acquire: pairs with the Release stores of `Pin`.
            let state = slot.state.load(Ordering::Acquire);
            if state & PINNED == 0 && no_pin_in_flight { ripe } else { ripe.min(state & !PINNED) }
        })
    }

    /// Marks the unpinned slots that hold `ticket` up. Says whether it ran the heavy fence.
    fn put_idle_slots_to_sleep(&self, ticket: Ticket) -> bool {
        let own = self.slots.get().map(std::ptr::from_ref);
        // Relaxed throughout: this only chooses slots, and the heavy fence publishes the marks.
        let is_idle = |slot: &&ReaderSlot| {
            let state = slot.state.load(Ordering::Relaxed);
            state & PINNED == 0 && state < ticket.0 && own != Some(*slot) && !slot.dormant.load(Ordering::Relaxed)
        };
        let idle: Vec<_> = self.slots.iter().filter(is_idle).collect();
        let mark = |dormant| idle.iter().for_each(|slot| slot.dormant.store(dormant, Ordering::Relaxed));
        mark(true);
        // Pairs with the light fence in `Pin::begin`.
        let fenced = !idle.is_empty() && barrier::heavy();
        if !fenced {
            mark(false);
        }
        fenced
    }

    fn with_guard(&self, run: impl FnOnce(&crossbeam_epoch::Guard)) {
        let pin = self.pin_dormant();
        run(pin.guard.as_ref().expect("the fallback always takes a guard"));
    }
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;
    use std::sync::Barrier;

    fn both_kinds() -> [Grace; 2] {
        [Grace::new(), Grace::with_fallback(true)]
    }

    #[test]
    fn a_pinned_reader_holds_a_ticket_up_and_an_idle_one_does_not() {
        for grace in both_kinds() {
            let step = Barrier::new(2);
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let pin = grace.pin();
                    step.wait();
                    step.wait();
                    drop(pin);
                    step.wait();
                    step.wait();
                });
                step.wait();
                let ticket = grace.seal();
                let ripe_while_pinned = grace.poll(ticket, true);
                step.wait();
                step.wait();
                let ripe_while_idle = grace.poll(ticket, true);
                step.wait();
                assert_eq!((ripe_while_pinned, ripe_while_idle), (false, true));
            });
        }
    }

    #[test]
    fn an_inner_pin_does_not_end_the_outer_one() {
        for grace in both_kinds() {
            let outer = grace.pin();
            let ticket = grace.seal();
            drop(grace.pin());
            assert!(!grace.poll(ticket, true));
            drop(outer);
            assert!(grace.poll(ticket, true));
        }
    }
}

//! Grace periods: knowing what readers can still see of all that was unlinked.
//!
//! Sealing a batch advances the epoch, and the new epoch is the batch's ticket. A reader copies
//! the epoch into its slot when it [pins](super::pin), with plain stores. A slot whose epoch is at
//! or past a ticket has seen the unlinking, and its earlier pins are over. Busy readers get there
//! by themselves, at no cost to anyone.
//!
//! A slot with an older epoch proves nothing: its reader may be idle, preempted or parked, and its
//! latest stores may be sitting in a buffer. A poller that cannot wait *ejects* it: it sets the
//! slot's alert and runs the heavy fence, once for each spell of lagging. From then on the slot's
//! hazard tells all that its reader can use: nothing, the table, or certain entries. The rest is
//! freed. Where there is no heavy fence, readers run full ones.
//!
//! Pollers do not exclude one another, so a preempted one holds up no other.

use super::per_thread::PerThread;
use super::pin::{Ejected, Ejection, Pin, Reach, ReaderSlot};
use crate::activity::Activity;
use crate::sync::{AtomicU64, Mutex, Ordering, RelaxedU64, barrier, fence};
use crossbeam_utils::CachePadded;
use std::sync::Arc;

/// A search that has been ejected this many times is made firm, so that it ends.
const MOST_EJECTIONS: u32 = if cfg!(plimsoll_loom) { 2 } else { 8 };

/// A scan of this many takes about as long as freeing a short batch.
const FEW_SLOTS: u64 = 32;

/// Stands for everything that was unlinked before it was issued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// What one poll found. It stays safe to go by, since readers only ever lose sight of what was unlinked.
/// Only a new poll shows that they have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holdouts {
    /// Up to here, readers use no entry but the protected ones.
    ripe_through: Ticket,
    /// Up to here, they use no segment or directory either.
    tables_through: Ticket,
    protected: Option<Arc<[usize]>>,
}

impl Holdouts {
    /// Whether a batch may be freed, apart from what the other two methods say to spare.
    #[inline]
    pub(crate) fn is_ripe(&self, ticket: Ticket) -> bool {
        ticket <= self.ripe_through
    }

    /// For an entry with a ripe ticket.
    #[inline]
    pub(crate) fn protects(&self, address: usize) -> bool {
        self.protected.as_ref().is_some_and(|protected| protected.contains(&address))
    }

    pub(super) fn protects_nothing(&self) -> bool {
        self.protected.is_none()
    }

    /// Whether a reader may be in a segment or directory with this ticket.
    pub(crate) fn may_search(&self, ticket: Ticket) -> bool {
        ticket > self.tables_through
    }
}

pub(crate) struct Grace {
    epoch: CachePadded<AtomicU64>,
    slots: PerThread<ReaderSlot>,
    /// The chain of threads that have no number any more, and the lock under which they take a slot of it.
    exiting: (ReaderSlot, Mutex<()>),
    /// It ends if a filter is later put on the call.
    has_heavy_fence: RelaxedU64,
    pub(super) activity: Arc<Activity>,
    polls: CachePadded<Polls>,
}

#[derive(Default)]
struct Polls {
    /// No reader can see anything with a ticket up to here.
    clear_through: AtomicU64,
    ejections: RelaxedU64,
    /// The last scan that ejected readers kept from raising `clear_through`. Nobody waits for this lock.
    latest: Mutex<Holdouts>,
}

impl Grace {
    pub(crate) fn new(activity: Arc<Activity>) -> Self {
        Self::with_heavy_fence(activity, barrier::is_available())
    }

    fn with_heavy_fence(activity: Arc<Activity>, has_heavy_fence: bool) -> Self {
        Self {
            epoch: CachePadded::default(),
            slots: PerThread::new(),
            exiting: Default::default(),
            has_heavy_fence: RelaxedU64::new(has_heavy_fence.into()),
            activity,
            polls: CachePadded::default(),
        }
    }

    /// Pins with plain stores, unless this thread is new, ejected or pinned already, or must run fences.
    #[inline(always)]
    pub(crate) fn try_pin(&self) -> Option<Pin<'_>> {
        let slot = self.slots.get()?;
        if !slot.is_idle() {
            return already_pinned();
        }
        Some(Pin::begin(slot, &self.epoch)).filter(Pin::is_undisturbed)
    }

    /// Pins any thread in any state.
    #[inline(always)]
    pub(crate) fn pin(&self) -> Pin<'_> {
        let pin = match self.slots.get() {
            Some(slot) if slot.is_idle() => Pin::begin(slot, &self.epoch),
            _ => self.begin_in_new_slot(),
        };
        if pin.check().is_err() {
            self.rejoin(&pin, false);
        }
        pin
    }

    #[cold]
    fn begin_in_new_slot(&self) -> Pin<'_> {
        let own = self.slots.get().or_else(|| self.slots.create());
        let (mut slot, _turn) = own.map_or_else(|| (&self.exiting.0, Some(self.exiting.1.lock())), |own| (own, None));
        while !slot.is_idle() {
            slot = slot.next_or_new();
        }
        Pin::begin(slot, &self.epoch)
    }

    #[cold]
    fn rejoin(&self, pin: &Pin<'_>, is_firm: bool) {
        pin.rejoin(&self.epoch, is_firm, self.has_heavy_fence.get() == 0);
        self.activity.note_read();
    }

    /// Runs `search` under a pin, again each time that it is ejected.
    #[inline(always)]
    pub(crate) fn search<T>(&self, mut search: impl FnMut(&Pin<'_>) -> Result<T, Ejected>) -> (Pin<'_>, T) {
        let (pin, mut ejections) = (self.pin(), 0);
        loop {
            if let Ok(found) = search(&pin) {
                if ejections >= MOST_EJECTIONS {
                    pin.relax();
                }
                return (pin, found);
            }
            ejections += 1;
            self.rejoin(&pin, ejections >= MOST_EJECTIONS);
        }
    }

    /// Lets this thread's next [`try_pin`](Self::try_pin) succeed, where any can.
    #[cold]
    pub(crate) fn prepare_thread(&self) {
        if self.has_heavy_fence.get() != 0 {
            drop(self.pin());
        }
    }

    pub(crate) fn is_pinned_by_this_thread(&self) -> bool {
        self.slots.get().is_some_and(|slot| !slot.chain().all(ReaderSlot::is_idle))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &ReaderSlot> {
        self.slots.iter().chain([&self.exiting.0]).flat_map(ReaderSlot::chain)
    }

    /// Makes each thread rejoin at its next pin, at no cost to one that is idle.
    pub(crate) fn alert_readers(&self) {
        // SeqCst: pairs with the fence in `Pin::rejoin`. We see that its alert is gone, or it sees the budget doze.
        fence(Ordering::SeqCst);
        let number = self.polls.ejections.add(1);
        self.slots().for_each(|slot| _ = slot.eject(number));
    }

    /// For when the cache's last handle has gone, and with it every reader. All tickets are ripe from now on.
    pub(crate) fn close(&self) {
        // Release: pairs with the Acquire load in `clear_for`. The handles' count has ordered the readers before us.
        self.polls.clear_through.fetch_max(u64::MAX, Ordering::Release);
    }

    pub(super) fn is_closed(&self) -> bool {
        // Relaxed: the caller says what orders it.
        self.polls.clear_through.load(Ordering::Relaxed) == u64::MAX
    }

    /// Issues a ticket for everything that this thread has seen unlinked.
    pub(crate) fn seal(&self) -> Ticket {
        // AcqRel: pairs with the Acquire loads in `Pin::enter` and `scan`, and with earlier seals,
        // so that a ticket covers the tickets before it.
        Ticket(self.epoch.fetch_add(1, Ordering::AcqRel) + 1)
    }

    /// As [`poll_afresh`](Self::poll_afresh), unless an earlier poll has shown `ticket` to be ripe.
    pub(crate) fn poll(&self, ticket: Ticket, insist: bool) -> Holdouts {
        let latest = || self.polls.latest.try_lock().filter(|latest| latest.is_ripe(ticket)).map(|it| it.clone());
        self.clear_for(ticket).or_else(latest).unwrap_or_else(|| self.poll_afresh(ticket, insist))
    }

    /// Whether a scan takes so long that each had better serve several shards.
    pub(super) fn is_crowded(&self) -> bool {
        self.slots.len() > FEW_SLOTS
    }

    fn clear_for(&self, ticket: Ticket) -> Option<Holdouts> {
        // Acquire: pairs with the Release update in `scan`.
        let clear = Ticket(self.polls.clear_through.load(Ordering::Acquire));
        (clear >= ticket).then_some(Holdouts { ripe_through: clear, tables_through: clear, protected: None })
    }

    /// Looks at the readers. With `insist` it ejects those that keep `ticket` from being ripe, and then
    /// it is, unless one of them is firm or on the move, or the heavy fence has failed.
    pub(crate) fn poll_afresh(&self, ticket: Ticket, insist: bool) -> Holdouts {
        if let Some(holdouts) = self.clear_for(ticket) {
            return holdouts;
        }
        let holdouts = self.scan();
        if holdouts.is_ripe(ticket) || !insist {
            return holdouts;
        }
        self.eject(ticket);
        self.scan()
    }

    fn scan(&self) -> Holdouts {
        // Acquire: pairs with the AcqRel update in `seal`.
        let epoch = self.epoch.load(Ordering::Acquire);
        // SeqCst: pairs with the fences in `Pin::rejoin` and `Pin::check_after_fence`.
        fence(Ordering::SeqCst);
        let (mut ripe, mut tables, mut clear, mut protected) = (epoch, epoch, epoch, Vec::new());
        self.for_each_lagging(Ticket(epoch), |slot, since| match slot.reach(&mut protected) {
            Reach::Nothing => {}
            Reach::Entries => clear = clear.min(since),
            Reach::Table => tables = tables.min(since),
            Reach::Anything => ripe = ripe.min(since),
        });
        tables = tables.min(ripe);
        clear = clear.min(tables);
        // Relaxed: this only spares the line a write.
        if clear > self.polls.clear_through.load(Ordering::Relaxed) {
            // Release: pairs with the Acquire load in `clear_for`.
            self.polls.clear_through.fetch_max(clear, Ordering::Release);
        }
        let protected = (!protected.is_empty()).then(|| protected.into());
        let holdouts = Holdouts { ripe_through: Ticket(ripe), tables_through: Ticket(tables), protected };
        if clear < ripe
            && let Some(mut latest) = self.polls.latest.try_lock()
        {
            latest.clone_from(&holdouts);
        }
        holdouts
    }

    #[cold]
    fn eject(&self, ticket: Ticket) {
        let (number, mut ejections) = (self.polls.ejections.add(1), Vec::new());
        self.for_each_lagging(ticket, |slot, _| ejections.extend(slot.eject(number)));
        // SeqCst: pairs with the fence in `Pin::check_after_fence`.
        fence(Ordering::SeqCst);
        // Pairs with the light fence in `Pin::is_undisturbed`.
        let is_fenced = !ejections.iter().any(Ejection::needs_heavy_fence) || barrier::heavy();
        if !is_fenced {
            self.has_heavy_fence.publish(0);
        }
        ejections.iter().filter(|ejection| is_fenced || !ejection.needs_heavy_fence()).for_each(Ejection::confirm);
    }

    /// Visits the slots whose epochs are before `ticket`. This thread's own counts only while it is pinned.
    #[inline]
    fn for_each_lagging<'a>(&'a self, ticket: Ticket, mut visit: impl FnMut(&'a ReaderSlot, u64)) {
        let own = self.slots.get().filter(|slot| slot.is_idle()).map(std::ptr::from_ref);
        self.slots().for_each(|slot| {
            let since = slot.epoch();
            if since < ticket.0 && own != Some(slot) {
                visit(slot, since);
            }
        });
    }
}

#[cold]
fn already_pinned<'a>() -> Option<Pin<'a>> {
    None
}

#[cfg(all(test, not(plimsoll_loom)))]
mod tests {
    use super::*;

    fn both_kinds() -> [Grace; 2] {
        [Grace::new(Arc::default()), Grace::with_heavy_fence(Arc::default(), false)]
    }

    fn insist(grace: &Grace) -> (Ticket, Holdouts) {
        let ticket = grace.seal();
        (ticket, grace.poll(ticket, true))
    }

    #[test]
    fn an_ejected_reader_keeps_the_table_or_its_entries_and_nothing_else() {
        for grace in both_kinds() {
            let (searching, one, several) = (grace.pin(), grace.pin(), grace.pin());
            one.protect(64 | 1).unwrap();
            several.protect_all([128, 192].into_iter()).unwrap();
            let ticket = grace.seal();
            assert!(!grace.poll(ticket, false).is_ripe(ticket));

            let holdouts = grace.poll(ticket, true);
            assert!(holdouts.is_ripe(ticket) && holdouts.may_search(ticket));
            assert_eq!(*holdouts.protected.unwrap(), [64, 128, 192]);
            assert!(searching.protect(256).is_err() && one.resume_search().is_err());

            drop((searching, one));
            assert!(grace.poll(ticket, false).protects(64), "the last scan is used again");
            let holdouts = grace.poll_afresh(ticket, false);
            assert!(holdouts.is_ripe(ticket) && !holdouts.may_search(ticket));
            assert_eq!(*holdouts.protected.unwrap(), [128, 192]);
        }
    }

    #[test]
    fn pins_may_end_in_any_order() {
        for grace in both_kinds() {
            let (outer, inner) = (grace.pin(), grace.pin());
            inner.protect(64).unwrap();
            drop(outer);
            assert!(grace.is_pinned_by_this_thread() && insist(&grace).1.protects(64));
            drop(inner);
            assert!(!grace.is_pinned_by_this_thread() && !insist(&grace).1.protects(64));
        }
    }

    #[test]
    fn a_search_that_is_always_ejected_holds_everything_up_for_its_last_try_alone() {
        for grace in both_kinds() {
            let mut ripe = Vec::new();
            let _found = grace.search(|pin| {
                let (ticket, holdouts) = insist(&grace);
                ripe.push(holdouts.is_ripe(ticket));
                pin.protect(64)
            });
            assert_eq!(ripe, [&[true; MOST_EJECTIONS as usize][..], &[false]].concat());
            let (ticket, holdouts) = insist(&grace);
            assert!(holdouts.is_ripe(ticket) && holdouts.protects(64));
        }
    }

    #[test]
    fn a_fence_confirms_no_later_ejection() {
        let grace = Grace::new(Arc::default());
        drop(grace.pin());
        let slot = grace.slots.get().unwrap();
        let first = slot.eject(1).unwrap();
        let _rejoined = grace.pin();
        let _second = slot.eject(2).unwrap();
        first.confirm();
        assert_eq!(slot.reach(&mut Vec::new()), Reach::Anything);
    }
}

//! The limit on the process's anonymous resident memory, by the kernel's figure.
//!
//! That figure counts free pages that the allocator has kept, so nothing is evicted on a reading
//! unless it is *bare*: taken just after those were returned. A bare reading that is near the limit asks for
//! [relief](super::relief), and lowers the ceiling only if that has nothing to offer.
//!
//! ```text
//!  share of the limit:        0.5        0.945      0.96                   0.98
//!  a bare reading:  no ceiling │ it grows │ it holds │ a cut, if it has risen │ a cut
//!  any other:       no ceiling │ it grows │ it holds                          │ return pages, and read again
//! ```

use super::Core;
use super::ceiling::{Ceiling, share};
use super::discount::Discount;
use super::governor::or_default;
use crate::heap;
use crate::ledger::Ledger;
use crate::settings::{Scope, Setting, UNLIMITED};
use crate::sync::RelaxedU64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Below this there is no ceiling, since charges need not be resident bytes, or bytes at all.
const FAR_OFF: f64 = 0.5;
const BAND_FLOOR: f64 = 0.945;
const BAND_TOP: f64 = 0.96;
const BAND_MIDDLE: f64 = (BAND_FLOOR + BAND_TOP) / 2.0;

/// The gap above the band lets the allocator reuse some free pages without faulting them in again.
const RETURN_MARK: f64 = 0.98;

/// Less than this share of the limit is no reason to return pages again.
const NOTABLE_RISE: f64 = 1.0 / 128.0;

/// Unless memory is rising, returning pages takes at most about one part in this many of a thread's time.
const TIME_PER_RETURN: u32 = 4;

/// Near the limit, free pages stay no longer than this.
const LONGEST_KEPT: Duration = Duration::from_secs(1);

/// Other allocators return pages when they see fit. Cuts that have had no effect are this far apart.
const PATIENCE_WITH_ALLOCATOR: Duration = Duration::from_millis(250);

const MOST_READINGS_PER_TURNOVER: u64 = 512;

/// The process's resident bytes, less those that are about to be freed or are exempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resident {
    pub(super) bytes: u64,
    discount: Discount,
    taken: Instant,
    /// For a bare reading, how long it took to return the pages.
    return_time: Option<Duration>,
}

pub(super) struct ResidentGovernor {
    pub(super) ceiling: Ceiling,
    is_measurable: bool,
    /// The bytes of the last reading.
    pub(super) latest: RelaxedU64,
    /// Held while pages are returned, so writers and maintenance only try it. No loom model has this limit, so it is std's.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    last_taken: Option<Instant>,
    last_bare: Option<Resident>,
    /// The bytes that had been written near the limit, at the last bare reading there.
    written_at_bare: u64,
    /// Whether the next reading near the limit is to be bare, however recent the last.
    wants_bare: bool,
    /// Whether a bare reading has stopped growth. The ceiling then stays where it is as entries are
    /// removed: their pages may still be resident, but new entries can use them.
    is_held: bool,
    /// The reading that made the last cut, since growth stopped.
    last_cut: Option<(Instant, u64)>,
}

impl History {
    /// For a bare reading, it gives the one before.
    fn record(&mut self, reading: Resident) -> Option<Resident> {
        self.last_taken = Some(reading.taken);
        if reading.return_time.is_none() {
            // A rise counts from the lowest point.
            self.last_bare.iter_mut().for_each(|bare| bare.bytes = bare.bytes.min(reading.bytes));
            return None;
        }
        self.wants_bare = false;
        self.last_bare.replace(reading)
    }

    /// For a bare reading. Evicting stops a rise by leaving room to reuse. It may never lower the figure, and to go
    /// on regardless would empty the cache.
    fn calls_for_cut(&self, now: Instant, resident: u64, limit: u64, scope: Scope) -> bool {
        let Some((then, was)) = self.last_cut else { return resident > share(limit, BAND_TOP) };
        let is_working = heap::allocator::is_jemalloc() && scope == Scope::AllKeys || resident + limit / 512 < was;
        resident > share(limit, BAND_TOP).max(was + share(limit, NOTABLE_RISE))
            || resident > share(limit, RETURN_MARK) && is_working
            || resident > limit && now - then >= PATIENCE_WITH_ALLOCATOR
    }
}

impl Default for ResidentGovernor {
    fn default() -> Self {
        let (ceiling, latest, history) = Default::default();
        Self { ceiling, is_measurable: cfg!(not(plimsoll_loom)) && heap::resident().is_some(), latest, history }
    }
}

pub(crate) fn is_near(resident: u64, limit: u64) -> bool {
    resident >= share(limit, BAND_FLOOR)
}

/// Whether the budget has lost a good part of the most that it held.
fn has_shrunk(ledger: &Ledger, live: u64) -> bool {
    live < ledger.peak_bytes() / 8 * 7
}

fn binds(ceiling: &Ceiling, live: u64) -> bool {
    live + live / 256 >= ceiling.get()
}

impl Resident {
    pub(super) fn measure(returns_pages: bool) -> Option<Self> {
        let read = || Some((heap::resident()?, returns_pages.then(heap::allocator::stats).flatten()));
        let ((return_time, ((total, stats), last_step)), whole) = Discount::during(|| {
            let started = Instant::now();
            let return_time = returns_pages.then(heap::return_pages).map(|()| started.elapsed());
            Some((return_time, Discount::during(read)?))
        })?;
        let discount = whole.narrowed(last_step, stats.map_or(u64::MAX, |stats| stats.dirty));
        Some(Self { bytes: total.saturating_sub(discount.bytes), discount, taken: Instant::now(), return_time })
    }
}

impl ResidentGovernor {
    /// Lets the next cut come at once.
    pub(super) fn lose_patience(&self) {
        if let Some((then, _)) = &mut self.history().last_cut {
            *then = then.checked_sub(PATIENCE_WITH_ALLOCATOR).unwrap_or(*then);
        }
    }

    /// Has the next reading be bare if the limit is near, and writers take it.
    pub(super) fn ask_for_bare_reading(&self) {
        self.history().wants_bare = true;
        self.ceiling.make_due();
    }

    fn try_history(&self) -> Option<MutexGuard<'_, History>> {
        self.history.try_lock().ok()
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Core {
    /// The limit, where the system gives the figure.
    pub(crate) fn resident_limit(&self) -> Option<u64> {
        self.governor.resident.is_measurable.then(|| or_default(self.state.settings.get(Setting::MaxResidentMemory)))
    }

    /// Whether the process was near the limit at the last reading.
    pub(super) fn is_near_resident_limit(&self) -> bool {
        self.resident_limit().is_some_and(|limit| is_near(self.governor.resident.latest.get(), limit))
    }

    /// Says whether it did, and not that another thread was doing so.
    pub(super) fn try_govern_resident(&self, incoming: u64) -> bool {
        self.governor.resident.try_history().map(|mut history| self.measure_and_steer(&mut history, incoming)).is_some()
    }

    /// Returns pages if the limit is near, however lately that was done.
    pub(super) fn govern_resident_now(&self) {
        let history = &mut self.governor.resident.history();
        history.wants_bare = true;
        self.measure_and_steer(history, 0);
    }

    /// Forgets all that was done for an earlier limit.
    pub(super) fn govern_resident_afresh(&self) {
        let history = &mut *self.governor.resident.history();
        *history = History::default();
        self.governor.resident.ceiling.set(UNLIMITED);
        self.measure_and_steer(history, 0);
    }

    pub(super) fn wants_pages_returned(&self, reading: Resident) -> bool {
        let Some(limit) = self.resident_limit().filter(|&limit| is_near(reading.bytes, limit)) else { return false };
        self.governor
            .resident
            .try_history()
            .is_some_and(|history| self.wants_bare_reading(&history, reading.bytes, limit, 0))
    }

    /// Acts on maintenance's reading, unless a writer has a later one.
    pub(super) fn steer_resident(&self, live: u64, reading: Resident) {
        if let Some((limit, mut history)) = self.resident_limit().zip(self.governor.resident.try_history())
            && history.last_taken.is_none_or(|last| last <= reading.taken)
        {
            self.act_on(&mut history, live, reading, limit, 0);
        }
    }

    fn measure_and_steer(&self, history: &mut History, incoming: u64) {
        let (Some(limit), live) = (self.resident_limit(), self.state.ledger.live().bytes) else { return };
        let mut reading = Resident::measure(false);
        if reading
            .is_some_and(|it| is_near(it.bytes, limit) && self.wants_bare_reading(history, it.bytes, limit, incoming))
        {
            reading = Resident::measure(true);
        }
        match reading {
            Some(reading) => self.act_on(history, live, reading, limit, incoming),
            None => self.governor.resident.ceiling.note_reading(),
        }
    }

    /// For `resident` bytes that are near the limit.
    fn wants_bare_reading(&self, history: &History, resident: u64, limit: u64, incoming: u64) -> bool {
        let Some(Resident { bytes: bare, taken, return_time: Some(return_time), .. }) = history.last_bare else {
            return true;
        };
        let (ceiling, ledger) = (&self.governor.resident.ceiling, &self.state.ledger);
        let (live, is_high) = (ledger.live().bytes, resident > share(limit, RETURN_MARK));
        let has_risen = resident > bare + share(limit, NOTABLE_RISE);
        let binds = binds(ceiling, live + incoming);
        let awaits_verdict =
            if ceiling.is_cutting() { ceiling.has_drained(live, ledger) } else { binds && !history.is_held };
        // A turnover empties sparse slabs, and only a bare reading shows the room that this leaves.
        let has_turned_over = self.compaction.written.get().saturating_sub(history.written_at_bare) >= live;
        let may_have_room = binds && has_turned_over && has_shrunk(ledger, live);
        history.wants_bare
            || has_risen && (is_high || self.compaction.is_relieving())
            || (awaits_verdict || may_have_room || incoming != 0) && taken.elapsed() >= return_time * TIME_PER_RETURN
            || (binds || is_high) && taken.elapsed() >= LONGEST_KEPT
            || resident > limit && taken.elapsed() >= PATIENCE_WITH_ALLOCATOR && !ledger.is_over_limit()
    }

    fn act_on(&self, history: &mut History, live: u64, reading: Resident, limit: u64, incoming: u64) {
        let ResidentGovernor { ceiling, latest, .. } = &self.governor.resident;
        let (resident, target) = (reading.bytes.saturating_sub(incoming), share(limit, BAND_MIDDLE));
        let (is_bare, certain) = (reading.return_time.is_some(), reading.discount.certain(resident));
        let earlier_bare = history.record(reading);
        if !is_near(resident, limit) {
            // With no ceiling, nothing would make writers wait for the backlog.
            let is_far_off = reading.bytes.saturating_add(reading.discount.bytes) < share(limit, FAR_OFF);
            ceiling.set(if is_far_off { UNLIMITED } else { live.saturating_add(target - resident) });
            (history.is_held, history.last_cut) = (false, None);
        } else if is_bare && is_near(certain, limit) {
            history.written_at_bare = self.compaction.written.get();
            if !std::mem::replace(&mut history.is_held, true) {
                ceiling.set(ceiling.get().min(live));
            }
            let needs_cut = history.calls_for_cut(reading.taken, certain, limit, self.state.settings.scope());
            // What was evicted may have left room within resident pages, and only growing can tell.
            let is_level = earlier_bare.is_some_and(|earlier| reading.bytes <= earlier.bytes + limit / 1024);
            let may_regain = is_level && resident <= limit && has_shrunk(&self.state.ledger, live);
            if self.relieve(certain, limit) {
                ceiling.hold();
            } else if !needs_cut && may_regain && binds(ceiling, live) {
                ceiling.set(live.max(ceiling.get()) + share(limit, NOTABLE_RISE));
                history.is_held = false;
            } else if !needs_cut {
                ceiling.hold();
            } else if ceiling.has_drained(live, &self.state.ledger) {
                ceiling.cut(live, certain, target);
                history.last_cut = Some((reading.taken, certain));
            }
        }
        latest.set(resident);
        ceiling.pace(live, resident, share(limit, BAND_FLOOR), live / MOST_READINGS_PER_TURNOVER);
        ceiling.note_reading();
        self.derive_limits();
    }
}

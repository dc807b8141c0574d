//! The LRU clock. It ticks with admitted bytes, so that its resolution follows the traffic, and
//! with time, so that a cache that is only read still learns what is cold.
//!
//! Each shard's clock runs on that shard's admissions and carries into the budget's tick. Entries
//! are stamped with the budget's tick, so ages compare across shards, written to or not.

mod tick_log;

use crate::clock::Nanos;
use crate::policy::{Access, Decay, OLDEST_AGE, Tick};
use crate::sync::{Mutex, RelaxedU64};
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;
use tick_log::TickLog;

/// Ticks for admitting as many bytes as the cache holds.
const TICKS_PER_TURNOVER: u64 = 256;
const PHASE_BITS: u32 = 48;

/// Time alone ticks at most this often, whatever `hz` is, so that ages of days fit in an entry.
const TIME_TICK: Nanos = 95_000_000;
const MINUTE: Nanos = 60_000_000_000;

/// Set in [`LruClock::now`] while every read matters, as under LFU.
const COUNTS_EVERY_READ: u64 = 1;
const TICK: u64 = 1 << 8;

pub(crate) struct LruClock {
    /// The tick, placed as in an access word, so that a read decides by one comparison.
    now: RelaxedU64,
    /// The part of a tick that one admitted byte is worth.
    phase_per_byte: RelaxedU64,
    /// What a new entry counts for at least.
    least_bytes: RelaxedU64,
    pub(crate) decay: Decay,
    history: Mutex<History>,
}

struct History {
    log: TickLog,
    last_time_tick: Nanos,
    /// The minute and `lfu-decay-time` that `decay` was computed for.
    decayed_for: Option<(u64, u64)>,
}

impl LruClock {
    /// The bytes of its log, and of LFU's decay.
    pub(crate) const LARGEST_ALLOCATIONS: [usize; 2] =
        [TickLog::MOST_BYTES, u8::MAX as usize * size_of::<RelaxedU64>()];

    pub(crate) fn new(time: Nanos) -> Self {
        let history = History { log: TickLog::new(Access::FIRST_TICK, time), last_time_tick: time, decayed_for: None };
        let lru_clock = Self {
            now: RelaxedU64::new(Access::FIRST_TICK * TICK),
            phase_per_byte: RelaxedU64::default(),
            least_bytes: RelaxedU64::default(),
            decay: Decay::default(),
            history: Mutex::new(history),
        };
        lru_clock.pace_for(0, 0);
        lru_clock
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> Tick {
        self.now.get() / TICK
    }

    /// A number that is never 0, and changes with every tick.
    #[inline(always)]
    pub(crate) fn reading(&self) -> u64 {
        self.now.get()
    }

    /// As [`reading`](Self::reading). Settings that were changed before it are seen after it.
    pub(crate) fn reading_after_settings(&self) -> u64 {
        let reading = self.reading();
        // Acquire: pairs with the fence in `tick`.
        fence(Ordering::Acquire);
        reading
    }

    /// The access word of this tick, with a count of 0 unless every read matters.
    #[inline(always)]
    pub(crate) fn stamp(&self) -> Access {
        Access(self.now.get() as u32)
    }

    /// Whether a read would leave this access word as it is.
    #[inline(always)]
    pub(crate) fn is_fresh(&self, access: Access) -> bool {
        access.0 & !0xff == self.now.get() as u32
    }

    fn advance(&self, ticks: u64) -> Tick {
        self.now.add(ticks * TICK) / TICK
    }

    /// Sets the pace for a budget that holds `bytes`, and in which a new entry pushes out `least_bytes` however small it is.
    pub(crate) fn pace_for(&self, bytes: u64, least_bytes: u64) {
        self.least_bytes.publish(least_bytes);
        self.phase_per_byte.publish((TICKS_PER_TURNOVER << PHASE_BITS) / bytes.max(TICKS_PER_TURNOVER));
    }

    /// The bytes that a new entry counts for.
    #[inline(always)]
    pub(crate) fn bytes_for(&self, charge: u64) -> u64 {
        charge.max(self.least_bytes.get())
    }

    /// About how many admitted bytes make these ticks.
    pub(crate) fn bytes_in(&self, ticks: u64) -> u64 {
        ticks * ((1 << PHASE_BITS) / self.phase_per_byte.get().max(1))
    }

    /// Ticks for a change of settings, or a maintenance cycle that no timer started.
    pub(crate) fn tick(&self) {
        // Release: pairs with the fence in `reading_after_settings`.
        fence(Ordering::Release);
        self.advance(1);
    }

    /// `stood_until` is for a manual clock: the time at which all the ticks so far happened.
    /// `lfu_decay` gives `lfu-decay-time` if the ranking is LFU.
    pub(crate) fn observe_time(
        &self,
        time: Nanos,
        stood_until: Option<Nanos>,
        lfu_decay: impl FnOnce() -> Option<u64>,
    ) {
        let mut history = self.history.lock();
        // Under the lock, so that the last caller sees the last change of policy.
        let decay_minutes = lfu_decay();
        match (self.now.get() & COUNTS_EVERY_READ != 0, decay_minutes) {
            (false, Some(_)) => drop(self.now.add(COUNTS_EVERY_READ)),
            (true, None) => self.now.sub(COUNTS_EVERY_READ),
            _ => {}
        }
        let last = history.last_time_tick;
        let minute = time.max(last) / MINUTE;
        if time >= last + TIME_TICK || minute > last / MINUTE {
            let tick = self.advance(1);
            if let Some(before) = stood_until {
                history.log.record(tick - 1, before);
            }
            history.log.record(tick, time);
            history.last_time_tick = time;
        }
        if let Some(period) = decay_minutes
            && history.decayed_for.replace((minute, period)) != Some((minute, period))
        {
            // As in Redis, a count is lost for each `period` minute boundaries since the last access.
            self.decay.update(|periods| match (minute + 1).checked_sub(periods * period) {
                Some(since) if period != 0 => history.log.first_tick_from(since * MINUTE),
                _ => 0,
            });
            self.tick();
        }
    }

    /// Ticks before the first stand for times before the clock was made, at the pace of time alone.
    pub(crate) fn idle_time(&self, access: Access, time: Nanos) -> Duration {
        let now = self.now();
        let tick = access.tick(now);
        let then = self.history.lock().log.time_of(tick, (now, time));
        Duration::from_nanos(time.saturating_sub(then) + Access::FIRST_TICK.saturating_sub(tick) * TIME_TICK)
    }

    /// The tick of an access that has been idle for so long.
    pub(crate) fn tick_before(&self, idle: u64, time: Nanos) -> Tick {
        let (now, log) = (self.now(), &self.history.lock().log);
        let tick = match idle.checked_sub(time.saturating_sub(log.time_of(0, (now, time)))) {
            _ if idle == 0 => now,
            Some(earlier) => Access::FIRST_TICK.saturating_sub(earlier.div_ceil(TIME_TICK)),
            None => log.first_tick_from(time - idle),
        };
        tick.clamp(now - OLDEST_AGE, now)
    }
}

/// One shard's progress towards its next tick.
pub(crate) struct ShardClock {
    phase: u64,
}

impl ShardClock {
    /// Shards fill at the same rate, so they start out of step or they would tick all at once.
    pub(crate) fn new(index: usize, shards: usize) -> Self {
        Self { phase: ((index as u64) << PHASE_BITS) / shards as u64 }
    }

    /// Returns the ticks that admitting `bytes` made.
    #[inline]
    pub(crate) fn admit(&mut self, bytes: u64, lru_clock: &LruClock) -> u64 {
        let phase =
            self.phase + bytes.saturating_mul(lru_clock.phase_per_byte.get()).min(TICKS_PER_TURNOVER << PHASE_BITS);
        self.phase = phase % (1 << PHASE_BITS);
        let ticks = phase >> PHASE_BITS;
        if ticks != 0 {
            lru_clock.advance(ticks);
        }
        ticks
    }
}

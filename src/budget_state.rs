//! A budget's state: what all its shards, of whichever cache, work against.

use crate::activity::Activity;
use crate::clock::{Clock, NEVER, Nanos};
use crate::heap::size_class;
use crate::lazyfree::Workers;
use crate::ledger::Ledger;
use crate::lru_clock::LruClock;
use crate::policy::{Access, Adaptive, Decay, Evidence, Ranker, Touch, lfu, lru};
use crate::settings::{Ranking, Scope, Setting, Settings};
use crate::sync::RelaxedU64;
use crate::tap::Tap;
use crossbeam_utils::CachePadded;
use std::sync::Arc;

pub(crate) struct BudgetState {
    pub(crate) settings: Settings,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) clock: Clock,
    pub(crate) lru_clock: LruClock,
    pub(crate) adaptive: Adaptive,
    pub(crate) workers: Arc<Workers>,
    pub(crate) activity: Arc<Activity>,
    /// About when the first entry of any shard is due, so that writers know to look for expired
    /// entries before they evict. A race can leave it late; maintenance does not rely on it.
    pub(crate) next_due: RelaxedU64,
    /// The shards of all the budget's caches, and the bytes that it takes while they are empty.
    pub(crate) shards: RelaxedU64,
    pub(crate) fixed_bytes: RelaxedU64,
    pub(crate) tap: CachePadded<Tap>,
}

impl BudgetState {
    pub(crate) fn new(settings: Settings, clock: Clock, workers: Arc<Workers>) -> Self {
        Self {
            settings,
            ledger: Arc::default(),
            lru_clock: LruClock::new(clock.nanos()),
            clock,
            adaptive: Adaptive::default(),
            workers,
            activity: Arc::default(),
            next_due: RelaxedU64::new(NEVER),
            shards: RelaxedU64::default(),
            fixed_bytes: RelaxedU64::default(),
            tap: CachePadded::default(),
        }
    }

    /// The most that one allocates for itself, while its tap is closed.
    pub(crate) fn most_owned_bytes() -> u64 {
        // An `Arc`'s counts are padded to the alignment of what follows them.
        let shared = [size_of::<Ledger>() + align_of::<Ledger>(), size_of::<Activity>() + 16];
        shared.into_iter().chain(LruClock::LARGEST_ALLOCATIONS).map(size_class).sum()
    }

    /// Tells this budget from others in [`caller`](crate::lazyfree::caller).
    #[inline]
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline(always)]
    pub(crate) fn ranker(&self) -> Ranker<'_> {
        let (policy, decay) = (self.settings.get(Setting::Policy), &self.lru_clock.decay);
        Ranker {
            ranking: Ranking::from_code(policy),
            scope: Scope::from_code(policy),
            version: decay.updates.get() << 16 | policy,
            now: self.lru_clock.now(),
            decay,
            adaptive: &self.adaptive,
        }
    }

    #[inline(always)]
    pub(crate) fn decay(&self) -> &Decay {
        &self.lru_clock.decay
    }

    /// The access word of a new entry, given its ghost's reuses if it has one. `draw` gives a random number.
    #[inline(always)]
    pub(crate) fn admitted(
        &self,
        ghost: Option<u8>,
        charge: u64,
        evidence: &mut Evidence,
        draw: impl FnOnce() -> u32,
    ) -> Access {
        let now = self.lru_clock.now();
        match self.settings.ranking() {
            Ranking::Adaptive => self.adaptive.admit(ghost, charge, evidence, now, draw()),
            _ => Access::new(now, Access::INITIAL_COUNT),
        }
    }

    /// Takes a shard's evidence, when its admissions have made `ticks`.
    pub(crate) fn learn(&self, evidence: &mut Evidence, ticks: u64) {
        if self.settings.ranking() == Ranking::Adaptive {
            self.adaptive.learn(std::mem::take(evidence), ticks, self.lru_clock.now());
        }
    }

    /// The access word after a touch. `draw` gives a random number.
    #[inline(always)]
    pub(crate) fn touched(&self, access: Access, touch: Touch, draw: impl FnOnce() -> u32) -> Access {
        if self.lru_clock.is_fresh(access) {
            return access;
        }
        let log_factor = || self.settings.get(Setting::LfuLogFactor);
        match (self.settings.ranking(), self.lru_clock.now()) {
            // Nothing decays within a tick.
            (Ranking::Lfu, now) if access.is_at(now) => lfu::counted(access, log_factor(), draw()),
            (Ranking::Lfu, now) => lfu::touched(access, now, self.decay(), log_factor(), draw()),
            (Ranking::Adaptive, _) => self.adaptive.touched(access, self.lru_clock.stamp(), draw()),
            (Ranking::Lrm, _) if touch == Touch::Read => access,
            (_, now) => lru::touched(access, now),
        }
    }

    /// Fits the LRU clock's pace, the shards' credit and the adaptive ranking to what the budget now holds.
    pub(crate) fn recalibrate(&self) {
        let (live, limit) = (self.ledger.live(), self.ledger.limit());
        let held = live.bytes.saturating_sub(self.fixed_bytes.get());
        self.ledger.share_credit_among(self.shards.get());
        // Where it is the count of entries that binds, a big one takes no more room than a small one.
        let bytes_bind =
            u128::from(live.bytes) * u128::from(limit.entries) >= u128::from(live.entries) * u128::from(limit.bytes);
        let by_size = bytes_bind && !self.settings.is_on(Setting::AimsAtBytes);
        let mean = held / live.entries.max(1);
        self.adaptive.rank_by_size(by_size.then_some(mean));
        // Half, since the mean has a share of the table that no charge has.
        self.lru_clock.pace_for(held, if bytes_bind { 0 } else { mean / 2 });
    }

    /// Brings the LRU clock and LFU's decay up to `now`.
    pub(crate) fn observe_time(&self, now: Nanos, stood_until: Option<Nanos>) {
        let decay_minutes =
            || (self.settings.ranking() == Ranking::Lfu).then(|| self.settings.get(Setting::LfuDecayTime));
        self.lru_clock.observe_time(now, stood_until, decay_minutes);
    }
}

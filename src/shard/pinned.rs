//! Finding victims in a shard that has pinned entries.
//!
//! Nothing says when an entry is pinned or let go, so each victim is asked. One that is pinned is *hidden* from
//! the sampler for half a turnover. Its place is taken by the coldest of a *scan*, which loads and asks one entry
//! after another. Once half the shard is hidden, the scan finds every victim, since ranks no longer help.

use super::evict::Spared;
use super::sampler::{Victim, facts_of};
use super::{LockedShard, State, Store, Visitor};
use crate::clock::NEVER;
use crate::ledger::Usage;
use crate::policy::Tick;
use crate::settings::{Scope, Setting};
use crate::table::{Buckets, EntryRef, Position, Stored};

const HIDING: Tick = 128;

/// A scan for one victim gives up after this many pinned entries in a row. The budget then makes a longer one.
const SHORT_SCAN: u64 = 256;

/// How many of the entries that scans have found unpinned are kept in mind.
const KEPT: usize = 16;

pub(crate) type PinnedIf<K, V> = Box<dyn Fn(&K, &V) -> bool + Send + Sync>;

#[derive(Default)]
pub(super) struct Scan {
    cursor: Position,
    /// Whatever is in one of these slots is asked again before it is evicted.
    unpinned: Vec<Position>,
    hidden: usize,
    first_hidden_at: Tick,
}

/// A search for entries that may be evicted, which can go on from shard to shard.
pub(crate) struct Search {
    /// What it has yet to find.
    pub(crate) lacking: Usage,
    /// The address of an entry that is about to be replaced, and so is neither pinned nor a victim; or 0.
    replaced: usize,
    pinned_in_a_row: u64,
    most_in_a_row: u64,
}

impl Search {
    pub(crate) fn new(lacking: Usage, replaced: usize, most_in_a_row: u64) -> Self {
        Self { lacking, replaced, pinned_in_a_row: 0, most_in_a_row }
    }

    pub(crate) fn is_met(&self) -> bool {
        self.lacking == Usage::ZERO
    }

    fn has_given_up(&self) -> bool {
        self.pinned_in_a_row > self.most_in_a_row
    }
}

impl<K: Stored, V: Stored> Store<K, V> {
    /// Whether the policy covers an entry, and it is not pinned.
    pub(super) fn may_evict(&self, entry: EntryRef<'_, K, V>) -> bool {
        self.budget.settings.scope().covers(entry.deadline() != NEVER) && !self.is_pinned(entry)
    }

    /// See [`Member::search_unpinned`](super::Member::search_unpinned).
    pub(super) fn search_unpinned(
        &self,
        visitor: Visitor,
        search: &mut Search,
        keep: &mut dyn FnMut(usize, Usage),
    ) -> bool {
        let (start, scope) = (self.search_start.get() as usize, self.budget.settings.scope());
        let (most_in_a_row, mut has_seen_all) = (search.most_in_a_row, true);
        search.pinned_in_a_row = 0;
        for index in (start..start + self.shard_count()).map(|number| number % self.shard_count()) {
            self.visit(index, visitor, |shard| {
                let pinned = shard.scan(search);
                // Entries that the policy does not cover are counted with their table already.
                let table = if shard.stats.beyond_eviction(scope).entries == 0 { shard.table.bytes() } else { 0 };
                if pinned != Usage::ZERO {
                    keep(index, pinned + Usage::bytes(table));
                }
            });
            if has_seen_all && (search.is_met() || search.has_given_up()) {
                self.search_start.publish(index as u64 + u64::from(search.has_given_up()));
            }
            if search.is_met() {
                break;
            }
            if search.has_given_up() {
                // Eviction empties a stretch of one shard at a time, so the others get a short look still.
                has_seen_all = false;
                (search.pinned_in_a_row, search.most_in_a_row) = (0, most_in_a_row / self.shard_count() as u64);
            }
        }
        search.most_in_a_row = most_in_a_row;
        has_seen_all
    }

    /// An entry that has expired is not, nor is one whose predicate panics.
    pub(super) fn is_pinned(&self, entry: EntryRef<'_, K, V>) -> bool {
        let Some(pinned_if) = self.pinned_if.as_ref().filter(|_| self.is_live(entry)) else { return false };
        let mut is_pinned = false;
        self.under_lock(|| self.reclaimer().stats.shield(|| is_pinned = pinned_if(entry.key(), entry.value())));
        is_pinned
    }
}

impl Scan {
    /// Goes round at most once, until the search is met or gives up. Returns the room of the pinned entries on the way.
    fn run<K: Stored, V: Stored>(
        &mut self,
        store: &Store<K, V>,
        buckets: Buckets<'_, K, V>,
        volatile_only: bool,
        search: &mut Search,
    ) -> Usage {
        let (mut left, mut pinned, mut found) = (buckets.entries(volatile_only), Usage::ZERO, 0);
        while left != 0 && !search.is_met() && !search.has_given_up() {
            for (position, entry) in buckets.next(&mut self.cursor, volatile_only).entries(volatile_only) {
                left = left.saturating_sub(1);
                if entry.address() == search.replaced {
                    continue;
                }
                if store.is_pinned(entry) {
                    pinned += Usage::entry(entry.charge());
                    search.pinned_in_a_row += 1;
                    continue;
                }
                (search.lacking, search.pinned_in_a_row) = (search.lacking.beyond(Usage::entry(entry.charge())), 0);
                if found < KEPT && !self.unpinned.contains(&position) {
                    self.unpinned.truncate(2 * KEPT - 1);
                    self.unpinned.push(position);
                    found += 1;
                }
            }
        }
        pinned
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Takes what may be evicted here from what `search` lacks. Returns the room of the pinned entries that it met.
    #[inline(never)]
    fn scan(&mut self, search: &mut Search) -> Usage {
        let (store, scope, lacking) = (self.store, self.store.budget.settings.scope(), search.lacking);
        let Some((buckets, state)) = self.table.buckets().filter(|_| scope != Scope::Nothing) else {
            return Usage::ZERO;
        };
        let pinned = state.scan.run(store, buckets, scope == Scope::Volatile, search);
        if search.lacking != lacking && self.stats.is_all_pinned(store.budget.lru_clock.now()) {
            self.stats.forget_hint();
        }
        pinned
    }

    /// Whether a short scan finds enough to evict.
    pub(super) fn has_unpinned(&mut self, lacking: Usage, replaced: usize) -> bool {
        let mut search = Search::new(lacking, replaced, SHORT_SCAN);
        self.scan(&mut search);
        search.is_met()
    }

    #[cold]
    #[inline(never)]
    pub(super) fn choose_unpinned(&mut self, spared: Spared) -> Option<Victim> {
        let (store, now) = (self.store, self.store.budget.lru_clock.now());
        let (buckets, State { sampler, scan, .. }) = self.table.buckets()?;
        if scan.hidden != 0 && now >= scan.first_hidden_at + HIDING {
            scan.hidden = 0;
            sampler.scale.next_generation();
        }
        if scan.hidden * 2 < buckets.entries(sampler.scale.volatile_only)
            && let Some(victim) = self.choose_by_rank(spared)
        {
            if !store.is_pinned(self.table.entry(victim.position)) {
                return Some(victim);
            }
            let (buckets, State { sampler, scan, .. }) = self.table.buckets()?;
            sampler.hide(victim, buckets);
            scan.first_hidden_at = if scan.hidden == 0 { now } else { scan.first_hidden_at };
            scan.hidden += 1;
        }
        self.choose_by_scan(spared)
    }

    /// The coldest of some more entries and of those that earlier scans found, as in Redis's pool.
    fn choose_by_scan(&mut self, spared: Spared) -> Option<Victim> {
        let (store, ranker) = (self.store, self.store.budget.ranker());
        let samples = Usage { bytes: 0, entries: store.budget.settings.get(Setting::Samples) };
        let has_met_pinned = self.scan(&mut Search::new(samples, spared.replaced, SHORT_SCAN)) != Usage::ZERO;
        let (buckets, State { scan, claims, .. }) = self.table.buckets()?;
        let entry_at = |position| {
            let entry = buckets.get(position)?.entry()?;
            let is_spared = spared.covers(entry.address(), claims);
            (!is_spared && ranker.scope.covers(entry.deadline() != NEVER)).then_some(entry)
        };
        let score = |position| entry_at(position).map(|entry| ranker.score(facts_of(entry)));
        scan.unpinned.sort_by_cached_key(|&position| std::cmp::Reverse(score(position)));
        let mut places = scan.unpinned.iter().enumerate();
        let best = places.find_map(|(place, &at)| Some((place, at, entry_at(at).filter(|&it| !store.is_pinned(it))?)));
        scan.unpinned.drain(..best.map_or(scan.unpinned.len(), |(place, ..)| place));
        scan.unpinned.truncate(KEPT);
        let victim = best.map(|(_, position, entry)| Victim::unpooled(position, facts_of(entry)));
        match victim {
            Some(victim) => self.stats.set_hint(victim.facts),
            None if has_met_pinned => self.stats.set_all_pinned(ranker.now),
            None => {}
        }
        victim
    }
}

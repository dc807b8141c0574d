//! Taking entries off sparse slabs, a page at a step: by moving them, or else by evicting them.
//!
//! It measures values with users' `HeapSize`, which may take their locks. So it runs on a worker, and as a
//! reader: a shard is locked only to act on what was found.

use super::{LockedShard, Store, Visitor};
use crate::clock::Nanos;
use crate::heap::Sizer;
use crate::heap::allocator::Uncached;
use crate::ledger::Usage;
use crate::sync::{Mutex, RelaxedU64};
use crate::table::{EntryRef, NewEntry, Position, RemovalCause, Stored, Weight};

/// An entry that is due sooner is not moved. A reader may yet mark it dead, and a copy would not show that.
const SOON: Nanos = 1_000_000_000;

/// Reports what a pair owns.
pub(crate) type Measure<K, V> = fn(&K, &V, &mut Sizer);

/// Gives a copy of a pair, with its weight.
pub(crate) type Copier<K, V> = Box<dyn Fn(&K, &V) -> Option<(K, V, Option<Weight>)> + Send + Sync>;

pub(crate) struct Compactor<K, V> {
    pub(crate) moved: RelaxedU64,
    pub(crate) evicted: RelaxedU64,
    measure: Option<Measure<K, V>>,
    copier: Option<Copier<K, V>>,
    /// Held for each step. It stands in for the handle that every other reader has.
    step: Mutex<()>,
    /// Set before the last handle takes `step`, and read under it.
    is_closing: RelaxedU64,
    /// Raised before their holders take a shard's lock, and read under that.
    holds: RelaxedU64,
}

/// What an entry takes, and its share of the gaps in its slabs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub(crate) bytes: u64,
    pub(crate) gaps: u64,
}

impl From<Sizer> for Footprint {
    fn from(sizer: Sizer) -> Self {
        Self { bytes: sizer.bytes(), gaps: sizer.gaps() }
    }
}

/// One step's work.
pub(crate) struct Step<'a> {
    /// Up to this many entries, in hash order from `start`.
    pub(crate) start: u32,
    pub(crate) count: usize,
    /// Entries that are charged more are not moved.
    pub(crate) largest_move: u64,
    pub(crate) may_evict: bool,
    /// With this, the table's own segments are moved too.
    pub(crate) allocator: Option<&'a Uncached>,
    /// Is shown each entry that could be moved or evicted, and says whether it is to be.
    pub(crate) is_sparse: &'a mut dyn FnMut(Footprint) -> bool,
}

/// How far a step got.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stepped {
    pub(crate) entries: u64,
    /// `None` at the end of the shard.
    pub(crate) next: Option<u32>,
}

/// While it lives, entries keep their addresses in the shards that its holder has since locked.
pub(crate) struct HoldStill<'a>(&'a RelaxedU64);

impl Drop for HoldStill<'_> {
    fn drop(&mut self) {
        self.0.sub(1);
    }
}

impl<K, V> Compactor<K, V> {
    pub(super) fn new(measure: Option<Measure<K, V>>, copier: Option<Copier<K, V>>) -> Self {
        let (moved, evicted, step, is_closing, holds) = Default::default();
        Self { moved, evicted, measure, copier, step, is_closing, holds }
    }

    pub(super) fn can_move(&self) -> bool {
        self.copier.is_some()
    }

    /// Lets no more steps begin. Says whether the last has ended, after waiting for that if asked to.
    pub(super) fn stop(&self, waits: bool) -> bool {
        self.is_closing.set(1);
        if waits { Some(self.step.lock()) } else { self.step.try_lock() }.is_some()
    }
}

impl<K: Stored, V: Stored> Store<K, V> {
    pub(crate) fn hold_still(&self) -> HoldStill<'_> {
        self.compactor.holds.add(1);
        HoldStill(&self.compactor.holds)
    }

    /// `None` if the shard cannot be worked on just now.
    pub(super) fn compact(&self, index: usize, step: Step<'_>) -> Option<Stepped> {
        let (compactor, stats) = (&self.compactor, &self.reclaimer().stats);
        let _step = compactor.step.lock();
        if compactor.is_closing.get() != 0 {
            return Some(Stepped::default());
        }
        let soon = self.budget.clock.nanos().saturating_add(SOON);
        // A copy of a value that is in use would not be pinned.
        let copier_for = |entry: EntryRef<'_, K, V>| {
            let may_move = || entry.charge() <= step.largest_move && entry.due(entry.deadline()) > soon;
            compactor.copier.as_ref().filter(|_| may_move() && !self.is_pinned(entry))
        };
        let may_evict = |entry: EntryRef<'_, K, V>| step.may_evict && self.may_evict(entry);

        let page = self.page(index, step.start, step.count);
        let mut are_sparse = vec![false; page.entries().len()];
        for (entry, is_sparse) in page.entries().zip(&mut are_sparse) {
            // Every entry is measured, since that may be what maps it.
            stats.shield(|| {
                let footprint = self.footprint(entry);
                *is_sparse = (copier_for(entry).is_some() || may_evict(entry)) && (step.is_sparse)(footprint);
            });
        }
        let stepped = Stepped { entries: are_sparse.len() as u64, next: page.next };
        if !are_sparse.contains(&true) && step.allocator.is_none() {
            return Some(stepped);
        }
        let act = |shard: &mut LockedShard<'_, K, V>| {
            let is_held = step.largest_move != 0 && are_sparse.contains(&true) && compactor.holds.get() != 0;
            for (entry, _) in page.entries().zip(are_sparse).filter(|&(_, is_sparse)| is_sparse && !is_held) {
                // Its TTL, its size or the policy may have changed before we had the lock.
                match (shard.unclaimed_position_of(entry), copier_for(entry)) {
                    (Some(position), Some(copier)) => shard.relocate(position, entry, copier, step.allocator),
                    (Some(position), None) if may_evict(entry) => {
                        _ = compactor.evicted.add(shard.evict_at(position).into())
                    }
                    _ => {}
                }
            }
            // Before the unlock, which would otherwise have to spare these entries for us.
            drop(page);
            if step.allocator.is_some() {
                shard.table.relocate_segment(step.start, |sizer| (step.is_sparse)(sizer.into()));
            }
            (!is_held).then_some(stepped)
        };
        self.visit(index, Visitor::Guest, act)?
    }

    fn footprint(&self, entry: EntryRef<'_, K, V>) -> Footprint {
        let mut sizer = Sizer::with_gaps();
        entry.report_own_allocation(&mut sizer);
        match self.compactor.measure {
            Some(measure) => measure(entry.key(), entry.value(), &mut sizer),
            // A weigher's answer is most often the size of one buffer.
            None => sizer.allocation(entry.charge().saturating_sub(sizer.bytes()) as usize),
        }
        sizer.into()
    }
}

impl<K: Stored, V: Stored> LockedShard<'_, K, V> {
    /// Puts a copy in an entry's place. It is no write: the slot keeps its rank, and no hook or clock hears of it.
    fn relocate(
        &mut self,
        position: Position,
        old: EntryRef<'_, K, V>,
        copier: &Copier<K, V>,
        allocator: Option<&Uncached>,
    ) {
        let (store, mut copy) = (self.store, None);
        allocator.inspect(|allocator| old.allocate_beside(allocator));
        store.under_lock(|| store.reclaimer().stats.shield(|| copy = copier(old.key(), old.value())));
        let Some((key, value, weight)) = copy else { return };
        let new = NewEntry::in_place_of(old, key, value, weight);
        let (was, charge, route) = (old.charge(), new.charge(), store.route(RemovalCause::Replaced, old.is_big(), 1));
        let is_volatile = self.table.relocate(position, new, route);
        if let Some((old, new)) = old.idle_deadline().zip(self.table.entry(position).idle_deadline()) {
            // Last, so that only a read that is still under way can have its refresh lost.
            new.raise_to(old.get());
        }
        self.overdraw(Usage::bytes(charge.saturating_sub(was)));
        self.count_out(was, is_volatile);
        self.count_in(charge, is_volatile);
        store.compactor.moved.add(1);
    }
}

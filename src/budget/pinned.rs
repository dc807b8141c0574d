//! Knowing beforehand whether enough entries are unpinned.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::ledger::Usage;
use crate::shard::Search;

/// A write gives up after this many pinned entries in a row, which bounds the cost of a refusal. The next
/// goes on from there.
const PATIENCE: u64 = 16_384;

pub(super) enum Unpinned {
    Enough,
    /// Every entry was seen, and they alone do not suffice. Tables and other writers' room may make up the rest.
    Counted {
        /// What pinned entries and their tables keep beyond eviction.
        kept: Usage,
        /// Whether any of them are in the writer's own shard.
        keeps_home: bool,
    },
    NoneInSight,
}

impl Core {
    /// Looks for entries that could be evicted for `lacking`, other than the one at address `replaced`. The
    /// shards remember where they found some.
    pub(super) fn find_unpinned(
        &self,
        roster: &Roster<'_>,
        home: Option<ShardRef<'_>>,
        lacking: Usage,
        replaced: usize,
    ) -> Unpinned {
        let (scope, mut search) = (self.state.settings.scope(), Search::new(lacking, replaced, PATIENCE));
        let start = self.chooser.search_start.get() as usize;
        let shards = || roster.shards_from(start).filter(|(_, shard)| !shard.member.ignores_limit());
        let evictable = |shard: ShardRef<'_>| shard.stats.usage().beyond(shard.stats.beyond_eviction(scope));
        // The entry that is replaced may be among these.
        let mut others = shards().filter(|(_, shard)| !shard.member.has_pinning()).map(|(_, shard)| shard);
        if others.any(|shard| {
            let is_home = replaced != 0 && home.is_some_and(|home| home.is(&shard));
            search.lacking = search.lacking.beyond(if is_home { Usage::ZERO } else { evictable(shard) });
            search.is_met()
        }) {
            return Unpinned::Enough;
        }
        let (mut kept, mut keeps_home) = (Usage::ZERO, false);
        for (number, shard) in shards().filter(|(_, shard)| shard.member.has_pinning()) {
            let pinned = shard.member.search_unpinned(roster.visit_to(shard), &mut search);
            if search.is_met() {
                self.chooser.search_start.publish(number as u64);
                return Unpinned::Enough;
            }
            if search.has_given_up() {
                self.chooser.search_start.publish(number as u64 + 1);
                return Unpinned::NoneInSight;
            }
            kept += pinned;
            keeps_home |= pinned != Usage::ZERO && home.is_some_and(|home| home.is(&shard));
        }
        Unpinned::Counted { kept, keeps_home }
    }
}

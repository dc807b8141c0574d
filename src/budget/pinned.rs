//! Finding enough entries that are not pinned, among all of a budget's caches.

use super::Core;
use super::roster::{Roster, ShardRef};
use crate::ledger::Usage;
use crate::shard::{Member, Replaced, Search};

/// A search gives a cache up after this many pinned entries in a row, and as many again spread over its other shards. That
/// bounds the cost of a refusal. The next goes on from there.
const MOST_PINNED_IN_A_ROW: u64 = 16_384;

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
    /// Looks for entries that could be evicted for `lacking`. The shards remember where they found some.
    pub(super) fn find_unpinned(
        &self,
        roster: &Roster<'_>,
        home: Option<ShardRef<'_>>,
        lacking: Usage,
        replaces: Option<Replaced>,
    ) -> Unpinned {
        let (scope, mut search) = (
            self.state.settings.scope(),
            Search::new(lacking, replaces.map_or(0, |old| old.address), MOST_PINNED_IN_A_ROW),
        );
        let home_in = |member: &dyn Member| home.filter(|home| std::ptr::addr_eq(home.member, member));
        let members = || roster.members().filter(|member| !member.ignores_limit());
        // The cheapest first.
        for member in members().filter(|member| !member.has_pinning()) {
            let evictable = member.shard_stats().iter().map(|shard| shard.usage().beyond(shard.beyond_eviction(scope)));
            let replaced = home_in(member).and(replaces).map_or(Usage::ZERO, |old| Usage::entry(old.charge));
            search.lacking = search.lacking.beyond(evictable.fold(Usage::ZERO, |sum, it| sum + it).beyond(replaced));
            if search.is_met() {
                return Unpinned::Enough;
            }
        }
        let pinning = |is_own| members().filter(move |&it| it.has_pinning() && home_in(it).is_some() == is_own);
        let (mut kept, mut keeps_home, mut has_seen_all) = (Usage::ZERO, false, true);
        for member in pinning(true).chain(pinning(false)) {
            has_seen_all &= member.search_unpinned(roster.visitor_of(member), &mut search, &mut |index, pinned| {
                kept += pinned;
                keeps_home |= home_in(member).is_some_and(|home| home.index == index);
            });
            if search.is_met() {
                return Unpinned::Enough;
            }
        }
        if has_seen_all { Unpinned::Counted { kept, keeps_home } } else { Unpinned::NoneInSight }
    }
}

//! The caches of a budget at one moment, and their shards by number.

use crate::shard::{Member, ShardStats, Visitor};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Members {
    pub(super) caches: Vec<Arc<dyn Member>>,
    /// For each shard, the index of its cache and its own index there.
    shards: Vec<(u32, u32)>,
    has_pinning: bool,
}

impl Members {
    pub(super) fn new(caches: Vec<Arc<dyn Member>>) -> Self {
        let shards_of = |(cache, member): (u32, &Arc<dyn Member>)| {
            (0..member.shard_stats().len() as u32).map(move |index| (cache, index))
        };
        let has_pinning = caches.iter().any(|member| member.has_pinning());
        Self { shards: (0..).zip(&caches).flat_map(shards_of).collect(), caches, has_pinning }
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        self.caches.drain(..).for_each(Member::release);
    }
}

pub(super) enum Roster<'a> {
    /// The writer's cache is the only one, which saves taking a snapshot.
    Alone(&'a dyn Member),
    /// For a writer to this one of them.
    Shared(Arc<Members>, &'a dyn Member),
    /// For work on behalf of them all.
    Whole(Arc<Members>, Visitor),
}

/// One shard of one member.
#[derive(Clone, Copy)]
pub(super) struct ShardRef<'a> {
    pub(super) member: &'a dyn Member,
    pub(super) index: usize,
    pub(super) stats: &'a ShardStats,
}

impl<'a> ShardRef<'a> {
    pub(super) fn new(member: &'a dyn Member, index: usize) -> Self {
        Self { member, index, stats: &member.shard_stats()[index] }
    }

    pub(super) fn is(&self, other: &ShardRef<'_>) -> bool {
        std::ptr::eq(self.stats, other.stats)
    }
}

impl Roster<'_> {
    pub(super) fn members(&self) -> impl Iterator<Item = &dyn Member> + Clone {
        let (alone, shared) = match self {
            Self::Alone(member) => (Some(*member), &[][..]),
            Self::Shared(members, _) | Self::Whole(members, _) => (None, &members.caches[..]),
        };
        alone.into_iter().chain(shared.iter().map(|member| &**member))
    }

    /// Those that the work is for.
    pub(super) fn own_members(&self) -> impl Iterator<Item = &dyn Member> {
        let (own, all) = match self {
            Self::Alone(member) | Self::Shared(_, member) => (Some(*member), &[][..]),
            Self::Whole(members, _) => (None, &members.caches[..]),
        };
        own.into_iter().chain(all.iter().map(|member| &**member))
    }

    /// Whether it has members that the work is not for.
    pub(super) fn has_others(&self) -> bool {
        matches!(self, Self::Shared(..))
    }

    /// Whether any member's entries can be pinned.
    pub(super) fn has_pinning(&self) -> bool {
        match self {
            Self::Alone(member) => member.has_pinning(),
            Self::Shared(members, _) | Self::Whole(members, _) => members.has_pinning,
        }
    }

    pub(super) fn visitor_of(&self, member: &dyn Member) -> Visitor {
        match self {
            Self::Alone(own) | Self::Shared(_, own) if std::ptr::addr_eq(*own, member) => Visitor::Owner,
            Self::Alone(_) | Self::Shared(..) => Visitor::Guest,
            Self::Whole(_, visitor) => *visitor,
        }
    }

    /// A shard as its member's methods take it.
    pub(super) fn visit_to(&self, shard: ShardRef<'_>) -> (usize, Visitor) {
        (shard.index, self.visitor_of(shard.member))
    }

    pub(super) fn shard_count(&self) -> usize {
        match self {
            Self::Alone(member) => member.shard_stats().len(),
            Self::Shared(members, _) | Self::Whole(members, _) => members.shards.len(),
        }
    }

    /// `number` is below the [`shard_count`](Self::shard_count).
    pub(super) fn shard(&self, number: usize) -> ShardRef<'_> {
        match self {
            Self::Alone(member) => ShardRef::new(*member, number),
            Self::Shared(members, _) | Self::Whole(members, _) => {
                let (cache, index) = members.shards[number];
                ShardRef::new(&*members.caches[cache as usize], index as usize)
            }
        }
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = ShardRef<'_>> {
        self.shards_from(0).map(|(_, shard)| shard)
    }

    /// Every shard with its number, starting at number `start` and wrapping round.
    pub(super) fn shards_from(&self, start: usize) -> impl Iterator<Item = (usize, ShardRef<'_>)> {
        let (count, start) = (self.shard_count(), start.min(self.shard_count()));
        (start..count).chain(0..start).map(|number| (number, self.shard(number)))
    }

    /// Moves retired items a step towards being freed. Says whether there may have been any.
    pub(super) fn collect(&self) -> bool {
        self.members().fold(false, |any, member| member.collect(self.visitor_of(member)) | any)
    }
}

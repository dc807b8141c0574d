//! The caches of a budget at one moment.

use crate::shard::{Member, ShardStats};
use std::sync::Arc;

pub(super) enum Roster<'a> {
    /// The caller's cache is the only one, which saves taking a snapshot.
    Alone(&'a dyn Member),
    Shared(Arc<[Arc<dyn Member>]>),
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
            Self::Shared(members) => (None, &members[..]),
        };
        alone.into_iter().chain(shared.iter().map(|member| &**member))
    }

    /// Every shard, always in the same order.
    pub(super) fn shards(&self) -> impl Iterator<Item = ShardRef<'_>> + Clone {
        self.members().flat_map(|member| {
            member.shard_stats().iter().enumerate().map(move |(index, stats)| ShardRef { member, index, stats })
        })
    }

    /// Every shard with its number, starting at number `start` and wrapping round.
    pub(super) fn shards_from(&self, start: usize) -> impl Iterator<Item = (usize, ShardRef<'_>)> {
        let numbered = self.shards().enumerate();
        numbered.clone().skip(start).chain(numbered.take(start))
    }

    /// Moves retired items a step towards being freed. Says whether there were any.
    pub(super) fn collect(&self) -> bool {
        self.members().fold(false, |any, member| member.collect() | any)
    }
}

//! The caches of a budget at one moment.

use crate::shard::{Gauges, Member};
use std::sync::Arc;

pub(super) enum Roster<'a> {
    /// The caller's cache is the only one, which saves taking a snapshot.
    Alone(&'a dyn Member),
    Shared(Arc<[Arc<dyn Member>]>),
}

/// One shard of one member.
#[derive(Clone, Copy)]
pub(super) struct Seat<'a> {
    pub(super) member: &'a dyn Member,
    pub(super) index: usize,
    pub(super) gauges: &'a Gauges,
}

impl<'a> Seat<'a> {
    pub(super) fn new(member: &'a dyn Member, index: usize) -> Self {
        Self { member, index, gauges: &member.gauges()[index] }
    }

    pub(super) fn is(&self, other: &Seat<'_>) -> bool {
        std::ptr::eq(self.gauges, other.gauges)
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
    pub(super) fn seats(&self) -> impl Iterator<Item = Seat<'_>> + Clone {
        self.members().flat_map(|member| {
            member.gauges().iter().enumerate().map(move |(index, gauges)| Seat { member, index, gauges })
        })
    }

    /// Every shard with its number, starting at number `start` and wrapping round.
    pub(super) fn seats_from(&self, start: usize) -> impl Iterator<Item = (usize, Seat<'_>)> {
        let numbered = self.seats().enumerate();
        numbered.clone().skip(start).chain(numbered.take(start))
    }

    /// Moves retired items a step towards being freed. Says whether there were any.
    pub(super) fn collect(&self) -> bool {
        self.members().fold(false, |any, member| member.collect() | any)
    }
}

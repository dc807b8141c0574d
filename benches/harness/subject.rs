//! The caches and maps that are measured, by name.

use std::fmt;

use plimsoll::Policy;

use super::driver::fill;
use super::keys::Key;
use super::{Rig, Streams, Workload, adapters};

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// Under the default policy.
    Plimsoll,
    /// The same, with a TTL on every entry.
    PlimsollTtl,
    /// Under a `volatile-*` policy every entry has a TTL, or nothing could be evicted.
    PlimsollUnder(Policy),
    QuickCache,
    Moka,
    Scc,
    DashMap,
    Papaya,
    MutexLru,
}

impl Subject {
    /// Plimsoll and its peers.
    pub const FIELD: &[Self] =
        &[Self::Plimsoll, Self::QuickCache, Self::Moka, Self::Scc, Self::DashMap, Self::Papaya, Self::MutexLru];

    pub fn each_policy() -> impl Iterator<Item = Self> {
        Policy::ALL.iter().copied().map(Self::PlimsollUnder)
    }

    /// What cannot evict sits out the workloads that need it to.
    pub fn supports(self, workload: Workload) -> bool {
        let never_evicts = matches!(self, Self::DashMap | Self::Papaya | Self::PlimsollUnder(Policy::NoEviction));
        !(never_evicts && workload.evicts())
    }

    /// Builds the subject and brings it to the workload's steady state.
    pub fn prepare(self, workload: Workload, streams: &Streams) -> Box<dyn Rig + '_> {
        match workload {
            Workload::ReadString => self.prepare_for::<String>(workload, streams),
            _ => self.prepare_for::<u64>(workload, streams),
        }
    }

    fn prepare_for<K: Key>(self, workload: Workload, streams: &Streams) -> Box<dyn Rig + '_> {
        let capacity = workload.capacity();
        let ours = |policy, with_ttl| {
            let cache = adapters::plimsoll::<K>(capacity, policy, with_ttl);
            fill(cache, workload, streams)
        };
        match self {
            Self::Plimsoll => ours(None, false),
            Self::PlimsollTtl => ours(None, true),
            Self::PlimsollUnder(policy) => ours(Some(policy), policy.to_string().starts_with("volatile-")),
            Self::QuickCache => fill(adapters::quick_cache::<K>(capacity), workload, streams),
            Self::Moka => fill(adapters::moka::<K>(capacity), workload, streams),
            Self::Scc => fill(adapters::scc::<K>(capacity), workload, streams),
            Self::DashMap => fill(adapters::dashmap::<K>(capacity), workload, streams),
            Self::Papaya => fill(adapters::papaya::<K>(capacity), workload, streams),
            Self::MutexLru => fill(adapters::mutex_lru::<K>(capacity), workload, streams),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PlimsollUnder(policy) => return write!(f, "{policy}"),
            Self::Plimsoll => "plimsoll",
            Self::PlimsollTtl => "plimsoll-ttl",
            Self::QuickCache => "quick_cache",
            Self::Moka => "moka",
            Self::Scc => "scc",
            Self::DashMap => "dashmap",
            Self::Papaya => "papaya",
            Self::MutexLru => "mutex-lru",
        })
    }
}

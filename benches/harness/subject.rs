//! The caches and maps that are measured, by name.

use std::fmt;

use plimsoll::Policy;

use super::driver::fill;
use super::keys::Key;
use super::values::{Buffer, Value};
use super::{Rig, Streams, Workload, adapters};

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// Under the default policy.
    Plimsoll,
    /// The same, with a TTL on every entry.
    PlimsollTtl,
    /// The same as the first, with the forecast on.
    PlimsollForecast,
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

    /// What cannot evict, or cannot weigh, sits out the workloads that need it to.
    pub fn supports(self, workload: Workload) -> bool {
        match self {
            Self::DashMap | Self::Papaya | Self::PlimsollUnder(Policy::NoEviction) => !workload.evicts(),
            Self::Scc | Self::MutexLru => workload.byte_limit().is_none(),
            _ => true,
        }
    }

    /// Builds the subject and brings it to the workload's steady state.
    pub fn prepare(self, workload: Workload, streams: &Streams) -> Rig<'_> {
        assert!(self.supports(workload), "{self} cannot run {workload}");
        match workload.byte_limit() {
            Some(bytes) => self.limited_by_bytes(bytes, workload, streams),
            None if workload.has_string_keys() => self.limited_by_entries::<String>(workload, streams),
            None => self.limited_by_entries::<u64>(workload, streams),
        }
    }

    fn ours<K: Key, V: Value>(self, workload: Workload, streams: &Streams) -> Rig<'_> {
        let (policy, with_ttl) = match self {
            Self::PlimsollUnder(policy) => (Some(policy), policy.to_string().starts_with("volatile-")),
            _ => (None, self == Self::PlimsollTtl),
        };
        fill(adapters::plimsoll::<K, V>(workload, policy, with_ttl, self == Self::PlimsollForecast), workload, streams)
    }

    fn limited_by_bytes(self, bytes: u64, workload: Workload, streams: &Streams) -> Rig<'_> {
        match self {
            Self::QuickCache => fill(adapters::weighing_quick_cache(workload.capacity(), bytes), workload, streams),
            Self::Moka => fill(adapters::weighing_moka(bytes), workload, streams),
            _ => self.ours::<String, Buffer>(workload, streams),
        }
    }

    fn limited_by_entries<K: Key>(self, workload: Workload, streams: &Streams) -> Rig<'_> {
        let capacity = workload.capacity();
        match self {
            Self::Plimsoll | Self::PlimsollTtl | Self::PlimsollForecast | Self::PlimsollUnder(_) => {
                self.ours::<K, u64>(workload, streams)
            }
            Self::QuickCache => fill(adapters::quick_cache::<K>(capacity), workload, streams),
            Self::Moka => fill(adapters::moka::<K>(capacity, workload.has_ttl()), workload, streams),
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
            Self::PlimsollForecast => "plimsoll-forecast",
            Self::QuickCache => "quick_cache",
            Self::Moka => "moka",
            Self::Scc => "scc",
            Self::DashMap => "dashmap",
            Self::Papaya => "papaya",
            Self::MutexLru => "mutex-lru",
        })
    }
}

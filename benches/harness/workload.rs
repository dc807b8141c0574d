//! The workloads. Keys and values are `u64` unless one says otherwise.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Lookups among 10,000 keys, all hits
    ReadHot,
    /// Lookups among 1,000,000 keys, all hits
    ReadLarge,
    /// Lookups among 100,000 16-byte strings, all hits
    ReadString,
    /// Lookups among 100,000 keys that have a TTL, all hits
    ReadTtl,
    /// 75% lookups and 25% overwrites among 100,000 keys
    Update,
    /// Lookups among 1,000,000 keys with room for 100,000; a miss inserts
    CacheAside,
    /// Inserts of new keys into a full cache of 1,000,000
    Churn,
    /// Lookups among 1,000,000 strings with 64 MiB for buffers of 64 to 2,048 bytes; a miss inserts
    Service,
}

impl Workload {
    /// How many distinct keys are drawn from. Churn draws none: its keys are all new.
    pub fn keys(self) -> u32 {
        match self {
            Self::ReadHot => 10_000,
            Self::ReadString | Self::ReadTtl | Self::Update => 100_000,
            Self::ReadLarge | Self::CacheAside | Self::Service => 1_000_000,
            Self::Churn => 0,
        }
    }

    /// In entries. Under a limit in bytes it is only an estimate, for sizing tables.
    pub fn capacity(self) -> usize {
        match self {
            Self::ReadHot => 20_000,
            Self::ReadLarge => 1_200_000,
            Self::ReadString | Self::ReadTtl | Self::Update => 120_000,
            Self::CacheAside => 100_000,
            Self::Churn => 1_000_000,
            Self::Service => 85_000,
        }
    }

    pub fn evicts(self) -> bool {
        matches!(self, Self::CacheAside | Self::Churn | Self::Service)
    }

    pub fn has_string_keys(self) -> bool {
        matches!(self, Self::ReadString | Self::Service)
    }

    /// The limit, for a workload that is bound by bytes rather than by entries.
    pub fn byte_limit(self) -> Option<u64> {
        (self == Self::Service).then_some(64 << 20)
    }

    /// Whether the caches that can expire entries are given a cache-wide TTL.
    pub fn has_ttl(self) -> bool {
        self == Self::ReadTtl
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

//! A budget's settings: their Redis names, ranges, defaults and current values.

mod error;
mod policy;
mod text;

use crate::sync::RelaxedU64;
pub use error::ConfigError;
pub use policy::Policy;
pub(crate) use policy::{Ranking, Scope};

/// The value of a limit that is not set.
pub(crate) const UNLIMITED: u64 = u64::MAX;
/// Lifts a limit on the process, for which [`UNLIMITED`] means the default.
pub(crate) const OUT_OF_REACH: u64 = UNLIMITED - 1;
pub(crate) const MAX_POOL_SIZE: usize = 64;
const INT_MAX: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// Bytes, with Redis's units. The text 0 means [`UNLIMITED`].
    Size,
    /// Likewise, but 0 is 0.
    Bytes,
    /// A count. The text 0 means [`UNLIMITED`].
    Limit,
    Range(u64, u64),
    /// Values outside the range are brought into it, as Redis does for `hz`.
    Clamped(u64, u64),
    /// One of two words, which stand for 0 and 1.
    Either([&'static str; 2]),
    Policy,
}

const SWITCH: Kind = Kind::Either(["no", "yes"]);

macro_rules! settings {
    ($($variant:ident: $name:literal, $kind:expr, $default:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Setting { $($variant),* }

        impl Setting {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            fn kind(self) -> Kind {
                match self { $(Self::$variant => $kind),* }
            }

            fn default_value(self) -> u64 {
                match self { $(Self::$variant => $default),* }
            }
        }
    };
}

settings! {
    Policy: "maxmemory-policy", Kind::Policy, Policy::default().code();
    Samples: "maxmemory-samples", Kind::Range(1, 64), 5;
    PoolSize: "eviction-pool-size", Kind::Range(0, MAX_POOL_SIZE as u64), 16;
    LfuLogFactor: "lfu-log-factor", Kind::Range(0, INT_MAX), 10;
    LfuDecayTime: "lfu-decay-time", Kind::Range(0, INT_MAX), 1;
    AimsAtBytes: "adaptive-goal", Kind::Either(["requests", "bytes"]), 0;
    Forecast: "forecast", SWITCH, 0;
    MaxMemory: "maxmemory", Kind::Size, UNLIMITED;
    MaxProcessMemory: "maxmemory-process", Kind::Size, UNLIMITED;
    MaxResidentMemory: "maxmemory-resident", Kind::Size, UNLIMITED;
    MaxEntries: "maxentries", Kind::Limit, UNLIMITED;
    Hz: "hz", Kind::Clamped(1, 500), 10;
    ExpireEffort: "active-expire-effort", Kind::Range(1, 10), 1;
    LazyEviction: "lazyfree-lazy-eviction", SWITCH, 1;
    LazyExpire: "lazyfree-lazy-expire", SWITCH, 1;
    LazyServerDel: "lazyfree-lazy-server-del", SWITCH, 1;
    LazyUserDel: "lazyfree-lazy-user-del", SWITCH, 1;
    LazyUserFlush: "lazyfree-lazy-user-flush", SWITCH, 1;
    ReplicaIgnoresLimit: "replica-ignore-maxmemory", SWITCH, 1;
    ActiveDefrag: "activedefrag", SWITCH, 0;
    DefragIgnoredBytes: "active-defrag-ignore-bytes", Kind::Bytes, 100 << 20;
    DefragLowerThreshold: "active-defrag-threshold-lower", Kind::Range(0, 1000), 10;
    DefragUpperThreshold: "active-defrag-threshold-upper", Kind::Range(0, 1000), 100;
    DefragLeastCpu: "active-defrag-cycle-min", Kind::Range(1, 99), 1;
    DefragMostCpu: "active-defrag-cycle-max", Kind::Range(1, 99), 25;
}

/// Each setting stands alone, so a call may see some of a series of changes and not others.
#[derive(Debug)]
pub(crate) struct Settings([RelaxedU64; Setting::ALL.len()]);

impl Default for Settings {
    fn default() -> Self {
        Self(std::array::from_fn(|index| RelaxedU64::new(Setting::ALL[index].default_value())))
    }
}

impl Settings {
    #[inline]
    pub(crate) fn get(&self, setting: Setting) -> u64 {
        self.0[setting as usize].get()
    }

    pub(crate) fn set(&self, setting: Setting, value: u64) {
        self.0[setting as usize].set(value);
    }

    #[inline]
    pub(crate) fn is_on(&self, setting: Setting) -> bool {
        self.get(setting) != 0
    }

    #[inline]
    pub(crate) fn ranking(&self) -> Ranking {
        Ranking::from_code(self.get(Setting::Policy))
    }

    #[inline]
    pub(crate) fn scope(&self) -> Scope {
        Scope::from_code(self.get(Setting::Policy))
    }

    /// Whether any limit has been set.
    pub(crate) fn has_limit(&self) -> bool {
        let limits = [Setting::MaxMemory, Setting::MaxProcessMemory, Setting::MaxResidentMemory, Setting::MaxEntries];
        limits.into_iter().any(|limit| self.get(limit) < OUT_OF_REACH)
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy::from_code(self.get(Setting::Policy))
    }
}

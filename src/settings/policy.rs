//! The eviction policies' names, and the scope and ranking that each stands for.

use super::{ConfigError, Setting};
use std::fmt;
use std::str::FromStr;

/// Which entries may be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Nothing,
    Volatile,
    AllKeys,
}

/// Which of them goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ranking {
    Lru,
    Lfu,
    Lrm,
    Random,
    Ttl,
    Adaptive,
}

impl Scope {
    #[inline]
    pub(crate) fn from_code(code: u64) -> Self {
        match code >> 8 {
            0 => Self::Nothing,
            1 => Self::Volatile,
            _ => Self::AllKeys,
        }
    }

    #[inline]
    pub(crate) fn covers(self, is_volatile: bool) -> bool {
        self == Self::AllKeys || (self == Self::Volatile && is_volatile)
    }
}

impl Ranking {
    #[inline]
    pub(crate) fn from_code(code: u64) -> Self {
        match code as u8 {
            0 => Self::Lru,
            1 => Self::Lfu,
            2 => Self::Lrm,
            3 => Self::Random,
            4 => Self::Ttl,
            _ => Self::Adaptive,
        }
    }
}

macro_rules! policies {
    ($($(#[$attribute:meta])* $variant:ident: $name:literal, $scope:ident, $ranking:ident;)*) => {
        /// What to evict when a limit is reached. `FromStr` and `Display` use Redis's spelling.
        ///
        /// `AllKeys*` policies choose among all entries. `Volatile*` policies choose among
        /// those with a TTL, and refuse an insert for which those cannot make room.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Policy { $($(#[$attribute])* $variant),* }

        impl Policy {
            /// Every policy.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Scope and ranking in one word, so that both change together.
            pub(crate) fn code(self) -> u64 {
                match self { $(Self::$variant => (Scope::$scope as u64) << 8 | Ranking::$ranking as u64),* }
            }
        }
    };
}

policies! {
    /// Evicts nothing: an insert that does not fit is refused.
    NoEviction: "noeviction", Nothing, Lru;
    /// Least recently used.
    AllKeysLru: "allkeys-lru", AllKeys, Lru;
    /// Least frequently used.
    AllKeysLfu: "allkeys-lfu", AllKeys, Lfu;
    /// Least recently modified: reads do not count.
    AllKeysLrm: "allkeys-lrm", AllKeys, Lrm;
    /// Any entry.
    AllKeysRandom: "allkeys-random", AllKeys, Random;
    /// The best hit ratio that we can get, by whatever means: today, by idle time, size and reuse.
    #[default]
    AllKeysAdaptive: "allkeys-adaptive", AllKeys, Adaptive;
    /// Least recently used, among entries with a TTL.
    VolatileLru: "volatile-lru", Volatile, Lru;
    /// Least frequently used, among entries with a TTL.
    VolatileLfu: "volatile-lfu", Volatile, Lfu;
    /// Least recently modified, among entries with a TTL.
    VolatileLrm: "volatile-lrm", Volatile, Lrm;
    /// Any entry with a TTL.
    VolatileRandom: "volatile-random", Volatile, Random;
    /// The entry nearest its deadline.
    VolatileTtl: "volatile-ttl", Volatile, Ttl;
    /// As `AllKeysAdaptive`, among entries with a TTL.
    VolatileAdaptive: "volatile-adaptive", Volatile, Adaptive;
}

impl Policy {
    /// The policy that chooses among the same entries, or among all if this one evicts none.
    pub(crate) fn ranked_by(self, ranking: Ranking) -> Self {
        let scope = if Scope::from_code(self.code()) == Scope::Volatile { Scope::Volatile } else { Scope::AllKeys };
        Self::from_code((scope as u64) << 8 | ranking as u64)
    }

    pub(super) fn from_code(code: u64) -> Self {
        Self::ALL.iter().copied().find(|policy| policy.code() == code).unwrap_or_default()
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Policy {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::ALL.iter().copied().find(|policy| policy.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|policy| policy.name()).collect();
            Setting::Policy.refuse(text, &format!("one of {}", names.join(", ")))
        })
    }
}

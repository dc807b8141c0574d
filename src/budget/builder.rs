//! Building a budget.

use super::background::Background;
use super::{Budget, Core, Handle};
use crate::clock::Clock;
use crate::heap::{allocator, resident};
use crate::settings::{ConfigError, OUT_OF_REACH, Policy, Setting, Settings, UNLIMITED};
use std::sync::Arc;

/// The settings of a [`Budget`]. Those without a method are set by [`Budget::config_set`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BudgetBuilder {
    settings: Vec<(Setting, u64)>,
    clock: Option<Clock>,
}

impl BudgetBuilder {
    /// Limits the bytes of entries, tables and the caches themselves. Zero holds nothing.
    pub fn max_memory(self, bytes: u64) -> Self {
        self.with(Setting::MaxMemory, bytes)
    }

    /// Limits the process's anonymous resident memory, which is what a container is killed for. It
    /// works on any allocator, and best on [`Jemalloc`](crate#jemalloc).
    ///
    /// Near the limit, free pages go back to the system. Then entries that keep sparse pages
    /// resident are evicted or [moved](crate::CacheBuilder::defragment_with), and only then do the caches shrink.
    /// They grow again when room returns. On jemalloc their writes take resident memory up to a twentieth past
    /// the limit, briefly.
    ///
    /// The default is 90% of [`available_memory`](crate::available_memory), and follows it as it changes.
    /// `u64::MAX` lifts the limit. Only Linux gives the figure, so elsewhere any other value is an error.
    pub fn max_resident_memory(self, bytes: u64) -> Self {
        self.with(Setting::MaxResidentMemory, bytes.min(OUT_OF_REACH))
    }

    /// Limits the whole process, by jemalloc's `stats.allocated`, which is not resident memory.
    /// The caches shrink until that figure is under the limit, whatever raised it.
    ///
    /// It needs [`Jemalloc`](crate#jemalloc) as the global allocator, and then defaults to 90% of
    /// [`available_memory`](crate::available_memory).
    pub fn max_process_memory(self, bytes: u64) -> Self {
        self.with(Setting::MaxProcessMemory, bytes)
    }

    /// Limits the number of entries, exactly. Zero holds nothing.
    pub fn max_entries(self, entries: u64) -> Self {
        self.with(Setting::MaxEntries, entries)
    }

    /// Chooses what to evict.
    pub fn policy(self, policy: Policy) -> Self {
        self.with(Setting::Policy, policy.code())
    }

    /// How many entries are examined for each victim, from 1 to 64. The default is 5.
    pub fn samples(self, samples: usize) -> Self {
        self.with(Setting::Samples, samples as u64)
    }

    /// Keeps a [forecast](crate::Cache::forecast) of what other limits and policies would do for the hit ratio. It is
    /// off by default. It takes up to 256 KiB of the budget, or a 256th of `max_memory` up to 1 MiB.
    pub fn forecast(self, is_on: bool) -> Self {
        self.with(Setting::Forecast, is_on.into())
    }

    /// Uses this clock in place of the system's.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Builds the budget.
    ///
    /// # Errors
    /// If `samples` is out of range, or a limit on the process is set that cannot be measured here.
    pub fn build(self) -> Result<Budget, ConfigError> {
        let settings = Settings::default();
        for (setting, value) in self.settings {
            settings.set(setting, check(setting, value)?);
        }
        let background = Background::shared();
        let core = Core::new(settings, self.clock.unwrap_or_default(), &background);
        Ok(Budget(Arc::new(Handle { core, background })))
    }

    /// The name of something that has been set, if anything has.
    pub(crate) fn first_given(&self) -> Option<&'static str> {
        self.settings.first().map(|(setting, _)| setting.name()).or(self.clock.as_ref().map(|_| "clock"))
    }

    pub(crate) fn has(&self, setting: Setting) -> bool {
        self.settings.iter().any(|&(given, _)| given == setting)
    }

    pub(crate) fn with(mut self, setting: Setting, value: u64) -> Self {
        self.settings.retain(|&(earlier, _)| earlier != setting);
        self.settings.push((setting, value));
        self
    }
}

pub(super) fn check(setting: Setting, value: u64) -> Result<u64, ConfigError> {
    let without_jemalloc = |what: &str| {
        format!(
            "{what} needs jemalloc's statistics: make `plimsoll::Jemalloc` (feature `jemalloc`) the `#[global_allocator]`"
        )
    };
    let problem = match setting {
        Setting::MaxProcessMemory if value != UNLIMITED && !allocator::is_jemalloc() => {
            without_jemalloc("a process limit")
        }
        Setting::ActiveDefrag if value != 0 && !allocator::is_jemalloc() => without_jemalloc("defragmentation"),
        Setting::MaxResidentMemory if value < OUT_OF_REACH && resident().is_none() => {
            "this system gives no figure for anonymous resident memory: it needs Linux, with /proc mounted".to_owned()
        }
        _ => return setting.check(value),
    };
    Err(ConfigError::new(setting.name(), problem))
}

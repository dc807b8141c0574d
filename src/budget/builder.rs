//! Building a budget.

use super::background::Background;
use super::{Budget, Core, Handle};
use crate::clock::Clock;
use crate::heap::allocator;
use crate::settings::{ConfigError, Policy, Setting, Settings, UNLIMITED};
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

    /// Uses this clock in place of the system's.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Builds the budget.
    ///
    /// # Errors
    /// If `samples` is out of range, or a process limit is set without jemalloc.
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

    fn with(mut self, setting: Setting, value: u64) -> Self {
        self.settings.retain(|&(earlier, _)| earlier != setting);
        self.settings.push((setting, value));
        self
    }
}

pub(super) fn check(setting: Setting, value: u64) -> Result<u64, ConfigError> {
    if setting == Setting::MaxProcessMemory && value != UNLIMITED && !allocator::is_jemalloc() {
        let problem = "a process limit needs jemalloc's statistics: make `plimsoll::Jemalloc` (feature `jemalloc`) the `#[global_allocator]`";
        return Err(ConfigError::new(setting.name(), problem));
    }
    setting.check(value)
}

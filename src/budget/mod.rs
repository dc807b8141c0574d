//! Limits shared by caches, and all that enforces them: admission, the choice of a victim shard,
//! the limits on the process, compaction and the maintenance thread.

mod admit;
mod agenda;
mod allocated;
mod background;
mod backlog;
mod builder;
mod ceiling;
mod check_in;
mod compaction;
mod core;
mod cycle;
mod defrag;
mod discount;
mod expiry;
mod feasible;
mod forecasting;
mod governor;
mod maintenance;
mod page_return;
mod pass;
mod pinned;
mod rejected;
mod relief;
mod resident;
mod roster;
mod shed;
mod tally;
mod thread_caches;
mod uncharged;
mod victim;
mod wait;

pub(crate) use self::core::Core;
use crate::settings::{ConfigError, Policy, Setting, UNLIMITED};
pub use builder::BudgetBuilder;
#[cfg(feature = "metrics")]
pub(crate) use maintenance::{Alarm, Maintenance};
pub(crate) use rejected::Refusals;
pub use rejected::{RejectReason, Rejected};
pub(crate) use resident::is_near as is_near_resident_limit;
use std::fmt;
use std::sync::Arc;
pub(crate) use tally::count_written;
pub(crate) use thread_caches::core_count;
pub(crate) use wait::{Manner, Wait};

/// Limits, a policy, tuning and a clock, shared by any number of caches of any types.
///
/// The coldest entry among the caches goes first, so a busy cache takes memory from an idle one.
/// A cache that is built without a budget gets its own. Clones are handles to the same budget.
///
/// ```
/// use plimsoll::{Budget, Cache};
///
/// let budget = Budget::builder().max_memory(256 << 20).build()?;
/// let pages: Cache<String, Vec<u8>> = Cache::builder().budget(&budget).build()?;
/// let scores: Cache<u64, f64> = Cache::builder().budget(&budget).build()?;
/// assert_eq!(budget.used_memory(), pages.stats().used_memory + scores.stats().used_memory);
/// # Ok::<(), plimsoll::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Handle>);

/// What users hold, counted apart from our threads' references to the core.
struct Handle {
    core: Arc<Core>,
    background: Arc<background::Background>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.background.is_inherited() {
            // Its caches were not closed, and are not to be touched.
            return std::mem::forget(self.core.clone());
        }
        self.core.maintenance.leave(&self.core);
    }
}

impl Budget {
    /// Starts a budget with no limit of its own and the default policy.
    pub fn builder() -> BudgetBuilder {
        BudgetBuilder::default()
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    /// Whether it came through a `fork` that left its threads behind.
    pub(crate) fn is_inherited(&self) -> bool {
        self.0.background.is_inherited()
    }

    /// The bytes that `max_memory` is compared with: entries, tables and the caches themselves.
    ///
    /// It reads a counter of each shard. To check before every write, use [`excess_memory`](Self::excess_memory).
    pub fn used_memory(&self) -> u64 {
        self.core().used_memory()
    }

    /// The part of [`used_memory`](Self::used_memory) that stays when every cache is empty: the caches themselves, and
    /// the forecast. It takes no lock.
    #[inline]
    pub fn fixed_memory(&self) -> u64 {
        self.core().state.fixed_bytes.get()
    }

    /// The bytes by which the budget is over `max_memory` or its share of a limit on the process, after
    /// an overdraft or a lowered limit: about what [`make_room`](Self::make_room) would evict. It
    /// takes no lock.
    #[inline]
    pub fn excess_memory(&self) -> u64 {
        self.core().state.ledger.excess().bytes
    }

    /// The limit on [`used_memory`](Self::used_memory), if there is one.
    pub fn max_memory(&self) -> Option<u64> {
        Some(self.core().state.settings.get(Setting::MaxMemory)).filter(|&limit| limit != UNLIMITED)
    }

    /// Sets or lifts the memory limit. Entries above a lowered one are evicted in the background.
    pub fn set_max_memory(&self, bytes: Option<u64>) {
        self.core().change(Setting::MaxMemory, bytes.unwrap_or(UNLIMITED));
    }

    /// The eviction policy.
    pub fn policy(&self) -> Policy {
        self.core().state.settings.policy()
    }

    /// Changes the eviction policy. Hot keys stay hot.
    pub fn set_policy(&self, policy: Policy) {
        self.core().change(Setting::Policy, policy.code());
    }

    /// Changes a setting, by Redis's name and in Redis's units.
    ///
    /// # Errors
    /// If the name is unknown or the value is not accepted. Nothing changes then.
    pub fn config_set(&self, name: &str, value: &str) -> Result<(), ConfigError> {
        let setting = Setting::named(name)?;
        let value = builder::check(setting, setting.parse(value)?)?;
        self.core().change(setting, value);
        Ok(())
    }

    /// A setting's value as Redis would give it, or `None` for an unknown name.
    pub fn config_get(&self, name: &str) -> Option<String> {
        let setting = Setting::named(name).ok()?;
        Some(setting.format(self.core().state.settings.get(setting)))
    }

    /// The name of every setting.
    ///
    /// ```
    /// let budget = plimsoll::Budget::builder().max_memory(1 << 20).build()?;
    /// for name in plimsoll::Budget::config_names() {
    ///     println!("{name} {}", budget.config_get(name).expect("the name is known"));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config_names() -> impl Iterator<Item = &'static str> {
        Setting::ALL.iter().map(|setting| setting.name())
    }

    /// Evicts until the budget is within its limits, as Redis does before a command.
    ///
    /// Call it ahead of writes that cannot be refused: [`update`](crate::Cache::update), and
    /// inserts with [`overdraft`](crate::InsertOptions::overdraft). Within the limits it costs
    /// a few loads.
    ///
    /// ```
    /// use plimsoll::{Cache, InsertOptions};
    ///
    /// let cache = Cache::with_max_entries(2);
    /// for key in 0..3 {
    ///     cache.insert_with_options(key, (), InsertOptions::default().overdraft())?;
    /// }
    /// assert_eq!(cache.len(), 3);
    /// cache.budget().make_room()?;
    /// assert_eq!(cache.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the policy cannot evict enough, or freeing has stalled.
    #[inline]
    pub fn make_room(&self) -> Result<(), Rejected> {
        shed::make_room(self.core()).map_err(|reason| self.core().refusals.count(reason))
    }
}

// A panic in users' code leaves the budget consistent.
impl std::panic::UnwindSafe for Budget {}
impl std::panic::RefUnwindSafe for Budget {}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("policy", &self.policy())
            .field("used_memory", &self.used_memory())
            .field("max_memory", &self.max_memory())
            .finish_non_exhaustive()
    }
}

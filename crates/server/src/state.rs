//! What all of a server's connections share.

use crate::clients::Clients;
use crate::config::{Limits, Settings};
use crate::error::{Error, Outcome};
use crate::keyspace::Keyspace;
use crate::observed::Observed;
use crate::stats::Stats;
use plimsoll::Policy;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

const HOUSEKEEPING_PERIOD: Duration = Duration::from_millis(500);

/// Evicting more than this, as after a lowered limit, takes long enough to notice.
const LARGE_EXCESS: u64 = 4 << 20;

pub(crate) struct State {
    /// It has no databases on an admin port.
    pub(crate) keyspace: Keyspace,
    /// The cache of an admin port.
    pub(crate) hosted: Option<Box<dyn Observed>>,
    pub(crate) settings: Settings,
    pub(crate) clients: Clients,
    pub(crate) stats: Stats,
    pub(crate) stop: Notify,
    pub(crate) started: Instant,
    pub(crate) run_id: String,
    pub(crate) port: u16,
}

impl State {
    #[inline]
    pub(crate) fn is_admin(&self) -> bool {
        self.hosted.is_some()
    }

    /// The caches, by database number.
    pub(crate) fn caches(&self) -> Vec<(usize, &dyn Observed)> {
        let stores = self.keyspace.stores().map(|(index, store)| (index, store as &dyn Observed));
        stores.chain(self.hosted.as_deref().map(|cache| (0, cache))).collect()
    }

    /// How far over its limit the server is, if its policy evicts.
    #[inline]
    fn evictable_excess(&self) -> u64 {
        let budget = &self.keyspace.budget;
        if budget.policy() == Policy::NoEviction { 0 } else { budget.excess_memory() }
    }

    /// Redis's check before a command that adds data. Only a standalone server has those.
    #[inline]
    pub(crate) fn make_room(&self) -> Outcome {
        let evict = || self.keyspace.budget.make_room().map_err(Error::from);
        // The writer waits, but this thread's other connections move to another.
        if self.evictable_excess() < LARGE_EXCESS { evict() } else { tokio::task::block_in_place(evict) }
    }

    /// Evicts what the last write left over the limit, as Redis would before showing any figure.
    pub(crate) fn shed_overdraft(&self) {
        if !self.is_admin() && (1..LARGE_EXCESS).contains(&self.evictable_excess()) {
            // If there is nothing to evict, the report shows just that.
            _ = self.keyspace.budget.make_room();
        }
    }

    /// What all clients' buffers may take together.
    #[inline]
    pub(crate) fn client_memory_limit(&self, limits: &Limits) -> u64 {
        limits.client_memory.bytes(self.keyspace.budget.max_memory())
    }

    #[inline]
    pub(crate) fn evict_clients(&self, limits: &Limits) {
        match self.clients.evict_down_to(self.client_memory_limit(limits)) {
            0 => {}
            evicted => self.stats.evicted_clients.add(evicted),
        }
    }

    /// Never returns.
    pub(crate) async fn keep_house(&self) {
        loop {
            let (since, commands) = (Instant::now(), self.stats.commands());
            tokio::time::sleep(HOUSEKEEPING_PERIOD).await;
            let rate = self.stats.commands().saturating_sub(commands) as f64 / since.elapsed().as_secs_f64();
            self.stats.commands_per_second.set(rate as u64);
            self.keyspace.review_prefetching();
            let limits = self.settings.limits();
            self.evict_clients(&limits);
            if let Some(timeout) = limits.timeout {
                self.clients.disconnect_idle(timeout);
            }
        }
    }
}

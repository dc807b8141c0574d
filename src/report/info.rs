//! Redis's INFO text for a cache.

use super::Stats;
use crate::budget::Budget;
use crate::forecast::{Forecast, NoForecast};
use crate::heap::{AllocatorStats, ProcessMemory, allocator};
use crate::settings::{Policy, Setting};
use std::fmt;

/// A snapshot of a cache, its budget and the allocator. `Display` gives it as Redis's INFO text:
/// `# Section` headings and `name:value` lines, each ending in CRLF.
#[derive(Clone, Debug)]
pub struct Info {
    pub(super) stats: Stats,
    pub(super) policy: Policy,
    pub(super) used_memory: u64,
    peak_memory: u64,
    pub(super) max_memory: Option<u64>,
    max_entries: String,
    pub(super) process_limit: Option<u64>,
    resident_limit: Option<u64>,
    defrag_cpu: u64,
    pub(super) allocator: Option<AllocatorStats>,
    pending_objects: u64,
    forecast: Result<Forecast, NoForecast>,
}

impl Info {
    pub(crate) fn gather(stats: Stats, pending_objects: u64, budget: &Budget) -> Self {
        let (state, heap) = (&budget.core().state, allocator::stats());
        Self {
            stats: Stats { process: ProcessMemory::beside(heap), ..stats },
            policy: budget.policy(),
            used_memory: budget.used_memory(),
            peak_memory: state.ledger.peak_bytes(),
            max_memory: budget.max_memory(),
            max_entries: Setting::MaxEntries.format(state.settings.get(Setting::MaxEntries)),
            process_limit: budget.core().process_limit(),
            resident_limit: budget.core().resident_limit(),
            defrag_cpu: budget.core().defrag_cpu(),
            allocator: heap,
            pending_objects,
            forecast: budget.core().forecast(),
        }
    }
}

/// Bytes as Redis shows them: `512B`, `1.50K`, `100.00M`.
pub(super) struct Human(pub(super) u64);

impl fmt::Display for Human {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog2() / 10).min(5) {
            0 => write!(f, "{}B", self.0),
            power => write!(
                f,
                "{:.2}{}",
                self.0 as f64 / (1u64 << (10 * power)) as f64,
                ["K", "M", "G", "T", "P"][power as usize - 1]
            ),
        }
    }
}

fn line(f: &mut fmt::Formatter<'_>, name: &str, value: impl fmt::Display) -> fmt::Result {
    write!(f, "{name}:{value}\r\n")
}

fn size(f: &mut fmt::Formatter<'_>, name: &str, bytes: u64) -> fmt::Result {
    write!(f, "{name}:{bytes}\r\n{name}_human:{}\r\n", Human(bytes))
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = &self.stats;
        f.write_str("# Memory\r\n")?;
        size(f, "used_memory", self.used_memory)?;
        size(f, "used_memory_peak", self.peak_memory)?;
        size(f, "used_memory_cache", stats.used_memory)?;
        size(f, "used_memory_resident", stats.process.resident)?;
        size(f, "maxmemory", self.max_memory.map_or(0, |limit| limit.max(1)))?;
        size(f, "maxmemory_process", self.process_limit.unwrap_or(0))?;
        size(f, "maxmemory_resident", self.resident_limit.unwrap_or(0))?;
        line(f, "maxentries", &self.max_entries)?;
        line(f, "maxmemory_policy", self.policy)?;
        if let Some(AllocatorStats { allocated, active, resident, .. }) = self.allocator {
            line(f, "allocator_allocated", allocated)?;
            line(f, "allocator_active", active)?;
            line(f, "allocator_resident", resident)?;
            line(f, "allocator_frag_ratio", format_args!("{:.2}", active as f64 / allocated.max(1) as f64))?;
            line(f, "allocator_frag_bytes", stats.process.fragmentation)?;
            line(f, "allocator_thread_caches", stats.process.thread_caches)?;
            line(f, "allocator_dirty", stats.process.dirty)?;
            line(f, "allocator_metadata", stats.process.metadata)?;
        }
        line(f, "mem_allocator", if self.allocator.is_some() { "jemalloc" } else { "other" })?;
        line(f, "active_defrag_running", self.defrag_cpu)?;
        line(f, "lazyfree_pending_objects", self.pending_objects)?;
        line(f, "lazyfree_pending_bytes", stats.lazyfree_pending_bytes)?;
        line(f, "lazyfreed_objects", stats.lazyfreed)?;
        match self.forecast {
            Ok(it) => {
                line(f, "forecast_requests", it.requests)?;
                line(f, "forecast_hit_ratio", format_args!("{:.4}", it.hit_ratio))?;
                let sizes =
                    [("quarter", it.quarter), ("half", it.half), ("double", it.double), ("quadruple", it.quadruple)];
                for (name, ratio) in
                    sizes.into_iter().chain([("lru", it.lru), ("lfu", it.lfu), ("adaptive", it.adaptive)])
                {
                    line(f, &format!("forecast_hit_ratio_{name}"), format_args!("{ratio:.4}"))?;
                }
            }
            Err(NoForecast::TooFewRequests { requests }) => line(f, "forecast_requests", requests)?,
            Err(NoForecast::Off | NoForecast::LimitTooLow) => {}
        }

        f.write_str("\r\n# Stats\r\n")?;
        line(f, "keyspace_hits", stats.hits)?;
        line(f, "keyspace_misses", stats.misses)?;
        line(f, "expired_keys", stats.expired)?;
        line(f, "evicted_keys", stats.evicted)?;
        line(f, "evicted_bytes", stats.evicted_bytes)?;
        line(f, "evicted_for_fragmentation", stats.evicted_for_fragmentation)?;
        line(f, "active_defrag_hits", stats.moved)?;
        line(f, "rejected_writes", stats.rejected)?;
        line(f, "loads", stats.loads)?;
        line(f, "load_failures", stats.load_failures)?;
        line(f, "refreshes", stats.refreshes)?;
        line(f, "refresh_failures", stats.refresh_failures)?;
        line(f, "caught_panics", stats.panics)?;

        f.write_str("\r\n# Keyspace\r\n")?;
        if stats.entries != 0 {
            // Exporters parse this by position. The mean TTL is not tracked; Redis also says 0 for unknown.
            line(f, "db0", format_args!("keys={},expires={},avg_ttl=0", stats.entries, stats.entries_with_ttl))?;
        }
        Ok(())
    }
}

//! The doctor's checks. Each reads a few counters, and none looks at an entry.

use super::advice::advice;
use super::{Counters, Finding, Stats};
use crate::budget::{Budget, is_near_resident_limit};
use crate::heap::{AllocatorStats, ProcessMemory, allocator, available_memory, exempt_bytes};
use crate::ledger::process_backlog_bytes;
use crate::settings::{OUT_OF_REACH, Scope, Setting, Settings};
use crate::shard::{SMALLEST_COUNTED, Store, Stored};

/// Shares of fewer entries, lookups or samples than these say little.
const FEWEST_ENTRIES: u64 = 100;
const FEWEST_LOOKUPS: u64 = 1000;
const FEWEST_SAMPLES: u64 = 4;

/// An entry is big from this share of `max_memory`, and from `ALWAYS_BIG` whatever the limit.
const BIG_KEYS_PER_LIMIT: u64 = 64;
const ALWAYS_BIG: u64 = 8 << 20;

/// Below these, a ratio is not worth anyone's time. A nearly empty heap is mostly gaps.
const NOTABLE_UNDERCHARGE: u64 = 16 << 10;
const NOTABLE_GAPS: u64 = 16 << 20;

/// The most of the machine's memory that each limit should take, in percent. `maxmemory` must
/// also leave room for the host program.
const SAFE_SHARES: [(Setting, u64); 3] =
    [(Setting::MaxMemory, 80), (Setting::MaxProcessMemory, 90), (Setting::MaxResidentMemory, 95)];

/// Findings that cost writes come first.
pub(crate) fn examine<K: Stored, V: Stored>(store: &Store<K, V>, counters: &Counters, budget: &Budget) -> Vec<Finding> {
    let (stats, settings, heap) = (counters.stats(store), &store.budget.settings, allocator::stats());
    let (mut findings, process) = (Vec::new(), ProcessMemory::beside(heap));
    findings.extend(host_over_process_limit(process, budget));
    findings.extend(host_over_resident_limit(process, budget));
    findings.extend(counters.refusals(budget).map(|(reason, count)| Finding::Refusals { reason, count }));
    findings.extend(few_volatile_keys(&stats, settings));
    findings.extend(backlog(store));
    findings.extend(SAFE_SHARES.into_iter().filter_map(|(setting, percent)| near_machine(settings, setting, percent)));
    findings.extend(undercharged(store, &stats, budget));
    findings.extend(resident_overhead(process, &stats, budget));
    findings.extend(thrashing(&stats));
    findings.extend(big_keys(store));
    findings.extend(heap.and_then(fragmentation));
    findings.extend((stats.panics != 0).then_some(Finding::Panics { count: stats.panics }));
    findings.extend(advice(budget));
    findings
}

fn host_over_process_limit(process: ProcessMemory, budget: &Budget) -> Option<Finding> {
    let limit = budget.core().process_limit()?;
    let discount = process_backlog_bytes() + process.thread_caches;
    let host_bytes = process.allocated.saturating_sub(budget.used_memory() + discount).saturating_sub(exempt_bytes());
    (host_bytes > limit).then_some(Finding::HostOverProcessLimit { host_bytes, limit })
}

fn host_over_resident_limit(process: ProcessMemory, budget: &Budget) -> Option<Finding> {
    let limit = budget.core().resident_limit()?;
    let ours = budget.used_memory() + process_backlog_bytes() + process.fragmentation + process.dirty;
    let host_bytes = process.resident.saturating_sub(ours).saturating_sub(exempt_bytes());
    is_near_resident_limit(host_bytes, limit).then_some(Finding::HostOverResidentLimit { host_bytes, limit })
}

/// Overhead is a finding only when it costs entries.
fn resident_overhead(process: ProcessMemory, stats: &Stats, budget: &Budget) -> Option<Finding> {
    let limit = budget.core().resident_limit()?;
    let overhead = process.thread_caches + process.fragmentation + process.metadata;
    let crowds_entries_out = is_near_resident_limit(process.resident, limit) && overhead > limit / 4;
    let (moved, evicted) = (stats.moved, stats.evicted_for_fragmentation);
    (crowds_entries_out || evicted != 0).then_some(Finding::ResidentOverhead { process, limit, moved, evicted })
}

fn few_volatile_keys(&Stats { entries, entries_with_ttl, .. }: &Stats, settings: &Settings) -> Option<Finding> {
    let are_few = entries >= FEWEST_ENTRIES && entries_with_ttl * 10 < entries;
    (settings.scope() == Scope::Volatile && settings.has_limit() && are_few).then(|| Finding::FewVolatileKeys {
        policy: settings.policy(),
        entries,
        entries_with_ttl,
    })
}

fn backlog<K: Stored, V: Stored>(store: &Store<K, V>) -> Option<Finding> {
    let ledger = &store.budget.ledger;
    let is_long = !ledger.backlog_is_short() || store.reclaimer().backlog.is_stalled();
    is_long.then_some(Finding::LazyFreeBacklog { pending_bytes: ledger.backlog.bytes() })
}

fn near_machine(settings: &Settings, setting: Setting, safe_percent: u64) -> Option<Finding> {
    let limit = Some(settings.get(setting)).filter(|&limit| limit < OUT_OF_REACH)?;
    let available = available_memory();
    let is_near = u128::from(limit) * 100 > u128::from(available) * u128::from(safe_percent);
    is_near.then_some(Finding::LimitNearMachineMemory { setting: setting.name(), limit, available })
}

fn undercharged<K: Stored, V: Stored>(store: &Store<K, V>, stats: &Stats, budget: &Budget) -> Option<Finding> {
    // A cache that is bounded by count alone never claimed to know its bytes.
    if store.is_unweighed() && budget.max_memory().is_none() {
        return None;
    }
    let audit = &store.reclaimer().stats.audit;
    let (charged, freed) = (audit.charged.get(), audit.freed.get());
    let is_notable = freed.saturating_sub(charged) >= charged.max(NOTABLE_UNDERCHARGE);
    if audit.entries.get() >= FEWEST_SAMPLES {
        return is_notable.then_some(Finding::Undercharged { charged, freed });
    }
    // Until enough have been freed there is only this weaker evidence.
    let (charged, uncharged) = budget.core().uncharged.growth()?;
    let may_be_ours = std::mem::needs_drop::<(K, V)>() && stats.used_memory >= charged / 4;
    (may_be_ours && uncharged >= NOTABLE_GAPS).then_some(Finding::UnchargedGrowth { charged, uncharged })
}

/// Eviction is heavy once it has turned the cache over, and can explain a fair part of the misses.
fn thrashing(stats: &Stats) -> Option<Finding> {
    let is_heavy = stats.evicted >= stats.entries.max(stats.misses / 4);
    (stats.hits + stats.misses >= FEWEST_LOOKUPS && stats.hits < stats.misses && is_heavy)
        .then(|| Finding::Thrashing { hit_ratio: stats.hit_ratio(), evicted: stats.evicted })
}

fn big_keys<K: Stored, V: Stored>(store: &Store<K, V>) -> Option<Finding> {
    let share = store.budget.settings.get(Setting::MaxMemory) / BIG_KEYS_PER_LIMIT;
    let at_least = share.clamp(SMALLEST_COUNTED, ALWAYS_BIG).next_power_of_two();
    let count = store.census.at_least(at_least);
    (count != 0).then_some(Finding::BigKeys { count, at_least })
}

fn fragmentation(AllocatorStats { allocated, active, .. }: AllocatorStats) -> Option<Finding> {
    let gaps = active.saturating_sub(allocated);
    (gaps > (allocated / 2).max(NOTABLE_GAPS)).then_some(Finding::Fragmentation { allocated, active })
}

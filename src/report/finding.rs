//! What the doctor can find, and its advice.

use super::info::Human;
use crate::budget::{RejectReason, Rejected};
use crate::heap::ProcessMemory;
use crate::settings::Policy;
use std::fmt;

/// Something amiss, from [`Cache::doctor`](crate::Cache::doctor). `Display` gives the facts and
/// what to do about them, in one line of plain words.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Finding {
    /// The policy evicts only entries with a TTL, and under a tenth of the entries have one.
    #[non_exhaustive]
    FewVolatileKeys {
        /// The policy in force.
        policy: Policy,
        /// The entries in the cache.
        entries: u64,
        /// Those of them that can be evicted.
        entries_with_ttl: u64,
    },
    /// Writes to this cache, or calls of [`Budget::make_room`](crate::Budget::make_room), were
    /// refused. There is one finding for each reason.
    #[non_exhaustive]
    Refusals {
        /// Why.
        reason: RejectReason,
        /// How often.
        count: u64,
    },
    /// Most lookups miss, while the cache evicts heavily.
    #[non_exhaustive]
    Thrashing {
        /// Hits as a share of lookups.
        hit_ratio: f64,
        /// Entries evicted.
        evicted: u64,
    },
    /// Some entries are big for this cache.
    #[non_exhaustive]
    BigKeys {
        /// How many.
        count: u64,
        /// The bytes that each is charged, at least.
        at_least: u64,
    },
    /// Dropping a sample of entries freed at least twice what they were charged. Needs jemalloc.
    #[non_exhaustive]
    Undercharged {
        /// The bytes that the sample was charged.
        charged: u64,
        /// The bytes that it gave back to the allocator.
        freed: u64,
    },
    /// So much waits to be freed that writers may have to wait too.
    #[non_exhaustive]
    LazyFreeBacklog {
        /// The bytes that wait, from all the budget's caches.
        pending_bytes: u64,
    },
    /// jemalloc's pages in use come to over 1.5 times the bytes allocated in them.
    #[non_exhaustive]
    Fragmentation {
        /// The bytes that the process has allocated.
        allocated: u64,
        /// The bytes of the pages that hold them.
        active: u64,
    },
    /// The process would be over its limit even if the budget's caches were empty.
    #[non_exhaustive]
    HostOverProcessLimit {
        /// The bytes allocated that are not charged to this budget.
        host_bytes: u64,
        /// The process limit.
        limit: u64,
    },
    /// A limit leaves too little of the machine's or the container's memory.
    #[non_exhaustive]
    LimitNearMachineMemory {
        /// `maxmemory`, `maxmemory-process` or `maxmemory-resident`.
        setting: &'static str,
        /// Its value.
        limit: u64,
        /// What [`available_memory`](crate::available_memory) says.
        available: u64,
    },
    /// Destructors or hooks have panicked, where there was no caller to tell.
    #[non_exhaustive]
    Panics {
        /// How often.
        count: u64,
    },
    /// As the budget grew, the process gained at least three times as much again that no cache charged for,
    /// step for step. It is given only until enough entries have been freed to tell. Needs jemalloc.
    #[non_exhaustive]
    UnchargedGrowth {
        /// The charged bytes that the budget gained.
        charged: u64,
        /// The other bytes that the process gained meanwhile, and still has.
        uncharged: u64,
    },
    /// Entries were evicted for keeping sparse pages resident, or the resident limit has been
    /// reached and the allocator's overhead is over a quarter of it.
    #[non_exhaustive]
    ResidentOverhead {
        /// What the process's memory is made of.
        process: ProcessMemory,
        /// The resident limit.
        limit: u64,
        /// Entries moved off sparse pages.
        moved: u64,
        /// Entries evicted from them.
        evicted: u64,
    },
    /// The process would be at its resident limit even if the budget's caches were empty.
    #[non_exhaustive]
    HostOverResidentLimit {
        /// The resident bytes that this budget does not explain.
        host_bytes: u64,
        /// The resident limit.
        limit: u64,
    },
    /// By the [forecast](crate::Cache::forecast), more memory would raise the hit ratio by two points or more.
    #[non_exhaustive]
    MoreMemoryWouldHelp {
        /// 2 if twice the limit would, and otherwise 4.
        multiple: u32,
        /// The hit ratio now.
        hit_ratio: f64,
        /// What it would be.
        forecast: f64,
    },
    /// By the forecast, half the limit would cost less than half a point of hit ratio.
    #[non_exhaustive]
    HalfTheMemoryWouldDo {
        /// The hit ratio now.
        hit_ratio: f64,
        /// What it would be.
        forecast: f64,
    },
    /// By the forecast, another policy would raise the hit ratio by two points or more.
    #[non_exhaustive]
    AnotherPolicyWouldHelp {
        /// The best of those tried.
        policy: Policy,
        /// The hit ratio now.
        hit_ratio: f64,
        /// What it would be.
        forecast: f64,
    },
}

const UNDERCHARGE_ADVICE: &str = "Look for a field that HeapSize or the weigher leaves out, a slice that keeps a larger \
                                  buffer alive, or a value that grows outside update.";

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FewVolatileKeys { policy, entries, entries_with_ttl } => write!(
                f,
                "The policy {policy} evicts only entries with a TTL, and {entries_with_ttl} of {entries} have one. \
                 Writes are refused once the rest fill the cache. Set TTLs, or choose an allkeys policy."
            ),
            Self::Refusals { reason, count } => write!(
                f,
                "{count} {} refused because {}.",
                if count == 1 { "write was" } else { "writes were" },
                Rejected::new(reason)
            ),
            Self::Thrashing { hit_ratio, evicted } => write!(
                f,
                "Only {:.0}% of lookups hit, while {evicted} entries were evicted: the keys in use do not fit. Raise \
                 the limit, store smaller values, keep one-off keys out, or try another policy.",
                hit_ratio * 100.0
            ),
            Self::BigKeys { count, at_least } => write!(
                f,
                "{count} {} {} or more. Storing a big value evicts many small ones at once. Find the big keys with \
                 scan and inspect, and split, compress or leave out their values.",
                if count == 1 { "entry takes" } else { "entries each take" },
                Human(at_least)
            ),
            Self::Undercharged { charged, freed } => write!(
                f,
                "Sampled entries freed {} when dropped but were charged {}, so the cache holds more than it counts. \
                 {UNDERCHARGE_ADVICE}",
                Human(freed),
                Human(charged)
            ),
            Self::LazyFreeBacklog { pending_bytes } => write!(
                f,
                "{} of removed values is waiting to be freed, which can hold up writes. That passes soon after a \
                 clear. If it lasts, look for a slow Drop or a slow removal listener.",
                Human(pending_bytes)
            ),
            Self::Fragmentation { allocated, active } => write!(
                f,
                "Fragmentation is {:.2}: the allocator needs {} of pages for {} of data, and only the resident \
                 limit counts the gaps. They fill as values of the old sizes come in, or activedefrag closes them.",
                active as f64 / allocated.max(1) as f64,
                Human(active),
                Human(allocated)
            ),
            Self::HostOverProcessLimit { host_bytes, limit } => write!(
                f,
                "The process has allocated {} outside this cache's budget, and the process limit is {}, so the cache \
                 can keep nothing. Raise max_process_memory, or use less memory in the rest of the program.",
                Human(host_bytes),
                Human(limit)
            ),
            Self::LimitNearMachineMemory { setting, limit, available } => write!(
                f,
                "{setting} is {}, and the machine or container has {}. It does not count all that the \
                 system does, so the process may swap or be killed before it reaches the limit. Lower the limit.",
                Human(limit),
                Human(available)
            ),
            Self::UnchargedGrowth { charged, uncharged } => write!(
                f,
                "While entries that are charged {} were stored, the process allocated {} more, step for step. Unless \
                 the program keeps that elsewhere, the cache holds more than it counts. {UNDERCHARGE_ADVICE}",
                Human(charged),
                Human(uncharged)
            ),
            Self::ResidentOverhead { process, limit, moved, evicted } => write!(
                f,
                "Resident memory is {} under a limit of {}. The process has allocated {}, of which {} is in thread \
                 caches. Fragmentation adds {}, free pages {} and the allocator's records {}. To empty sparse pages, \
                 {moved} entries were moved and {evicted} evicted. With activedefrag they are moved, and none is lost. \
                 Otherwise raise max_resident_memory, or write from fewer threads.",
                Human(process.resident),
                Human(limit),
                Human(process.allocated),
                Human(process.thread_caches),
                Human(process.fragmentation),
                Human(process.dirty),
                Human(process.metadata)
            ),
            Self::HostOverResidentLimit { host_bytes, limit } => write!(
                f,
                "The process has {} resident outside this cache's budget, and the resident limit is {}, so the cache \
                 can keep nothing. Raise max_resident_memory, or use less memory in the rest of the program.",
                Human(host_bytes),
                Human(limit)
            ),
            Self::MoreMemoryWouldHelp { multiple, hit_ratio, forecast } => write!(
                f,
                "By the forecast, {} the memory would raise hits from {:.0}% to {:.0}%. Raise the limit if that is \
                 worth the memory.",
                if multiple == 2 { "twice" } else { "four times" },
                hit_ratio * 100.0,
                forecast * 100.0
            ),
            Self::HalfTheMemoryWouldDo { hit_ratio, forecast } => write!(
                f,
                "The limit is higher than this traffic needs. By the forecast, half would lose nothing to speak of: \
                 hits would be {:.1}%, against {:.1}% now.",
                forecast * 100.0,
                hit_ratio * 100.0
            ),
            Self::AnotherPolicyWouldHelp { policy, hit_ratio, forecast } => write!(
                f,
                "By the forecast, {policy} would hit {:.0} points more: {:.1}%, against {:.1}% now. The policy can be \
                 changed while the cache runs.",
                (forecast - hit_ratio) * 100.0,
                forecast * 100.0,
                hit_ratio * 100.0
            ),
            Self::Panics { count } => write!(
                f,
                "{count} {} caught in destructors or hooks, whose work was left undone. The panic hook has the \
                 messages, on standard error by default.",
                if count == 1 { "panic was" } else { "panics were" }
            ),
        }
    }
}

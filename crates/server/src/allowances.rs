//! How much memory clients, scripts and the tracking table may take.
//!
//! None of it counts against the limits on the process, so none of it evicts a key. These bounds keep the process
//! safe instead: together they have the room that the data leave free, and a tenth of the limit whatever happens.

use plimsoll::Info;

/// The share of a limit on the process that a cache fills before it stops growing, in hundredths.
const FILLED_PERCENT: u64 = 94;

/// However low a limit is set, the operator can connect to raise it.
const LEAST_FOR_CLIENTS: u64 = 1 << 20;

const LEAST_FOR_SCRIPTS: u64 = 32 << 20;
const MOST_FOR_SCRIPTS: u64 = 1 << 30;

pub(crate) struct Allowances {
    /// For all three together.
    total: u64,
    pub(crate) scripts: u64,
    pub(crate) tracking: u64,
}

impl Allowances {
    /// What is left when scripts and the tracking table hold `others`.
    pub(crate) fn for_clients(&self, others: u64) -> u64 {
        self.total.saturating_sub(others).max(LEAST_FOR_CLIENTS)
    }

    /// `taken` is what the three hold at present.
    pub(crate) fn measure(info: &Info, taken: u64) -> Self {
        let text = info.to_string();
        // 0 for a limit that is off.
        let field =
            |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).filter(|&it| it != 0);
        let (mut total, mut lowest) = (u64::MAX, u64::MAX);
        for (limit, used) in
            [("maxmemory_resident:", "used_memory_resident:"), ("maxmemory_process:", "allocator_allocated:")]
        {
            if let Some((limit, used)) = field(limit).zip(field(used)) {
                let free = (limit / 100 * FILLED_PERCENT).saturating_sub(used.saturating_sub(taken));
                (total, lowest) = (total.min(free.max(limit / 10)), lowest.min(limit));
            }
        }
        let scripts = field("maxmemory:").unwrap_or(u64::MAX).clamp(LEAST_FOR_SCRIPTS, MOST_FOR_SCRIPTS);
        Self { total, scripts: scripts.min(lowest / 20), tracking: lowest / 40 }
    }
}

//! The figures behind `INFO` and `MEMORY STATS`: the library's, summed over the databases, and
//! the operating system's.

use crate::state::State;
use plimsoll::Stats;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// A line of the library's INFO text.
struct Field {
    section: String,
    name: String,
    value: String,
}

pub(crate) struct Figures {
    fields: Vec<Field>,
    /// Those that have keys.
    pub(crate) databases: Vec<(usize, Stats)>,
    /// What the databases cost when empty.
    pub(crate) overhead: u64,
    pub(crate) rss: u64,
    pub(crate) system_memory: u64,
}

fn fields_of(info: &str) -> Vec<Field> {
    let mut section = "";
    let fields = info.lines().filter_map(|line| {
        section = line.strip_prefix("# ").unwrap_or(section);
        let (name, value) = line.split_once(':')?;
        Some(Field { section: section.to_owned(), name: name.to_owned(), value: value.to_owned() })
    });
    fields.collect()
}

impl Figures {
    pub(crate) fn gather(server: &State) -> Self {
        server.shed_overdraft();
        let caches = server.caches();
        let mut reports = caches.iter().map(|(_, cache)| fields_of(&cache.info().to_string()));
        let (rss, system_memory) = system_memory();
        let mut figures = Self {
            fields: reports.next().unwrap_or_default(),
            databases: caches.iter().map(|(index, cache)| (*index, cache.stats())).collect(),
            overhead: server.keyspace.budget.fixed_memory(),
            rss,
            system_memory,
        };
        figures.databases.retain(|(_, stats)| stats.entries != 0);
        // The other fields are the budget's or the allocator's, and so the same in every database.
        for field in reports.flatten().filter(|field| field.section == "Stats" || field.name.starts_with("lazyfree")) {
            if let Ok(count) = field.value.parse::<u64>() {
                figures.set(&field.name, figures.get(&field.name) + count);
            }
        }
        if !server.is_admin() {
            // These describe an embedded cache, where commands do not stand between it and its callers.
            figures
                .fields
                .retain(|field| !field.name.starts_with("used_memory_cache") && !field.name.starts_with("load"));
            figures.set("keyspace_hits", server.stats.sum(|counters| &counters.hits));
            figures.set("keyspace_misses", server.stats.sum(|counters| &counters.misses));
            figures.set("rejected_writes", server.stats.errors.lock().get("OOM").copied().unwrap_or(0));
        }
        figures
    }

    /// 0 if there is no such number.
    pub(crate) fn get(&self, name: &str) -> u64 {
        self.fields.iter().find(|field| field.name == name).and_then(|field| field.value.parse().ok()).unwrap_or(0)
    }

    fn set(&mut self, name: &str, value: u64) {
        self.fields.iter_mut().filter(|field| field.name == name).for_each(|field| field.value = value.to_string());
    }

    pub(crate) fn section(&self, section: &str) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().filter(move |field| field.section == section).map(|field| (&*field.name, &*field.value))
    }

    /// All that the process has allocated, as far as that is known.
    pub(crate) fn allocated(&self) -> u64 {
        self.get("allocator_allocated").max(self.get("used_memory"))
    }
}

/// This process's resident bytes, and the machine's total.
fn system_memory() -> (u64, u64) {
    let Ok(mut system) = System::new() else { return (0, 0) };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let rss = sysinfo::get_current_pid().ok().and_then(|pid| {
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        Some(system.process(pid)?.memory())
    });
    (rss.unwrap_or(0), system.total_memory())
}

#[cfg(unix)]
pub(crate) fn cpu_seconds() -> Vec<(&'static str, f64)> {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;
    let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) else { return Vec::new() };
    let times = [("used_cpu_sys", usage.system_time()), ("used_cpu_user", usage.user_time())];
    times.map(|(name, time)| (name, time.num_microseconds() as f64 / 1e6)).into()
}

#[cfg(not(unix))]
pub(crate) fn cpu_seconds() -> Vec<(&'static str, f64)> {
    Vec::new()
}

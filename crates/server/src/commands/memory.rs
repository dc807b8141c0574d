//! `MEMORY` and `OBJECT`.

use crate::error::{Error, Outcome, SYNTAX};
use crate::keyspace::Db;
use crate::number::integer;
use crate::report::Figures;
use crate::resp::options::Options;
use crate::resp::{Args, Reply};
use crate::session::Session;
use crate::value::Value;
use plimsoll::Policy;

/// The size is exact, so `SAMPLES` is only checked.
pub(super) fn usage(db: Db, args: Args, out: &mut Reply) -> Outcome {
    let mut options = Options(&args[3..]);
    while let Some(word) = options.keyword() {
        if *word != *b"samples" || integer(options.value()?)? < 0 {
            return Err(SYNTAX);
        }
    }
    out.integer_or_null(db.inspect(args[2]).map(|entry| entry.bytes));
    Ok(())
}

pub(super) fn stats(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let figures = Figures::gather(session.server);
    let (used, peak, rss) = (figures.get("used_memory"), figures.get("used_memory_peak"), figures.rss);
    let keys: u64 = figures.databases.iter().map(|(_, stats)| stats.entries).sum();
    let dataset = used.saturating_sub(figures.overhead);
    let counts = [
        ("peak.allocated", peak),
        ("total.allocated", used),
        ("startup.allocated", figures.overhead),
        ("replication.backlog", 0),
        ("clients.slaves", 0),
        ("clients.normal", session.server.clients.memory.used()),
        ("aof.buffer", 0),
        ("overhead.total", figures.overhead),
        ("keys.count", keys),
        ("keys.bytes-per-key", dataset.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", dataset),
        ("allocator.allocated", figures.get("allocator_allocated")),
        ("allocator.active", figures.get("allocator_active")),
        ("allocator.resident", figures.get("allocator_resident")),
        ("fragmentation.bytes", rss.saturating_sub(figures.allocated())),
    ];
    let ratios = [
        ("dataset.percentage", dataset * 100, used),
        ("peak.percentage", used * 100, peak),
        ("fragmentation", rss, figures.allocated()),
    ];
    out.map(counts.len() + ratios.len() + figures.databases.len());
    let write_counts = |counts: &[(&str, u64)], out: &mut Reply| {
        for &(name, count) in counts {
            out.bulk(name);
            out.integer(count);
        }
    };
    write_counts(&counts, out);
    for (name, part, whole) in ratios {
        out.bulk(name);
        out.double(part as f64 / whole.max(1) as f64);
    }
    for (index, stats) in &figures.databases {
        out.bulk(format!("db.{index}"));
        out.map(3);
        write_counts(
            &[("keys", stats.entries), ("expires", stats.entries_with_ttl), ("bytes", stats.used_memory)],
            out,
        );
    }
    Ok(())
}

pub(super) fn doctor(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    const LARGE_BUFFERS: u64 = 200 << 10;
    let (server, mut findings) = (session.server, Vec::new());
    // Databases share a budget, so they may report the same thing.
    for finding in server.caches().iter().flat_map(|(_, cache)| cache.findings()) {
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    if server.clients.memory.used() > LARGE_BUFFERS * server.clients.count() as u64 {
        findings.push(
            "Client buffers average over 200 KiB. Find the slow readers with CLIENT LIST, or set maxmemory-clients."
                .into(),
        );
    }
    out.text(&if findings.is_empty() {
        "No memory problems found.\n".to_owned()
    } else {
        findings.join("\n\n") + "\n"
    });
    Ok(())
}

pub(super) fn purge(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    if let Some((_, cache)) = session.server.caches().first() {
        cache.release_memory();
    }
    out.ok();
    Ok(())
}

pub(super) fn malloc_stats(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let has_jemalloc = Figures::gather(session.server).get("allocator_allocated") != 0;
    let report = has_jemalloc.then(jemalloc_report).flatten();
    out.text(report.as_deref().unwrap_or("Stats not supported for the current allocator"));
    Ok(())
}

#[cfg(feature = "jemalloc")]
fn jemalloc_report() -> Option<String> {
    let mut report = Vec::new();
    tikv_jemalloc_ctl::stats_print::stats_print(&mut report, Default::default()).ok()?;
    String::from_utf8(report).ok()
}

#[cfg(not(feature = "jemalloc"))]
fn jemalloc_report() -> Option<String> {
    None
}

pub(super) fn encoding(db: Db, args: Args, out: &mut Reply) -> Outcome {
    out.bulk_or_null(db.counted_quietly(db.peek(args[2], Value::encoding)));
    Ok(())
}

/// `OBJECT FREQ`, or else `OBJECT IDLETIME`. The adaptive policies track both.
pub(super) fn access(db: Db, args: Args, out: &mut Reply, wants_frequency: bool) -> Outcome {
    let (entry, policy) = (db.counted_quietly(db.inspect(args[2])), db.keyspace.budget.policy());
    let is_lfu = matches!(policy, Policy::AllKeysLfu | Policy::VolatileLfu);
    if entry.is_some() && is_lfu != wants_frequency && !policy.to_string().ends_with("adaptive") {
        let problem = if is_lfu { "selected, idle time" } else { "not selected, access frequency" };
        return Err(Error::new(format!(
            "ERR An LFU maxmemory policy is {problem} not tracked. Please note that when switching between \
             policies at runtime LRU and LFU data will take some time to adjust."
        )));
    }
    out.integer_or_null(entry.map(|entry| if wants_frequency { entry.frequency.into() } else { entry.idle.as_secs() }));
    Ok(())
}

//! Finding out what is slow: `SLOWLOG`, `LATENCY` and `MONITOR`.

use crate::error::{Error, Outcome, shown};
use crate::latency::History;
use crate::number::parse_integer;
use crate::resp::{Args, Reply};
use crate::session::{Session, Within};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::UNIX_EPOCH;

const GRAPH_WIDTH: u64 = 60;

pub(super) fn slowlog_get(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let count = match &args[2..] {
        [] => 10,
        [count] => parse_integer(count)
            .filter(|&count| count >= -1)
            .ok_or(Error::fixed("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Error::wrong_subcommand(args)),
    };
    session.server.slowlog.write_newest(usize::try_from(count).unwrap_or(usize::MAX), out);
    Ok(())
}

pub(super) fn slowlog_len(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    out.integer(session.server.slowlog.len());
    Ok(())
}

pub(super) fn slowlog_reset(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    session.server.slowlog.clear();
    out.ok();
    Ok(())
}

fn history_of(session: &Session, event: &[u8]) -> Option<History> {
    session.server.latency.events().remove(str::from_utf8(event).ok()?)
}

pub(super) fn latest(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let events = session.server.latency.events();
    out.array(events.len());
    for (event, history) in events {
        let last = history.spikes[history.spikes.len() - 1];
        out.array(4);
        out.bulk(event);
        [last.unix_time, last.millis, history.worst_millis].iter().for_each(|&number| out.integer(number));
    }
    Ok(())
}

pub(super) fn history(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let spikes = history_of(session, args[2]).unwrap_or_default().spikes;
    out.array(spikes.len());
    for spike in spikes {
        out.array(2);
        out.integer(spike.unix_time);
        out.integer(spike.millis);
    }
    Ok(())
}

pub(super) fn reset(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    out.integer(session.server.latency.reset(|event| args.len() == 2 || args[2..].contains(&event.as_bytes())));
    Ok(())
}

/// A bar for each spike.
pub(super) fn graph(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let event = shown(args[2]);
    let History { spikes, worst_millis } = history_of(session, args[2])
        .ok_or_else(|| Error::new(format!("ERR No samples available for event '{event}'")))?;
    let (mut text, now) = (format!("{event}: {worst_millis} ms at worst\n"), UNIX_EPOCH.elapsed().unwrap_or_default());
    for spike in spikes {
        let bar = "#".repeat((spike.millis * GRAPH_WIDTH).div_ceil(worst_millis.max(1)) as usize);
        _ = writeln!(text, "{:>7} s ago {:>6} ms {bar}", now.as_secs().saturating_sub(spike.unix_time), spike.millis);
    }
    out.text(&text);
    Ok(())
}

pub(super) fn doctor(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    let mut text = String::new();
    for (event, History { spikes, worst_millis }) in session.server.latency.events() {
        let mean = spikes.iter().map(|spike| spike.millis).sum::<u64>() / spikes.len() as u64;
        let advice = match event {
            "command" => "SLOWLOG GET names the commands. Scripts, KEYS and flushes also hold up all other clients.",
            _ => "A write waited while much was evicted, as after a lowered limit. Lower a limit in smaller steps.",
        };
        _ = writeln!(
            text,
            "{event}: {} spikes of {mean} ms on average, and {worst_millis} ms at worst. {advice}",
            spikes.len()
        );
    }
    out.text(match session.limits.latency_threshold {
        _ if !text.is_empty() => &text,
        Some(_) => "No latency spike has been seen.\n",
        None => "The latency monitor is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n",
    });
    Ok(())
}

pub(super) fn histogram(session: &mut Session, args: Args, out: &mut Reply) -> Outcome {
    let (catalog, stats) = (session.server.catalog, &session.server.stats);
    let named = args[2..].iter().filter_map(|name| catalog.named(name));
    let chosen = named.flat_map(|command| catalog.subcommands(command.name).chain([command]));
    let commands = chosen.chain(catalog.all().filter(|_| args.len() == 2)).filter(|_| session.limits.tracks_latency);
    let mut found: BTreeMap<_, _> = commands.map(|command| (command.name, stats.calls_of(command.index))).collect();
    found.retain(|_, calls| calls.iter().any(|&count| count != 0));
    out.map(found.len());
    for (name, calls) in found {
        out.bulk(name);
        out.map(2);
        out.bulk("calls");
        out.integer(calls.iter().sum::<u64>());
        out.bulk("histogram_usec");
        out.map(calls.iter().filter(|&&count| count != 0).count());
        let mut so_far = 0;
        for (bucket, count) in calls.iter().enumerate().filter(|(_, count)| **count != 0) {
            so_far += count;
            out.integer(1u64 << bucket);
            out.integer(so_far);
        }
    }
    Ok(())
}

pub(super) fn monitor(session: &mut Session, _: Args, out: &mut Reply) -> Outcome {
    if session.within != Within::Nothing {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut session.is_monitor, true) {
        session.server.monitors.add(session.client);
    }
    out.ok();
    Ok(())
}

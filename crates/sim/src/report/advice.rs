//! What to configure, as lines that can be pasted into redis.conf.

use crate::engine::{Limit, Tuning};
use crate::replay::{self, Contender, Row};
use crate::trace::{Summary, Trace};
use crate::units::{grouped, percent};
use anyhow::Result;
use plimsoll::Policy;

/// The advised size is the smallest whose ratio is within this of the best.
const NEAR_ENOUGH: f64 = 0.01;

/// The ratio that the user wants high.
#[derive(Clone, Copy)]
struct Goal {
    is_bytes: bool,
}

impl Goal {
    fn name(self) -> &'static str {
        if self.is_bytes { "byte hit ratio" } else { "hit ratio" }
    }

    fn score(self, row: &Row) -> f64 {
        if self.is_bytes { row.tally.byte_hit_ratio() } else { row.tally.hit_ratio() }
    }

    /// On a tie: the library's default, then a policy that can always make room, then the first.
    fn best<'a>(self, rows: impl DoubleEndedIterator<Item = &'a Row>) -> Option<&'a Row> {
        let preference = |row: &Row| {
            let is_default = matches!(row.contender, Contender::Engine { policy, .. } if policy == Policy::default());
            (is_default, evicts_any_key(row))
        };
        rows.rev().max_by(|a, b| self.score(a).total_cmp(&self.score(b)).then(preference(a).cmp(&preference(b))))
    }

    fn describe(self, row: &Row) -> String {
        format!("{} with {}", row.contender, percent(self.score(row)))
    }
}

fn evicts_any_key(row: &Row) -> bool {
    row.contender.to_string().starts_with("allkeys-")
}

/// The results at one size.
struct Verdict<'a> {
    policies: Vec<&'a Row>,
    /// A policy that scores by refusing writes, and so keeping what came first, would never take in
    /// anything new. It is passed over if another was tried.
    sound: Vec<&'a Row>,
    best: &'a Row,
}

impl<'a> Verdict<'a> {
    fn of(rows: &'a [Row], goal: Goal) -> Option<Self> {
        let policies: Vec<_> = rows.iter().filter(|row| matches!(row.contender, Contender::Engine { .. })).collect();
        // These refuse only values that are larger than the cache.
        let unavoidable = rows.iter().filter(|row| row.contender == Contender::ExactLru || evicts_any_key(row));
        let unavoidable = unavoidable.map(|row| row.tally.refusals).max()?;
        let mut sound: Vec<_> = policies.iter().copied().filter(|row| row.tally.refusals <= unavoidable).collect();
        if sound.is_empty() {
            sound.clone_from(&policies);
        }
        Some(Self { best: goal.best(sound.iter().copied())?, policies, sound })
    }
}

/// Why no advice can be given, if every size is as good as another. Mostly the trace has been misread.
pub(crate) fn warning(summary: &Summary) -> Option<String> {
    (summary.repeated_reads as f64 <= summary.reads as f64 * NEAR_ENOUGH).then(|| {
        format!(
            "almost no key repeats: {} of {} reads are of a key seen before, so no size or policy can be advised.\n\
             If a line holds more than its key, such as a time, name the key with --key-column and --delimiter.",
            grouped(summary.repeated_reads),
            grouped(summary.reads),
        )
    })
}

/// Replays each size's best policy at twice the size, unless `rows` has that already.
pub(crate) fn advice(trace: &Trace, rows: &[Row], tuning: &Tuning) -> Result<String> {
    if let Some(warning) = warning(&trace.summary) {
        return Ok(format!("# Warning: {}\n", warning.replace('\n', "\n# ")));
    }
    let goal = Goal { is_bytes: tuning.get("adaptive-goal").is_some_and(|goal| goal.eq_ignore_ascii_case("bytes")) };
    let verdicts: Vec<_> =
        rows.chunk_by(|a, b| a.limit == b.limit).filter_map(|rows| Verdict::of(rows, goal)).collect();
    let doubling = |best: &Row| (best.limit.doubled(), best.contender);
    let jobs = verdicts.iter().map(|verdict| doubling(verdict.best));
    let jobs: Vec<_> = jobs.filter(|&job| rows.iter().all(|row| (row.limit, row.contender) != job)).collect();
    let extra = replay::run(trace, &jobs, tuning)?;
    let doubled = |best: &Row| {
        let row = rows.iter().chain(&extra).find(|row| (row.limit, row.contender) == doubling(best));
        let score = goal.score(row.expect("it has been replayed"));
        format!("{} ({:+.2} points)", percent(score), (score - goal.score(best)) * 100.0)
    };

    let mut lines =
        vec![format!("# Advice: the best policy by {}, and what doubling the size would buy.", goal.name())];
    for Verdict { best, .. } in &verdicts {
        let (size, twice) = (size(best.limit), size(best.limit.doubled()));
        lines.push(format!("# At {size}: {}; at {twice}, {}.", goal.describe(best), doubled(best)));
    }
    let top = verdicts.iter().map(|verdict| goal.score(verdict.best)).fold(0.0, f64::max);
    let chosen = verdicts.iter().find(|verdict| goal.score(verdict.best) >= top - NEAR_ENOUGH).expect("one is the top");
    let best = chosen.best;
    if verdicts.len() > 1 {
        lines.push(format!("# {} is the smallest size tried that comes within a point of the best.", size(best.limit)));
    }
    lines.extend(caveats(chosen, goal));
    lines.push(best.limit.config_line());
    lines.push(format!("maxmemory-policy {}", best.contender));
    lines.extend(best.contender.samples().map(|samples| format!("maxmemory-samples {samples}")));
    lines.extend(tuning.settings.iter().map(|(name, value)| format!("{name} {value}")));
    lines.push(format!("# Doubling would give {}:", doubled(best)));
    lines.push(format!("# {}", best.limit.doubled().config_line()));
    Ok(lines.join("\n") + "\n")
}

fn caveats(verdict: &Verdict<'_>, goal: Goal) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(top) = goal.best(verdict.policies.iter().copied())
        && goal.score(top) > goal.score(verdict.best)
    {
        lines.push(format!("# {} scores higher, but only by refusing writes once it is full.", goal.describe(top)));
    }
    let is_ours = |row: &Row| row.contender.to_string().ends_with("-adaptive");
    if is_ours(verdict.best)
        && let Some(other) = goal.best(verdict.sound.iter().copied().filter(|row| !is_ours(row)))
    {
        lines.push(format!("# Redis itself has no adaptive policy; the best of the rest is {}.", goal.describe(other)));
    }
    lines
}

fn size(limit: Limit) -> String {
    match limit {
        Limit::Memory(_) => limit.to_string(),
        Limit::Entries(_) => format!("{limit} entries"),
    }
}

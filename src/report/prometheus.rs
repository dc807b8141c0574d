//! Caches' statistics in Prometheus's text format.

use super::metric::{COUNTERS, FORECASTS, GAUGES, LABEL, Levels, Metric, UNNAMED};
use std::fmt;

/// A snapshot of the statistics of any number of caches. `Display` gives it in Prometheus's text format, to be served as
/// `text/plain; version=0.0.4; charset=utf-8`.
///
/// The metrics are those of the `metrics` feature, which this does not need. Counters run from a cache's creation,
/// whether or not [`reset_stats`](crate::Cache::reset_stats) has been called.
///
/// ```
/// use plimsoll::{Cache, PrometheusText};
///
/// let pages = Cache::<String, String>::builder().name("pages").build()?;
/// let scores = Cache::<u64, f32>::builder().name("scores").build()?;
/// scores.get(&1);
/// let text = PrometheusText::new().with(&pages).with(&scores).to_string();
/// assert!(text.contains("plimsoll_misses_total{cache=\"scores\"} 1\n"));
/// # Ok::<(), plimsoll::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PrometheusText {
    /// By label, which is escaped.
    caches: Vec<(String, Levels)>,
}

impl PrometheusText {
    /// A snapshot of no caches, whose text is empty.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn add(&mut self, name: Option<&str>, levels: Levels) {
        let name = name.unwrap_or(UNNAMED).replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let (mut label, mut number) = (name.clone(), 1);
        while self.caches.iter().any(|(taken, _)| *taken == label) {
            number += 1;
            label = format!("{name}#{number}");
        }
        self.caches.push((label, levels));
    }

    /// A cache for which `source` has nothing is left out, and so is a family with no cache.
    fn families<T, V: fmt::Display>(
        &self,
        f: &mut fmt::Formatter<'_>,
        kind: &str,
        metrics: &[Metric<T, V>],
        source: fn(&Levels) -> Option<&T>,
    ) -> fmt::Result {
        let series = || self.caches.iter().filter_map(|(label, levels)| Some((label, source(levels)?)));
        for (name, description, value) in metrics.iter().filter(|_| series().next().is_some()) {
            writeln!(f, "# HELP {name} {description}\n# TYPE {name} {kind}")?;
            for (label, source) in series() {
                writeln!(f, "{name}{{{LABEL}=\"{label}\"}} {}", value(source))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for PrometheusText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.families(f, "counter", &COUNTERS, |levels| Some(&levels.stats))?;
        self.families(f, "gauge", &GAUGES, |levels| Some(levels))?;
        self.families(f, "gauge", &FORECASTS, |levels| levels.forecast.as_ref())
    }
}

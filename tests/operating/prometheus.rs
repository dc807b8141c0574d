//! Prometheus text.

use crate::{KIB, MIB, alone, builder, fill};
use plimsoll::{Cache, PrometheusText};

fn samples(text: &PrometheusText, metric: &str) -> Vec<String> {
    let name = format!("plimsoll_{metric}{{");
    text.to_string().lines().filter_map(|line| Some(line.strip_prefix(&name)?.to_owned())).collect()
}

#[test]
fn caches_of_different_types_share_each_family() {
    let _alone = alone();
    let pages = builder().name("pages").max_memory(MIB).build().unwrap();
    let other = Cache::<String, ()>::with_max_entries(10);
    fill(&pages, 0..3, KIB);
    other.get("absent");
    let scrape = PrometheusText::new().with(&pages).with(&other);
    assert_eq!(samples(&scrape, "entries"), [r#"cache="pages"} 3"#, r#"cache="unnamed"} 0"#]);
    assert_eq!(samples(&scrape, "misses_total"), [r#"cache="pages"} 0"#, r#"cache="unnamed"} 1"#]);
    assert_eq!(samples(&scrape, "max_memory_bytes"), [r#"cache="pages"} 1048576"#, r#"cache="unnamed"} 0"#]);

    let text = scrape.to_string();
    let (lines, mut names) = (Vec::from_iter(text.lines()), std::collections::HashSet::new());
    for family in lines.chunks(4) {
        let name = family[0].strip_prefix("# HELP ").unwrap().split_once(' ').unwrap().0;
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        assert_eq!(family[1], format!("# TYPE {name} {kind}"));
        assert!(family[2..].iter().all(|sample| sample.starts_with(&format!("{name}{{"))), "{family:?}");
        assert!(names.insert(name), "{name} comes twice");
    }
    assert!(names.contains("plimsoll_refreshes_total") && names.contains("plimsoll_refresh_failures_total"));
    assert!(text.ends_with('\n'));
}

#[test]
fn a_name_stays_inside_its_label() {
    let _alone = alone();
    let cache = builder::<u64>().name("a\\\"} 1\n# é\\n").build().unwrap();
    assert_eq!(samples(&PrometheusText::new().with(&cache), "entries"), [r#"cache="a\\\"} 1\n# é\\n"} 0"#]);
}

#[test]
fn caches_of_one_name_get_series_of_their_own() {
    let _alone = alone();
    let caches = ["a", "a#2", "a", "a#2"].map(|name| builder::<u64>().name(name).build().unwrap());
    let labels = ["a", "a#2", "a#3", "a#2#2"].map(|label| format!("cache=\"{label}\"}} 0"));
    assert_eq!(samples(&caches.iter().fold(PrometheusText::new(), PrometheusText::with), "entries"), labels);
}

#[test]
fn counters_rise_through_a_reset() {
    let _alone = alone();
    let cache = builder::<u64>().build().unwrap();
    cache.get(&0);
    cache.reset_stats();
    cache.get(&0);
    assert_eq!(samples(&PrometheusText::new().with(&cache), "misses_total"), [r#"cache="unnamed"} 2"#]);
}

#[test]
fn no_caches_give_no_text() {
    assert_eq!(PrometheusText::new().to_string(), "");
}

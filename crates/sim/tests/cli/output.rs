//! Tables, advice and pictures.

use crate::support::*;
use plimsoll::{Budget, Policy};

#[test]
fn by_default_every_policy_is_tried_over_a_sweep() {
    let csv = replay("--format csv", lines(&skewed(3000, 3000), |key| format!("{key},1000")));
    let mut lines = csv.lines();
    let header = "policy,samples,capacity,unit,hits,misses,hit_ratio,byte_hit_ratio,evictions,refusals";
    assert_eq!(lines.next(), Some(header));
    let policies: Vec<_> = lines.map(|line| line.split(',').next().unwrap()).collect();
    let each_size: Vec<_> = Policy::ALL.iter().map(Policy::to_string).chain(["exact-lru".to_owned()]).collect();
    assert_eq!(policies, vec![each_size; 6].concat());
}

#[test]
fn the_advice_is_configuration_and_its_doubling_is_measured() {
    let trace = lines(&skewed(5000, 2000), |key| key.to_string());
    let policies = "--policy allkeys-random,allkeys-lfu --set lfu-log-factor=1";
    let table = replay(&format!("--memory 32kb {policies}"), &trace);
    let advice = &table[table.find("# Advice").unwrap()..];
    let settings: Vec<_> = advice.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(settings, ["maxmemory 32kb", "maxmemory-policy allkeys-lfu", "maxmemory-samples 5", "lfu-log-factor 1"]);
    let budget = Budget::builder().build().unwrap();
    for (name, value) in settings.iter().filter_map(|line| line.split_once(' ')) {
        budget.config_set(name, value).unwrap();
    }
    let doubled = Results::of(&format!("--memory 64kb {policies}"), &trace).get("allkeys-lfu", "hit_ratio");
    assert!(advice.contains(&format!("Doubling would give {:.2}%", doubled * 100.0)), "{advice}");
}

#[test]
fn the_advice_passes_over_refusing_writes_and_memory_that_buys_nothing() {
    let a_loop = lines(&Vec::from_iter(0..100), |key| key.to_string()).repeat(10);
    let table = replay("--entries 50 --policy noeviction,allkeys-lru", &a_loop);
    assert!(
        table.contains("\nmaxmemory-policy allkeys-lru\n") && table.contains("# noeviction with 45.00%"),
        "{table}"
    );
    assert!(replay("--entries 50,100,200", &a_loop).contains("\nmaxentries 100\n"));
}

#[test]
fn a_trace_in_which_almost_no_key_repeats_gets_a_warning_in_place_of_advice() {
    let trace = |repeats: u64| requests(|number, _, _| format!("key{}", number % (400 - repeats)));
    let table = outcome("", trace(3));
    assert!(!table.contains("maxmemory") && !table.contains("Advice"), "{table}");
    assert_has(table, "# Warning: almost no key repeats: 3 of 400 reads");
    assert_has(notes("--format json", trace(3)), "warning: almost no key repeats");
    assert_has(outcome("", trace(8)), "\nmaxmemory 16kb\n");
    assert_eq!(notes("--format json", trace(8)), "");
    let filled = "op,key\n".to_owned() + &requests(|number, _, _| format!("get,{number}\nset,{number}"));
    assert_has(outcome("", filled), "# Warning");
}

#[test]
#[cfg(unix)]
fn the_plot_keeps_a_file_name_as_text_and_spares_the_trace() {
    let directory = tempfile::tempdir().unwrap();
    let (trace, plot) = (directory.path().join("<b>&\u{1}.csv"), directory.path().join("plot.svg"));
    std::fs::write(&trace, "a\nb\na\n").unwrap();
    stdout(command("replay --entries 1,2 --plot").arg(&plot).arg(&trace).output().unwrap());
    let svg = std::fs::read_to_string(plot).unwrap();
    assert!(svg.contains("Hit ratio on &lt;b&gt;&amp;\u{fffd}.csv") && !svg.contains("NaN"), "{svg}");
    assert!(Policy::ALL.iter().all(|policy| svg.contains(&policy.to_string())));

    assert!(!command("replay --plot").arg(&trace).arg(&trace).output().unwrap().status.success());
    assert_eq!(std::fs::read_to_string(trace).unwrap(), "a\nb\na\n");
}

#[test]
fn more_samples_and_the_pool_choose_better_victims() {
    let plot = tempfile::NamedTempFile::new().unwrap();
    let table = stdout(command("lru-picture --plot").arg(plot.path()).output().unwrap());
    let shares: Vec<f64> = table.split_whitespace().filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect();
    let [exact, ten, five, no_pool, one] = shares[..] else { panic!("{table}") };
    assert!(exact == 100.0 && exact > ten && ten > five && five > no_pool && no_pool > one, "{table}");
    let svg = std::fs::read_to_string(plot).unwrap();
    assert!(shares.iter().all(|share| svg.contains(&format!("{share:.1}% right victims"))));
}

#[test]
fn the_lfu_table_follows_the_counters_formula() {
    let table = stdout(command("lfu-table").output().unwrap());
    assert_eq!(table.lines().count(), 5);
    for (line, factor) in table.lines().skip(1).zip([0, 1, 10, 100]) {
        let cells: Vec<u64> = line.split_whitespace().map(|cell| cell.parse().unwrap()).collect();
        assert_eq!((cells[0], cells.len()), (factor, 7));
        for (power, &counter) in (2..).zip(&cells[1..]) {
            // The step from 5 + n takes n × factor + 1 hits on average.
            let hits_for = |steps: u64| (0..steps).map(|n| n * factor + 1).sum::<u64>();
            let expected = 5 + (0..=250).rfind(|&steps| hits_for(steps) <= 10u64.pow(power)).unwrap();
            assert!(counter.abs_diff(expected) <= 2 + expected / 10, "{table}");
        }
    }
}

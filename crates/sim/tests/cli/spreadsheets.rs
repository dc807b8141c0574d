//! Serial dates, titles and totals.

use crate::support::*;

/// Keys live for a minute, so the unit of time matters.
fn timed(time: impl Fn(f64) -> String) -> String {
    "time;key;ttl\n".to_owned() + &requests(|number, key, _| format!("{};{key};60", time(number as f64 * 10.0)))
}

fn serial(decimals: usize) -> String {
    timed(|seconds| format!("{:.decimals$}", 45_688.5 + seconds / 86_400.0))
}

#[test]
fn serial_dates_are_read_as_dates() {
    let expected = outcome("", timed(|seconds| seconds.to_string()));
    for trace in [serial(6), serial(10), serial(8).replace('.', ",")] {
        assert_eq!(outcome("", &trace), expected);
        assert_has(notes("", &trace), "is read as a spreadsheet's date");
    }
    assert_eq!(outcome("--time-unit d", serial(5)), expected);
    assert_ne!(outcome("--time-unit s", serial(10)), expected);
}

#[test]
fn times_that_may_be_serial_dates_get_a_message() {
    assert_has(refusal("", serial(5)), r#"line 2: the time "45688.50000" may be a spreadsheet's date or seconds"#);
    let uptime = timed(|seconds| format!("{:.6}", 45_688.0 + seconds * 1.000_123_7));
    assert_eq!(outcome("", &uptime), outcome("--time-unit s", &uptime));
    assert_has(notes("", &uptime), "it is read as seconds");
    assert_eq!(notes("--time-unit s", &uptime), "");
}

#[test]
fn a_title_and_a_total_are_skipped_with_notes() {
    let sized = requests(|_, key, size| format!("user:{key},{size}"));
    let (names, numbers) = (requests(|_, key, _| format!("user:{key}")), requests(|_, key, _| key.to_string()));
    for (title, rows, total) in [
        ("Traffic,\nMonday,\n,\n", &sized, ",\nTotal,51234\n,\n"),
        ("Monday's traffic\n", &names, "Total: 400"),
        ("product\n", &numbers, "GRAND TOTAL\n"),
    ] {
        let trace = format!("{title}{rows}{total}");
        assert_eq!(outcome("", &trace), outcome("", rows), "{title}");
        assert_has(notes("", &trace), "is skipped as a title");
        assert_has(notes("", &trace), "is skipped as a total");
    }
    assert_eq!(outcome("", serial(10) + "Total;400;\n"), outcome("", serial(10)));
}

#[test]
fn keys_that_look_like_a_title_or_a_total_are_kept() {
    let rows = "a,1\n".repeat(9);
    assert_eq!(hits_and_misses("", format!("a\n{rows}")), [9, 1]);
    assert_eq!(hits_and_misses("--no-header", format!("Monday\n{rows}")), [8, 2]);
    assert_eq!(hits_and_misses("", format!("{rows}total,1\na,1\ntotal,1\n")), [10, 2]);
    assert_eq!(hits_and_misses("", format!("{rows}total:7,1\n")), [8, 2]);
    assert_has(notes("", format!("{rows}Total,9\na,1\n")), r#"line 10: "Total" is counted as a key"#);
}

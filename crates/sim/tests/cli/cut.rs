//! Traces whose writer was stopped in the middle of a line.

use crate::support::*;

/// Cuts `last` at every byte up to `until`, past which a cut leaves a line that could be whole.
#[track_caller]
fn assert_skipped(before: &str, last: &str, until: usize, whole_at: &[usize]) {
    let (expected, line) = (outcome("", before), before.lines().count() + 1);
    for length in (1..until).filter(|length| !whole_at.contains(length)) {
        let trace = format!("{before}{}", &last[..length]);
        let output = feed(&mut command("replay --memory 16kb --policy allkeys-lru"), &trace);
        assert_has(String::from_utf8(output.stderr.clone()).unwrap(), &format!("line {line}, the last, is cut short"));
        assert_eq!(stdout(output), expected, "{length}");
    }
}

#[test]
fn a_cut_line_of_a_capture_is_skipped() {
    let last = r#"2.000000 [0 lua] "get" "a\x00\"b""#;
    let before = format!("OK\n{last}\n{last}\n");
    assert_skipped(&before, last, last.len(), &[last.find(r#" "a"#).unwrap()]);
    let last = quoted_again(last);
    assert_skipped(&quoted_again(&before), &last, last.len() - 1, &[]);
}

#[test]
fn a_cut_line_of_a_log_is_skipped() {
    let common = r#"192.0.2.1 - - [31/Jan/2025:12:00:00 +0000] "GET /a HTTP/1.1" 200 2048"#;
    assert_skipped(&format!("{common}\n").repeat(2), common, common.len() - 3, &[]);
    let combined = format!(r#"{common} "-" "curl""#);
    assert_skipped(&format!("{combined}\n").repeat(2), &combined, combined.len(), &[]);
    assert_eq!(hits_and_misses("", format!("{combined}\n{combined}")), [1, 1]);
}

#[test]
fn a_cut_row_is_skipped() {
    let before = "time,key,size,op\n".to_owned() + &"2025-01-31 12:00:00,\"a,b\",10,get\n".repeat(9);
    let last = "2025-01-31 12:00:01,\"a,b\",10,get";
    assert_skipped(&before, last, last.len(), &[]);
    assert_skipped(&"user:1,2048\n".repeat(9), "user:1,2048", "user:1,2".len(), &[]);
    assert_skipped("7 2 0 0\n7 2 0 1\n", "70 2 0 2", "70 2 0 2".len(), &[]);
}

#[test]
fn a_fault_that_no_cut_explains_still_stops_the_run() {
    let before = "a,1\n".repeat(9);
    assert_has(refusal("", format!("{before}b,big")), r#"line 10: the size "big""#);
    assert_has(refusal("", format!("{before}b,1,2")), "line 10: the row has 3 columns");
    assert_has(refusal("", format!("{before}\"b,1\n{}", before.trim_end())), "line 10: a quote is never closed");
    let line = "1.000000 [0 lua] \"get\" \"a\"\n";
    assert_has(refusal("", format!("{line}{}\n{line}", &line[..20])), "line 2: the line ends inside");
    assert_eq!(hits_and_misses("", "a,1\na"), [1, 1]);
}

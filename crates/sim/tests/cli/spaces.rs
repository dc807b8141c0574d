//! Columns separated by spaces, ARC traces, and keys that hold spaces.

use crate::support::*;

fn clean() -> String {
    outcome("", "time,key,size\n".to_owned() + &requests(|time, key, size| format!("{time},{key},{size}")))
}

#[test]
fn columns_are_read_as_flags_give_them() {
    let flags = "--time-column 1 --key-column 2 --size-column 3";
    for rows in [
        requests(|time, key, size| format!("{time} {key} {size}")),
        requests(|time, key, size| format!("{time:>6} {key:<5} \t{size:>8}  \r\n ")),
        requests(|time, key, size| format!("{time} \"{key}\" {size} \"a b\"")),
    ] {
        assert_eq!(outcome(flags, &rows), clean());
        assert_eq!(outcome(&format!("{flags} --delimiter spaces"), &rows), clean());
    }
    let pairs = requests(|_, key, size| format!("{key}  {size}"));
    for flags in ["--delimiter spaces", "--key-column 1 --size-column 2"] {
        assert_eq!(outcome(flags, &pairs), outcome("", pairs.replace("  ", ",")));
    }
    assert_has(refusal(flags, "1 7 100\n\n  2 7 big\n"), r#"line 3: the size "big""#);
}

#[test]
fn columns_are_read_as_a_header_gives_them() {
    let rows = requests(|time, key, size| format!("{time:>5} {key:>5} {size:>5} -"));
    for header in ["time key size ttl", "# Time  Key  Size  TTL", "Monday's traffic\n\n time obj_id bytes ttl"] {
        assert_eq!(outcome("", format!("{header}\n{rows}")), clean(), "{header}");
    }
    assert_eq!(
        outcome("--time-column when --key-column what --size-column big", format!("when what big life\n{rows}")),
        clean()
    );
}

#[test]
fn columns_that_nothing_names_get_a_message_that_shows_them() {
    let shown = r#"line 1 looks like 3 columns separated by spaces (1 is "1", 2 is "7", 3 is "100")"#;
    assert_has(refusal("", "1 7 100\n2 7 100\n"), shown);
    assert_has(refusal("", requests(|time, key, _| format!("{} user:{key}", time / 50))), "--key-column");
    assert_has(refusal("", requests(|time, key, _| format!("k{key} {}", 1_700_000_000 + time))), "--key-column");
    for mark in [' ', 'T'] {
        let dated = requests(|time, key, _| format!("2025-01-31{mark}12:00:0{} k{key}", time / 50));
        assert_has(refusal("", dated), "--key-column");
    }
    assert_has(notes("", requests(|_, key, size| format!("k{key} {size}"))), "2 columns separated by spaces");
}

#[test]
fn keys_that_hold_spaces_stay_whole() {
    let words = ["lost key", "key size", "red shoes size 9", "user id", "cheap flights 2025", "time"];
    for keys in [
        requests(|_, key, _| format!("user {key}")),
        requests(|number, _, _| format!("user {}", number / 2)),
        requests(|number, _, _| format!("user {} profile", number / 2)),
        requests(|number, _, _| words[number as usize % words.len()].to_owned()),
        requests(|number, _, _| words[(number as usize + 1) % words.len()].to_owned()),
    ] {
        let expected = outcome("--input keys", &keys);
        assert_eq!(outcome("", &keys), expected);
        assert_eq!(outcome("--key-column 1", &keys), expected);
        assert_eq!(outcome("", format!("Cache key\n{keys}")), expected);
        assert_eq!(notes("", &keys), "");
    }
    let tiles = requests(|_, key, _| format!("12 {} {}", key % 7, key / 7));
    assert_eq!(outcome("", &tiles), outcome("--input keys", &tiles));
}

#[test]
fn an_arc_line_is_a_run_of_blocks() {
    let blocks =
        requests(|number, key, _| lines(&Vec::from_iter(key..=key + number % 4), |block| format!("{block},512")));
    let expected = outcome("", blocks);
    let numbered = requests(|number, key, _| format!("{key} {} 0 {number}", 1 + number % 4));
    assert_eq!(outcome("", &numbered), expected);
    assert_has(notes("", &numbered), "read as an ARC trace");
    assert_eq!(outcome("", requests(|number, key, _| format!("{key} {} 0 0", 1 + number % 4))), expected);
    assert_eq!(outcome("--input arc", requests(|number, key, _| format!("{key} {} 5 9", 1 + number % 4))), expected);
    assert_eq!(outcome("--key-column 1", &numbered), outcome("", requests(|_, key, _| key.to_string())));
    assert_has(refusal("", requests(|time, key, size| format!("{time} {} {size} 0", key + 1))), "4 columns");
}

#[test]
fn a_bad_arc_line_stops_the_run() {
    assert_has(refusal("", "1 8 0 0\n9 99999999999 0 1\n"), "line 2: the block count 99,999,999,999 is above");
    assert_has(refusal("", "1 8 0 0\n9 8\n1 8 0 2\n"), r#"line 2: "9 8" is not four whole numbers"#);
    assert_has(refusal("", format!("{} 8 0 0\n", u64::MAX)), "line 1: the first block is too large");
}

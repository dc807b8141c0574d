//! Formats, files as people save them, and bad input.

use crate::support::*;

const SMALL: &str = "--memory 16kb --policy allkeys-lru --format csv";

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let keys = skewed(600, 200);
    let size = |key| 100 + key * 7;
    let clean = lines(&keys, |key| format!("clé{key},{}", size(key)));
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 14] = [
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("no last newline", clean.trim_end().into()),
        ("semicolons", clean.replace(',', ";").into()),
        ("declared delimiter", format!("sep=|\r\n{}", clean.replace(',', "|")).into()),
        ("tabs", clean.replace(',', "\t").into()),
        ("blank rows", format!("\n,\n{}", clean.replace('\n', "\n\n , \n")).into()),
        ("empty columns", clean.replace('\n', ",,\n").into()),
        ("header", format!("\u{feff} KEY ;Value Size\r\n{}", clean.replace(',', ";")).into()),
        ("title", format!("Monday's traffic,\n,\nKey,Size\n{clean}").into()),
        (
            "quoted, other order",
            ("size,note,key\n".to_owned() + &lines(&keys, |key| format!(r#""{}","a,b","clé{key}""#, size(key)))).into(),
        ),
        ("UTF-16", utf16(format!("\u{feff}{}", clean.replace(',', "\t")))),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
    ];
    let expected = replay(SMALL, &clean);
    for (name, variant) in variants {
        assert_eq!(replay(SMALL, variant), expected, "{name}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &clean).unwrap();
    assert_eq!(stdout(command(&format!("replay {SMALL}")).arg(file.path()).output().unwrap()), expected);
}

#[test]
fn keys_are_any_text() {
    let keys = b"id\n1\n01\n1.0\nA\na\n a\na;b\n#c\n\"x,y\"\n\"x\ny\"\n\"x\"\"y\"\n\xff\n\xfe\nkey\n";
    assert_eq!(hits_and_misses("", keys.repeat(2)), [15, 15]);
    assert_eq!(hits_and_misses("--input keys", "a,b\n\"c\na,b\r\na,c\n"), [1, 3]);
    assert_eq!(hits_and_misses("", "key\nkey\n"), [0, 1]);
    assert_eq!(hits_and_misses("--no-header", "key\nkey\n"), [1, 1]);
}

#[test]
fn rows_that_may_be_mistakes_get_a_note() {
    let notes = |trace| String::from_utf8(feed(&mut command("replay"), trace).stderr).unwrap();
    assert_eq!(notes("a,1\nb,2\n"), "");
    assert!(notes("Monday\na,1\nb,2\n").contains("line 1: a request without a size"));
    assert!(notes("a,1\na ,1\n").contains("line 2: the spaces around a key"));
    assert!(notes("key,weight\na,1\n").contains(r#"columns not used: "weight""#));
}

#[test]
fn columns_are_found_by_header_or_by_flags() {
    let rows = "0,set,a,10,5\n1,get,a,,\n5,get,a,,\n9,GET,a,,\n10,get,a,,\n11,delete,a,,\n12,get,a,,\n";
    assert_eq!(hits_and_misses("", format!("Timestamp,Operation,Key,Size,TTL\n{rows}")), [2, 3]);
    assert_eq!(hits_and_misses("", format!("time_ms,op,key,size,ttl\n{rows}")), [4, 1]);
    assert_eq!(hits_and_misses("--no-fill", format!("time,op,key,size,ttl\n{rows}")), [1, 4]);
    let by_name = "--time-column when --op-column verb --key-column what --ttl-column life";
    assert_eq!(hits_and_misses(by_name, format!("When,Verb,What,Big,Life\n{rows}")), [2, 3]);
    let by_number = "--time-column 1 --op-column 2 --key-column 3 --size-column 4 --ttl-column 5";
    assert_eq!(hits_and_misses(by_number, rows.replace(',', ";")), [2, 3]);
}

#[test]
fn without_times_ttls_run_at_the_given_rate() {
    let trace = "key,ttl\n".to_owned() + &"a,2\n".repeat(8);
    assert_eq!(hits_and_misses("--rate 1", &trace), [4, 4]);
    assert_eq!(hits_and_misses("", &trace), [7, 1]);
}

/// The capture is from Redis 7.0.15, whose `INFO` then gave 10 keyspace hits and 8 misses.
#[test]
fn a_real_capture_gives_the_servers_own_counts() {
    let capture = include_str!("../data/monitor.txt");
    assert_eq!(hits_and_misses("", capture), [10, 8]);
    assert_eq!(hits_and_misses("", capture.strip_prefix("OK\n").unwrap().replace('\n', "\r\n")), [10, 8]);
    let notes = String::from_utf8(feed(&mut command("replay"), capture).stderr).unwrap();
    assert!(notes.contains(r#"1 "ping""#), "{notes}");
}

#[test]
fn a_capture_with_csv_quoting_is_the_same_as_a_plain_one() {
    let capture = include_str!("../data/monitor.txt");
    assert_eq!(outcome("", quoted_again(capture)), outcome("", capture));
    assert_has(refusal("", "\"OK\"\n"), "no requests");
    let long = format!("1.000000 [0 lua] \"set\" \"a\" \"{}\"\n2.000000 [0 lua] \"get\" \"a\"", "v".repeat(100_000));
    assert_eq!(hits_and_misses("", quoted_again(&long)), [1, 0]);
}

#[test]
fn a_column_can_be_ignored() {
    let expected = outcome("", requests(|_, key, size| format!("{key},{size}")));
    let rows = requests(|_, key, size| format!("2a,{key},{size},soon"));
    let with_header = format!("op,key,size,ttl\n{rows}");
    assert_has(refusal("--ignore-column ttl", &with_header), "--ignore-column 1");
    for flags in ["--ignore-column op,TTL", "--ignore-column 1 --ignore-column 4"] {
        assert_eq!(outcome(flags, &with_header), expected);
        assert_eq!(notes(flags, &with_header), "");
    }
    assert_eq!(outcome("--ignore-column 1,4", &rows), expected);
    assert_eq!(outcome("--ignore-column key,ttl", format!("key,id,size,ttl\n{rows}")), expected);
    assert_has(refusal("--ignore-column colour", &with_header), r#"no column named "colour""#);
    assert_has(refusal("--ignore-column 2 --key-column key", &with_header), "column 2 is given both");
}

#[test]
fn commands_keep_and_change_deadlines_as_redis_does() {
    for (commands, survives) in [
        ("set k v ex 5", false),
        ("set k v exat 120", true),
        ("set k v pxat 105000", false),
        ("set k v ex 5; set k w", true),
        ("set k v ex 5; set k w keepttl", false),
        ("set k v ex 5; append k w", false),
        ("set k v ex 5; persist k", true),
        ("set k v; set k w ex 0", true),
        ("set k v; expire k -1", false),
        ("set k v; expire k 5 gt", true),
        ("set k v; expire k 5 lt", false),
        ("set k v ex 50; expire k 5 nx", true),
        ("del k; set k v xx", false),
        ("set j v ex 5; rename j k", false),
        ("set k v; flushall", false),
        ("set k v; flushall; set k v; flushall", false),
    ] {
        let line = |time, command: &str| format!("{time}.000000 [0 lua] \"{}\"\n", command.replace(' ', "\" \""));
        let capture = commands.split("; ").map(|command| line(100, command)).collect::<String>() + &line(110, "get k");
        assert_eq!(hits_and_misses("", capture)[0] == 1, survives, "{commands}");
    }
}

#[test]
fn a_bad_line_gets_its_number_and_cause() {
    let long = format!("a\n{}\n", "b".repeat(2 << 20));
    for (trace, expected) in [
        ("a,1\r\n\r\nb,big\r\n", r#"line 3: the size "big" is not a whole number"#),
        ("\"a\nb\",1\nc,-1\n", r#"line 3: the size "-1""#),
        ("a,1\nb,2,3\n", "line 2: the row has 3 columns, not 2"),
        ("a,1\n,2\n", "line 2: the key is missing"),
        ("a\n\"b\nc\n", "line 2: a quote is never closed"),
        (&long, "line 2: the row is longer than 1mb"),
        ("key,op\na,frob\n", r#"line 2: the operation "frob""#),
        ("key,ttl\na,soon\n", r#"line 2: the TTL "soon""#),
        ("key,time\na,1700000000000\n", "--time-unit"),
        ("OK\n1.000000 [0 lua] \"get\" \"a\"\n2.000000 [0 lua] \"get\" \"a\n", "line 3: the line ends inside"),
        ("nohup: ignoring input\nOK\n1.000000 [0 lua] \"ping\"\n2.000000 [0 lua] \"ping\"\n", "line 1: \"nohup"),
        ("", "no requests"),
        ("key,size\n", "no requests"),
    ] {
        let message = refusal("", trace);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn bad_options_are_named() {
    for (arguments, expected) in [
        ("--memory 8xb", "such as 100mb"),
        ("--memory 0", "above zero"),
        ("--memory 1mb --entries 5", "cannot be used with"),
        ("--policy best", "allkeys-lru"),
        ("--set colour=red", "unknown setting"),
        ("--set maxmemory=1mb", "use --memory"),
        ("--key-column name", "no header with a column named"),
        ("--size-column 4", "no column 4"),
        ("no-such-file", "no-such-file"),
    ] {
        let message = refusal(arguments, "a,1\n");
        assert!(message.contains(expected), "{message}");
    }
}

//! The logs of nginx and Apache.

use crate::support::*;

fn entry(request: &str, reply: &str) -> String {
    format!("192.0.2.1 - - [31/Jan/2025:12:00:00 +0000] \"{request}\" {reply}\n")
}

#[test]
fn a_log_is_the_same_as_its_paths_bytes_and_times() {
    let csv = requests(|number, key, size| format!("{},/item?id={key},{size}", number * 60));
    // The LFU counter decays with time.
    let lfu = "--policy allkeys-lfu";
    let expected = outcome(lfu, format!("time,key,size\n{csv}"));
    for (client, tail) in [
        ("192.0.2.1 - -", ""),
        ("2001:db8::1 - Ann Lee", r#" "https://example.com/?a=1,2" "Agent \"x\" (a, b; [c] "d)" 0.003"#),
        ("192.0.2.1, 198.51.100.7 - -", r#" "-" "-""#),
        ("Jan 31 12:00:00 web nginx: 192.0.2.1 - -", ""),
    ] {
        let log = requests(|number, key, size| {
            let zone = number % 3;
            let time = format!("31/Jan/2025:{:02}:{:02}:00 +0{zone}00", number / 60 + zone, number % 60);
            format!(r#"{client} [{time}] "GET /item?id={key} HTTP/1.1" 200 {size}{tail}"#)
        });
        assert_eq!(outcome(lfu, &log), expected, "{client}");
        assert_eq!(outcome(lfu, log.replace('\n', "\r")), expected, "{client}");
        assert_eq!(notes("--input access-log", &log), "");
    }
}

#[test]
fn each_virtual_host_has_its_own_paths() {
    let log = ["example.com:443", "example.org:443", "example.com:443"]
        .map(|host| format!("{host} {}", entry("GET / HTTP/2.0", "200 5")));
    assert_eq!(hits_and_misses("", log.concat().replacen("192.0.2.1", "2001:db8::1", 1)), [1, 2]);
}

#[test]
fn replies_without_the_whole_object_keep_its_size() {
    let log = [
        entry(r#"GET /a\"b c HTTP/1.1"#, "200 5000"),
        entry(r#"GET /a\"b c HTTP/1.1"#, "304 -"),
        entry(r#"HEAD /a\"b c HTTP/1.1"#, "200 0"),
        entry(r#"GET /a\"b c HTTP/1.1"#, "206 10"),
        entry(r#"GET /a\"b c"#, "200 -"),
    ];
    assert_eq!(outcome("", log.concat()), outcome("", "1234567,5000\n".repeat(5)));
}

#[test]
fn what_a_cache_would_not_serve_is_counted_in_a_note() {
    let log = [
        entry("-", "400 0"),
        entry("", "408 -"),
        entry(r"\x16\x03\x01 \x00", "400 150"),
        entry("POST /a HTTP/1.1", "200 9"),
        entry("GET /a HTTP/1.1", "301 9"),
        entry("GET /a HTTP/1.1", "404 9"),
        entry("GET /a HTTP/1.1", "200 9"),
        entry("GET /a HTTP/1.1", "200 9").replace("12:00:00", "11:59:58"),
    ];
    assert_eq!(hits_and_misses("", log.concat()), [1, 1]);
    assert_has(notes("", log.concat()), r#"requests not replayed: 3 "malformed", 1 "301", 1 "404", 1 "POST""#);
    assert_has(refusal("", &log[3]), r#"no requests; requests not replayed: 1 "POST""#);
}

#[test]
fn a_bad_line_in_a_log_stops_the_run() {
    let good = entry("GET /a HTTP/1.1", "200 9");
    for (log, expected) in [
        (format!("{good}worker exited\n{good}"), r#"line 2: "worker exited" is not an access log's line"#),
        (format!("1.1\" 200 9\n{good}{good}"), "line 1: "),
        (good.clone() + &good.replace("Jan", "Foo"), "line 2: the time"),
        (good.clone() + &good.replace("200 9", "200 many"), r#"line 2: the size "many""#),
    ] {
        assert_has(refusal("", log), expected);
    }
}

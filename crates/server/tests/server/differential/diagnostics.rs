//! `ROLE`, `SLOWLOG`, `LATENCY`, `MONITOR` and `CLIENT KILL`, apart from their times and addresses.

use super::rig::{Rig, words};
use crate::wire::Frame;

/// Blanks numbers and addresses.
fn mask(frame: &mut Frame) {
    match frame {
        Frame::Line(':', number) => number.clear(),
        Frame::Bulk(_, text) if text.starts_with("127.0.0.1:") => text.truncate("127.0.0.1:".len()),
        Frame::List(_, items) => items.iter_mut().for_each(mask),
        _ => {}
    }
}

fn compare_shapes(rig: &mut Rig, command: &str, trim: impl Fn(&mut Frame)) {
    let mut replies = rig.exchange(0, &words(command));
    for reply in &mut replies {
        trim(reply);
        mask(reply);
    }
    rig.compare_case(command, replies);
}

#[test]
#[ignore = "needs Redis 7.4"]
fn the_role_and_the_slow_log_look_as_they_do_in_redis() {
    let mut rig = Rig::new();
    for protocol in [2, 3] {
        rig.begin("slow log", &[protocol]);
        rig.call_each(0, "role ; role x ; client setname slow ; config set slowlog-log-slower-than 0 ; slowlog reset");
        // Long arguments and long lists of them are cut short, and passwords are hidden.
        rig.call_each(0, &format!("set k {} ; rpush l {} ; auth user hidden", "v".repeat(200), "item ".repeat(40)));
        rig.call_each(0, "multi ; get k ; exec ; nosuch ; config set slowlog-log-slower-than -1 ; slowlog len");
        for command in ["slowlog get", "slowlog get 2", "slowlog get -1", "slowlog get 0"] {
            compare_shapes(&mut rig, command, |_| {});
        }
        rig.call_each(
            0,
            "slowlog get -2 ; slowlog get x ; slowlog len x ; slowlog nosuch ; slowlog reset ; slowlog len
             config set slowlog-log-slower-than 0 slowlog-max-len 2 ; ping ; ping ; ping ; slowlog len
             config set slowlog-log-slower-than -1 slowlog-max-len 128",
        );
    }
    rig.assert_no_differences();
}

#[test]
#[ignore = "needs Redis 7.4"]
fn clients_are_killed_by_age_as_in_redis() {
    let mut rig = Rig::new();
    rig.begin("ages", &[2, 2]);
    rig.call_each(0, "client kill maxage 1000 ; client kill id ID1 maxage 1000 ; client kill maxage x");
    rig.call_each(0, "client kill maxage 0 ; client kill maxage -1 ; client kill skipme no maxage");
    rig.call_each(1, "ping");
    rig.assert_no_differences();
}

#[test]
#[ignore = "needs Redis 7.4"]
fn latency_reports_look_as_they_do_in_redis() {
    let keep = |is_kept: fn(usize, &Frame) -> bool| {
        move |reply: &mut Frame| {
            if let Frame::List(_, items) = reply {
                *items = items.drain(..).enumerate().filter(|(at, it)| is_kept(*at, it)).map(|(_, it)| it).collect();
            }
        }
    };
    for protocol in [2, 3] {
        let mut rig = Rig::new();
        rig.begin("latency", &[protocol]);
        rig.call_each(
            0,
            "latency latest ; latency history command ; latency graph command ; latency reset ; latency nosuch
             latency histogram nosuch ; set k v ; config set latency-monitor-threshold 1",
        );
        rig.call(0, &["eval", "for i = 1, 5e6 do end", "0"].map(String::from));
        rig.call_each(0, "config set latency-monitor-threshold 0");
        // On a busy machine, anything else may have been slow too.
        compare_shapes(&mut rig, "latency latest", keep(|_, event| event.text().starts_with("command ")));
        compare_shapes(&mut rig, "latency history command", keep(|index, _| index == 0));
        // One call falls in one bucket.
        compare_shapes(&mut rig, "latency histogram set", |_| {});
        compare_shapes(&mut rig, "latency doctor", |reply| {
            if let Frame::Bulk(_, advice) = reply {
                advice.clear();
            }
        });
        rig.call_each(0, "latency reset command nosuch ; latency history command");
        rig.assert_no_differences();
    }
}

#[test]
#[ignore = "needs Redis 7.4"]
fn a_monitor_is_shown_what_redis_shows() {
    let mut rig = Rig::new();
    for protocol in [2, 3] {
        rig.begin("monitor", &[2, protocol]);
        rig.call_each(1, "monitor");
        rig.call(0, &["SET", "a key", "\"quoted\" \\ \r\n\t\x07\x08\0 é", "ex", "1000"].map(String::from));
        rig.call_each(
            0,
            "select 3 ; get k ; incrby k x ; get ; nosuch ; auth user hidden ; config get maxmemory
             multi ; set k v ; get k ; exec ; eval return(redis.call('get',KEYS[1])) 1 k ; echo last",
        );
        // The `PING` that ends this is itself shown, but only after its reply.
        let lines = rig.drain(1).map(|lines| lines.into_iter().map(without_time_and_port).collect::<Vec<_>>());
        assert!(lines[1].last().is_some_and(|line| line.text().ends_with("\"last\"")), "{:?}", lines[1]);
        rig.compare("the lines", lines);
    }
    rig.assert_no_differences();
}

/// `1700000000.123456 [3 127.0.0.1:50000] "get"` becomes `0000000000.000000 [3 127.0.0.1] "get"`.
fn without_time_and_port(frame: Frame) -> Frame {
    let Frame::Line(kind, line) = &frame else { return frame };
    let Some(((time, client), command)) =
        line.split_once("] ").and_then(|(head, command)| Some((head.split_once(' ')?, command)))
    else {
        return frame;
    };
    let (time, client) = (time.replace(|it: char| it.is_ascii_digit(), "0"), client.split(':').next().unwrap());
    Frame::Line(*kind, format!("{time} {client}] {command}"))
}

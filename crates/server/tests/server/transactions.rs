//! Atomicity and `WATCH`.

use crate::Local;
use std::time::Duration;

#[test]
fn multi_key_commands_and_transactions_are_never_seen_half_done() {
    let local = &Local::start("");
    local.client().script("mset a 0 b 0 x 0 y 0 token t => OK");
    std::thread::scope(|scope| {
        for writer in 0..2 {
            scope.spawn(move || {
                let round = |n| format!("mset a {n}-{writer} b {n}-{writer};multi;incr y;rename token held;rename held token;incr x;exec");
                local.client().load((0..3000).flat_map(|n| round(n).split(';').map(str::to_owned).collect::<Vec<_>>()));
            });
        }
        let mut reader = local.client();
        crate::wire::wait_until("the writers finish", || {
            reader.send("mget a b x y token\r\n".repeat(500));
            let views: Vec<_> = (0..500).map(|_| reader.receive().text()).collect();
            for words in views.iter().map(|view| view.split(' ').collect::<Vec<_>>()) {
                assert!(words[0] == words[1] && words[2] == words[3] && words[4] == "t", "{words:?}");
            }
            views[499].ends_with("6000 t")
        });
    });
}

#[test]
fn watch_fails_on_any_change_and_on_nothing_else() {
    for (interference, outcome) in [
        ("sadd k new", "nil"),
        ("expire k 500", "nil"),
        ("rename k other", "nil"),
        ("flushall", "nil"),
        ("set absent 1;del absent", "nil"),
        ("config set maxmemory-policy allkeys-lru maxmemory 1;dbsize", "nil"),
        ("wait", "nil"),
        ("sadd k old;srem k new;del absent;select 1;set k 1;flushdb", "PONG"),
    ] {
        let local = Local::start("");
        let mut client = local.client();
        client.script("sadd k old => 1\n expire k 100 => 1\n watch k absent => OK");
        match interference {
            "wait" => local.clock.advance(Duration::from_secs(101)),
            commands => local.client().load(commands.split(';').map(str::to_owned)),
        }
        client.script(&format!(
            "multi => OK\n ping => QUEUED\n exec => {outcome}\n multi => OK\n ping => QUEUED\n exec => PONG"
        ));
    }
}

#[test]
fn running_out_of_memory_aborts_a_transaction() {
    let local = Local::start("");
    let mut client = local.client();
    client.script("multi => OK\n set k v => QUEUED");
    local.client().script("config set maxmemory 1 => OK");
    client.script(
        "exec => EXECABORT Transaction discarded because of: OOM command not allowed when used memory > 'maxmemory'.
         multi => OK
         set k v => OOM command not allowed when used memory > 'maxmemory'.
         exec => EXECABORT Transaction discarded because of previous errors.",
    );
}

#[test]
fn time_stands_still_in_a_transaction() {
    let local = Local::start("");
    let (mut client, clock) = (local.client(), local.clock.clone());
    let rounds = std::thread::spawn(move || {
        for round in 0..3000 {
            client.send(format!(
                "multi\r\nset {round} 0 px 5 nx\r\nincr {round}\r\nmget{}\r\npttl {round}\r\nexec\r\n",
                format!(" {round}").repeat(3)
            ));
            assert_eq!(client.mail()[5], "OK 1 1 1 1 5");
        }
    });
    let mut other = local.client();
    while !rounds.is_finished() {
        (0..100).for_each(|_| clock.advance(Duration::from_millis(5)));
        // It sweeps, as maintenance would under a running clock.
        other.ask("memory purge");
    }
    rounds.join().unwrap();
}

#[test]
fn time_stands_still_in_a_command() {
    let local = Local::start("");
    let mut client = local.client();
    for round in 0..20 {
        client.script("set k v px 5 => OK");
        client.send(crate::wire::encode(&[&["exists"][..], &["k"; 20_000]].concat()));
        std::thread::sleep(Duration::from_millis(round));
        local.clock.advance(Duration::from_millis(5));
        assert!(["0", "20000"].contains(&&*client.receive().text()));
    }
}

#[test]
fn no_key_is_evicted_in_the_middle_of_a_transaction() {
    let local = Local::start("--maxmemory 100kb --maxmemory-policy volatile-ttl");
    let (mut client, mut rival) = (local.client(), local.client());
    let rounds = std::thread::spawn(move || {
        let fields: String = (0..49).map(|field| format!("hset h {field} v\r\n")).collect();
        for _ in 0..500 {
            client.send(format!("multi\r\ndel h\r\nhset h f v\r\nexpire h 9\r\n{fields}hlen h\r\nttl h\r\nexec\r\n"));
            let outcome = client.mail().pop().unwrap();
            assert!(outcome.ends_with(" 50 9"), "{outcome}");
        }
    });
    while !rounds.is_finished() {
        rival.load((0..1000).map(|key| format!("set {key} {key:0200} ex 1000")));
    }
    rounds.join().unwrap();
}

#[test]
fn the_time_command_shows_the_clock_that_deadlines_go_by() {
    let local = Local::start("");
    let mut client = local.client();
    local.clock.advance(Duration::from_secs(1_000_000));
    let now = local.clock.now().duration_since(std::time::UNIX_EPOCH).unwrap();
    client.script(&format!("time => {} {}", now.as_secs(), now.subsec_micros()));
}

#[test]
fn a_transaction_may_store_all_that_it_brings_and_a_bounded_amount_more() {
    let local = Local::start("--maxmemory 4mb --maxmemory-policy allkeys-lru");
    let (mut client, value) = (local.client(), "v".repeat(1 << 20));
    for (command, stored) in [(format!("set KEY {value}"), 50..=50), ("setrange KEY 1048575 v".into(), 30..=40)] {
        client.script("flushall => OK\n multi => OK");
        client.load((0..50).map(|key| command.replace("KEY", &key.to_string())));
        client.script("dbsize => QUEUED");
        let replies = client.ask("exec");
        let count: usize = replies.rsplit(' ').next().unwrap().parse().unwrap();
        assert!(stored.contains(&count) && replies.matches("OOM").count() == 50 - count, "{count}");
    }
}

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

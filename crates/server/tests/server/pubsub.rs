//! Pub/sub, and keyspace events.

use crate::Local;
use crate::wire::{Client, Frame, wait_until};
use std::time::Duration;

impl Client {
    /// The messages that are waiting for it.
    pub fn mail(&mut self) -> Vec<String> {
        self.drain().iter().map(Frame::text).collect()
    }
}

#[test]
fn subscribers_hear_channels_and_patterns_in_both_protocols() {
    let local = Local::start("");
    let [mut publisher, mut old, mut new] = [(); 3].map(|()| local.client());
    old.script("subscribe news => subscribe news 1\n get k => ERR Can't execute 'get'...\n ping => pong ...");
    new.script(
        "hello 3 => server...\n psubscribe n* => psubscribe n* 1\n ssubscribe news => ssubscribe news 1\n get k => nil",
    );
    publisher.script(
        "publish news a => 2\n publish note b => 1\n publish other c => 0\n spublish news d => 1
         pubsub channels n* => news\n pubsub numsub news note => news 1 note 0\n pubsub numpat => 1",
    );
    assert!(matches!(new.receive(), Frame::List('>', _)) && matches!(old.receive(), Frame::List('*', _)));
    assert_eq!(new.mail(), ["pmessage n* note b", "smessage news d"]);
    assert_eq!(publisher.ask("client list type pubsub").lines().count(), 2);
    old.script("unsubscribe => unsubscribe news 0\n get k => nil");
    drop(new);
    wait_until("its subscriptions end", || publisher.ask("publish news e") == "0");
}

#[test]
fn no_message_follows_the_end_of_a_subscription() {
    let local = Local::start("");
    let (mut subscriber, mut publisher) = (local.client(), local.client());
    let flood = std::thread::spawn(move || publisher.load((0..60_000).map(|n| format!("publish c {n}"))));
    while !flood.is_finished() {
        subscriber.script("subscribe c => subscribe c 1");
        subscriber.send("unsubscribe c\r\nping\r\n");
        let messages = std::iter::repeat_with(|| subscriber.receive().text()).take_while(|it| it != "unsubscribe c 0");
        let numbers: Vec<u32> = messages.map(|message| message["message c ".len()..].parse().unwrap()).collect();
        assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
        assert_eq!(subscriber.receive().text(), "PONG");
    }
    assert_eq!(subscriber.mail(), [""; 0]);
}

#[test]
fn a_subscriber_that_does_not_read_is_closed_at_any_limit_and_no_other_is() {
    // The sizes make its buffer pass the limit on all clients by more and by less.
    let shared = (16..24).map(|size| format!("0 0 0 --maxmemory-clients {size}00kb"));
    for limit in ["1mb 0 0".into(), "0 1mb 0".into()].into_iter().chain(shared) {
        let local = Local::start(&format!("--client-output-buffer-limit pubsub {limit}"));
        let [mut publisher, mut deaf, mut keen] = [(); 3].map(|()| local.client());
        for subscriber in [&mut deaf, &mut keen] {
            subscriber.ask("subscribe c");
        }
        let message = format!("publish c {}", "m".repeat(200_000));
        wait_until("one of them is left", || {
            let deliveries = publisher.ask(&message);
            assert_eq!(keen.receive().text().len(), 200_010);
            deliveries == "1"
        });
        let counter =
            if limit.contains("clients") { "evicted_clients" } else { "client_output_buffer_limit_disconnections" };
        assert_eq!(publisher.figure(counter), 1, "{limit}");
        wait_until("its memory is back", || publisher.figure("mem_clients_normal") < 500_000);
    }
}

#[test]
fn commands_expiry_and_eviction_publish_keyspace_events() {
    let local = Local::start("--notify-keyspace-events Kg$lxen");
    let (mut client, mut listener) = (local.client(), local.client());
    listener.ask("psubscribe __key*");
    let mut heard = |expected: &[&str]| {
        let events = listener.mail().into_iter().map(|event| event.replace("pmessage __key* __keyspace@", ""));
        assert_eq!(events.collect::<Vec<_>>(), expected);
    };
    client.script("set a 1 px 5 => OK\n set a 1 nx => nil\n sadd s m => 1\n rpush l x => 1\n lpop l => x");
    heard(&[
        "0__:a new",
        "0__:a set",
        "0__:a expire",
        "0__:s new",
        "0__:l new",
        "0__:l rpush",
        "0__:l lpop",
        "0__:l del",
    ]);
    client.script("select 2 => OK\n set b 1 px 5 => OK");
    heard(&["2__:b new", "2__:b set", "2__:b expire"]);
    local.clock.advance(Duration::from_millis(5));
    client.script("incr b => 1\n del b => 1\n memory purge => OK");
    heard(&["2__:b expired", "2__:b new", "2__:b incrby", "2__:b del", "0__:a expired"]);
    client.script("config set notify-keyspace-events Ee maxmemory-policy allkeys-lru maxmemory 1 => OK\n dbsize => 0");
    heard(&["pmessage __key* __keyevent@0__:evicted s"]);
}

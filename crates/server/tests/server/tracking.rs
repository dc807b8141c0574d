//! `CLIENT TRACKING`.

use crate::Local;
use crate::wire::{Client, Frame, wait_until};
use std::collections::HashSet;
use std::time::Duration;

fn tracker(local: &Local, options: &str) -> Client {
    let mut client = local.client();
    client.script(&format!("hello 3 => server...\n client tracking on{options} => OK"));
    client
}

#[test]
fn a_reader_hears_once_of_any_way_that_a_key_changes() {
    for change in ["set k 2", "del k", "expire k 9", "rename k j", "flushall", "expiry", "eviction"] {
        let local = Local::start("--maxmemory-policy allkeys-lru");
        let (mut reader, mut writer) = (tracker(&local, ""), local.client());
        writer.script("set k 1 ex 5 => OK");
        reader.script("get k => 1");
        match change {
            "expiry" => local.clock.advance(Duration::from_secs(5)),
            "eviction" => writer.script("config set maxmemory 1 => OK"),
            command => _ = writer.ask(command),
        }
        writer.script("memory purge => OK");
        assert_eq!(reader.mail(), [if change == "flushall" { "invalidate nil" } else { "invalidate k" }], "{change}");
        writer.script("config set maxmemory 0 => OK\n set k 3 => OK");
        assert_eq!(reader.mail(), [""; 0]);
    }
}

#[test]
fn a_bitfield_whose_writes_all_fail_still_invalidates_the_key_that_it_creates() {
    let local = Local::start("");
    let mut reader = tracker(&local, "");
    reader.script("get k => nil");
    local.client().script("bitfield k overflow fail set u1 0 2 => nil\n strlen k => 1");
    assert_eq!(reader.mail(), ["invalidate k"]);
}

#[test]
fn each_mode_chooses_its_keys() {
    for (options, commands, heard) in [
        (" optin", "get a;client caching yes;get b;get c", "b"),
        (" optout", "get a;client caching no;multi;get b;get c;exec", "a"),
        (" optout", "client caching no;nosuch;get a", "a"),
        (" bcast prefix b prefix cc", "get a", "b"),
        (" bcast", "ping", "a b c"),
        (" noloop", "mget a b;set a 1", "b"),
        #[cfg(feature = "lua")]
        ("", "eval return(redis.call('get','c')) 1 a", "c"),
        #[cfg(feature = "lua")]
        (" bcast prefix own noloop", "eval return(redis.call('set','own',1)) 0", ""),
    ] {
        let local = Local::start("");
        let mut reader = tracker(&local, options);
        commands.split(';').for_each(|command| _ = reader.ask(command));
        local.client().script("mset a 2 b 2 c 2 => OK");
        assert_eq!(reader.mail().join(" ").replace("invalidate ", ""), heard, "{options}");
    }
}

#[test]
fn invalidations_can_be_redirected_to_a_subscriber() {
    let local = Local::start("");
    let (mut target, mut writer) = (local.client(), local.client());
    let id = target.ask("client id");
    let mut reader = tracker(&local, &format!(" redirect {id}"));
    target.ask("subscribe __redis__:invalidate");
    reader.script("mget a b => nil nil");
    writer.script("set a 1 => OK");
    assert_eq!(target.mail(), ["message __redis__:invalidate a"]);
    writer.script(&format!("client kill id {id} => 1\n set b 1 => OK"));
    assert_eq!(reader.mail(), [format!("tracking-redir-broken {id}")]);
}

#[test]
fn a_copy_is_never_stale_without_an_invalidation_behind_it() {
    let local = Local::start("");
    let (mut reader, mut writer) = (tracker(&local, ""), local.client());
    for round in 0..1000 {
        writer.send(format!("set k {round}\r\n"));
        reader.send("get k\r\n");
        let copy = reader.receive_past(&mut Vec::new()).text();
        writer.receive();
        assert!(!reader.mail().is_empty() || copy == round.to_string(), "{round}");
    }
}

#[test]
fn the_table_forgets_keys_past_its_bound_by_invalidating_them_and_evicts_none() {
    let local = Local::start("--tracking-table-max-keys 100 --maxmemory 200kb --maxmemory-policy allkeys-lru");
    let (mut reader, mut observer, mut pushes) = (tracker(&local, ""), local.client(), Vec::new());
    observer.load((0..1000).map(|key| format!("set {key} v")));
    let used = observer.figure("used_memory");
    for key in 0..3000 {
        reader.send(format!("get {key}\r\n"));
        reader.receive_past(&mut pushes);
    }
    pushes.extend(reader.drain());
    let figures = observer.figures();
    assert_eq!([figures["tracking_total_keys"], figures["evicted_keys"], figures["used_memory"]], [100, 0, used]);
    observer.load((0..3000).map(|key| format!("set {key} w")));
    pushes.extend(reader.drain());
    assert_eq!((pushes.len(), pushes.iter().map(Frame::text).collect::<HashSet<_>>().len()), (3000, 3000));

    reader.script("get left => nil");
    drop(reader);
    wait_until("the table is freed", || observer.figure("mem_tracking_table") == 0);
}

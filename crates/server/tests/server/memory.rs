//! Limits, eviction and accounting.

use crate::Local;
use crate::wire::{Client, Process, wait_until};

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";

fn sets(keys: std::ops::Range<usize>, options: &str) -> impl Iterator<Item = String> {
    keys.map(move |key| format!("set key:{key:012} {}{options}", "v".repeat(64)))
}

fn fill_until_refused(client: &mut Client) {
    assert_eq!(sets(0..10_000, "").map(|set| client.ask(&set)).find(|reply| reply != "OK").unwrap(), OOM);
}

#[test]
fn a_full_store_refuses_only_growth() {
    for policy in ["noeviction", "volatile-lru"] {
        let local = Local::start(&format!("--maxmemory 100kb --maxmemory-policy {policy}"));
        let mut client = local.client();
        fill_until_refused(&mut client);
        assert!((102_401..110_000).contains(&client.figure("used_memory")));
        client.script(&format!(
            "hset h f v => {OOM}
             strlen key:000000000000 => 64
             rename key:000000000000 renamed => OK
             expire renamed 100 => 1
             flushall => OK
             set k v => OK"
        ));
    }
}

#[test]
fn databases_share_one_small_limit_under_every_policy() {
    for policy in plimsoll::Policy::ALL.iter().filter(|&&policy| policy != plimsoll::Policy::NoEviction) {
        let local = Local::start(&format!("--maxmemory 100kb --maxmemory-policy {policy}"));
        let mut client = local.client();
        for db in 0..3 {
            client.ask(&format!("select {db}"));
            client.load(sets(0..1000, " ex 1000"));
            let figures = client.figures();
            assert!((90_000..=102_400).contains(&figures["used_memory"]), "{policy}: {}", figures["used_memory"]);
            assert!(figures["evicted_keys"] > db * 1000);
        }
    }
}

#[test]
fn a_write_after_a_much_lower_limit_waits_for_its_room() {
    let local = Local::start("--maxmemory-policy allkeys-lru");
    let mut client = local.client();
    client.load((0..2000).map(|key| format!("setrange {key} 10000 x")));
    client.script("config set maxmemory 1mb => OK\n set k v => OK\n get k => v");
    assert!((900_000..=1 << 20).contains(&client.figure("used_memory")));
}

#[test]
fn a_value_that_can_never_fit_is_refused_and_evicts_nothing() {
    let local = Local::start("--maxmemory 1mb --maxmemory-policy allkeys-lru");
    let (mut client, big) = (local.client(), "v".repeat(1_048_000));
    client.load(sets(0..100, ""));
    for command in
        ["set key:000000000000 BIG", "mset a 1 b BIG", "append s BIG", "hset h f BIG", "setrange s 2000000 x"]
    {
        assert!(client.ask(&command.replace("BIG", &big)).starts_with(OOM), "{command}");
    }
    let third = format!("rpush l {}", &big[..300_000]);
    assert_eq!([(); 4].map(|()| client.ask(&third)), ["1", "2", "3", OOM]);
    client.script("dbsize => 101\n strlen key:000000000000 => 64");
    assert_eq!(client.figure("evicted_keys"), 0);
}

#[test]
fn a_value_may_not_grow_into_the_forecasts_memory() {
    let local = Local::start("--maxmemory 1mb --maxmemory-policy allkeys-lru --forecast yes");
    let (mut client, push) = (local.client(), format!("rpush l {}", "v".repeat(8_000)));
    let pushed = (1..200).take_while(|len| client.ask(&push) == len.to_string()).count();
    assert!((100..120).contains(&pushed), "{pushed}");
    assert_eq!([client.ask(&push), client.ask("llen l")], [OOM, &pushed.to_string()]);
    assert_eq!(client.figure("evicted_keys"), 0);
    let overhead = client.figure("used_memory_overhead");
    client.script(&format!("config set forecast no => OK\n {push} => {}", pushed + 1));
    assert!(overhead - client.figure("used_memory_overhead") > 64 << 10);
}

#[test]
fn evicting_a_hash_of_a_million_fields_takes_no_other_key() {
    let process = Process::plimsoll(&["--maxmemory-policy", "volatile-lru"]);
    let mut client = process.client();
    client
        .load((0..2000).map(|batch| (0..500).fold("hset big".to_owned(), |line, n| line + &format!(" {batch}:{n} v"))));
    client.script("hlen big => 1000000\n expire big 1000 => 1");
    client.load(sets(0..10_000, ""));
    let limit = client.figure("used_memory") + 10_000;
    client.ask(&format!("config set maxmemory {limit}"));
    client.load(sets(10_000..10_500, ""));
    // The hash was the only candidate. From here any key could go, if its memory still counted.
    client.script("config set maxmemory-policy allkeys-lru => OK");
    client.load(sets(10_500..20_000, ""));
    wait_until("the hash is freed", || client.figure("lazyfreed_objects") == 1);
    client.script("exists big => 0\n dbsize => 20000");
    assert_eq!(client.figure("evicted_keys"), 1);
}

#[test]
fn used_memory_follows_the_allocator_for_every_type() {
    let long = "x".repeat(70);
    for (template, count) in [
        ("set key:N VALUE ex 1000", 60_000),
        ("hset small:N a 1 b 2", 60_000),
        ("hset big N VALUE", 60_000),
        ("sadd big VALUEN", 60_000),
        ("lpush big VALUE", 80_000),
        ("zadd big N VALUEN", 40_000),
        ("append big VALUE", 120_000),
    ] {
        let process = Process::plimsoll(&[]);
        let mut client = process.client();
        let mut measure = |commands: &mut dyn Iterator<Item = usize>| {
            client.load(commands.map(|n| template.replace('N', &n.to_string()).replace("VALUE", &long)));
            client.ask("memory purge");
            let figures = client.figures();
            // What has been freed into a thread's cache still counts as allocated.
            (
                figures["used_memory"] as f64,
                (figures["allocator_allocated"] - figures["allocator_thread_caches"]) as f64,
            )
        };
        let (before, after) = (measure(&mut (0..1000)), measure(&mut (1000..count)));
        let ratio = (after.0 - before.0) / (after.1 - before.1);
        assert!((0.9..1.1).contains(&ratio), "{template}: {ratio}");
    }
}

#[test]
fn a_shrinking_collection_gives_its_memory_back() {
    let local = Local::start("");
    let mut client = local.client();
    for (add, remove) in [("hset k N N", "hdel k N"), ("rpush k N", "lpop k"), ("zadd k 1 N", "zrem k N")] {
        let usage_after = |client: &mut Client, template: &str, from| {
            client.load((from..5000).map(|n| template.replace('N', &format!("{n:040}"))));
            client.ask("memory usage k").parse::<u64>().unwrap()
        };
        assert!(usage_after(&mut client, add, 0) > 300_000);
        assert!(usage_after(&mut client, remove, 1) < 10_000);
        client.script("del k => 1\n memory usage k => nil");
    }
}

#[test]
fn unlink_is_lazy_even_when_del_is_not() {
    let process = Process::plimsoll(&["--lazyfree-lazy-user-del", "no"]);
    let mut client = process.client();
    client.load((0..2).map(|key| format!("setrange {key} 1000000 x")));
    client.script("del 0 => 1\n memory purge => OK");
    assert_eq!(client.figure("lazyfreed_objects"), 0);
    client.script("unlink 1 => 1\n memory purge => OK");
    assert_eq!(client.figure("lazyfreed_objects"), 1);
}

#[test]
fn the_process_limit_holds_the_allocators_figure() {
    let process = Process::plimsoll(&["--maxmemory-process", "24mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = process.client();
    client.load((0..6000).map(|key| format!("setrange {key} 10000 x")));
    wait_until("the process fits", || client.figure("allocator_allocated") <= 24 << 20);
    assert!(client.figure("evicted_keys") > 3000);
    assert!(client.ask("memory malloc-stats").contains("jemalloc"));
}

#[test]
fn accesses_and_hits_are_counted_as_in_redis() {
    let local = Local::start("--lfu-log-factor 0");
    let mut client = local.client();
    client.script(
        "set k 1 => OK
         object freq k => ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note...
         object idletime k => 0
         config set maxmemory-policy allkeys-lfu => OK
         set j 1 => OK
         config resetstat => OK
         get j => 1
         incr j => 2
         expire j 100 => 1
         exists j nothing => 1
         ttl j => 100
         object freq j => 8
         object freq nothing => nil
         object idletime j => ERR An LFU maxmemory policy is selected, idle time not tracked...",
    );
    let figures = client.figures();
    assert_eq!((figures["keyspace_hits"], figures["keyspace_misses"]), (5, 2));
    assert!(client.ask("info everything").contains("cmdstat_incr:calls=1,"));
    assert!(client.ask("memory stats").contains("keys.count 2 "));
    client.script("info nosuch =>\n info memory => # Memory...");
}

#[test]
fn activedefrag_gives_back_the_pages_of_deleted_keys_and_keeps_the_rest() {
    const KEYS: usize = 60_000;
    let process = Process::plimsoll(&["--active-defrag-ignore-bytes", "1mb", "--active-defrag-cycle-min", "25"]);
    let (mut client, text) = (process.client(), |key: usize| format!("{key:0>300}"));
    let store = |key| match key / 10 % 3 {
        0 => format!("set {key} {} ex 1000", text(key)),
        1 => format!("hset {key} field {}", text(key)),
        _ => format!("rpush {key} {}", &text(key)[240..]),
    };
    client.load((0..KEYS).map(store));
    client.load((0..KEYS).filter(|key| key % 10 != 0).map(|key| format!("del {key}")));
    client.script("memory purge => OK");
    let before = client.figures();
    assert!(before["allocator_frag_bytes"] > 2 * before["allocator_allocated"] && before["active_defrag_hits"] == 0);

    client.script("config set activedefrag yes => OK");
    wait_until("the gaps have closed", || client.figure("allocator_frag_bytes") < before["allocator_frag_bytes"] / 8);
    assert!(client.figure("active_defrag_hits") != 0);
    for key in (0..KEYS).step_by(10) {
        client.script(&match key / 10 % 3 {
            0 => format!("get {key} => {}\n persist {key} => 1", text(key)),
            1 => format!("hget {key} field => {}", text(key)),
            _ => format!("lindex {key} 0 => {}", &text(key)[240..]),
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_resident_limit_evicts_or_refuses_by_the_policy() {
    let process = Process::plimsoll(&["--maxmemory-resident", "32mb", "--maxmemory-policy", "allkeys-lru"]);
    let (mut client, grow) = (process.client(), |key| format!("set {key} {}", "v".repeat(4000)));
    client.load((0..20_000).map(grow));
    wait_until("the process fits", || client.figure("used_memory_resident") <= 32 << 20);
    assert!(client.figure("evicted_keys") > 10_000);

    client.script("config set maxmemory-policy noeviction => OK");
    let refusal = (20_000..30_000).map(|key| client.ask(&grow(key))).find(|reply| reply != "OK").unwrap();
    assert!(refusal.starts_with("OOM") && refusal.contains("maxmemory-resident"), "{refusal}");
}

#[test]
fn the_forecast_covers_every_database_and_reaches_info_and_the_doctor() {
    let local = Local::start("--maxentries 150 --maxmemory-policy allkeys-lru");
    let mut client = local.client();
    // A database has no cache to look in until its first write.
    client.script(
        "select 1 => OK
         set k v => OK
         del k => 1
         config set forecast yes => OK",
    );
    for step in 0..2_000 {
        let key = step / 2 % 100;
        client.ask(&format!("select {}", step % 2));
        if client.ask(&format!("get {key}")) != "v" {
            client.ask(&format!("set {key} v"));
        }
    }
    let (info, advice) = (client.ask("info memory"), client.ask("memory doctor"));
    assert!(info.contains("forecast_requests:2000\r\n") && info.contains("forecast_hit_ratio_double:0.90"), "{info}");
    assert_eq!(advice.matches("twice the memory would raise hits from").count(), 1, "{advice}");
    client.script("config resetstat => OK");
    assert_eq!(client.figure("forecast_requests"), 0);
}

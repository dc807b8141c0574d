//! Scripts among other clients. What a script can compute is tested with the engine.

use crate::Local;
use crate::wire::{Client, encode, wait_until};
use std::time::Duration;

fn eval(client: &mut Client, body: &str) -> String {
    client.call(&["eval", body, "0"]).text()
}

/// Starts a script, and waits until others are told that it is busy.
fn start_endless(local: &Local, start: &str) -> Client {
    let (mut runner, mut other) = (local.client(), local.client());
    runner.send(encode(&["eval", &format!("{start} while true do pcall(function() while true do end end) end"), "0"]));
    wait_until("it is busy", || other.ask("get k").starts_with("BUSY "));
    runner
}

#[test]
fn scripts_are_cached_and_checked() {
    let local = Local::start("");
    let mut client = local.client();
    let sha = client.call(&["script", "load", "return redis.call('incrby', KEYS[1], ARGV[1])"]).text();
    client.script(&format!(
        "evalsha {sha} 1 n 5 => 5
         evalsha_ro {sha} 1 n 5 => ERR Write commands are not allowed from read-only scripts...
         evalsha {sha} 2 n => ERR Number of keys can't be greater than number of args
         script exists {sha} 00 => 1 0
         script kill => NOTBUSY...
         script flush => OK
         evalsha {sha} 1 n 5 => NOSCRIPT..."
    ));
    assert_eq!(eval(&mut client, "redis.call('select', 1) return redis.call('exists', 'n')"), "0");
    client.script("get n => 5");
    for command in ["'multi'", "'subscribe', 'c'", "'eval', 'return', 0", "'config', 'get', '*'", "'script', 'flush'"] {
        assert!(eval(&mut client, &format!("return redis.call({command})")).contains("not allowed from script"));
    }
    assert!(eval(&mut client, "return redis.call('info', 'memory')").contains("number_of_cached_scripts:"));
}

#[test]
fn a_script_is_atomic_on_keys_that_it_did_not_declare() {
    const STEP: &str =
        "local n = (redis.call('get', 'a') or 0) + 1 redis.call('set', 'a', n) redis.call('set', 'b', n)";
    let local = &Local::start("");
    std::thread::scope(|scope| {
        for in_transaction in [false, false, true] {
            scope.spawn(move || {
                let (mut client, script) = (local.client(), encode(&["eval", STEP, "0"]));
                let round = if in_transaction { [b"multi\r\n", &*script, b"exec\r\n"].concat() } else { script };
                for _ in 0..200 {
                    client.send(round.repeat(5));
                    client.drain();
                }
            });
        }
        let mut reader = local.client();
        wait_until("the scripts finish", || {
            reader.send("mget a b\r\n".repeat(100));
            let views = reader.drain();
            assert!(views.iter().all(|view| view.text().split_once(' ').is_some_and(|(a, b)| a == b)), "{views:?}");
            views[99].text() == "3000 3000"
        });
    });
}

#[test]
fn a_busy_script_can_be_killed_until_it_has_written() {
    let local = Local::start("--busy-reply-threshold 20");
    let (mut runner, mut operator) = (start_endless(&local, "redis.call('get', 'k')"), local.client());
    operator.script("multi => OK\n get k => BUSY...\n exec => EXECABORT...\n script kill => OK");
    assert!(runner.receive().text().starts_with("ERR Script killed by user with SCRIPT KILL..."));
    operator.script("get k => nil");
    assert_eq!(eval(&mut runner, "for i = 1, 500000 do end return 1"), "1");

    let _runner = start_endless(&local, "redis.call('set', 'k', 1)");
    operator.script("script kill => UNKILLABLE...");
    operator.send("shutdown nosave\r\n");
    // This waits for the server's threads.
    drop(local);
}

#[test]
fn no_key_expires_or_is_evicted_while_a_script_runs() {
    let local = Local::start("--maxmemory 1mb --maxmemory-policy allkeys-random --busy-reply-threshold 1");
    let (mut runner, mut observer) = (local.client(), local.client());
    // It cannot see the clock move, so it waits for a client that only a test could send.
    let body = "for n = 1, 200 do redis.call('set', n, string.rep('v', 10000), 'px', 5) end
                while not string.find(redis.call('info', 'clients'), 'connected_clients:3') do end
                redis.call('memory', 'purge') -- It sweeps and evicts, as maintenance would under a running clock.
                return {redis.call('dbsize'), redis.call('pttl', 1), redis.call('strlen', 200)}";
    observer.ask("ping");
    runner.send(encode(&["eval", body, "0"]));
    wait_until("it is busy", || observer.ask("ping").starts_with("BUSY "));
    local.clock.advance(Duration::from_secs(1));
    let _signal = local.client();
    assert_eq!(runner.receive().text(), "200 5 10000");
    observer.script("exists 1 200 => 0");
}

#[test]
fn a_full_server_refuses_a_scripts_first_growth_and_bounds_the_rest() {
    let local = Local::start("--maxmemory 1mb");
    let mut client = local.client();
    let endless = eval(&mut client, "for n = 1, 1e6 do redis.call('setrange', n, 100000, 'x') end");
    assert!(endless.starts_with("OOM ") && (32 << 20..34 << 20).contains(&client.figure("used_memory")), "{endless}");
    client.script("flushall => OK\n setrange a 600000 x => 600001\n setrange b 600000 x => 600001");
    for (body, reply) in [
        ("return redis.call('set', 'k', 1)", "OOM "),
        ("return redis.call('strlen', 'a')", "600001"),
        ("redis.call('del', 'k') return redis.call('set', 'k', 1)", "OK"),
        ("#!lua\nreturn 1", "OOM "),
        ("#!lua flags=no-writes\nreturn 1", "1"),
        ("#!lua flags=allow-oom\nreturn redis.call('set', 'k', 1)", "OK"),
        ("local t = {} for n = 1, 1e9 do t[n] = n end", "ERR not enough memory (scripts may use 33554432 bytes)"),
    ] {
        assert!(eval(&mut client, body).starts_with(reply), "{body}");
    }
    assert!(client.figure("used_memory_lua") < 1 << 20);
}

#[test]
fn made_up_error_codes_neither_fill_nor_forge_the_statistics() {
    let local = Local::start("");
    let mut client = local.client();
    client.call(&["eval", "return {err = ARGV[1]}", "0", "A:1\nforged:1 x"]);
    (0..300).for_each(|code| _ = client.call(&["eval", "return {err = 'E' .. ARGV[1]}", "0", &code.to_string()]));
    let report = client.ask("info errorstats");
    assert!(report.lines().count() == 129 && !report.contains("A:1"), "{report}");
}

#[test]
fn a_transaction_that_runs_out_of_memory_still_runs_its_scripts() {
    let local = Local::start("--maxmemory 1mb");
    local.client().script(
        "setrange a 600000 x => 600001\n multi => OK\n setrange b 600000 x => QUEUED
         eval return(redis.call('set','c',1)) 0 => QUEUED\n exec => 600001 OK",
    );
}

#[test]
fn what_expired_during_a_script_goes_as_soon_as_it_ends() {
    let local = Local::start("--busy-reply-threshold 1 --notify-keyspace-events Ex");
    let (mut client, mut listener) = (local.client(), local.client());
    listener.ask("subscribe __keyevent@0__:expired");
    client.script("set brief 1 px 5 => OK\n set lasting 1 => OK");
    // This is the only sweep, since a manual clock has no timer.
    let body = "while not string.find(redis.call('info', 'clients'), 'connected_clients:4') do end
                return redis.call('memory', 'purge')";
    let mut runner = local.client();
    runner.send(encode(&["eval", body, "0"]));
    wait_until("it is busy", || client.ask("ping").starts_with("BUSY "));
    local.clock.advance(Duration::from_secs(1));
    let _signal = local.client();
    assert_eq!(runner.receive().text(), "OK");
    assert_eq!(listener.receive().text(), "message __keyevent@0__:expired brief");
    client.script("keys * => lasting");
}

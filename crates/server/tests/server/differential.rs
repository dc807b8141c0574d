//! Seeded random commands, sent both to us and to a real redis-server.

use crate::Local;
use crate::wire::{Client, Frame, Process, encode};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeSet;

/// `a|b` is a choice, `x?` is optional, `x+` repeats, and a comma joins words. Capitals stand for
/// random values: see [`Generator::word`]. Every TTL is far off or already past, so time plays no part.
const TEMPLATES: &str = "
    set STR VALUE nx|xx? get? ex,TTL|px,MILLIS|exat,AT|pxat,AT_MILLIS|keepttl? ; set STR INT ; set STR FLOAT
    set STR VALUE nx|xx|get|keepttl|persist|ex,TTL|px,MILLIS+ ; setnx|getset|append STR VALUE
    setex STR TTL VALUE ; psetex STR MILLIS VALUE ; get|getdel|strlen|incr|decr STR ; mget KEY+ ; mset|msetnx STR,VALUE+
    getex STR ex,TTL|px,MILLIS|exat,AT|pxat,AT_MILLIS|persist|keepttl? ; incrby|decrby STR INT ; incrbyfloat STR FLOAT
    getrange|substr STR INDEX INDEX ; setrange STR INDEX|5000|536870912 VALUE
    del|unlink KEY ; exists|touch KEY+ ; type|persist|ttl|expiretime KEY ; rename|renamenx KEY KEY ; move KEY DB
    copy KEY KEY db,DB? replace? ; keys PATTERN ; dbsize ; scan 0 count 1000 match,PATTERN? type,set|type,STRING?
    expire KEY TTL nx|xx? ; pexpire KEY MILLIS ; expireat KEY AT nx|xx|gt|lt|zz? gt|lt? ; pexpireat KEY AT_MILLIS gt|lt?
    pttl|pexpiretime KEY ; select 0|0|0|0|0|0|DB
    hset|hmset HASH MEMBER,VALUE+ ; hset HASH MEMBER INT ; hsetnx HASH MEMBER VALUE ; hget|hexists|hstrlen HASH MEMBER
    hdel|hmget HASH MEMBER+ ; hgetall|hkeys|hvals|hlen HASH ; hincrby HASH MEMBER INT ; hincrbyfloat HASH MEMBER FLOAT
    hscan HASH 0 count 9000 match,PATTERN? ; hrandfield HASH 0|9000 withvalues? ; hset HASH MEMBER,VALUE++
    sadd SET MEMBER+ ; sadd SET MEMBER++ ; srem|smismember SET MEMBER+ ; sismember SET MEMBER ; scard|smembers SET
    sinter|sunion|sdiff SET+ ; sinterstore|sunionstore|sdiffstore SET SET+ ; sintercard 1|2|2|3|0 SET SET limit,INDEX?
    smove SET SET MEMBER ; sscan SET 0 count 9000 match,PATTERN? ; srandmember SET 0|9000 ; spop SET 0|9000|-1
    lpush|rpush|lpushx|rpushx LIST MEMBER+ ; lpush|rpush LIST MEMBER++ ; lpop|rpop LIST INDEX? ; llen LIST
    lrange LIST INDEX INDEX ; lrange LIST 0 -1 ; ltrim LIST INDEX -2|INDEX ; lindex LIST INDEX ; lset|lrem LIST INDEX MEMBER
    linsert LIST before|after|at MEMBER MEMBER ; lpos LIST MEMBER rank,INDEX? count,INDEX? maxlen,INDEX?
    lmove LIST LIST left|right left|right|up ; rpoplpush LIST LIST
    zadd ZSET nx|xx? gt|lt? ch? SCORE,MEMBER+ ; zadd ZSET nx|xx|gt|lt? incr SCORE MEMBER ; zadd ZSET FLOAT,MEMBER++
    zincrby ZSET SCORE MEMBER ; zrem|zmscore ZSET MEMBER+ ; zscore|zrank|zrevrank ZSET MEMBER ; zcard ZSET
    zcount|zremrangebyscore ZSET BOUND BOUND ; zremrangebyrank ZSET INDEX INDEX ; zpopmin|zpopmax ZSET INDEX?
    zrange ZSET INDEX INDEX rev? withscores? ; zrevrange ZSET INDEX INDEX withscores? limit,INDEX,-1|limit,0,1?
    zrange ZSET BOUND BOUND byscore rev? limit,INDEX,INDEX? withscores? ; zscan ZSET 0 count 9000 match,PATTERN?
    zrangebyscore|zrevrangebyscore ZSET BOUND BOUND withscores? limit,INDEX,INDEX? ; zrandmember ZSET 0|9000 withscores?
    zadd lex 0,MEMBER+ ; zlexcount|zremrangebylex lex LEX LEX ; zrange lex LEX LEX bylex rev? limit,INDEX,INDEX?
    zrangebylex|zrevrangebylex lex LEX LEX limit,INDEX,INDEX? withscores?
    multi ; exec ; exec ; exec ; discard ; watch KEY+ ; unwatch ; ping VALUE? ; echo VALUE ; nosuch VALUE+ ; function flush
    get|set|hset|zadd|lpop|mset|expire|object|config|getex|spop|zpopmin KEY? nosuch? nosuch? nosuch?
";

/// Commands whose replies have no fixed order, with the number of strings in each element.
const UNORDERED: [(&str, usize); 16] = [
    ("keys", 1),
    ("scan", 1),
    ("hgetall", 2),
    ("hkeys", 1),
    ("hvals", 1),
    ("hscan", 2),
    ("hrandfield", 1),
    ("smembers", 1),
    ("sinter", 1),
    ("sunion", 1),
    ("sdiff", 1),
    ("sscan", 1),
    ("srandmember", 1),
    ("spop", 1),
    ("zscan", 2),
    ("zrandmember", 1),
];

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: &str) -> String {
        (*choices.split(' ').collect::<Vec<_>>().choose(&mut self.0).unwrap()).to_owned()
    }

    fn word(&mut self, token: &str) -> String {
        let is_odd = self.0.random_ratio(1, 12);
        match token {
            "KEY" => {
                let kind = self.pick("STR HASH SET LIST ZSET");
                format!("{}{}", kind.to_lowercase(), self.pick("1 2 :a-key-too-long-to-be-inline"))
            }
            "STR" | "HASH" | "SET" | "LIST" | "ZSET" if is_odd => self.word("KEY"),
            "STR" | "HASH" | "SET" | "LIST" | "ZSET" => token.to_lowercase() + &self.pick("1 2"),
            "VALUE" => self.pick("a hello  7 x\r\ny").repeat(if is_odd { 40 } else { 1 }).replace("77", "7z"),
            "MEMBER" if self.0.random_ratio(1, 100) => "long".repeat(20),
            "MEMBER" => {
                let most = *[4, 4, 300].choose(&mut self.0).unwrap();
                format!("m{}", self.0.random_range(0..most))
            }
            "INT" if is_odd => self.pick("x 1.5 +1 007 -0"),
            "INT" => self.0.random_range(-50..50).to_string(),
            "FLOAT" => (f64::from(self.0.random_range(-40..40)) / 4.0).to_string(),
            "SCORE" if is_odd => self.pick("inf -inf +inf nan x 1e2"),
            "SCORE" => self.word("FLOAT"),
            "BOUND" => self.pick("  (") + &self.word("SCORE"),
            "LEX" if self.0.random_ratio(1, 3) => self.pick("- + - + x"),
            "LEX" => self.pick("( [") + &self.word("MEMBER"),
            "INDEX" if is_odd => self.pick("x 150 -150 1000 -1000"),
            "INDEX" => self.0.random_range(-5..6).to_string(),
            "DB" => self.pick("0 1 1 16 -1"),
            "TTL" | "MILLIS" | "AT" | "AT_MILLIS" if is_odd => self.pick("0 -5 x"),
            "TTL" => self.pick("1000000 2000000 9223372036854775807"),
            "MILLIS" => self.pick("1000000000 2000000000"),
            "AT" => self.pick("9000000000 9100000000"),
            "AT_MILLIS" => self.pick("9000000000000 9100000000400"),
            "PATTERN" => self.pick(r"* *1 ?[1-2] [^h]* m*[23] s\et* m[3-1 *s*t*"),
            literal => literal.to_owned(),
        }
    }

    fn command(&mut self, template: &str) -> Vec<String> {
        let mut words = Vec::new();
        for token in template.split_whitespace() {
            let choices: Vec<_> = token.trim_end_matches(['?', '+']).split('|').collect();
            let repeats = match &token[token.trim_end_matches(['?', '+']).len()..] {
                "?" => 0..=1,
                "+" => 1..=3,
                "++" => 1..=400,
                _ => 1..=1,
            };
            for _ in 0..self.0.random_range(repeats) {
                words.extend(choices.choose(&mut self.0).unwrap().split(',').map(|part| self.word(part)));
            }
        }
        words
    }
}

/// Takes out what may rightly differ: order, and the time that has passed.
fn normalize(command: &[String], reply: &mut Frame) {
    let name = command[0].as_str();
    let width = UNORDERED.iter().find(|(other, _)| *other == name).map(|(_, width)| *width);
    match (reply, width) {
        (Frame::List(_, parts), _) if name.ends_with("scan") && matches!(parts[..], [_, Frame::List(..)]) => {
            normalize(command, &mut parts[1]);
        }
        (Frame::List(_, items), Some(width)) => {
            let is_flat_pairs =
                command.len() == 4 && name.contains("rand") && matches!(items.first(), Some(Frame::Bulk(..)));
            let mut elements: Vec<_> = items.chunks(if is_flat_pairs { 2 } else { width }).map(<[_]>::to_vec).collect();
            elements.sort();
            *items = elements.concat();
        }
        (Frame::Line(':', time), _)
            if (name.ends_with("ttl") || name.ends_with("expiretime")) && !time.starts_with('-') =>
        {
            let seconds = time.parse::<f64>().unwrap() / if name.starts_with('p') { 1000.0 } else { 1.0 };
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
            let left = if name.ends_with("ttl") { seconds } else { seconds - now };
            // A deadline that was given as such must come back exactly.
            if name.ends_with("ttl") || left < 1e7 {
                *time = format!("{:.0}", left / 1e6);
            }
        }
        _ => {}
    }
}

fn compare(ours: &mut Client, theirs: &mut Client, seed: u64) -> BTreeSet<String> {
    let templates: Vec<_> = TEMPLATES.split([';', '\n']).filter(|template| !template.trim().is_empty()).collect();
    let (mut generator, mut queued) = (Generator(StdRng::seed_from_u64(seed)), Vec::<Vec<String>>::new());
    let mut succeeded = BTreeSet::new();
    for client in [&mut *ours, &mut *theirs] {
        client.script("reset => RESET\n flushall => OK");
        client.ask(&format!("hello {}", 2 + seed % 2));
    }
    for step in 0..4000 {
        let template = templates.choose(&mut generator.0).unwrap();
        let command = generator.command(template);
        // Only this spelling of `SPOP` is random.
        if command.len() == 2 && command[0] == "spop" {
            continue;
        }
        theirs.send(encode(&command));
        let mut replies = [ours.call(&command), theirs.receive()];
        for reply in &mut replies {
            match reply {
                Frame::List(_, items) if command[0] == "exec" => {
                    queued.iter().zip(items).for_each(|(command, item)| normalize(command, item));
                }
                _ => normalize(&command, reply),
            }
        }
        if command[0] == "exec"
            && let [Frame::List(_, left), Frame::List(_, right)] = &replies
        {
            queued
                .iter()
                .zip(left.iter().zip(right))
                .for_each(|(command, (a, b))| assert_eq!(a, b, "seed {seed}: {command:?}"));
        }
        assert_eq!(replies[0], replies[1], "seed {seed}, step {step}: {command:?} after {queued:?}");
        match &replies[0] {
            Frame::Line('+', status) if status == "QUEUED" => queued.push(command),
            _ if matches!(&*command[0], "exec" | "discard") => queued.clear(),
            Frame::Line('-', _) => {}
            _ => _ = succeeded.insert(command[0].clone()),
        }
    }
    succeeded
}

#[test]
#[ignore = "needs redis-server 7.0"]
fn random_commands_get_the_replies_that_redis_gives() {
    let (local, redis) = (Local::start(""), Process::redis(&[]));
    let seeds = std::env::var("PLIMSOLL_SEEDS").map_or(16, |count| count.parse().unwrap());
    let (mut ours, mut theirs) = (local.client(), redis.client());
    let succeeded: BTreeSet<_> = (0..seeds).flat_map(|seed| compare(&mut ours, &mut theirs, seed)).collect();
    assert!(succeeded.len() > 110, "only {} commands ever succeeded", succeeded.len());
}

#[test]
#[ignore = "needs redis-server 7.0"]
fn the_command_table_agrees_with_redis() {
    let (local, redis) = (Local::start(""), Process::redis(&[]));
    let (mut ours, mut theirs) = (local.client(), redis.client());
    // `CLIENT SETINFO` came after 7.0, whose `COMMAND GETKEYS` also cannot take a command alone.
    for name in ours.ask("command list").split(' ').filter(|name| !["client|setinfo", "command|getkeys"].contains(name))
    {
        let [ours, theirs] = [&mut ours, &mut theirs].map(|client| {
            let Frame::List(_, found) = client.call(&["command", "info", name]) else { panic!("{name}") };
            let Frame::List(_, fields) = &found[0] else { panic!("{name}") };
            (fields[1].text(), fields[2].text().contains("denyoom"), fields[3..6].to_vec())
        });
        assert_eq!(ours, theirs, "{name}");
    }
}

#[test]
#[ignore = "needs redis-server 7.0"]
fn every_setting_of_redis_is_known_and_its_default_is_accepted() {
    let (local, redis) = (Local::start(""), Process::redis(&[]));
    let Frame::List(_, pairs) = redis.client().call(&["config", "get", "*"]) else { panic!() };
    let mut client = local.client();
    assert!(pairs.len() > 300);
    for [name, value] in pairs.as_chunks().0.iter().map(|pair| pair.each_ref().map(Frame::text)) {
        assert!(client.ask(&format!("config get {name}")).starts_with(&name), "{name}");
        plimsoll_server::Config::default().with(&name, &value).map(drop).unwrap();
    }
}

#[test]
#[ignore = "needs redis-server 7.0"]
fn bad_settings_get_the_errors_that_redis_gives() {
    let (local, redis) = (Local::start(""), Process::redis(&[]));
    let changes = "maxmemory 1.5gb;maxmemory -1;maxmemory 10%;maxmemory-samples x;nosuch 1;databases 4;\
        lazyfree-lazy-expire on;hz 1 HZ 2;hz 1 timeout;proto-max-bulk-len 5;maxmemory-clients 101%;maxmemory-clients x;\
        active-expire-effort 0;lfu-log-factor -1;maxclients 0;client-output-buffer-limit normal";
    for command in changes.split(';').map(|change| format!("config set {change}")) {
        assert_eq!(local.client().ask(&command), redis.client().ask(&command), "{command}");
    }
}

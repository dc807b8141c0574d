//! Big collections against plain models, and what a comparison with Redis cannot check: time and chance.

use crate::Local;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

#[test]
fn big_collections_agree_with_models() {
    let (local, mut rng) = (Local::start(""), StdRng::seed_from_u64(1));
    let mut client = local.client();
    let (mut scores, mut list) = (BTreeMap::new(), VecDeque::new());
    for share_of_inserts in [0.9, 0.5, 0.1, 0.8] {
        let mut commands = Vec::new();
        for _ in 0..3000 {
            let (member, score) = (format!("m{}", rng.random_range(0..1500)), rng.random_range(0..200));
            let side = if score % 2 == 0 { 'l' } else { 'r' };
            if rng.random_bool(share_of_inserts) {
                commands.extend([
                    format!("zadd z {score} {member}"),
                    format!("hset h {member} {score}"),
                    format!("{side}push l {member}"),
                ]);
                list.insert(if side == 'l' { 0 } else { list.len() }, member.clone());
                scores.insert(member, score);
            } else {
                commands.extend([format!("zrem z {member}"), format!("hdel h {member}"), format!("{side}pop l")]);
                _ = if side == 'l' { list.pop_front() } else { list.pop_back() };
                scores.remove(&member);
            }
        }
        client.load(commands);
        let ranked: BTreeSet<_> = scores.iter().map(|(member, score)| (score, member)).collect();
        let ranked: Vec<_> = ranked.iter().map(|(score, member)| format!("{member} {score}")).collect();
        let (fields, values): (Vec<_>, Vec<_>) =
            scores.iter().map(|(member, score)| (member.clone(), score.to_string())).unzip();
        assert_eq!(client.ask("zrange z 0 -1 withscores"), ranked.join(" "));
        assert_eq!(client.ask(&format!("hmget h {}", fields.join(" "))), values.join(" "));
        assert_eq!(client.ask("hlen h"), scores.len().to_string());
        assert_eq!(client.ask("lrange l 0 -1"), list.make_contiguous().join(" "));
    }
}

#[test]
fn a_scan_returns_every_member_that_stays_while_others_come_and_go() {
    let local = Local::start("");
    let mut client = local.client();
    client.load((0..2000).map(|n| format!("sadd s {n}")));
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for step in 0.. {
        let reply = client.ask(&format!("sscan s {cursor} count 20"));
        let mut words = reply.split(' ').map(str::to_owned);
        cursor = words.next().unwrap();
        seen.extend(words);
        if cursor == "0" {
            break;
        }
        client
            .load((0..10).map(|n| format!("srem s {}", (step * 10 + n) * 2 + 1)).chain([format!("sadd s new{step}")]));
    }
    assert!((0..2000).step_by(2).all(|n| seen.contains(&n.to_string())));
}

#[test]
fn random_draws_reach_every_member() {
    let local = Local::start("");
    let mut client = local.client();
    client.script("sadd s a b c => 3\n object encoding s => listpack\n randomkey => s");
    let distinct = |reply: String| reply.split(' ').map(str::to_owned).collect::<BTreeSet<_>>().len();
    assert_eq!(distinct(client.ask("srandmember s -200")), 3);
    assert_eq!(distinct(client.ask("srandmember s 2")), 2);
    assert_eq!(distinct(format!("{} {}", client.ask("spop s"), client.ask("spop s 2"))), 3);
    client.script("exists s => 0\n spop s => nil\n randomkey => nil");
}

#[test]
fn keys_expire_on_time() {
    let local = Local::start("");
    let mut client = local.client();
    client.script("set k 1 px 1400 => OK\n incr k => 2\n rename k j => OK\n ttl j => 1\n pttl j => 1400");
    assert!(client.ask("info keyspace").contains("db0:keys=1,expires=1,avg_ttl=1400\r\n"));
    local.clock.advance(Duration::from_millis(1399));
    client.script("get j => 2\n ttl j => 0");
    local.clock.advance(Duration::from_millis(2));
    client.script(
        "keys * =>\n get j => nil\n incr j => 1\n ttl j => -1\n expire j -1 => 1\n set k v pxat 1 => OK\n dbsize => 0",
    );
    client.script("set k v => OK\n pexpireat k 9223372036854775807 => 1\n persist k => 1");
    assert_eq!(client.figure("expired_keys"), 1);
}

#[test]
fn hscan_can_leave_the_values_out() {
    Local::start("").client().script(
        "hset h f v => 1
         hscan h 0 novalues => 0 f
         hscan h 0 novalues match g =>  0 ...
         scan 0 novalues => ERR NOVALUES option can only be used in HSCAN",
    );
}

#[test]
fn strings_are_arrays_of_bits() {
    Local::start("").client().script(
        "setbit a 9 1 => 0
         setbit a 9 1 => 1
         setbit long 100003 1 => 0
         getbit a 9 => 1
         bitpos a 1 => 9
         bitpos long 1 5 -1 bit => 100003
         bitop not b a => 2
         bitcount b => 15
         bitcount b 7 10 bit => 3
         bitpos b 0 0 0 => -1
         bitop or c a b => 2
         bitpos c 0 => 16
         bitop and c a nothing => 2
         bitcount c => 0
         bitfield f set i5 #1 -3 get u10 0 overflow sat incrby i5 5 -100 overflow fail incrby u2 20 4 => 0 29 -16 nil
         bitfield_ro f incrby u8 0 1 => ERR BITFIELD_RO only supports the GET subcommand
         setbit a 4294967296 1 => ERR bit offset is not an integer or out of range",
    );
}

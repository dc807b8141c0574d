//! The tables of commands and of settings.

use super::rig::redis;
use crate::Local;
use crate::wire::Frame;

#[test]
#[ignore = "needs Redis 7.4"]
fn the_command_table_agrees_with_redis() {
    let (local, redis) = (Local::start(""), redis());
    let (mut ours, mut theirs) = (local.client(), redis.client());
    for name in ours.ask("command list").split(' ') {
        let [ours, theirs] = [&mut ours, &mut theirs].map(|client| {
            let Frame::List(_, found) = client.call(&["command", "info", name]) else { panic!("{name}") };
            let Frame::List(_, fields) = &found[0] else { panic!("{name}") };
            (fields[1].text(), fields[2].text().contains("denyoom"), fields[3..6].to_vec())
        });
        assert_eq!(ours, theirs, "{name}");
    }
}

#[test]
#[ignore = "needs Redis 7.4"]
fn every_setting_of_redis_is_known_and_its_default_is_accepted() {
    let (local, redis) = (Local::start(""), redis());
    let Frame::List(_, pairs) = redis.client().call(&["config", "get", "*"]) else { panic!() };
    let mut client = local.client();
    assert!(pairs.len() > 300);
    for [name, value] in pairs.as_chunks().0.iter().map(|pair| pair.each_ref().map(Frame::text)) {
        assert!(client.ask(&format!("config get {name}")).starts_with(&name), "{name}");
        plimsoll_server::Config::default().with(&name, &value).map(drop).unwrap();
    }
}

#[test]
#[ignore = "needs Redis 7.4"]
fn bad_settings_get_the_errors_that_redis_gives() {
    let (local, redis) = (Local::start(""), redis());
    let changes = "maxmemory 1.5gb;maxmemory -1;maxmemory 10%;maxmemory-samples x;nosuch 1;databases 4;\
        lazyfree-lazy-expire on;hz 1 HZ 2;hz 1 timeout;proto-max-bulk-len 5;maxmemory-clients 101%;maxmemory-clients x;\
        active-expire-effort 0;lfu-log-factor -1;maxclients 0;client-output-buffer-limit normal";
    for command in changes.split(';').map(|change| format!("config set {change}")) {
        assert_eq!(local.client().ask(&command), redis.client().ask(&command), "{command}");
    }
}

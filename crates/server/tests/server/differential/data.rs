//! Commands on keys: their replies, and the events that they publish.

use super::generator::{DATA, Generator};
use super::rig::{Rig, seeds, words};
use std::collections::BTreeSet;

#[test]
#[ignore = "needs Redis 7.4"]
fn random_commands_get_the_replies_that_redis_gives() {
    let mut rig = Rig::new();
    for seed in seeds(16) {
        let mut generator = Generator::new(seed);
        rig.begin(&format!("seed {seed}"), &[2 + seed % 2]);
        for _ in 0..4000 {
            rig.call(0, &generator.command(DATA));
            if rig.has_diverged {
                break;
            }
        }
    }
    rig.assert_no_differences();
    assert!(rig.succeeded.len() > 117, "only {} commands ever succeeded", rig.succeeded.len());
}

#[test]
#[ignore = "needs Redis 7.4"]
fn random_commands_publish_the_keyspace_events_that_redis_does() {
    let (mut rig, mut channels) = (Rig::new(), BTreeSet::new());
    for seed in seeds(8) {
        let mut generator = Generator::new(seed);
        rig.begin(&format!("seed {seed}"), &[2, 2 + seed % 2]);
        let classes = ["KEAmn", "KEAmn", "Eg$h", "Klszn"][seed as usize % 4];
        rig.call_each(0, &format!("config set notify-keyspace-events {classes} ; config get notify-keyspace-events"));
        rig.send(1, &words("psubscribe __key*"));
        for _ in 0..2500 {
            let events = rig.drain(1);
            channels.extend(events[1].iter().filter_map(|event| Some(event.text().split(' ').nth(2)?.to_owned())));
            rig.compare("the events", events);
            if rig.has_diverged {
                break;
            }
            rig.call(0, &generator.command(DATA));
        }
    }
    rig.assert_no_differences();
    let kinds = channels.iter().filter(|channel| channel.starts_with("__keyevent@0__:")).count();
    assert!(kinds > 35, "only {kinds} kinds of event were published");
}

#[test]
#[ignore = "needs Redis 7.4"]
fn the_classes_of_events_are_read_and_shown_as_redis_does() {
    let mut rig = Rig::new();
    rig.begin("classes", &[2]);
    for classes in ["KEA", "AKEmn", "Ex", "g$lshzxetdK", "nm", "Ag", "KK", "Q", "k", ""] {
        rig.call(0, &["config", "set", "notify-keyspace-events", classes].map(String::from));
        rig.call_each(0, "config get notify-keyspace-events");
    }
    rig.assert_no_differences();
}

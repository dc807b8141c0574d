//! Subscribers and publishers, in both protocols.

use super::generator::Generator;
use super::normalize::normalize;
use super::rig::{Rig, seeds, words};
use crate::wire::Frame;

const COMMANDS: &str = "
    subscribe CHANNEL+ ; psubscribe CHANNELS+ ; unsubscribe CHANNEL? CHANNEL? ; punsubscribe CHANNELS? CHANNELS?
    unsubscribe ; punsubscribe ; publish CHANNEL VALUE ; publish CHANNEL VALUE ; publish CHANNEL VALUE
    pubsub channels CHANNELS? ; pubsub numsub CHANNEL? CHANNEL? ; pubsub numpat|nosuch x? ; subscribe|psubscribe|publish
    ping VALUE? ; get k ; set k VALUE ; select 0|1 ; client getname ; nosuch ; reset ; hello 2|3|3
";

const CONNECTIONS: usize = 3;

/// Redis goes through patterns, and through a client's own subscriptions, in no fixed order.
fn sort(command: &[String], frames: &mut [Frame]) {
    for run in frames.chunk_by_mut(|a, b| [a, b].iter().all(|frame| frame.text().starts_with("pmessage "))) {
        run.sort();
    }
    if command.len() == 1 && command[0].ends_with("unsubscribe") {
        let names = frames.iter_mut().filter_map(|frame| match frame {
            Frame::List(_, items) => items.get_mut(1),
            _ => None,
        });
        let mut names: Vec<_> = names.collect();
        let mut sorted: Vec<_> = names.iter().map(|name| (**name).clone()).collect();
        sorted.sort();
        names.iter_mut().zip(sorted).for_each(|(name, sorted)| **name = sorted);
    }
}

/// Compares what every connection gets, and returns the number of messages.
fn compare_all(rig: &mut Rig, sender: usize, command: &[String]) -> usize {
    let mut messages = 0;
    // The sender is first, so that its command has run.
    for connection in (0..CONNECTIONS).map(|offset| (sender + offset) % CONNECTIONS) {
        let mut frames = rig.drain(connection);
        for frames in &mut frames {
            frames.iter_mut().for_each(|frame| normalize(command, frame));
            sort(command, frames);
        }
        messages += frames[1].iter().filter(|frame| frame.text().contains("message ")).count();
        rig.has_diverged |= !rig.compare(&format!("the frames on connection {connection}"), frames);
    }
    messages
}

#[test]
#[ignore = "needs Redis 7.4"]
fn random_subscribers_get_what_redis_sends() {
    let (mut rig, mut messages) = (Rig::new(), 0);
    for seed in seeds(8) {
        let mut generator = Generator::new(seed);
        rig.begin(&format!("seed {seed}"), &[2, 3, 2 + seed % 2]);
        for _ in 0..800 {
            let (sender, command) = (generator.below(CONNECTIONS), generator.command(COMMANDS));
            rig.send(sender, &command);
            messages += compare_all(&mut rig, sender, &command);
            if rig.has_diverged {
                break;
            }
        }
    }
    rig.assert_no_differences();
    assert!(messages > 50, "only {messages} messages were delivered");
}

#[test]
#[ignore = "needs Redis 7.4"]
fn transactions_and_scripts_publish_as_in_redis() {
    let mut rig = Rig::new();
    for protocol in [2, 3] {
        rig.begin("publishing", &[3, protocol, protocol]);
        for (sender, commands) in [
            (0, "subscribe news"),
            (1, "psubscribe n*"),
            (2, "multi ; publish news first ; set k v ; publish news second ; exec"),
            (2, "multi ; publish news never ; discard"),
            (0, "multi ; publish news own ; get k ; exec"),
            (2, "eval return(redis.call('publish','news','scripted')) 0"),
            (0, "eval_ro return(redis.call('publish','news','own')) 0"),
            (2, "eval return(redis.call('subscribe','news')) 0"),
            (2, "multi ; subscribe news ; exec"),
            (0, "publish news last"),
        ] {
            commands.split(';').for_each(|command| rig.send(sender, &words(command)));
            compare_all(&mut rig, sender, &words(commands));
        }
    }
    rig.assert_no_differences();
}

//! `CLIENT TRACKING`: its options, and the keys that each mode invalidates.

use super::generator::{DATA, Generator};
use super::rig::{Rig, seeds, words};
use crate::wire::Frame;

const READER: usize = 0;
const WRITER: usize = 1;
const LISTENER: usize = 2;

/// Takes invalidations apart into a set with one key in each, since a server may group them as it likes.
fn single_keys(messages: Vec<Frame>) -> Vec<Frame> {
    let split = |message| {
        if let Frame::List(kind, items) = &message
            && let [head @ .., Frame::List('*', keys)] = &items[..]
        {
            return keys.iter().map(|key| Frame::List(*kind, [head, std::slice::from_ref(key)].concat())).collect();
        }
        vec![message]
    };
    let mut messages: Vec<_> = messages.into_iter().flat_map(split).collect();
    messages.sort();
    messages.dedup();
    messages
}

/// Returns the number of invalidations.
fn compare_run(rig: &mut Rig, seed: u64, options: &str, protocols: [u64; 3]) -> usize {
    let (mut generator, mut count) = (Generator::new(seed), 0);
    rig.begin(&format!("seed {seed}, tracking on {options}"), &protocols);
    let digests = rig.load_wrappers();
    if protocols[LISTENER] == 2 {
        rig.send(LISTENER, &words("subscribe __redis__:invalidate"));
        rig.drain(LISTENER);
    }
    rig.call_each(READER, &format!("client tracking on {options}"));
    for _ in 0..1200 {
        let sender = [READER, READER, WRITER][generator.below(3)];
        if sender == READER && options.contains("opt") && generator.below(2) == 0 {
            rig.call_each(READER, if options.contains("optin") { "client caching yes" } else { "client caching no" });
        }
        let command = match generator.below(200) {
            0 => generator.command("flushall|flushdb"),
            // In this mode alone, Redis does not count a script's writes as its caller's own.
            1..20 if !(sender == READER && options.starts_with("bcast") && options.ends_with("noloop")) => {
                generator.script(&digests)
            }
            _ => generator.command(DATA),
        };
        rig.call(sender, &command);
        for connection in [READER, LISTENER] {
            if !rig.has_diverged && !rig.is_queueing(connection) {
                let keys = rig.drain(connection).map(single_keys);
                count += keys[1].len();
                rig.has_diverged |= !rig.compare(&format!("the invalidations on connection {connection}"), keys);
            }
        }
        if rig.has_diverged {
            break;
        }
    }
    count
}

#[test]
#[ignore = "needs Redis 7.4"]
fn every_mode_invalidates_the_keys_that_redis_does() {
    let modes = [
        ("", [3, 2, 3]),
        ("noloop", [3, 2, 3]),
        ("optin", [3, 2, 3]),
        ("optout", [3, 2, 3]),
        ("bcast", [3, 2, 3]),
        ("bcast prefix s prefix hash1 noloop", [3, 2, 3]),
        ("redirect ID2", [2, 2, 2]),
        ("redirect ID2 optin noloop", [3, 2, 3]),
        ("redirect ID2 bcast prefix l", [2, 2, 2]),
    ];
    let (mut rig, mut counts) = (Rig::new(), Vec::new());
    for round in seeds(2) {
        for (index, (options, protocols)) in modes.into_iter().enumerate() {
            counts.push(compare_run(&mut rig, round * 100 + index as u64, options, protocols));
        }
    }
    rig.assert_no_differences();
    assert!(!counts.contains(&0), "a mode invalidated nothing: {counts:?}");
}

#[test]
#[ignore = "needs Redis 7.4"]
fn random_options_are_taken_shown_and_refused_as_in_redis() {
    let commands = "
        client tracking on bcast? prefix,PREFIX? prefix,PREFIX? noloop? ; client tracking on optin? optout? noloop?
        client tracking on|off|x bcast|optin|optout|noloop|prefix,PREFIX|redirect,ID1|redirect,ID0|redirect,999999|x+
        client tracking on redirect|prefix|redirect,x|redirect,ID1 ; client tracking off ; client tracking ; reset
        client caching yes|no|x ; client trackinginfo ; client trackinginfo ; client getredir ; client no-touch on|off|x
    ";
    let mut rig = Rig::new();
    for seed in seeds(16) {
        let mut generator = Generator::new(seed);
        rig.begin(&format!("seed {seed}"), &[2 + seed % 2, 2]);
        for _ in 0..300 {
            rig.call(READER, &generator.command(commands));
            if rig.has_diverged {
                break;
            }
        }
    }
    rig.assert_no_differences();
}

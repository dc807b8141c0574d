//! Lua scripts.

use super::generator::Generator;
use super::rig::{Rig, seeds, words};

#[test]
#[ignore = "needs Redis 7.4"]
fn random_commands_in_scripts_get_the_replies_that_redis_gives() {
    let mut rig = Rig::new();
    for seed in seeds(8) {
        let mut generator = Generator::new(seed);
        rig.begin(&format!("seed {seed}"), &[2 + seed % 2]);
        let digests = rig.load_wrappers();
        for _ in 0..2500 {
            let command = match generator.below(100) {
                0..3 => generator.command("multi|exec|exec"),
                _ => generator.script(&digests),
            };
            rig.call(0, &command);
            if rig.has_diverged {
                break;
            }
        }
    }
    rig.assert_no_differences();
    assert!(rig.succeeded.len() > 110, "only {} commands ever succeeded", rig.succeeded.len());
}

#[test]
#[ignore = "needs Redis 7.4"]
fn listed_scripts_get_the_replies_that_redis_gives() {
    let lines = include_str!("scripts.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("-- "));
    let mut rig = Rig::new();
    for body in lines.map(|line| line.replace('¶', "\n")) {
        for protocol in [2, 3] {
            rig.begin("scripts.txt", &[protocol]);
            let replies = rig.exchange(0, &["eval", &body, "2", "k1", "k2", "a", "7"].map(String::from));
            rig.compare_case(&body, replies);
        }
    }
    rig.assert_no_differences();
}

#[test]
#[ignore = "needs Redis 7.4"]
fn scripts_are_loaded_found_and_refused_as_in_redis() {
    let mut rig = Rig::new();
    rig.begin("the script cache", &[2]);
    let digest = rig.call(0, &words("script load return(ARGV[1])")).text();
    let (upper, absent) = (digest.to_uppercase(), "0".repeat(40));
    let commands = format!(
        "script exists {digest} {absent} {upper} x ; evalsha {digest} 0 a ; evalsha {upper} 1 k a ; evalsha x 0
         evalsha_ro {digest} 0 a ; evalsha {absent} 0 ; evalsha {digest} -1 ; evalsha {digest} 2 k ; evalsha {digest} x
         script flush x ; script flush async ; script exists {digest} ; evalsha {digest} 0
         eval return(ARGV[1]) 0 a ; script exists {digest} ; script flush sync ; script flush ; evalsha_ro {digest} 0
         eval return(1) -1 ; eval return(1) 1 ; eval return(1) x ; eval return(1) ; script load return( ; script load
         script exists ; script kill ; script nosuch ; script ; eval redis.call('select',1) 0 ; set k v ; move k 1"
    );
    for command in commands.split([';', '\n']) {
        let replies = rig.exchange(0, &words(command));
        rig.compare_case(command, replies);
    }
    rig.assert_no_differences();
}

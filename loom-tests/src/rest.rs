//! A budget going to rest, against its use.

use crate::support::{cache, outcomes, spawn};
use std::time::Duration;

#[test]
fn rest_against_a_write() {
    let seen = outcomes(2, || {
        let cache = cache();
        cache.insert(0, 0_u64).unwrap();
        assert!(!cache.budget().run_cycle());
        let writer = spawn(&cache, |cache| assert!(cache.expire(&0, Duration::from_secs(1))));
        let wants_no_cycle = cache.budget().run_cycle();
        writer.join().unwrap();
        assert!(!(wants_no_cycle && cache.budget().is_resting()), "the entry would never be removed");
        wants_no_cycle.into()
    });
    assert_eq!(seen, [0, 1]);
}

#[test]
fn rest_against_a_read() {
    let seen = outcomes(2, || {
        let cache = cache();
        cache.insert(0, 0_u64).unwrap();
        let maintenance = spawn(&cache, |cache| [(); 2].map(|()| cache.budget().run_cycle())[1]);
        cache.get(&0);
        let has_rested = maintenance.join().unwrap();
        cache.get(&0);
        assert!(!cache.budget().is_resting(), "the LRU clock would stand still under reads");
        has_rested.into()
    });
    assert_eq!(seen, [0, 1]);
}

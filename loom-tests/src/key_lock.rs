//! Eviction against a thread that holds a key's lock.

use crate::support::{builder, outcomes, spawn};
use loom::sync::Mutex;
use plimsoll::Clock;
use std::sync::Arc;

#[test]
fn lock_against_eviction() {
    let seen = outcomes(2, || {
        let lock = Arc::new(Mutex::new(()));
        let shared = lock.clone();
        let builder = builder(&Clock::manual());
        let cache = builder.key_lock(move |_, remove| _ = shared.try_lock().map(|_held| remove())).build().unwrap();
        cache.insert(0, 0_u64).unwrap();
        cache.config_set("maxmemory", "1").unwrap();
        let holder = spawn(&cache, move |cache| {
            let _held = lock.lock().unwrap();
            [(); 2].map(|()| cache.contains_key(&0))
        });
        // Even an empty cache is over this limit.
        _ = cache.budget().make_room();
        let [first, second] = holder.join().unwrap();
        assert_eq!(first, second);
        first.into()
    });
    assert_eq!(seen, [0, 1]);
}

//! Eviction against a thread that holds a key's lock.

use crate::support::{builder, outcomes, spawn};
use loom::sync::Mutex;
use plimsoll::{Clock, InsertOptions};
use std::sync::Arc;

#[test]
fn lock_against_eviction() {
    let seen = outcomes(2, || {
        let lock = Arc::new(Mutex::new(()));
        let shared = lock.clone();
        let builder = builder(&Clock::manual()).max_entries(1);
        let cache = builder.key_lock(move |_, remove| _ = shared.try_lock().map(|_held| remove())).build().unwrap();
        (0..2).for_each(|key| _ = cache.insert_with_options(key, key, InsertOptions::default().overdraft()).unwrap());
        let evictor = spawn(&cache, |cache| cache.budget().make_room().unwrap());
        let held = lock.lock().unwrap();
        let [first, second] = [(); 2].map(|()| [0, 1].map(|key| cache.contains_key(&key)));
        drop(held);
        evictor.join().unwrap();
        assert_eq!(first, second);
        first.into_iter().map(u64::from).sum()
    });
    assert_eq!(seen, [1, 2]);
}

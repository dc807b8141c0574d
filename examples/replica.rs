//! A primary that sends its changes down a channel, and a replica that applies them.
//!
//! The primary alone decides what is evicted and what has expired, so the two never diverge,
//! however far the replica lags.

use plimsoll::{Cache, Change, Clock, InsertOptions};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, SystemTime};

type Store = Cache<u64, String>;

/// A [`Change`] that owns its data. Between machines, this is what would be serialised.
enum Message {
    Put(u64, String, Option<SystemTime>),
    Deadline(u64, Option<SystemTime>),
    Remove(u64),
    Clear,
}

/// The channel has no bound, because the hook runs inside the write and must not wait.
fn primary(clock: &Clock) -> (Store, Receiver<Message>) {
    let (sender, changes) = channel();
    let forward = move |change: Change<'_, u64, String>| {
        let message = match change {
            Change::Put { key, value, expires_at, .. } => Message::Put(*key, value.clone(), expires_at),
            Change::Deadline { key, expires_at, .. } => Message::Deadline(*key, expires_at),
            Change::Remove { key, .. } => Message::Remove(*key),
            Change::Clear => Message::Clear,
            _ => return,
        };
        // The primary carries on if its replica has gone.
        let _ = sender.send(message);
    };
    let builder = Cache::builder().max_entries(1_000).clock(clock.clone()).on_change(forward);
    (builder.build().expect("the settings are valid"), changes)
}

fn replica(clock: &Clock) -> Store {
    let cache = Cache::builder().max_entries(1_000).clock(clock.clone()).build().expect("the settings are valid");
    cache.set_replica(true);
    cache
}

fn apply(replica: &Store, message: Message) {
    match message {
        Message::Put(key, value, expires_at) => {
            let options = InsertOptions::default();
            let options = expires_at.map_or(options.no_ttl(), |deadline| options.expires_at(deadline));
            replica.insert_with_options(key, value, options).expect("a replica ignores its limit");
        }
        Message::Deadline(key, Some(deadline)) => _ = replica.expire_at(&key, deadline),
        Message::Deadline(key, None) => _ = replica.persist(&key),
        Message::Remove(key) => _ = replica.remove(&key),
        Message::Clear => replica.clear(),
    }
}

fn write_from_two_threads(primary: &Store) {
    let write = |writer| {
        for key in 0..5_000 {
            let value = format!("from writer {writer}");
            primary.insert_with_ttl(key, value, Duration::from_secs(3600)).expect("the policy evicts");
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| write(1));
        write(2);
    });
}

fn main() {
    let clock = Clock::system();
    let ((primary, changes), replica) = (primary(&clock), replica(&clock));
    thread::scope(|scope| {
        scope.spawn(|| changes.into_iter().for_each(|message| apply(&replica, message)));
        write_from_two_threads(&primary);
        println!("the primary holds {} entries, and evicted {}", primary.len(), primary.stats().evicted);
        // This drops the hook, which closes the channel.
        drop(primary);
    });
    replica.set_replica(false);
    println!("the replica takes over with {} entries, and evicted {}", replica.len(), replica.stats().evicted);
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn the_replica_ends_with_the_entries_that_the_primary_kept() {
        let clock = Clock::manual();
        let ((primary, changes), replica) = (primary(&clock), replica(&clock));
        write_from_two_threads(&primary);
        // Writers that race for the last key may each evict for it, which leaves room for one.
        primary.insert(5_000, "last".to_owned()).unwrap();
        changes.try_iter().for_each(|message| apply(&replica, message));
        assert_eq!(BTreeMap::from_iter(&replica), BTreeMap::from_iter(&primary));
        assert_eq!((replica.len(), replica.stats().evicted), (1_000, 0));
    }

    #[test]
    fn a_lagging_replica_keeps_a_key_whose_ttl_was_lifted_in_time() {
        let clock = Clock::manual();
        let ((primary, changes), replica) = (primary(&clock), replica(&clock));
        primary.insert_with_ttl(1, "kept".to_owned(), Duration::from_secs(1)).unwrap();
        primary.persist(&1);
        clock.advance(Duration::from_secs(2));

        apply(&replica, changes.recv().unwrap());
        assert_eq!(replica.get(&1), None);
        apply(&replica, changes.recv().unwrap());
        assert_eq!(replica.get(&1).as_deref(), Some("kept"));
    }
}

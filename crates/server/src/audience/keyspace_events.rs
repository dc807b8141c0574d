//! Publishing what happens to keys, as `notify-keyspace-events` asks.

use super::pubsub::{PubSub, Topic};
use super::tracking::Tracking;
use crate::config::Events;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Those who hear of changes to keys. Eviction and expiry tell them under a shard's lock, so none of it calls a cache.
#[derive(Default)]
pub(crate) struct Audience {
    pub(crate) pubsub: PubSub,
    pub(crate) tracking: Tracking,
    /// A copy of the setting, which orders nothing.
    events: AtomicU32,
}

impl Audience {
    pub(crate) fn set_events(&self, events: Events) {
        let has_channel = events.intersects(Events::KEYSPACE | Events::KEYEVENT);
        self.events.store(if has_channel { events.bits() } else { 0 }, Relaxed);
    }

    /// The caller holds the key's lock, so a key's events are published in order.
    #[inline]
    pub(crate) fn notify(&self, class: Events, event: &str, db: usize, key: &[u8]) {
        let events = Events::from_bits(self.events.load(Relaxed));
        if events.contains(class) && self.pubsub.has_subscribers() {
            self.publish(events, event.as_bytes(), db, key);
        }
    }

    #[inline(never)]
    fn publish(&self, events: Events, event: &[u8], db: usize, key: &[u8]) {
        let mut digits = itoa::Buffer::new();
        let db = digits.format(db).as_bytes();
        for (flag, start, subject, message) in
            [(Events::KEYSPACE, b"__keyspace@", key, event), (Events::KEYEVENT, b"__keyevent@", event, key)]
        {
            if events.contains(flag) {
                self.pubsub.publish(Topic::Channel, &[start, db, b"__:", subject].concat(), message);
            }
        }
    }
}

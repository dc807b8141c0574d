//! Who has subscribed to what, and sending them messages.

use crate::clients::Client;
use crate::error::Outcome;
use crate::glob::Glob;
use crate::value::Blob;
use indexmap::IndexMap;
use indexmap::map::Entry;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// About what the tables here and in its session take for a subscription, apart from the name.
const SUBSCRIPTION_BYTES: usize = 400;

/// The kinds of thing that can be subscribed to. Each has names of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub(crate) const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// What a subscription counts for among its client's memory.
    pub(crate) fn charge(self, name: &[u8]) -> usize {
        SUBSCRIPTION_BYTES + 2 * name.len() + if self == Self::Pattern { Glob::memory_for(name) } else { 0 }
    }
}

struct Subscribers {
    /// For a pattern.
    glob: Option<Box<Glob>>,
    by_id: BTreeMap<u64, Arc<Client>>,
}

#[derive(Default)]
pub(crate) struct PubSub {
    /// By topic. It is held throughout a publication, so that all subscribers see messages in one order.
    tables: Mutex<[IndexMap<Blob, Subscribers>; 3]>,
    /// Written under the lock, before a subscription is confirmed. It orders nothing.
    has_subscribers: AtomicBool,
}

impl PubSub {
    #[inline]
    pub(super) fn has_subscribers(&self) -> bool {
        self.has_subscribers.load(Relaxed)
    }

    pub(crate) fn subscribe(&self, topic: Topic, name: &[u8], client: &Arc<Client>) -> Outcome {
        let mut tables = self.tables.lock();
        let subscribers = match tables[topic as usize].entry(name.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let glob = (topic == Topic::Pattern).then(|| Glob::new(name).map(Box::new)).transpose()?;
                entry.insert(Subscribers { glob, by_id: BTreeMap::new() })
            }
        };
        subscribers.by_id.insert(client.id, client.clone());
        self.has_subscribers.store(true, Relaxed);
        Ok(())
    }

    pub(crate) fn unsubscribe(&self, topic: Topic, name: &[u8], client: &Client) {
        let mut tables = self.tables.lock();
        let table = &mut tables[topic as usize];
        let Some(subscribers) = table.get_mut(name) else { return };
        subscribers.by_id.remove(&client.id);
        if subscribers.by_id.is_empty() {
            table.swap_remove(name);
        }
        if table.len() < table.capacity() / 8 {
            table.shrink_to(table.len() * 2);
        }
        self.has_subscribers.store(tables.iter().any(|table| !table.is_empty()), Relaxed);
    }

    /// Counts the deliveries. Patterns match only ordinary channels.
    pub(crate) fn publish(&self, topic: Topic, channel: &[u8], message: &[u8]) -> usize {
        let send = |subscribers: &Subscribers, words: &[&[u8]]| {
            for client in subscribers.by_id.values() {
                client.mailbox.post(|out, _| {
                    out.push(words.len());
                    words.iter().for_each(|word| out.bulk(word));
                });
            }
            subscribers.by_id.len()
        };
        let (tables, is_ordinary) = (self.tables.lock(), topic == Topic::Channel);
        let kind: &[u8] = if is_ordinary { b"message" } else { b"smessage" };
        let direct = tables[topic as usize].get(channel).map_or(0, |found| send(found, &[kind, channel, message]));
        let patterns = tables[Topic::Pattern as usize].iter().take_while(|_| is_ordinary);
        let matching = patterns.filter(|(_, found)| found.glob.as_ref().is_some_and(|glob| glob.matches(channel)));
        direct + matching.map(|(pattern, found)| send(found, &[b"pmessage", pattern, channel, message])).sum::<usize>()
    }

    /// Those that have subscribers.
    pub(crate) fn names(&self, topic: Topic) -> Vec<Blob> {
        self.tables.lock()[topic as usize].keys().cloned().collect()
    }

    pub(crate) fn count(&self, topic: Topic) -> usize {
        self.tables.lock()[topic as usize].len()
    }

    pub(crate) fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.tables.lock()[topic as usize].get(name).map_or(0, |subscribers| subscribers.by_id.len())
    }
}

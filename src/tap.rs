//! The queue that carries what happens to the forecast's keys, from the threads that use a cache.
//!
//! Nobody waits for anybody, so it may lose a request: when it is full, or when a sender is preempted between taking a
//! place and filling it. That request may then turn up a lap late, or mixed with another. The forecast is an estimate,
//! and nothing else rests on the queue.

use crate::clock::Nanos;
use crate::heap::size_class;
use crate::sync::RelaxedU64;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

const PLACES: u64 = 1024;

/// Lookups leave the rest to writes and removals, whose loss would mislead for longer.
const PLACES_FOR_LOOKUPS: u64 = PLACES / 4 * 3;

/// A time, or a length of it, in steps of about 8 ms. [`Steps::MAX`] is never.
pub(crate) type Steps = u32;

pub(crate) fn steps(nanos: Nanos) -> Steps {
    Steps::try_from(nanos.div_ceil(1 << 23)).unwrap_or(Steps::MAX)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Hit = 1,
    Miss,
    /// Any change or use under the shard's lock, and a write that was refused.
    Write,
    Remove,
    /// Of all the keys of a cache.
    Clear,
    /// A predicate has removed a share of a cache's entries, which the outline's charge gives.
    Sift,
}

/// A key's hash prefix, above its shard and its cache's number. That is all that a stored entry says of its hash. The
/// order is that of the hashes, and it is never 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeyId(pub(crate) u64);

impl KeyId {
    pub(crate) fn new(prefix: u32, shard: u8, cache: u8) -> Self {
        Self(u64::from(prefix) << 32 | 1 << 24 | u64::from(shard) << 16 | u64::from(cache) << 8)
    }

    pub(crate) fn cache(self) -> u8 {
        (self.0 >> 8) as u8
    }
}

/// What a miniature needs to know of an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Outline {
    pub(crate) charge: f32,
    pub(crate) ttl: Steps,
    pub(crate) idle_time: Steps,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) kind: Kind,
    pub(crate) key: KeyId,
    /// For a hit or a write.
    pub(crate) outline: Outline,
}

#[derive(Default)]
struct Place {
    /// 0 while the place is free.
    key_and_kind: AtomicU64,
    charge: RelaxedU64,
    times: RelaxedU64,
}

#[derive(Default)]
pub(crate) struct Tap {
    /// None while the forecast is off. The lock is held for writing only to change that.
    places: RwLock<Box<[Place]>>,
    sent: RelaxedU64,
    received: RelaxedU64,
    on_half_full: OnceLock<Box<dyn Fn() + Send + Sync>>,
    caches: RelaxedU64,
}

impl Tap {
    /// What it takes while it is open.
    pub(crate) fn bytes() -> u64 {
        size_class(PLACES as usize * size_of::<Place>())
    }

    /// Numbers come round after 256 caches. Two with the same one are then both taken to be cleared when either is.
    pub(crate) fn next_cache_number(&self) -> u8 {
        self.caches.add(1) as u8
    }

    /// For a budget that has no maintenance to empty the queue: the sender calls this.
    pub(crate) fn when_half_full(&self, empty: impl Fn() + Send + Sync + 'static) {
        self.on_half_full.get_or_init(|| Box::new(empty));
    }

    /// Empties it, and opens or closes it. The caller is the receiver.
    pub(crate) fn reset(&self, is_open: bool) {
        let places = (0..if is_open { PLACES } else { 0 }).map(|_| Place::default()).collect();
        *self.places.write().unwrap_or_else(PoisonError::into_inner) = places;
        self.received.set(self.sent.get());
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.sent.get().saturating_sub(self.received.get())
    }

    pub(crate) fn is_losing_lookups(&self) -> bool {
        self.len() >= PLACES_FOR_LOOKUPS
    }

    pub(crate) fn send(&self, Request { kind, key, outline }: Request) {
        if self.len() < PLACES
            && let Ok(places) = self.places.try_read()
            && !places.is_empty()
        {
            let place = &places[((self.sent.add(1) - 1) % PLACES) as usize];
            place.charge.set(outline.charge.to_bits().into());
            place.times.set(u64::from(outline.ttl) << 32 | u64::from(outline.idle_time));
            // Release: pairs with the Acquire swap in `receive`.
            place.key_and_kind.store(key.0 | kind as u64, Ordering::Release);
        }
        if self.len() >= PLACES / 2 {
            self.on_half_full.get().inspect(|empty| empty());
        }
    }

    /// Takes all that has been sent, in order. One thread at a time may call it.
    pub(crate) fn receive(&self, mut each: impl FnMut(Request)) {
        let (places, end) = (self.places.read().unwrap_or_else(PoisonError::into_inner), self.sent.get());
        for number in self.received.get()..end {
            let Some(place) = places.get((number % PLACES) as usize) else { break };
            // Acquire: pairs with the Release store in `send`, so the outline is this request's.
            let word = place.key_and_kind.swap(0, Ordering::Acquire);
            let (code, times) = (word & 0xff, place.times.get());
            let outline = Outline {
                charge: f32::from_bits(place.charge.get() as u32),
                ttl: (times >> 32) as Steps,
                idle_time: times as Steps,
            };
            let kinds = [Kind::Hit, Kind::Miss, Kind::Write, Kind::Remove, Kind::Clear, Kind::Sift];
            if let Some(kind) = kinds.into_iter().find(|&kind| kind as u64 == code) {
                each(Request { kind, key: KeyId(word - code), outline });
            }
        }
        self.received.raise_to(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(number: u32) -> Request {
        let outline = Outline { charge: number as f32, ttl: number + 1, idle_time: Steps::MAX - number };
        Request { kind: Kind::Write, key: KeyId::new(number, 0, number as u8), outline }
    }

    fn received(tap: &Tap) -> Vec<Request> {
        let mut requests = Vec::new();
        tap.receive(|request| requests.push(request));
        requests
    }

    #[test]
    fn requests_come_whole_and_in_order_and_a_full_or_closed_queue_drops_the_newest() {
        let tap = Tap::default();
        tap.send(request(0));
        tap.reset(true);
        for count in [0, 700, 2_000, 3] {
            (0..count).for_each(|number| tap.send(request(number)));
            assert_eq!(received(&tap), (0..count.min(PLACES as u32)).map(request).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_sender_that_has_stopped_half_way_holds_nobody_up() {
        let tap = Tap::default();
        tap.reset(true);
        let _held = tap.places.read();
        tap.sent.add(1);
        tap.send(request(1));
        assert_eq!((received(&tap), tap.len()), (vec![request(1)], 0));
    }
}

//! Read-modify-write with awaits in the middle.

use super::flight::Landing;
use super::leader::Leader;
use super::options::Expiry;
use super::{Cache, Inner, InsertOptions, Op, Written};
use crate::budget::{Manner, RejectReason, Rejected};
use crate::clock::Deadline;
use crate::policy::Touch;
use crate::shard::{Found, RemovalCause, Stored};
use std::hash::{BuildHasher, Hash};

/// What `keep_ttl` keeps of the entry that was read, even if that has gone since.
#[derive(Clone, Copy)]
struct Lifetime {
    deadline: Deadline,
    idle_time: Option<u64>,
}

impl<K, V, S> Cache<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// [`compute`](Self::compute) for a decision that awaits, on any executor. `decide` runs once, under no lock,
    /// on a clone of the value.
    ///
    /// Calls for one key run one at a time, in the order that they were first polled. Reads get the old value
    /// meanwhile, and loads of a key that has none wait. If the future is dropped or panics, its result is stored
    /// whole or not at all, and the next call has its turn.
    ///
    /// Any other write to the key, or a `clear`, does not wait: it wins, and this call stores nothing. A new deadline
    /// wins only if it comes meanwhile.
    ///
    /// ```
    /// use plimsoll::{Cache, InsertOptions, Op};
    ///
    /// # pollster::block_on(async {
    /// let visits: Cache<&str, u64> = Cache::with_max_entries(1000);
    /// let read_archive = async || 41;
    /// let count = visits.compute_async("home", async |old| {
    ///     let count = 1 + if let Some(count) = old { count } else { read_archive().await };
    ///     (Op::Put(count, InsertOptions::default().keep_ttl()), count)
    /// });
    /// assert_eq!(count.await, Ok(42));
    /// # });
    /// ```
    ///
    /// # Errors
    /// [`Overtaken`](RejectReason::Overtaken) if another write came first, unless the decision was to keep the key as
    /// it is. Otherwise as for [`insert`](Self::insert).
    ///
    /// # Panics
    /// If `decide` waits for its own key, as for [`load`](Self::load).
    pub async fn compute_async<R, F>(&self, key: K, decide: impl FnOnce(Option<V>) -> F) -> Result<R, Rejected>
    where
        F: Future<Output = (Op<V>, R)>,
    {
        let (inner, hash) = (&*self.inner, self.inner.hash(&key));
        let mut leader = Leader::new(inner, inner.flights.enqueue(hash, key.clone()));
        let (value, old) = inner.take_turn(&leader).await.unzip();
        let (op, output) = leader.flight.run(Manner::Suspend, || decide(value)).await;
        let is_allowed = |options: InsertOptions| options.requires_presence.is_none_or(|it| it == old.is_some());
        let has_won = match op {
            Op::Put(value, options) if is_allowed(options) && leader.is_vetoed(&value) => false,
            Op::Put(value, options) if is_allowed(options) => {
                let kept = old.filter(|_| options.expiry == Expiry::Kept);
                let idle_time = options.idle_time.or(kept.and_then(|old| old.idle_time));
                let options =
                    InsertOptions { requires_presence: inner.needs_old_entry(old.is_some()), idle_time, ..options };
                let (result, check_in) =
                    leader.store(key, value, options, kept.map(|old| old.deadline), Manner::Suspend).await;
                leader.land(|| Landing::Abandoned);
                inner.check_in(check_in, Manner::Suspend).await;
                result? != Written::Skipped
            }
            Op::Remove => {
                let mut shard = inner.store.lock_home(hash);
                let has_won = inner.flights.is_current(&leader.flight) && !shard.is_claimed(hash);
                if has_won {
                    inner.flights.invalidate_load(&leader.flight);
                    inner.store.tell_removal(hash);
                    shard.find(hash, &key).inspect(|&found| shard.remove(found, RemovalCause::Removed));
                }
                has_won
            }
            Op::Keep | Op::Put(..) => {
                let mut shard = inner.store.lock_home(hash);
                shard.find(hash, &key).filter(|found| found.is_live).inspect(|&found| shard.touch(found, Touch::Read));
                true
            }
        };
        if has_won { Ok(output) } else { Err(inner.counters.rejected.count(RejectReason::Overtaken)) }
    }
}

impl<K: Eq + Stored, V: Clone + Stored, S> Inner<K, V, S> {
    /// Waits for the calls ahead, makes the flight current, and reads its key.
    async fn take_turn(&self, leader: &Leader<'_, K, V, S>) -> Option<(V, Lifetime)> {
        let (flight, hash) = (&leader.flight, leader.flight.hash);
        while let Some(ahead) = self.flights.ahead_of(flight) {
            // Inside its own flight, since the calls behind it wait for this too.
            flight.run(Manner::Suspend, || ahead.landing(Manner::Suspend)).await;
        }
        let mut wait = None;
        loop {
            {
                let mut shard = self.store.lock_home(hash);
                let found = shard.find(hash, &flight.key).filter(|found| found.is_live);
                if !self.awaits_listener(&mut shard, hash) {
                    self.flights.make_current(flight, found.is_some());
                    // Under the lock we find that very entry, and our pin keeps it for the clone.
                    let (Found { deadline, own_idle_time, .. }, hit) = (found?, self.store.find(hash, &flight.key)?);
                    drop(shard);
                    return Some((hit.entry().value().clone(), Lifetime { deadline, idle_time: own_idle_time }));
                }
            }
            wait.get_or_insert_with(|| Box::new(self.budget.core().wait(Manner::Suspend, None))).pause().await;
        }
    }
}

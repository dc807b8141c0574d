//! What is left of freed batches because ejected readers still use it.
//!
//! It is outside the backlog, so it holds up no writer. Readers bound it instead: the list is
//! sifted whenever it grows, which leaves only the entries that they use at that moment.
//! Segments and directories stay while any reader is in the middle of an older search, which runs none
//! of users' code.

use super::disposal::Garbage;
use super::grace::{Holdouts, Ticket};
use crate::sync::{Mutex, RelaxedU64};
use std::mem::ManuallyDrop;

/// The listener has heard of it already. Dropping one leaks it.
pub(super) struct Remnant<G> {
    pub(super) item: ManuallyDrop<G>,
    pub(super) ticket: Ticket,
    pub(super) bytes: u64,
}

pub(super) struct Spared<G> {
    remnants: Mutex<Vec<Remnant<G>>>,
    pub(super) bytes: RelaxedU64,
}

impl<G> Default for Spared<G> {
    fn default() -> Self {
        Self { remnants: Mutex::default(), bytes: RelaxedU64::default() }
    }
}

impl<G: Garbage> Spared<G> {
    /// Adds `new`, and gives `release` those that `holdouts` shows to be out of sight. That runs under
    /// our lock, so that nobody finds a remnant neither here nor where it goes.
    pub(super) fn sift<R>(
        &self,
        new: Vec<Remnant<G>>,
        holdouts: &Holdouts,
        release: impl FnOnce(Vec<G>, u64) -> R,
    ) -> R {
        let mut remnants = self.remnants.lock();
        let is_out_of_sight = |remnant: &mut Remnant<G>| {
            holdouts.is_ripe(remnant.ticket) && !remnant.item.is_in_use(remnant.ticket, holdouts)
        };
        let mut bytes = 0;
        let released = remnants.extract_if(.., is_out_of_sight).map(|remnant| {
            bytes += remnant.bytes;
            ManuallyDrop::into_inner(remnant.item)
        });
        let released = released.collect();
        self.bytes.set(self.bytes.get() + new.iter().map(|remnant| remnant.bytes).sum::<u64>() - bytes);
        remnants.extend(new);
        if remnants.is_empty() {
            *remnants = Vec::new();
        }
        release(released, bytes)
    }

    pub(super) fn newest(&self) -> Option<Ticket> {
        self.remnants.lock().iter().map(|remnant| remnant.ticket).max()
    }

    pub(super) fn has_any_before(&self, ticket: Ticket) -> bool {
        self.remnants.lock().iter().any(|remnant| remnant.ticket < ticket)
    }
}

//! Room that a thread gathers while it holds no lock.

use super::{Ledger, Usage};

/// Room held in the ledger, towards a need. Victims' room is added to it, so nobody else can take
/// what its holder has freed. What is left goes back when it drops.
#[derive(Debug)]
pub(crate) struct Reservation<'a> {
    ledger: &'a Ledger,
    held: Usage,
    need: Usage,
    takes_free_room: bool,
}

impl Ledger {
    #[inline]
    pub(crate) fn reservation(&self) -> Reservation<'_> {
        Reservation { ledger: self, held: Usage::ZERO, need: Usage::ZERO, takes_free_room: true }
    }
}

impl Reservation<'_> {
    pub(crate) fn held(&self) -> Usage {
        self.held
    }

    pub(crate) fn need(&self) -> Usage {
        self.need
    }

    #[inline]
    pub(crate) fn want(&mut self, need: Usage) {
        self.need = need;
    }

    /// How much must be freed before the need can be met.
    pub(crate) fn shortfall(&self) -> Usage {
        self.ledger.shortfall(self.need.beyond(self.held))
    }

    /// Takes what is missing from the free room if it is all there, and says whether the need is met.
    pub(crate) fn is_met(&mut self) -> bool {
        if !self.need.fits_in(self.held) && self.takes_free_room && self.shortfall() == Usage::ZERO {
            self.held += self.ledger.take(self.need.beyond(self.held), self.ledger.limit());
        }
        self.need.fits_in(self.held)
    }

    /// Runs `gather`, for which only what is absorbed counts towards the need.
    pub(crate) fn without_free_room<R>(&mut self, gather: impl FnOnce(&mut Self) -> R) -> R {
        self.takes_free_room = false;
        let result = gather(self);
        self.takes_free_room = true;
        result
    }

    pub(crate) fn takes_free_room(&self) -> bool {
        self.takes_free_room
    }

    /// Takes over room that the ledger counts already.
    #[inline]
    pub(crate) fn absorb(&mut self, freed: Usage) {
        self.held += freed;
    }

    /// Hands all that is held to the caller.
    #[inline]
    pub(crate) fn take_held(&mut self) -> Usage {
        std::mem::take(&mut self.held)
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.ledger.release(self.take_held());
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

//! The bytes that no limit on the process counts: those about to be freed, and those that are exempt.

use crate::heap::{exempt_bytes, released_exempt_bytes};
use crate::ledger::process_backlog_bytes;

/// What to take off one measurement of the process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Discount {
    pub(super) bytes: u64,
    /// Exempt bytes that were released meanwhile. Any that also began meanwhile may have been measured, and are not
    /// in `bytes`.
    doubt: u64,
}

fn discounted_bytes() -> u64 {
    process_backlog_bytes().saturating_add(exempt_bytes())
}

impl Discount {
    pub(super) fn during<T>(measure: impl FnOnce() -> Option<T>) -> Option<(T, Self)> {
        let (released, before) = (released_exempt_bytes(), discounted_bytes());
        let measured = measure()?;
        // The greater of before and after, so that bytes freed meanwhile are not missed.
        let bytes = before.max(discounted_bytes());
        Some((measured, Self { bytes, doubt: released_exempt_bytes().wrapping_sub(released) }))
    }

    /// For a long measurement, whose `last_step` found `free_pages` bytes. What was released before that step can only
    /// be among those, however many times a buffer was used.
    pub(super) fn narrowed(self, last_step: Self, free_pages: u64) -> Self {
        let doubt = self.doubt.min(last_step.doubt.saturating_add(free_pages));
        Self { bytes: self.bytes.max(last_step.bytes), doubt }
    }

    /// The part of `used` that may cost entries. The rest only keeps a ceiling from rising.
    pub(super) fn certain(self, used: u64) -> u64 {
        used.saturating_sub(self.doubt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_measurement_doubts_only_the_free_pages_and_what_its_last_step_missed() {
        let discount = Discount { bytes: 0, doubt: 100 }.narrowed(Discount { bytes: 7, doubt: 1 }, 3);
        assert_eq!((discount.bytes, discount.doubt), (7, 4));
    }
}

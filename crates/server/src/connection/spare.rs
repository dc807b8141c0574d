//! Each thread's spare buffers. A connection borrows them while it is being served, and holds none while it is idle.

use std::cell::Cell;

/// The size of a new buffer, and so of most reads.
const USUAL: usize = 32 << 10;

/// A larger buffer is freed.
pub(super) const LARGEST: usize = 128 << 10;

thread_local! {
    static SPARES: [Cell<Vec<u8>>; 2] = const { [Cell::new(Vec::new()), Cell::new(Vec::new())] };
}

#[derive(Clone, Copy)]
pub(super) enum Spare {
    Input,
    Output,
}

impl Spare {
    /// Moves the contents of a small buffer into one of the usual size.
    #[inline]
    pub(super) fn borrow(self, buffer: &mut Vec<u8>) {
        if buffer.capacity() < USUAL {
            let mut spare = SPARES.with(|spares| spares[self as usize].take());
            spare.reserve_exact(USUAL);
            spare.extend_from_slice(buffer);
            *buffer = spare;
        }
    }

    /// Leaves a buffer that is mostly empty with just its contents.
    #[inline]
    pub(super) fn give_back(self, buffer: &mut Vec<u8>) {
        if buffer.len() < buffer.capacity() / 4 {
            let mut spare = std::mem::replace(buffer, buffer.to_vec());
            if (USUAL..=LARGEST).contains(&spare.capacity()) {
                spare.clear();
                SPARES.with(|spares| spares[self as usize].set(spare));
            }
        }
    }
}

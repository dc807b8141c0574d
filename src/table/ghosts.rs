//! Ghosts: a trace of recently evicted keys, kept in the bucket that they hash to.
//!
//! A bucket has four, newest first, each a 12-bit fingerprint and a 4-bit note. That is about one
//! for each entry, on a cache line that an eviction or an insert writes anyway. They are lost when
//! their segment is copied, which a cache that is full seldom does.

use super::bucket::Bucket;
use super::{KeyHash, Locked, Position, Stored};

const LANES: u64 = 0x0001_0001_0001_0001;
const NOTE_MASK: u64 = 0xf;

/// Never 0, which is no ghost. The low four bits are clear.
#[inline]
fn fingerprint(prefix: u32) -> u64 {
    u64::from((prefix.wrapping_mul(0x9e37_79b1) >> 20).max(1)) << 4
}

impl<K: Stored, V: Stored, X> Locked<'_, K, V, X> {
    #[inline]
    fn home(&self, prefix: u32) -> Option<&Bucket> {
        Some(self.directory()?.segment_for(prefix).1.home(prefix).1)
    }

    /// Leaves a ghost of the entry at `position`, with a note below 16.
    #[inline(always)]
    pub(crate) fn leave_ghost(&self, position: Position, note: u8) {
        let prefix = self.entry(position).prefix();
        if let Some(Bucket { ghosts, .. }) = self.home(prefix) {
            ghosts.set(ghosts.get() << 16 | fingerprint(prefix) | u64::from(note));
        }
    }

    /// Removes a key's ghost, and returns its note. One key in a thousand finds another's.
    #[inline(always)]
    pub(crate) fn take_ghost(&self, hash: KeyHash) -> Option<u8> {
        let ghosts = &self.home(hash.prefix())?.ghosts;
        let word = ghosts.get();
        let difference = (word & !(NOTE_MASK * LANES)) ^ (fingerprint(hash.prefix()) * LANES);
        // The lowest lane that is reported as zero really is.
        let zero_lanes = difference.wrapping_sub(LANES) & !difference & LANES << 15;
        let shift = (zero_lanes != 0).then(|| zero_lanes.trailing_zeros() - 15)?;
        let newer = (1 << shift) - 1;
        ghosts.set(word & newer | word >> 16 & !newer);
        Some((word >> shift & NOTE_MASK) as u8)
    }
}

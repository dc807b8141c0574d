//! A *ghost* is a trace of an evicted key: a 12-bit fingerprint, and its reuses in 4 bits. They are kept in small sets,
//! newest first.

use std::cell::Cell;

/// With a set for each bucket, that is about one for each entry.
pub(crate) const PER_SET: usize = 3;

const REUSES_MASK: u16 = 0xf;

/// Never 0, which is no ghost. The low four bits are clear.
#[inline]
fn fingerprint(hash: u32) -> u16 {
    ((hash.wrapping_mul(0x9e37_79b1) >> 20).max(1) as u16) << 4
}

#[inline(always)]
pub(crate) fn leave(set: &[Cell<u16>], hash: u32, reuses: u8) {
    set.iter().fold(fingerprint(hash) | u16::from(reuses), |newer, ghost| ghost.replace(newer));
}

/// Removes a key's ghost, and returns its reuses. Fewer than one key in a thousand finds another's.
#[inline(always)]
pub(crate) fn take(set: &[Cell<u16>], hash: u32) -> Option<u8> {
    let wanted = fingerprint(hash);
    let index = set.iter().position(|ghost| ghost.get() ^ wanted <= REUSES_MASK)?;
    let taken = set[index..].iter().rev().fold(0, |older, ghost| ghost.replace(older));
    Some((taken & REUSES_MASK) as u8)
}

//! The `smallvec` feature.

use crate::collections::assert_exact_with;
use crate::{Aligned, assert_exact_at_every_length, text};
use smallvec::SmallVec;

#[test]
fn inline_and_spilled() {
    assert_exact_with!(SmallVec<[_; 4]>: text, Aligned, drop, |n| n as u8);
    assert_exact_with!(SmallVec<[_; 0]>: text);
    assert_exact_at_every_length(SmallVec::<[u64; 8]>::with_capacity);
}

#[test]
fn a_short_one_stays_spilled_until_it_is_shrunk() {
    let truncated = |length| {
        let mut items: SmallVec<[_; 4]> = (0..length).map(text).collect();
        items.truncate(2);
        items
    };
    assert_exact_at_every_length(truncated);
    assert_exact_at_every_length(|length| {
        let mut items = truncated(length);
        items.shrink_to_fit();
        items
    });
}

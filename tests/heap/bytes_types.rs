//! The `bytes` feature.

use crate::{assert_exact_at_every_length, charged_and_real};
use bytes::{Bytes, BytesMut};

#[test]
fn bytes_are_exact_once_they_have_been_cloned() {
    assert_exact_at_every_length(|length| Bytes::from(vec![1; length]).clone());
    assert_exact_at_every_length(|length| Bytes::copy_from_slice(&vec![1; length]).clone());
    assert_exact_at_every_length(|length| BytesMut::zeroed(length).freeze().clone());
    assert_eq!(charged_and_real(|| Bytes::from(vec![1; 1024])), (1024 + 32, 1024));
}

#[test]
fn a_slice_is_charged_only_its_length() {
    assert_eq!(charged_and_real(|| Bytes::from(vec![1; 4096]).slice(..64)), (64 + 32, 4096 + 32));
}

#[test]
fn bytes_mut_is_charged_its_capacity() {
    assert_exact_at_every_length(BytesMut::with_capacity);
}

//! The `uuid` feature.

use crate::assert_exact;
use uuid::{NonNilUuid, Uuid};

#[test]
fn ids_own_nothing() {
    let id = Uuid::from_u128(7);
    assert_exact(|| (id, NonNilUuid::try_from(id).unwrap(), id.braced(), id.hyphenated(), id.simple(), id.urn()));
    assert_exact(|| vec![id; 10]);
}

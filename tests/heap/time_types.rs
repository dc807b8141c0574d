//! The `time` feature.

use crate::assert_exact;
use time::{Duration, OffsetDateTime, PrimitiveDateTime, UtcDateTime};

#[test]
fn dates_and_times_own_nothing() {
    let moment = OffsetDateTime::UNIX_EPOCH;
    assert_exact(|| (moment, moment.date(), moment.time(), moment.offset(), moment.month(), moment.weekday()));
    assert_exact(|| vec![(PrimitiveDateTime::MAX, UtcDateTime::MAX, Duration::HOUR); 10]);
}

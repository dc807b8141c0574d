//! The `chrono` feature.

use crate::assert_exact;
use chrono::{DateTime, Datelike, Days, FixedOffset, Month, Months, TimeDelta, Utc};

#[test]
fn dates_and_times_own_nothing() {
    let moment = || "2024-02-29T12:30:00+05:45".parse::<DateTime<FixedOffset>>().unwrap();
    assert_exact(|| (moment(), moment().to_utc(), moment().naive_utc(), moment().date_naive(), moment().time()));
    assert_exact(|| (*moment().offset(), Utc, moment().weekday(), moment().iso_week(), Month::May));
    assert_exact(|| vec![(TimeDelta::hours(1), Days::new(2), Months::new(3)); 10]);
}

//! `HeapSize` for the `chrono` crate.

use super::std_types::owns_nothing;
use super::{HeapSize, Sizer};

owns_nothing! {
    (chrono::NaiveDate), (chrono::NaiveTime), (chrono::NaiveDateTime), (chrono::Utc), (chrono::FixedOffset),
    (chrono::TimeDelta), (chrono::Days), (chrono::Months), (chrono::Month), (chrono::Weekday), (chrono::IsoWeek),
}

/// Charged nothing in any time zone: a zone's rules are taken to be shared.
impl<Tz: chrono::TimeZone> HeapSize for chrono::DateTime<Tz> {
    #[inline]
    fn heap_size(&self, _: &mut Sizer) {}
}

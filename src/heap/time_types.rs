//! `HeapSize` for the `time` crate.

use super::std_types::owns_nothing;
use super::{HeapSize, Sizer};

owns_nothing! {
    (time::Date), (time::Time), (time::PrimitiveDateTime), (time::OffsetDateTime), (time::UtcDateTime),
    (time::UtcOffset), (time::Duration), (time::Month), (time::Weekday),
}

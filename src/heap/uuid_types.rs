//! `HeapSize` for the `uuid` crate.

use super::std_types::owns_nothing;
use super::{HeapSize, Sizer};
use uuid::{NonNilUuid, Uuid, fmt};

owns_nothing! { (Uuid), (NonNilUuid), (fmt::Braced), (fmt::Hyphenated), (fmt::Simple), (fmt::Urn) }

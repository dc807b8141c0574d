//! The formats of traces, and telling them apart.

use super::columns::Columns;
use super::{access_log, arc, binary, monitor};
use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// key or key,size lines, or columns named by a header or by flags
    Csv,
    /// Each whole line is a key, commas and quotes included
    Keys,
    /// The output of redis-cli monitor, with or without --csv
    Monitor,
    /// The common or combined log of nginx or Apache
    AccessLog,
    /// The runs of blocks in the ARC paper's .lis files
    Arc,
    /// libCacheSim's binary records
    OracleGeneral,
}

impl Format {
    pub(super) fn of_text(head: &[u8], columns: &Columns) -> Result<Self> {
        binary::refuse_unknown(head)?;
        Ok(if monitor::is_capture(head) {
            Self::Monitor
        } else if columns.delimiter.is_some() {
            Self::Csv
        } else if access_log::is_log(head) {
            Self::AccessLog
        } else if columns.given().next().is_none() && arc::is_trace(head) {
            Self::Arc
        } else {
            Self::Csv
        })
    }
}

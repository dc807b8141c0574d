//! A trace that has been read: requests on numbered keys, ready to be played any number of times.

mod recorder;
mod spool;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
pub(crate) use recorder::{Action, Condition, Expiry, Recorder, Rules, Size};

/// Keys are numbered from 0 in order of appearance.
pub(crate) type KeyId = u32;
pub(crate) type Millis = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Read,
    /// A read whose miss makes the application fetch the value and store it.
    ReadOrFill,
    Write,
    Delete,
    /// Sets or lifts the TTL.
    Expire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) op: Op,
    pub(crate) key: KeyId,
    pub(crate) value_bytes: u64,
    pub(crate) ttl: Option<Millis>,
    /// The time since the request before.
    pub(crate) delay: Millis,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) requests: u64,
    pub(crate) reads: u64,
    /// Reads of a key that an earlier request named. No others can hit.
    pub(crate) repeated_reads: u64,
    pub(crate) keys: KeyId,
    /// Keys and their last values.
    pub(crate) distinct_bytes: u128,
    pub(crate) has_ttls: bool,
}

pub(crate) struct Trace {
    spool: spool::Spool,
    key_lengths: Vec<u32>,
    pub(crate) summary: Summary,
    /// What the user should know of how the input was understood.
    pub(crate) notes: Vec<String>,
}

impl Trace {
    pub(crate) fn key_bytes(&self, key: KeyId) -> u64 {
        self.key_lengths[key as usize].into()
    }

    pub(crate) fn for_each(&self, progress: &ProgressBar, visit: impl FnMut(Request)) -> Result<()> {
        self.spool.for_each(progress, visit).context("cannot read the temporary file")
    }
}

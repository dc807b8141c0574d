//! Turns what a trace says into requests that mean the same at any cache size.
//!
//! It follows each key as a cache without a limit would hold it. That settles conditional writes,
//! and gives the size and TTL with which a smaller cache must fetch a key again after a miss.

use super::spool::SpoolWriter;
use super::{KeyId, Millis, Op, Request, Summary, Trace};
use crate::units::{MAX_BYTES, grouped};
use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use std::collections::{BTreeMap, VecDeque};

/// Requests are held back this long, to see whether the application fills its own miss.
const LOOKAHEAD: usize = 1 << 16;

const FOR_EVER: Millis = Millis::MAX;
const SPOOL_FAILED: &str = "cannot write the temporary file (TMPDIR chooses its place)";

/// What a line of a trace does to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action<'a> {
    Read {
        size: Size,
        ttl: Option<Millis>,
    },
    /// A read that found nothing where the trace was made, so any fill is in the trace already.
    ReadInVain,
    Write {
        size: Size,
        expiry: Expiry,
        condition: Condition,
    },
    Delete,
    /// The condition is on the key's TTL.
    Expire {
        ttl: Option<Millis>,
        condition: Condition,
    },
    Rename {
        to: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Unchanged,
    Exactly(u64),
    AtLeast(u64),
    Plus(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expiry {
    Never,
    Keep,
    In(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Always,
    IfAbsent,
    IfPresent,
    IfLater,
    IfSooner,
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) default_value_bytes: u64,
    /// For a trace without times.
    pub(crate) requests_per_second: u64,
    pub(crate) fills_misses: bool,
    /// If so, a key that was deleted or has expired stays absent until the trace writes it.
    pub(crate) shows_every_write: bool,
}

#[derive(Clone, Copy, Default)]
struct KeyState {
    value_bytes: Option<u64>,
    ttl: Option<Millis>,
    /// When it ceases to exist. `None` until the trace shows that, as it may be older than the trace.
    deadline: Option<Millis>,
    latest_request: u64,
    is_in_use: bool,
    was_requested: bool,
}

#[derive(Default)]
struct Database {
    ids: HashMap<Box<[u8]>, KeyId>,
    /// The keys used since the last flush, so that a flush costs no more than they did.
    in_use: Vec<KeyId>,
}

pub(crate) struct Recorder {
    rules: Rules,
    databases: BTreeMap<u32, Database>,
    states: Vec<KeyState>,
    key_lengths: Vec<u32>,
    held: VecDeque<Request>,
    spool: SpoolWriter,
    summary: Summary,
    /// The trace's first time, if it has any. The next two count from it.
    origin: Option<Millis>,
    now: Millis,
    last_request_at: Millis,
    times_out_of_order: u64,
}

impl Recorder {
    pub(crate) fn new(rules: Rules) -> Result<Self> {
        Ok(Self {
            rules,
            databases: BTreeMap::new(),
            states: Vec::new(),
            key_lengths: Vec::new(),
            held: VecDeque::new(),
            spool: SpoolWriter::new().context(SPOOL_FAILED)?,
            summary: Summary::default(),
            origin: None,
            now: 0,
            last_request_at: 0,
            times_out_of_order: 0,
        })
    }

    /// Gives the time of what is recorded next. The clock never goes back.
    pub(crate) fn set_time(&mut self, time: Millis) {
        let origin = *self.origin.get_or_insert(time);
        match time.checked_sub(origin).filter(|&now| now >= self.now) {
            Some(now) => self.now = now,
            None => self.times_out_of_order += 1,
        }
    }

    pub(crate) fn record(&mut self, database: u32, key: &[u8], action: Action<'_>) -> Result<()> {
        if self.origin.is_none() {
            self.now = self.summary.requests * 1000 / self.rules.requests_per_second;
        }
        let key = self.intern(database, key)?;
        let (state, now) = (self.states[key as usize], self.now);
        let is_gone = state.deadline.is_some_and(|deadline| deadline <= now);
        match action {
            Action::Read { size, ttl } => {
                let ttl = ttl.or(state.ttl);
                let value_bytes = resize(state.value_bytes, size);
                self.states[key as usize] = KeyState { value_bytes, ttl, ..state };
                let fills = self.rules.fills_misses && !(is_gone && self.rules.shows_every_write);
                self.push(if fills { Op::ReadOrFill } else { Op::Read }, key, ttl)
            }
            Action::ReadInVain => self.push(Op::Read, key, state.ttl),
            Action::Write { condition: Condition::IfAbsent, .. } if state.deadline.is_some() && !is_gone => Ok(()),
            Action::Write { condition: Condition::IfPresent, .. } if is_gone => Ok(()),
            Action::Write { size, expiry, .. } => {
                let old_bytes = state.value_bytes.filter(|_| !is_gone || size == Size::Unchanged);
                let (ttl, deadline) = match expiry {
                    Expiry::In(ttl) => (Some(ttl), now + ttl),
                    Expiry::Keep if !is_gone => (state.ttl, state.deadline.unwrap_or(FOR_EVER)),
                    Expiry::Keep | Expiry::Never => (None, FOR_EVER),
                };
                self.write(key, resize(old_bytes, size), ttl, deadline)
            }
            Action::Delete => self.delete(key),
            Action::Expire { .. } | Action::Rename { .. } if is_gone => Ok(()),
            Action::Expire { ttl, condition } => {
                let (old, new) = (state.deadline.unwrap_or(FOR_EVER), ttl.map_or(FOR_EVER, |ttl| now + ttl));
                let applies = match condition {
                    Condition::Always => true,
                    Condition::IfAbsent => old == FOR_EVER,
                    Condition::IfPresent => old != FOR_EVER,
                    Condition::IfLater => new > old,
                    Condition::IfSooner => new < old,
                };
                if !applies {
                    return Ok(());
                }
                self.states[key as usize] = KeyState { ttl, deadline: Some(new), ..state };
                self.push(Op::Expire, key, ttl)
            }
            Action::Rename { to } => {
                let to = self.intern(database, to)?;
                self.delete(key)?;
                self.write(to, state.value_bytes, state.ttl, state.deadline.unwrap_or(FOR_EVER))
            }
        }
    }

    /// For a trace whose keys are stand-ins, and which gives the lengths of the real ones.
    pub(crate) fn set_key_bytes(&mut self, key: &[u8], bytes: u32) -> Result<()> {
        let key = self.intern(0, key)?;
        self.key_lengths[key as usize] = bytes;
        Ok(())
    }

    /// Deletes the keys of one database, or of all.
    pub(crate) fn flush(&mut self, only: Option<u32>) -> Result<()> {
        let databases = self.databases.range_mut(only.unwrap_or(0)..=only.unwrap_or(u32::MAX));
        let keys: Vec<_> = databases.flat_map(|(_, database)| std::mem::take(&mut database.in_use)).collect();
        keys.into_iter().try_for_each(|key| {
            self.states[key as usize].is_in_use = false;
            self.delete(key)
        })
    }

    fn intern(&mut self, database: u32, key: &[u8]) -> Result<KeyId> {
        let database = self.databases.entry(database).or_default();
        let id = match database.ids.get(key) {
            Some(&id) => id,
            None => {
                let id = self.summary.keys;
                ensure!(id < KeyId::MAX, "more than {} distinct keys", grouped(KeyId::MAX));
                self.summary.keys += 1;
                database.ids.insert(key.into(), id);
                self.states.push(KeyState::default());
                self.key_lengths.push(key.len() as u32);
                id
            }
        };
        if !std::mem::replace(&mut self.states[id as usize].is_in_use, true) {
            database.in_use.push(id);
        }
        Ok(id)
    }

    fn delete(&mut self, key: KeyId) -> Result<()> {
        self.states[key as usize].deadline = Some(0);
        self.push(Op::Delete, key, None)
    }

    fn write(&mut self, key: KeyId, value_bytes: Option<u64>, ttl: Option<Millis>, deadline: Millis) -> Result<()> {
        let state = &mut self.states[key as usize];
        *state = KeyState { value_bytes, ttl, deadline: Some(deadline), ..*state };
        // A write straight after a read is the application's own fill. With ours as well, a key
        // that was wanted once would look as if it had been used twice.
        let first_held = self.summary.requests - self.held.len() as u64;
        if let Some(read) = state.latest_request.checked_sub(first_held).and_then(|at| self.held.get_mut(at as usize))
            && read.key == key
            && matches!(read.op, Op::Read | Op::ReadOrFill)
        {
            read.op = Op::Read;
            read.value_bytes = value_bytes.unwrap_or(read.value_bytes);
        }
        self.push(Op::Write, key, (deadline != FOR_EVER).then(|| deadline.saturating_sub(self.now)))
    }

    fn push(&mut self, op: Op, key: KeyId, ttl: Option<Millis>) -> Result<()> {
        let state = &mut self.states[key as usize];
        state.latest_request = self.summary.requests;
        let value_bytes = state.value_bytes.unwrap_or(self.rules.default_value_bytes);
        let delay = self.now - std::mem::replace(&mut self.last_request_at, self.now);
        self.summary.requests += 1;
        let (is_read, is_repeat) = (matches!(op, Op::Read | Op::ReadOrFill), state.was_requested);
        state.was_requested = true;
        self.summary.reads += u64::from(is_read);
        self.summary.repeated_reads += u64::from(is_read && is_repeat);
        self.summary.has_ttls |= ttl.is_some();
        if let Some(oldest) = (self.held.len() == LOOKAHEAD).then(|| self.held.pop_front()).flatten() {
            self.spool.push(oldest).context(SPOOL_FAILED)?;
        }
        self.held.push_back(Request { op, key, value_bytes, ttl, delay });
        Ok(())
    }

    pub(crate) fn finish(mut self, mut notes: Vec<String>) -> Result<Trace> {
        let reasons: String = notes.iter().map(|note| format!("; {note}")).collect();
        ensure!(self.summary.requests != 0, "the trace has no requests{reasons}");
        if self.summary.reads == 0 {
            notes.push("the trace has no reads, so every hit ratio is zero".to_owned());
        }
        if self.times_out_of_order != 0 {
            let lines = grouped(self.times_out_of_order);
            notes.push(format!("time goes back on {lines} of the lines; they are played in the file's order"));
        }
        if self.summary.has_ttls && self.origin.is_none() {
            let rate = grouped(self.rules.requests_per_second);
            notes.push(format!("the trace has TTLs but no times; it is played at {rate} requests a second (--rate)"));
        }
        self.held.into_iter().try_for_each(|request| self.spool.push(request)).context(SPOOL_FAILED)?;
        let bytes = self.states.iter().zip(&self.key_lengths).map(|(state, &key_bytes)| {
            u128::from(state.value_bytes.unwrap_or(self.rules.default_value_bytes)) + u128::from(key_bytes)
        });
        let summary = Summary { distinct_bytes: bytes.sum(), ..self.summary };
        Ok(Trace { spool: self.spool.finish().context(SPOOL_FAILED)?, key_lengths: self.key_lengths, summary, notes })
    }
}

fn resize(old: Option<u64>, size: Size) -> Option<u64> {
    let bytes = match size {
        Size::Unchanged => old?,
        Size::Exactly(bytes) => bytes,
        Size::AtLeast(bytes) => old.unwrap_or(0).max(bytes),
        Size::Plus(bytes) => old.unwrap_or(0).saturating_add(bytes),
    };
    Some(bytes.min(MAX_BYTES))
}

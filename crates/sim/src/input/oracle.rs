//! libCacheSim's `oracleGeneral` traces: packed little-endian records, each of them a read.

use super::lines;
use crate::trace::{Action, Millis, Recorder, Size};
use crate::units::grouped;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, Read};

const RECORD_BYTES: usize = 24;

/// No trace has this many requests.
const MAX_POSITION: i64 = 1 << 40;

struct Record {
    seconds: u32,
    id: u64,
    bytes: u32,
}

/// The format has no signature. What gives it away is the last field, the position of the object's next request.
fn parse(record: &[u8]) -> Option<Record> {
    let (seconds, rest) = record.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (bytes, next) = rest.split_first_chunk()?;
    // Writers differ in how they say "never" and "not known".
    matches!(i64::from_le_bytes(next.try_into().ok()?), -2..MAX_POSITION | i64::MAX).then(|| Record {
        seconds: u32::from_le_bytes(*seconds),
        id: u64::from_le_bytes(*id),
        bytes: u32::from_le_bytes(*bytes),
    })
}

pub(super) fn is_trace(head: &[u8]) -> bool {
    let records: Vec<_> = head.chunks_exact(RECORD_BYTES).map_while(parse).collect();
    let steps_back = records.windows(2).filter(|pair| pair[1].seconds < pair[0].seconds).count();
    // A long good start is enough, so that damage after it is reported with its place.
    records.len() >= (head.len() / RECORD_BYTES).min(64)
        && records.iter().any(|record| record.bytes != 0)
        && steps_back * 4 <= records.len()
}

/// Returns notes for the user.
pub(super) fn read(mut bytes: impl BufRead, recorder: &mut Recorder) -> Result<Vec<String>> {
    let (mut buffer, mut number, mut empty) = (Vec::new(), 0u64, 0u64);
    loop {
        number += 1;
        buffer.clear();
        if bytes.by_ref().take(RECORD_BYTES as u64).read_to_end(&mut buffer)? < RECORD_BYTES {
            break;
        }
        let record = parse(&buffer).with_context(|| format!("record {number} is not in the oracleGeneral format"))?;
        if record.bytes == 0 {
            empty += 1;
            continue;
        }
        recorder.set_time(Millis::from(record.seconds) * 1000);
        let action = Action::Read { size: Size::Exactly(record.bytes.into()), ttl: None };
        recorder.record(0, record.id.to_string().as_bytes(), action)?;
    }
    ensure!(number > 1 || buffer.is_empty(), "it is shorter than one oracleGeneral record");
    let notes = [
        (empty != 0).then(|| format!("requests of size 0 are left out, as in libCacheSim: {}", grouped(empty))),
        (!buffer.is_empty()).then(|| lines::cut_note("record", number)),
    ];
    Ok(notes.into_iter().flatten().collect())
}

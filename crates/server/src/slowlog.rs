//! The commands that took longest: `SLOWLOG`.

use crate::clients::Client;
use crate::resp::Reply;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::time::{Duration, UNIX_EPOCH};

const MOST_WORDS: usize = 32;
const LONGEST_WORD: usize = 128;

struct Entry {
    id: u64,
    unix_time: u64,
    duration: Duration,
    words: Vec<Vec<u8>>,
    /// The address and the name.
    client: [String; 2],
}

#[derive(Default)]
pub(crate) struct SlowLog {
    /// The newest first, and the next id.
    entries: Mutex<(VecDeque<Entry>, u64)>,
}

fn shortened(word: &[u8]) -> Vec<u8> {
    match word.split_at_checked(LONGEST_WORD) {
        Some((start, rest @ [_, ..])) => [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat(),
        _ => word.to_vec(),
    }
}

impl SlowLog {
    pub(crate) fn record<'a>(
        &self,
        client: &Client,
        mut args: impl Iterator<Item = &'a [u8]>,
        duration: Duration,
        most_entries: usize,
    ) {
        let mut words: Vec<_> = args.by_ref().take(MOST_WORDS).map(shortened).collect();
        if let more @ 1.. = args.count() {
            words[MOST_WORDS - 1] = format!("... ({} more arguments)", more + 1).into_bytes();
        }
        let client = [client.address.clone(), client.details.lock().name.clone()];
        let unix_time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (entries, next_id) = &mut *self.entries.lock();
        entries.push_front(Entry { id: *next_id, unix_time, duration, words, client });
        entries.truncate(most_entries);
        *next_id += 1;
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.lock().0.len()
    }

    pub(crate) fn clear(&self) {
        self.entries.lock().0 = VecDeque::new();
    }

    pub(crate) fn write_newest(&self, count: usize, out: &mut Reply) {
        let (entries, _) = &*self.entries.lock();
        out.array(count.min(entries.len()));
        for entry in entries.iter().take(count) {
            out.array(6);
            [entry.id, entry.unix_time, entry.duration.as_micros() as u64].iter().for_each(|&it| out.integer(it));
            out.bulks(&entry.words);
            entry.client.iter().for_each(|text| out.bulk(text));
        }
    }
}

//! Reads `key[,size]` lines, a batch at a time.

use std::io::{BufRead, Read};
use std::ops::Range;

pub const DEFAULT_SIZE: u64 = 1024;
const MAX_LINE_BYTES: usize = 64 << 10;
/// Small, so that several threads still make the requests in nearly the trace's order.
const BATCH_REQUESTS: usize = 256;

#[derive(Default)]
pub struct Batch {
    keys: String,
    requests: Vec<(Range<usize>, u64)>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.requests.iter().map(|(key, size)| (&self.keys[key.clone()], *size))
    }

    fn push(&mut self, key: &str, size: u64) {
        let start = self.keys.len();
        self.keys.push_str(key);
        self.requests.push((start..self.keys.len(), size));
    }

    fn is_full(&self) -> bool {
        self.requests.len() >= BATCH_REQUESTS || self.keys.len() >= MAX_LINE_BYTES
    }
}

pub struct Trace<R> {
    name: String,
    reader: R,
    line: Vec<u8>,
    line_number: u64,
    requests: u64,
    without_size: u64,
    ended: bool,
}

impl<R: BufRead> Trace<R> {
    pub fn new(name: &str, reader: R) -> Self {
        Self {
            name: name.to_owned(),
            reader,
            line: Vec::new(),
            line_number: 0,
            requests: 0,
            without_size: 0,
            ended: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn without_size(&self) -> u64 {
        self.without_size
    }

    /// Replaces the batch with the next requests. There are none after the end or an error.
    pub fn refill(&mut self, batch: &mut Batch) -> Result<(), String> {
        batch.keys.clear();
        batch.requests.clear();
        while !self.ended && !batch.is_full() {
            if let Err(cause) = self.read_line(batch) {
                self.ended = true;
                return Err(format!("{}, line {}: {cause}", self.name, self.line_number));
            }
        }
        Ok(())
    }

    fn read_line(&mut self, batch: &mut Batch) -> Result<(), String> {
        self.line.clear();
        self.line_number += 1;
        let mut bounded = self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        let length = bounded.read_until(b'\n', &mut self.line).map_err(|e| e.to_string())?;
        if length > MAX_LINE_BYTES {
            return Err(format!("longer than {MAX_LINE_BYTES} bytes"));
        }
        self.ended = length == 0;

        let text =
            str::from_utf8(&self.line).map_err(|_| "not UTF-8 text; decompress the trace, or save it as UTF-8")?;
        let text = text.trim_start_matches('\u{feff}').trim().trim_end_matches(',');
        if text.contains(['\r', '\0']) {
            return Err("has a NUL or a lone CR; save the trace as UTF-8 with LF or CRLF".into());
        }
        let (key, size) = text.rsplit_once(',').unwrap_or((text, ""));
        let (key, size) = (key.trim(), size.trim().trim_matches('"'));
        let is_header = self.requests == 0 && size.eq_ignore_ascii_case("size");
        if is_header || key.is_empty() && size.is_empty() {
            return Ok(());
        }
        if key.is_empty() {
            return Err("the key is empty".into());
        }
        batch.push(key, parse_size(size)?);
        self.requests += 1;
        self.without_size += u64::from(size.is_empty());
        Ok(())
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    if text.is_empty() {
        return Ok(DEFAULT_SIZE);
    }
    text.parse().map_err(|error| {
        let shown: String = text.chars().take(40).collect();
        format!(
            "the size {shown:?} is not a whole number of bytes ({error}); \
             lines are `key[,size]`, and a key with a comma in it needs a size"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &[u8]) -> Result<Vec<(String, u64)>, String> {
        let (mut trace, mut batch) = (Trace::new("t", text), Batch::default());
        let mut requests = Vec::new();
        loop {
            trace.refill(&mut batch)?;
            if batch.is_empty() {
                return Ok(requests);
            }
            requests.extend(batch.iter().map(|(key, size)| (key.to_owned(), size)));
        }
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let expected = vec![("a".to_owned(), 10), ("b".to_owned(), DEFAULT_SIZE)];
        for text in ["a,10\nb\n", "\u{feff}a,10\r\n\r\nb", "Key,Size\n a , 10 \n,\nb,\n\n", "a,\"10\",\nb,,\n"] {
            assert_eq!(read(text.as_bytes()).as_ref(), Ok(&expected), "{text:?}");
        }
    }

    #[test]
    fn a_key_is_any_text() {
        let key = "GET /größe?q=\"a,b\"";
        assert_eq!(read(format!("{key},7").as_bytes()), Ok(vec![(key.to_owned(), 7)]));
    }

    #[test]
    fn no_request_is_lost_between_batches() {
        let expected: Vec<_> = (0..1000).map(|n| (format!("k{n}"), n)).collect();
        let text: String = expected.iter().map(|(key, n)| format!("{key},{n}\n")).collect();
        assert_eq!(read(text.as_bytes()), Ok(expected));
    }

    #[test]
    fn an_error_names_the_line_and_the_cause() {
        let long = vec![b'x'; MAX_LINE_BYTES + 1];
        for (line, cause) in [
            (&b"b,-1"[..], "the size \"-1\" is not"),
            (b"b,99999999999999999999", "the size"),
            (b",5", "the key is empty"),
            (b"\xff,5", "not UTF-8"),
            (b"b,1\rc,2", "has a NUL or a lone CR"),
            (&long, "longer than"),
        ] {
            let error = read(&[b"a,1\n\n", line].concat()).unwrap_err();
            assert!(error.starts_with(&format!("t, line 3: {cause}")), "{error}");
        }
    }
}

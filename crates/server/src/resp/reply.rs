//! Writing replies in RESP2 or RESP3. A client's text goes out only with its length before it, or
//! with its line breaks blanked, so it can never pass for another reply.

use crate::error::Error;
use crate::number::format_score;

/// A connection's unsent replies.
pub(crate) struct Reply {
    pub(crate) buffer: Vec<u8>,
    pub(crate) is_resp3: bool,
    /// Strings that would take the buffer past this are dropped, and the connection must close.
    pub(crate) limit: usize,
    pub(crate) has_overflowed: bool,
}

impl Reply {
    pub(crate) fn new() -> Self {
        Self { buffer: Vec::new(), is_resp3: false, limit: usize::MAX, has_overflowed: false }
    }

    #[inline]
    pub(crate) fn line(&mut self, kind: u8, text: &[u8]) {
        self.buffer.reserve(text.len() + 3);
        self.buffer.push(kind);
        self.buffer.extend_from_slice(text);
        self.buffer.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub(crate) fn header(&mut self, kind: u8, number: impl itoa::Integer) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    pub(crate) fn status(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    #[inline]
    pub(crate) fn ok(&mut self) {
        self.status("OK");
    }

    pub(crate) fn error(&mut self, error: &Error) {
        self.line(b'-', error.0.replace(['\r', '\n'], " ").as_bytes());
    }

    #[inline]
    pub(crate) fn integer(&mut self, value: impl itoa::Integer) {
        self.header(b':', value);
    }

    /// 1 or 0, in both protocols.
    pub(crate) fn flag(&mut self, value: bool) {
        self.integer(u8::from(value));
    }

    #[inline]
    pub(crate) fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.has_overflowed |= self.buffer.len() + bytes.len() > self.limit;
        if !self.has_overflowed {
            self.header(b'$', bytes.len());
            self.buffer.reserve(bytes.len() + 2);
            self.buffer.extend_from_slice(bytes);
            self.buffer.extend_from_slice(b"\r\n");
        }
    }

    pub(crate) fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub(crate) fn integer_or_null(&mut self, value: Option<impl itoa::Integer>) {
        match value {
            Some(value) => self.integer(value),
            None => self.null(),
        }
    }

    pub(crate) fn bulks(&mut self, items: &[impl AsRef<[u8]>]) {
        self.array(items.len());
        items.iter().for_each(|item| self.bulk(item));
    }

    /// Prose, which redis-cli prints without quoting.
    pub(crate) fn text(&mut self, text: &str) {
        if self.is_resp3 {
            self.header(b'=', text.len() + 4);
            self.buffer.extend_from_slice(b"txt");
            self.line(b':', text.as_bytes());
        } else {
            self.bulk(text);
        }
    }

    pub(crate) fn double(&mut self, value: f64) {
        let text = format_score(value);
        if self.is_resp3 { self.line(b',', text.as_bytes()) } else { self.bulk(text) }
    }

    pub(crate) fn double_or_null(&mut self, value: Option<f64>) {
        match value {
            Some(value) => self.double(value),
            None => self.null(),
        }
    }

    #[inline]
    pub(crate) fn null(&mut self) {
        self.buffer.extend_from_slice(if self.is_resp3 { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub(crate) fn null_array(&mut self) {
        if self.is_resp3 { self.null() } else { self.header(b'*', -1) }
    }

    pub(crate) fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub(crate) fn set(&mut self, len: usize) {
        self.header(if self.is_resp3 { b'~' } else { b'*' }, len);
    }

    pub(crate) fn map(&mut self, len: usize) {
        if self.is_resp3 { self.header(b'%', len) } else { self.array(len * 2) }
    }

    /// Starts a list of items that may be pairs, which RESP3 nests and RESP2 lays flat.
    /// Start each pair with [`pair`](Self::pair).
    pub(crate) fn items(&mut self, len: usize, are_pairs: bool) {
        self.array(if are_pairs && !self.is_resp3 { len * 2 } else { len });
    }

    pub(crate) fn pair(&mut self) {
        if self.is_resp3 {
            self.array(2);
        }
    }
}

//! An incremental parser of requests. It resumes where it stopped, and allocates only for
//! arguments that have arrived.

use super::words;
use crate::error::{Error, Outcome};
use crate::number::parse_integer;
use std::ops::Range;

/// A command's name and its arguments.
pub(crate) type Args<'a> = &'a [&'a [u8]];
pub(crate) type ArgList<'a> = smallvec::SmallVec<[&'a [u8]; 8]>;

const LONGEST_LINE: usize = 64 << 10;
const MOST_ARGS: i64 = i32::MAX as i64;
const MOST_ARGS_BEFORE_AUTH: i64 = 10;
const LONGEST_BULK_BEFORE_AUTH: i64 = 16 << 10;

/// A longer list of arguments is freed after its request.
const KEPT_ARGS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct RequestLimits {
    pub(crate) longest_bulk: u64,
    pub(crate) is_authenticated: bool,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// Offsets, here and below, count from the start of the request.
    position: usize,
    /// No line ends between `position` and here.
    searched: usize,
    missing_args: Option<usize>,
    bulk_len: Option<usize>,
    bulks: Vec<Range<usize>>,
    inline: Vec<Vec<u8>>,
    /// The lengths of the arguments so far, whether or not the last has arrived.
    declared: usize,
    /// What is left of a request that is being skipped: bytes, and then arguments.
    skipped: (usize, usize),
}

fn violation(what: &str) -> Error {
    Error::new(format!("ERR Protocol error: {what}"))
}

impl Parser {
    /// Continues with the request that starts `input`, and gives its length once it is whole.
    /// Then take its [`args`](Self::args), and [`reset`](Self::reset).
    #[inline]
    pub(crate) fn parse(&mut self, input: &[u8], limits: RequestLimits) -> Outcome<Option<usize>> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.parse_array(input, limits),
            Some(_) => {
                let Some(line) = self.line(input, "too big inline request")? else { return Ok(None) };
                self.inline = words::split(line).ok_or_else(|| violation("unbalanced quotes in request"))?;
                Ok(Some(self.position))
            }
        }
    }

    fn parse_array(&mut self, input: &[u8], limits: RequestLimits) -> Outcome<Option<usize>> {
        if self.missing_args.is_none() {
            let Some(line) = self.line(input, "too big mbulk count string")? else { return Ok(None) };
            let count = header_number(line).filter(|&count| count <= MOST_ARGS);
            let count = count.ok_or_else(|| violation("invalid multibulk length"))?;
            if count > MOST_ARGS_BEFORE_AUTH && !limits.is_authenticated {
                return Err(violation("unauthenticated multibulk length"));
            }
            self.missing_args = Some(count.max(0) as usize);
        }
        while let Some(missing @ 1..) = self.missing_args {
            if self.bulk_len.is_none() {
                self.bulk_len = self.parse_bulk_header(input, limits)?;
                self.declared += self.bulk_len.unwrap_or(0);
            }
            let Some(end) = self.bulk_len.map(|len| self.position + len) else { return Ok(None) };
            match input.get(end..end + 2) {
                None => return Ok(None),
                Some(b"\r\n") => self.bulks.push(self.position..end),
                Some(_) => return Err(violation("bulk string is longer than its declared length")),
            }
            (self.position, self.bulk_len, self.missing_args) = (end + 2, None, Some(missing - 1));
        }
        Ok(Some(self.position))
    }

    #[inline]
    fn parse_bulk_header(&mut self, input: &[u8], limits: RequestLimits) -> Outcome<Option<usize>> {
        let start = self.position;
        let Some(line) = self.line(input, "too big bulk count string")? else { return Ok(None) };
        if input[start] != b'$' {
            return Err(violation(&format!("expected '$', got '{}'", char::from(input[start]))));
        }
        match header_number(line).filter(|&len| len >= 0 && len as u64 <= limits.longest_bulk) {
            None => Err(violation("invalid bulk length")),
            Some(len) if len > LONGEST_BULK_BEFORE_AUTH && !limits.is_authenticated => {
                Err(violation("unauthenticated bulk length"))
            }
            Some(len) => Ok(Some(len as usize)),
        }
    }

    /// Consumes the next line, and returns it without its LF.
    #[inline]
    fn line<'a>(&mut self, input: &'a [u8], too_long: &str) -> Outcome<Option<&'a [u8]>> {
        let (start, from) = (self.position, self.searched.max(self.position));
        let window = &input[from..input.len().min(start + LONGEST_LINE + 1)];
        match window.iter().position(|&byte| byte == b'\n') {
            Some(offset) => {
                self.position = from + offset + 1;
                Ok(Some(&input[start..from + offset]))
            }
            None if input.len() - start > LONGEST_LINE => Err(violation(too_long)),
            None => {
                self.searched = input.len();
                Ok(None)
            }
        }
    }

    /// Empty for a blank line or an empty array, which get no reply.
    #[inline]
    pub(crate) fn args<'a>(&'a self, input: &'a [u8]) -> ArgList<'a> {
        if self.inline.is_empty() {
            self.bulks(input).collect()
        } else {
            self.inline.iter().map(Vec::as_slice).collect()
        }
    }

    /// The arguments of a request that is not inline. They outlast a [`reset`](Self::reset).
    #[inline]
    pub(crate) fn bulks<'a>(&self, input: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.bulks.iter().map(|bulk| &input[bulk.clone()])
    }

    /// Forgets the request, whole or not.
    #[inline]
    pub(crate) fn reset(&mut self) {
        (self.position, self.searched, self.missing_args, self.bulk_len, self.declared) = (0, 0, None, None, 0);
        self.inline = Vec::new();
        self.bulks.clear();
        self.bulks.shrink_to(KEPT_ARGS);
    }

    /// The sum of the lengths that an unfinished request has declared for its words.
    pub(crate) fn declared(&self) -> usize {
        self.declared
    }

    /// The least length that an unfinished request can have.
    pub(crate) fn least_len(&self) -> usize {
        self.position + self.bulk_len.map_or(0, |len| len + 2)
    }

    /// Gives up an unfinished array, all of which is then to be [skipped](Self::skip).
    pub(crate) fn abandon(&mut self) {
        self.skipped = (self.least_len(), self.missing_args.unwrap_or(0) - usize::from(self.bulk_len.is_some()));
        self.reset();
    }

    #[inline]
    pub(crate) fn is_skipping(&self) -> bool {
        self.skipped != (0, 0)
    }

    /// Says how many bytes of `input` are the abandoned request's.
    pub(crate) fn skip(&mut self, input: &[u8], limits: RequestLimits) -> Outcome<usize> {
        let mut passed = 0;
        loop {
            let (bytes, args) = self.skipped;
            let count = bytes.min(input.len() - passed);
            (passed, self.skipped.0) = (passed + count, bytes - count);
            if count < bytes || args == 0 {
                return Ok(passed);
            }
            let Some(len) = self.parse_bulk_header(&input[passed..], limits)? else { return Ok(passed) };
            self.skipped = (self.position + len + 2, args - 1);
            self.reset();
        }
    }

    #[inline]
    pub(crate) fn has_begun(&self) -> bool {
        self.position != 0 || self.searched != 0
    }

    /// How many words of an array have arrived.
    pub(crate) fn words(&self) -> usize {
        self.bulks.len()
    }

    pub(crate) fn memory(&self) -> usize {
        self.bulks.capacity() * size_of::<Range<usize>>()
    }
}

/// Takes the usual request in one step: a whole array, of words that are under 10,000 bytes. It gives `word` each of
/// them, and returns what follows. Anything else, errors included, is for a [`Parser`].
///
/// Such words are within every limit, except on their number before `AUTH`.
#[inline]
pub(crate) fn split_whole<'a>(input: &'a [u8], mut word: impl FnMut(&'a [u8])) -> Option<&'a [u8]> {
    let (count, mut rest) = short_header(input, b'*').filter(|&(count, _)| count != 0)?;
    for _ in 0..count {
        let (len, body) = short_header(rest, b'$')?;
        let (bytes, end) = body.split_at_checked(len)?;
        rest = end.strip_prefix(b"\r\n")?;
        word(bytes);
    }
    Some(rest)
}

/// A number of up to four digits, and what follows its line.
#[inline(always)]
fn short_header(input: &[u8], kind: u8) -> Option<(usize, &[u8])> {
    let digit = |byte: &u8| byte.is_ascii_digit().then(|| usize::from(byte - b'0'));
    let [found, first, rest @ ..] = input else { return None };
    let (mut number, mut rest) = (digit(first).filter(|_| *found == kind)?, rest);
    loop {
        match rest {
            [b'\r', b'\n', rest @ ..] => return Some((number, rest)),
            [next, more @ ..] if (1..1000).contains(&number) => (number, rest) = (number * 10 + digit(next)?, more),
            _ => return None,
        }
    }
}

#[inline]
fn header_number(line: &[u8]) -> Option<i64> {
    parse_integer(line.get(1..)?.strip_suffix(b"\r")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: RequestLimits = RequestLimits { longest_bulk: 512 << 20, is_authenticated: true };

    #[test]
    fn a_request_may_arrive_a_byte_at_a_time() {
        for request in [&b"*2\r\n$4\r\nECHO\r\n$3\r\na\r\n\r\n"[..], b"ECHO \"a\\r\\n\"\r\n"] {
            let mut parser = Parser::default();
            (0..request.len()).for_each(|len| assert_eq!(parser.parse(&request[..len], LIMITS), Ok(None)));
            assert_eq!(parser.parse(request, LIMITS), Ok(Some(request.len())));
            assert_eq!(parser.args(request)[..], [&b"ECHO"[..], b"a\r\n"]);
        }
    }

    #[test]
    fn a_request_can_be_abandoned_anywhere_and_skipped_in_any_steps() {
        let (input, len) = (b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$10\r\n$1\r\n*1\r\nab\r\nPING\r\n", 36);
        for (seen, step) in (4..len).flat_map(|seen| [1, 3, 100].map(|step| (seen, step))) {
            let (mut parser, mut start, mut end) = (Parser::default(), 0, seen);
            assert_eq!(parser.parse(&input[..seen], LIMITS), Ok(None));
            parser.abandon();
            while parser.is_skipping() {
                start += parser.skip(&input[start..end], LIMITS).unwrap();
                end = input.len().min(end + step);
            }
            assert_eq!((start, parser.parse(&input[start..], LIMITS)), (len, Ok(Some(6))), "{seen}, {step}");
        }
    }

    #[test]
    fn what_is_split_in_one_step_is_what_the_parser_finds() {
        let (request, mut taken) = (b"*3\r\n$1\r\na\r\n$0\r\n\r\n$10\r\n$1\r\n*1\r\nab\r\n*1\r\n", 0);
        for (at, byte) in (0..request.len()).flat_map(|at| b"0129-+ *$\r\nx".map(|byte| (at, byte))) {
            // The byte replaces one, or comes before it.
            for input in [at + 1, at].map(|end| [&request[..at], &[byte], &request[end..]].concat()) {
                let (mut parser, mut words) = (Parser::default(), Vec::new());
                let Some(rest) = split_whole(&input, |word| words.push(word)) else { continue };
                assert_eq!(parser.parse(&input, LIMITS), Ok(Some(input.len() - rest.len())), "{input:?}");
                assert_eq!(parser.args(&input)[..], words);
                taken += 1;
            }
        }
        assert!(taken > 100);
    }

    #[test]
    fn declared_lengths_allocate_nothing() {
        let mut parser = Parser::default();
        assert_eq!(parser.parse(b"*2147483647\r\n$536870912\r\nabc", LIMITS), Ok(None));
        assert_eq!(parser.memory(), 0);
    }
}

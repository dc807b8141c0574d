//! Lua 5.1's patterns. Its own matcher recurses without a bound, and cannot be interrupted.

use super::fault::{Fallible, Fault};
use super::host::Pacer;
use super::native::until_nul;
use smallvec::SmallVec;
use std::ops::Range;

const MOST_CAPTURES: usize = 32;
/// Each repetition or bracket in a pattern takes a level. The subject's length takes none.
const DEEPEST: usize = 250;

#[derive(Clone)]
pub(super) enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

pub(super) struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    pub(super) captures: SmallVec<[Capture; 4]>,
    pacer: Pacer<'a>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(subject: &'a [u8], pattern: &'a [u8], pacer: Pacer<'a>) -> Self {
        Self { subject, pattern: until_nul(pattern), captures: SmallVec::new(), pacer }
    }

    /// The first match that starts at `from`, or after it unless `is_anchored`.
    pub(super) fn search(&mut self, from: usize, is_anchored: bool) -> Fallible<Option<Range<usize>>> {
        for start in (from..=self.subject.len()).take(if is_anchored { 1 } else { usize::MAX }) {
            self.captures.clear();
            if let Some(end) = self.rest(start, self.pattern, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Where `pattern` ends if it matches from `at`. A failure leaves the captures as they were.
    fn rest(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Fallible<Option<usize>> {
        if depth > DEEPEST {
            return Err(Fault::here("pattern too complex"));
        }
        loop {
            self.pacer.step(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest, depth),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(Fault::here("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
                _ => match split_class(pattern)? {
                    (class, [b'?', rest @ ..]) => {
                        if self.accepts(class, at)?
                            && let Some(end) = self.rest(at + 1, rest, depth + 1)?
                        {
                            return Ok(Some(end));
                        }
                        (Some(at), rest)
                    }
                    (class, [b'*', rest @ ..]) => return self.greedy(class, 0, at, rest, depth),
                    (class, [b'+', rest @ ..]) => return self.greedy(class, 1, at, rest, depth),
                    (class, [b'-', rest @ ..]) => return self.lazy(class, at, rest, depth),
                    (class, rest) => (self.accepts(class, at)?.then_some(at + 1), rest),
                },
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    #[inline]
    fn accepts(&mut self, class: &[u8], at: usize) -> Fallible<bool> {
        self.pacer.step(class.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| is_in_class(class, byte)))
    }

    fn greedy(&mut self, class: &[u8], least: usize, at: usize, rest: &[u8], depth: usize) -> Fallible<Option<usize>> {
        let mut most = 0;
        while self.accepts(class, at + most)? {
            most += 1;
        }
        for count in (least..=most).rev() {
            if let Some(end) = self.rest(at + count, rest, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn lazy(&mut self, class: &[u8], mut at: usize, rest: &[u8], depth: usize) -> Fallible<Option<usize>> {
        loop {
            let end = self.rest(at, rest, depth + 1)?;
            if end.is_some() || !self.accepts(class, at)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8], depth: usize) -> Fallible<Option<usize>> {
        if self.captures.len() == MOST_CAPTURES {
            return Err(Fault::here("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> Fallible<Option<usize>> {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| Fault::here("invalid pattern capture"))?;
        self.captures[index] = Capture::Text(start..at);
        let end = self.rest(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Fallible<Option<usize>> {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1usize;
        for (offset, &byte) in self.subject[at..].iter().enumerate().skip(1) {
            self.pacer.step(1)?;
            unclosed = if byte == close { unclosed - 1 } else { unclosed + usize::from(byte == open) };
            if unclosed == 0 {
                return Ok(Some(at + offset + 1));
            }
        }
        Ok(None)
    }

    fn frontier<'p>(&mut self, at: usize, pattern: &'p [u8]) -> Fallible<(Option<usize>, &'p [u8])> {
        if !pattern.starts_with(b"[") {
            return Err(Fault::here("missing '[' after '%f' in pattern"));
        }
        let (class, rest) = split_class(pattern)?;
        self.pacer.step(class.len())?;
        // Beyond each end of the subject is a NUL.
        let has = |at: usize| is_in_class(class, self.subject.get(at).copied().unwrap_or(0));
        Ok(((!has(at.wrapping_sub(1)) && has(at)).then_some(at), rest))
    }

    fn repeated(&mut self, at: usize, digit: u8) -> Fallible<Option<usize>> {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            None | Some(Capture::Open(_)) => Err(Fault::here("invalid capture index")),
            Some(Capture::Position(_)) => Ok(None),
            Some(Capture::Text(span)) => {
                self.pacer.step(span.len() / 16)?;
                Ok(self.subject[at..].starts_with(&self.subject[span.clone()]).then_some(at + span.len()))
            }
        }
    }
}

/// Splits off the item that matches one byte.
#[inline]
fn split_class(pattern: &[u8]) -> Fallible<(&[u8], &[u8])> {
    let len = match pattern {
        [b'%'] => return Err(Fault::here("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', set @ ..] => {
            // The first member may be a closing bracket.
            let mut end = 1 + usize::from(set.starts_with(b"^"));
            loop {
                let member = pattern.get(end).ok_or_else(|| Fault::here("malformed pattern (missing ']')"))?;
                end += if *member == b'%' { 2 } else { 1 };
                if pattern.get(end) == Some(&b']') {
                    break end + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

#[inline]
fn is_in_class(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => is_in_named_class(*name, byte),
        [b'[', b'^', set @ .., b']'] => !is_in_set(set, byte),
        [b'[', set @ .., b']'] => is_in_set(set, byte),
        _ => class == [byte],
    }
}

fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        let (is_in, rest) = match set {
            [] => return false,
            [b'%', name, rest @ ..] => (is_in_named_class(*name, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_in {
            return true;
        }
        set = rest;
    }
}

fn is_in_named_class(name: u8, byte: u8) -> bool {
    let is_in = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_in != name.is_ascii_uppercase()
}

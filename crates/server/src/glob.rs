//! Redis's glob patterns, matched in one pass over the text with no backtracking.
//!
//! Bit `i` of the state says that the pattern's first `i` single-byte items can match the text so
//! far. A byte moves each bit up if the next item accepts it, and a star lets a bit stay.

use crate::error::{Error, Outcome};
use smallvec::{SmallVec, smallvec};

/// Bounds the work for each byte of text to 65 words.
const LONGEST_PATTERN: usize = 4096;

pub(crate) struct Glob {
    /// For each byte value, a row of the states that it can lead into.
    entered_by: Vec<u64>,
    stars: Vec<u64>,
    items: usize,
}

impl Glob {
    /// What one for this pattern takes.
    pub(crate) fn memory_for(pattern: &[u8]) -> usize {
        257 * (pattern.len() / 64 + 1) * size_of::<u64>()
    }

    pub(crate) fn check(pattern: &[u8]) -> Outcome {
        if pattern.len() > LONGEST_PATTERN {
            return Err(Error::new(format!("ERR pattern is longer than {LONGEST_PATTERN} bytes")));
        }
        Ok(())
    }

    pub(crate) fn new(mut pattern: &[u8]) -> Outcome<Self> {
        Self::check(pattern)?;
        let words = pattern.len() / 64 + 1;
        let (mut entered_by, mut stars, mut items) = (vec![0; 256 * words], vec![0; words], 0);
        while let [first, rest @ ..] = pattern {
            pattern = rest;
            if *first == b'*' {
                stars[items / 64] |= 1 << (items % 64);
                continue;
            }
            items += 1;
            let mut accept = |byte: u8| entered_by[usize::from(byte) * words + items / 64] |= 1 << (items % 64);
            match first {
                b'?' => (0..=255).for_each(accept),
                b'[' => {
                    (0..=255).zip(class(&mut pattern)).filter(|(_, is_in)| *is_in).for_each(|(byte, _)| accept(byte))
                }
                b'\\' => accept(*pattern.split_off_first().unwrap_or(first)),
                _ => accept(*first),
            }
        }
        Ok(Self { entered_by, stars, items })
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let words = self.stars.len();
        let mut state: SmallVec<[u64; 2]> = smallvec![0; words];
        state[0] = 1;
        for &byte in text {
            let (mut carry, mut alive) = (0, 0);
            let row = &self.entered_by[usize::from(byte) * words..];
            for ((word, entered), stars) in state.iter_mut().zip(row).zip(&self.stars) {
                (*word, carry) = ((*word << 1 | carry) & entered | *word & stars, *word >> 63);
                alive |= *word;
            }
            if alive == 0 {
                return false;
            }
        }
        state[self.items / 64] >> (self.items % 64) & 1 == 1
    }
}

/// Consumes a class after its `[`. As in Redis, the end of the pattern closes it too.
fn class(pattern: &mut &[u8]) -> [bool; 256] {
    let is_negated = pattern.first() == Some(&b'^');
    *pattern = &pattern[usize::from(is_negated)..];
    let mut members = [is_negated; 256];
    loop {
        let (from, to, rest) = match *pattern {
            [] => return members,
            [b'\\', byte, rest @ ..] => (byte, byte, rest),
            [b']', rest @ ..] => {
                *pattern = rest;
                return members;
            }
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [byte, rest @ ..] => (byte, byte, rest),
        };
        members[usize::from(*from)..=usize::from(*to)].fill(!is_negated);
        *pattern = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        Glob::new(pattern.as_bytes()).unwrap().matches(text.as_bytes())
    }

    #[test]
    fn follows_redis_syntax() {
        for (pattern, yes, no) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hellox"),
            ("h[^e]llo", "hallo", "hello"),
            ("h[c-a]llo", "hbllo", "hdllo"),
            (r"a\*", "a*", "ab"),
            ("a[bc", "ac", "a["),
            ("", "", "a"),
        ] {
            assert!(matches(pattern, yes) && !matches(pattern, no), "{pattern}");
        }
    }

    #[test]
    fn many_stars_cannot_blow_up() {
        let (pattern, text) = ("a*".repeat(2000) + "b", "a".repeat(20_000));
        assert!(!matches(&pattern, &text));
        assert!(matches(&pattern, &(text + "b")));
        assert!(Glob::new(&[b'a'; LONGEST_PATTERN + 1]).is_err());
    }
}

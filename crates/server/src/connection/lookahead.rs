//! Parsing the next requests of a pipeline before any of them runs, to learn their keys.
//!
//! A window ends with the first command that is not a plain data command. Only such a command can
//! change the database, the limits or the authentication. Whatever a window cannot hold, errors
//! included, is left to the incremental parser in its turn.

use crate::catalog::{Catalog, Command, Keys};
use crate::keyspace::{MANY_KEYS, PREFETCHED_KEYS};
use crate::resp::{Args, split_whole};
use smallvec::SmallVec;

const MOST_REQUESTS: usize = 32;

/// Bounds the parsing that is wasted on a request which does not fit.
const MOST_BYTES: usize = 32 << 10;

/// A window is closed once it has this many words, so that it seldom needs the heap.
const ENOUGH_WORDS: usize = 192;

pub(crate) struct Request {
    pub(crate) command: &'static Command,
    pub(crate) len: usize,
    words: usize,
}

#[derive(Default)]
pub(crate) struct Window<'a> {
    requests: SmallVec<[Request; MOST_REQUESTS]>,
    words: SmallVec<[&'a [u8]; 256]>,
    keys: SmallVec<[&'a [u8]; 2 * PREFETCHED_KEYS]>,
}

impl<'a> Window<'a> {
    /// Takes requests from the start of an authenticated client's `input`.
    #[inline]
    pub(crate) fn fill(&mut self, input: &'a [u8], catalog: &Catalog) {
        let mut input = &input[..input.len().min(MOST_BYTES)];
        while self.has_room() {
            let start = self.words.len();
            let Some(rest) = split_whole(input, |word| self.words.push(word)) else { break };
            let args = &self.words[start..];
            let Ok(command) = catalog.find(args) else { break };
            self.requests.push(Request { command, len: input.len() - rest.len(), words: args.len() });
            input = rest;
            match command.keys {
                _ if !command.is_data || !command.takes(args.len()) => break,
                Keys::Span(1, 1, _) => self.keys.push(args[1]),
                _ => self
                    .keys
                    .extend(Some(command.keys_in(args)).filter(|keys| keys.len() < MANY_KEYS).into_iter().flatten()),
            }
        }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.requests.len() < MOST_REQUESTS && self.keys.len() < PREFETCHED_KEYS && self.words.len() < ENOUGH_WORDS
    }

    /// Without those of the commands that prefetch their own.
    pub(crate) fn keys(&self) -> &[&'a [u8]] {
        &self.keys
    }

    pub(crate) fn requests(&self) -> impl ExactSizeIterator<Item = (&Request, Args<'_>)> {
        let mut rest = &self.words[..];
        self.requests.iter().map(move |request| {
            let args;
            (args, rest) = rest.split_at(request.words);
            (request, args)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::catalog;

    fn encoded(lines: &[&str]) -> String {
        let bulk = |word: &str| format!("${}\r\n{word}\r\n", word.len());
        let request =
            |line: &&str| format!("*{}\r\n{}", line.split(' ').count(), line.split(' ').map(bulk).collect::<String>());
        lines.iter().map(request).collect()
    }

    /// The number of requests in the first window, and its keys.
    fn first_window(lines: &[&str]) -> (usize, String) {
        let (input, mut window) = (encoded(lines), Window::default());
        window.fill(input.as_bytes(), catalog(false));
        (window.requests.len(), String::from_utf8(window.keys().join(&b' ')).unwrap())
    }

    #[test]
    fn only_keys_of_this_database_that_no_command_prefetches_itself_are_taken() {
        let lines = ["get a", "mset b 1 c 2", "mget 1 2 3 4 5 6 7 8", "sintercard 1 d limit 1", "select 1", "get e"];
        assert_eq!(first_window(&lines), (5, "a b c d".to_owned()));
    }

    #[test]
    fn a_window_is_bounded_in_requests_keys_words_and_bytes() {
        assert_eq!(first_window(&["mget 1 2 3 4 5 6 7 8"; 1000]).0, ENOUGH_WORDS.div_ceil(9));
        assert_eq!(first_window(&["randomkey"; 1000]).0, MOST_REQUESTS);
        assert_eq!(first_window(&["mget a b c d"; 1000]).0, PREFETCHED_KEYS / 4);
        assert_eq!(first_window(&[&*format!("sadd s{}", " m".repeat(ENOUGH_WORDS)); 3]).0, 1);
        assert_eq!(first_window(&["get a", &format!("del{}", " k".repeat(MOST_BYTES))]).0, 1);
    }
}

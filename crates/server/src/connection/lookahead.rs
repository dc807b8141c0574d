//! Parsing the next requests of a pipeline before any of them runs, to learn their keys.
//!
//! A window ends with the first command that is not a plain data command. Only such a command can
//! change the database, the limits or the authentication, so each request is parsed just as it
//! would be in its turn. Whatever a window cannot hold, errors included, is left to that turn.

use crate::catalog::{Catalog, Command};
use crate::keyspace::{MANY_KEYS, PREFETCHED_KEYS};
use crate::resp::{Args, Parser, RequestLimits};
use smallvec::SmallVec;

const MOST_REQUESTS: usize = 32;

/// Bounds the parsing that is wasted on a request which does not fit.
const MOST_BYTES: usize = 32 << 10;

/// A window is closed once it has this many words, so that it seldom needs the heap.
const ENOUGH_WORDS: usize = 192;

pub(crate) struct Request {
    /// `None` if it names no command.
    pub(crate) command: Option<&'static Command>,
    pub(crate) len: usize,
    /// What the parser held for it, which counts towards `client-query-buffer-limit`.
    pub(crate) parser_memory: usize,
    words: usize,
}

#[derive(Default)]
pub(crate) struct Window<'a> {
    requests: SmallVec<[Request; MOST_REQUESTS]>,
    words: SmallVec<[&'a [u8]; 256]>,
    keys: SmallVec<[&'a [u8]; 2 * PREFETCHED_KEYS]>,
}

impl<'a> Window<'a> {
    /// Whether a window would hold the whole request of `len` bytes that starts `input`, and
    /// something follows it.
    #[inline]
    pub(crate) fn can_open(input: &[u8], len: usize) -> bool {
        len < input.len().min(MOST_BYTES) && input[0] == b'*'
    }

    /// Takes requests from the start of `input`. The parser may be within the first, and is left reset.
    pub(crate) fn fill(&mut self, parser: &mut Parser, input: &'a [u8], limits: RequestLimits, catalog: &Catalog) {
        let mut input = &input[..input.len().min(MOST_BYTES)];
        // The words of an inline request are not slices of the input.
        while self.has_room()
            && input.starts_with(b"*")
            && let Ok(Some(len)) = parser.parse(input, limits)
        {
            let start = self.words.len();
            self.words.extend(parser.bulks(input));
            let args = &self.words[start..];
            let command = if args.is_empty() { None } else { catalog.find(args).ok() };
            self.requests.push(Request { command, len, parser_memory: parser.memory(), words: args.len() });
            parser.reset();
            input = &input[len..];
            let Some(command) = command.filter(|command| command.is_data) else { break };
            if command.takes(args.len()) {
                let keys = command.keys_in(args);
                if keys.len() < MANY_KEYS {
                    self.keys.extend(keys);
                }
            }
        }
        parser.reset();
    }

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

    const LIMITS: RequestLimits = RequestLimits { longest_bulk: 512 << 20, is_authenticated: true };

    fn encoded(lines: &[&str]) -> String {
        let bulk = |word: &str| format!("${}\r\n{word}\r\n", word.len());
        let request =
            |line: &&str| format!("*{}\r\n{}", line.split(' ').count(), line.split(' ').map(bulk).collect::<String>());
        lines.iter().map(request).collect()
    }

    /// The number of requests in the first window, and its keys.
    fn first_window(lines: &[&str]) -> (usize, String) {
        let (input, mut window) = (encoded(lines), Window::default());
        window.fill(&mut Parser::default(), input.as_bytes(), LIMITS, catalog(false));
        (window.requests.len(), String::from_utf8(window.keys().join(&b' ')).unwrap())
    }

    #[test]
    fn only_keys_of_this_database_that_no_command_prefetches_itself_are_taken() {
        let lines = ["get a", "mset b 1 c 2", "mget 1 2 3 4 5 6 7 8", "sintercard 1 d limit 1", "select 1", "get e"];
        assert_eq!(first_window(&lines), (5, "a b c d".to_owned()));
    }

    #[test]
    fn a_window_is_bounded_in_requests_keys_words_and_bytes() {
        assert_eq!(first_window(&["get"; 1000]).0, MOST_REQUESTS);
        assert_eq!(first_window(&["mget a b c d"; 1000]).0, PREFETCHED_KEYS / 4);
        assert_eq!(first_window(&[&*format!("sadd s{}", " m".repeat(ENOUGH_WORDS)); 3]).0, 1);
        assert_eq!(first_window(&["get a", &format!("del{}", " k".repeat(MOST_BYTES))]).0, 1);
    }

    #[test]
    fn the_parser_can_start_again_wherever_the_input_stops() {
        let (first, input) = (encoded(&["get a"]).len(), encoded(&["get a", "set key value"]));
        for end in first..input.len() {
            // The batch may have had room for the window's request, or not.
            for (served, next) in [(0, first), (first, input.len() - first)] {
                let mut parser = Parser::default();
                Window::default().fill(&mut parser, &input.as_bytes()[..end], LIMITS, catalog(false));
                assert_eq!(parser.parse(&input.as_bytes()[served..], LIMITS), Ok(Some(next)), "{served}, {end}");
            }
        }
    }
}

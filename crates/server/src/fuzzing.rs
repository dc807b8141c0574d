//! Entry points for the fuzz targets. Each panics if a property fails.

use crate::config::file::{lines, load, words_of};
use crate::config::{directives, rewrite::rewritten};
use crate::glob::Glob;
use crate::resp::{Parser, RequestLimits, split_whole};
use std::path::Path;

/// The requests in `input` and the error that ends them, when it arrives `step` bytes at a time.
fn requests(input: &[u8], step: usize, limits: RequestLimits) -> (Vec<Vec<Vec<u8>>>, Option<String>) {
    let (mut parser, mut found, mut start, mut end) = (Parser::default(), Vec::new(), 0, 0);
    loop {
        match parser.parse(&input[start..end], limits) {
            Err(error) => return (found, Some(error.0.into_owned())),
            Ok(None) if end == input.len() => return (found, None),
            Ok(None) => end = input.len().min(end + step),
            Ok(Some(len)) => {
                found.push(parser.args(&input[start..end]).iter().map(|arg| arg.to_vec()).collect());
                parser.reset();
                start += len;
            }
        }
    }
}

/// How requests are cut into packets makes no difference.
pub fn resp(data: &[u8]) {
    let [mode, input @ ..] = data else { return };
    let limits = RequestLimits { longest_bulk: 1 << 20, is_authenticated: mode & 1 == 0 };
    let (whole, mut words) = (requests(input, input.len(), limits), Vec::new());
    assert_eq!(requests(input, usize::from(mode >> 1) + 1, limits), whole);
    if limits.is_authenticated && split_whole(input, |word| words.push(word.to_vec())).is_some() {
        assert_eq!(whole.0[0], words);
    }
}

/// A file that loads can be rewritten, and any password survives that without changing a setting.
pub fn redis_conf(data: &[u8]) {
    // The fuzzer must not choose files to open.
    let is_include = |line| {
        words_of(line).is_some_and(|words| words.first().is_some_and(|name| name.eq_ignore_ascii_case(b"include")))
    };
    let path = Path::new("redis.conf");
    let Some(Ok(loaded)) = (!lines(data).any(is_include)).then(|| load(data, path)) else { return };
    let mut changed = loaded.clone();
    if changed.set_for_client(directives::known("requirepass"), data).is_err() {
        changed = loaded.clone();
    }
    for (values, old) in [(&loaded, data), (&loaded, b""), (&changed, data), (&changed, b"")] {
        let text = rewritten(old, path, values).expect("it loaded before");
        let reloaded = load(&text, path).expect("a rewritten file loads");
        for (name, directive) in directives::names() {
            assert_eq!(reloaded.get(directive), values.get(directive), "{name}");
        }
        assert!(reloaded.passwords() == values.passwords());
    }
}

/// Matching ends, a star can only widen a pattern, and escaped text matches itself.
pub fn glob(data: &[u8]) {
    let [split, rest @ ..] = data else { return };
    let (pattern, text) = rest.split_at(rest.len() * usize::from(*split) / 255);
    let matches = |pattern: &[u8], text: &[u8]| Glob::new(pattern).map(|glob| glob.matches(text)).ok();
    if matches(pattern, text) == Some(true) {
        assert_ne!(matches(&[b"*", pattern].concat(), &[pattern, text].concat()), Some(false));
    }
    let escaped: Vec<u8> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(matches(&escaped, text) != Some(false) && matches(&escaped, &[text, b"x"].concat()) != Some(true));
}

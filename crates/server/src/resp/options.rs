//! Reading a command's trailing options.

use super::request::Args;
use crate::error::{Outcome, SYNTAX};
use smallvec::SmallVec;

pub(crate) type Keyword = SmallVec<[u8; 24]>;

/// A word in lower case. Only the start of a long one is kept, which then matches no keyword.
#[inline]
pub(crate) fn keyword(word: &[u8]) -> Keyword {
    word.iter().take(24).map(u8::to_ascii_lowercase).collect()
}

pub(crate) struct Options<'a>(pub(crate) Args<'a>);

impl<'a> Options<'a> {
    #[inline]
    pub(crate) fn keyword(&mut self) -> Option<Keyword> {
        self.0.split_off_first().map(|word| keyword(word))
    }

    pub(crate) fn value(&mut self) -> Outcome<&'a [u8]> {
        self.0.split_off_first().copied().ok_or(SYNTAX)
    }
}

/// Whether the arguments are exactly this one optional word.
pub(crate) fn has_flag(args: Args, flag: &str) -> Outcome<bool> {
    match args {
        [] => Ok(false),
        [word] if word.eq_ignore_ascii_case(flag.as_bytes()) => Ok(true),
        _ => Err(SYNTAX),
    }
}

/// The one optional argument.
pub(crate) fn optional<'a>(args: Args<'a>) -> Outcome<Option<&'a [u8]>> {
    if args.len() > 1 { Err(SYNTAX) } else { Ok(args.first().copied()) }
}

//! The commands. [`table`] lists them all, and each other file serves one family.

mod client;
mod config;
mod connection;
mod describe;
mod elements;
mod expiry;
mod hashes;
mod info;
mod keys;
mod lists;
mod memory;
mod options;
mod scan;
mod sets;
mod sorted_ranges;
mod sorted_sets;
mod strings;
pub(crate) mod table;
pub(crate) mod transaction;

use crate::error::{Error, Outcome, shown};
use crate::keyspace::{Db, Locks, Stripes};
use crate::number::parse_count;
use crate::resp::{Args, Reply};
use crate::session::Session;
use options::keyword;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub(crate) struct Command {
    /// In lower case. A subcommand is `parent|name`.
    pub(crate) name: &'static str,
    /// The number of words, the name included. A negative one is a minimum.
    arity: i8,
    keys: Keys,
    effect: Effect,
    pub(crate) handler: Handler,
    /// Its place in the table, and so in the statistics.
    pub(crate) index: usize,
}

#[derive(Clone, Copy)]
enum Keys {
    None,
    /// The first and last positions, and the step. A last of -1 is the end.
    Span(usize, i8, usize),
    /// The first argument says how many keys follow.
    Counted,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Other,
    Reads,
    Writes,
    /// A write that is refused when memory is out: Redis's `denyoom`.
    Grows,
}

/// A handler may fail after it has begun a reply, which is then taken back.
#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// Works on keys, so an admin port does not have it.
    Data(fn(Db, Args, &mut Reply) -> Outcome),
    Control(fn(&mut Session, Args, &mut Reply) -> Outcome),
    /// As `Control`, but an admin port does not have it.
    Standalone(fn(&mut Session, Args, &mut Reply) -> Outcome),
    /// Only names subcommands.
    Parent,
}

impl Command {
    #[inline]
    pub(crate) fn takes(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || self.arity < 0 && words > arity
    }

    #[inline]
    pub(crate) fn may_grow(&self) -> bool {
        self.effect == Effect::Grows
    }

    #[inline]
    pub(crate) fn writes(&self) -> bool {
        matches!(self.effect, Effect::Writes | Effect::Grows)
    }

    #[inline]
    fn is_served(&self, is_admin: bool) -> bool {
        !is_admin || matches!(self.handler, Handler::Control(_) | Handler::Parent)
    }

    /// The caller has checked the arity.
    #[inline]
    pub(crate) fn keys_in<'a>(&self, args: &[&'a [u8]]) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let (keys, step) = match self.keys {
            Keys::None | Keys::All => (None, 1),
            Keys::Span(first, -1, step) => (args.get(first..), step),
            Keys::Span(first, last, step) => (args.get(first..=last as usize), step),
            Keys::Counted => (parse_count(args[1]).and_then(|count| args[2..].get(..count)), 1),
        };
        keys.unwrap_or_default().iter().copied().step_by(step)
    }

    #[inline]
    pub(crate) fn stripes(&self, args: Args, locks: &Locks) -> Stripes {
        match self.keys {
            Keys::All => Stripes::MAX,
            _ => self.keys_in(args).fold(0, |stripes, key| stripes | locks.stripe_of(key)),
        }
    }
}

/// The names are fixed, so the hasher cannot be flooded.
static BY_NAME: LazyLock<foldhash::HashMap<&[u8], &Command>> =
    LazyLock::new(|| table::all().map(|command| (command.name.as_bytes(), command)).collect());

#[inline]
fn named(name: &[u8]) -> Option<&'static Command> {
    BY_NAME.get(&*keyword(name)).copied()
}

fn subcommands(parent: &str) -> impl Iterator<Item = &'static Command> {
    table::all().filter(move |command| command.name.split_once('|').is_some_and(|(prefix, _)| prefix == parent))
}

/// The command or subcommand that a request names.
#[inline]
pub(crate) fn find(args: Args, is_admin: bool) -> Outcome<&'static Command> {
    let is_served = |command: &&Command| command.is_served(is_admin);
    let command = named(args[0]).filter(|_| !args[0].contains(&b'|')).filter(is_served).ok_or_else(|| unknown(args))?;
    let has_subcommands = matches!(command.handler, Handler::Parent) || command.name == "command";
    let Some(word) = args.get(1).filter(|_| has_subcommands) else { return Ok(command) };
    named(&[args[0], b"|", &keyword(word)].concat()).filter(is_served).ok_or_else(|| {
        Error::new(format!("ERR unknown subcommand '{}'. Try {} HELP.", shown(word), command.name.to_uppercase()))
    })
}

#[cold]
fn unknown(args: Args) -> Error {
    let mut start = String::new();
    for arg in &args[1..] {
        let Some(room @ 1..) = 128usize.checked_sub(start.len()) else { break };
        start += &format!("'{}' ", shown(&arg[..arg.len().min(room)]));
    }
    Error::new(format!("ERR unknown command '{}', with args beginning with: {start}", shown(args[0])))
}

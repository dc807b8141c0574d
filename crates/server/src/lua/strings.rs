//! Replacements for the `string` functions that could overflow the stack, or run on unwatched.

use super::fault::{Fallible, Fault, SANDBOX};
use super::host::{Pacer, Run};
use super::memory::{Buffer, string};
use super::native::{Arguments, as_string, define, is_true, type_name, until_nul};
use super::pattern::{Capture, Matcher};
use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};
use std::ops::Range;

/// Bounds `gsub` within `gsub`, whose frames are much bigger than Lua's own bound allows for.
const MOST_CALLBACKS: usize = 24;

/// `helpers` gets the parts that `sandbox.lua` makes `gmatch` from.
pub(super) fn install(lua: &Lua, library: &Table, helpers: &Table) -> mlua::Result<()> {
    define(lua, library, "find", |lua, args| find(lua, &args, true))?;
    define(lua, library, "match", |lua, args| find(lua, &args, false))?;
    let chunk = |source: &str| lua.load(source).set_name(format!("={SANDBOX}")).into_function();
    let callers = Callers {
        pcall: lua.globals().raw_get("pcall")?,
        first_result: chunk("return ((...)(select(2, ...)))")?,
        index: chunk("local t, k = ... return t[k]")?,
    };
    define(lua, library, "gsub", move |lua, args| substitute(lua, &args, &callers))?;
    define(lua, library, "rep", |lua, args| {
        let mut out = Buffer::new(lua);
        out.repeat(&args.string(1)?.as_bytes(), args.integer(2)?.try_into().unwrap_or(0))?;
        out.finish()
    })?;
    define(lua, helpers, "two_strings", |_, args| Ok((args.string(1)?, args.string(2)?)))?;
    define(lua, helpers, "next_match", next_match)
}

fn without_anchor(pattern: &[u8]) -> (&[u8], bool) {
    pattern.strip_prefix(b"^").map_or((pattern, false), |rest| (rest, true))
}

/// A match that has been found.
struct Found<'a> {
    subject: &'a [u8],
    span: Range<usize>,
    captures: &'a [Capture],
}

impl Found<'_> {
    /// The whole match stands for the first capture of a pattern that has none.
    fn capture(&self, index: usize) -> Fallible<Capture> {
        match self.captures.get(index) {
            Some(Capture::Open(_)) => Err(Fault::here("unfinished capture")),
            Some(capture) => Ok(capture.clone()),
            None if index == 0 => Ok(Capture::Text(self.span.clone())),
            None => Err(Fault::here("invalid capture index")),
        }
    }

    fn value(&self, lua: &Lua, index: usize) -> Fallible<Value> {
        match self.capture(index)? {
            Capture::Text(span) => string(lua, &self.subject[span]),
            Capture::Position(at) | Capture::Open(at) => Ok(offset(at + 1)),
        }
    }

    /// `first`, and then at least `least` captures.
    fn values(&self, lua: &Lua, first: impl IntoIterator<Item = Value>, least: usize) -> Fallible<MultiValue> {
        let captures = (0..self.captures.len().max(least)).map(|index| self.value(lua, index));
        first.into_iter().map(Ok).chain(captures).collect()
    }
}

fn offset(at: usize) -> Value {
    Value::Number(at as f64)
}

fn find(lua: &Lua, args: &Arguments, gives_span: bool) -> Fallible<MultiValue> {
    let (subject, pattern) = (args.string(1)?.as_bytes(), args.string(2)?.as_bytes());
    let (first, len) = (args.integer_or(3, 1)?, subject.len() as i64);
    let from = if first < 0 { first + len } else { first - 1 }.clamp(0, len) as usize;
    let is_literal = || !until_nul(&pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let (unanchored, is_anchored) = without_anchor(&pattern);
    let mut matcher = Matcher::new(&subject, unanchored, Pacer::new(lua));
    let span = if gives_span && (is_true(args.get(4)) || is_literal()) {
        memchr::memmem::find(&subject[from..], &pattern).map(|at| from + at..from + at + pattern.len())
    } else {
        matcher.search(from, is_anchored)?
    };
    let Some(span) = span else { return Ok(MultiValue::from_iter([Value::Nil])) };
    let ends = [offset(span.start + 1), offset(span.end)];
    let found = Found { subject: &subject, span, captures: &matcher.captures };
    if gives_span { found.values(lua, ends, 0) } else { found.values(lua, [], 1) }
}

/// Takes a subject, a pattern and an offset. Gives the offset to go on from, and the captures.
fn next_match(lua: &Lua, args: Arguments) -> Fallible<MultiValue> {
    let (subject, pattern) = (args.string(1)?.as_bytes(), args.string(2)?.as_bytes());
    let mut matcher = Matcher::new(&subject, &pattern, Pacer::new(lua));
    let Some(span) = matcher.search(args.integer(3)? as usize, false)? else { return Ok(MultiValue::new()) };
    let next = offset(span.end + usize::from(span.is_empty()));
    Found { subject: &subject, span, captures: &matcher.captures }.values(lua, [next], 1)
}

/// For running a script's code, whose errors mlua would turn into text.
struct Callers {
    pcall: Function,
    /// In a debug build, `pcall` aborts if it gets many results.
    first_result: Function,
    index: Function,
}

impl Callers {
    fn call(&self, lua: &Lua, function_and_args: impl IntoLuaMulti) -> Fallible<Value> {
        if Run::with(lua, |run| run.callbacks) == MOST_CALLBACKS {
            return Err(Fault::Message("C stack overflow".into()));
        }
        Run::with(lua, |run| run.callbacks += 1);
        let outcome = self.pcall.call((&self.first_result, function_and_args));
        Run::with(lua, |run| run.callbacks -= 1);
        match outcome? {
            (true, value) => Ok(value),
            (false, error) => Err(Fault::thrown(lua, error)),
        }
    }
}

fn substitute(lua: &Lua, args: &Arguments, callers: &Callers) -> Fallible<(LuaString, i64)> {
    let (subject, pattern) = (args.string(1)?.as_bytes(), args.string(2)?.as_bytes());
    let (replacement, most) = (args.get(3), args.integer_or(4, i64::MAX)?);
    let template = as_string(lua, replacement)?.map(|template| template.as_bytes());
    if template.is_none() && !replacement.is_function() && !replacement.is_table() {
        return Err(Fault::argument(3, "string/function/table expected"));
    }
    let (pattern, is_anchored) = without_anchor(&pattern);
    let (mut matcher, mut pacer) = (Matcher::new(&subject, pattern, Pacer::new(lua)), Pacer::new(lua));
    let (mut out, mut from, mut copied, mut count) = (Buffer::new(lua), 0, 0, 0);
    while count < if is_anchored { most.min(1) } else { most }
        && let Some(span) = matcher.search(from, is_anchored)?
    {
        out.push(&subject[copied..span.start])?;
        (from, copied, count) = (span.end + usize::from(span.is_empty()), span.end, count + 1);
        let found = Found { subject: &subject, span, captures: &matcher.captures };
        let value = match (&template, replacement) {
            (Some(template), _) => {
                pacer.step(template.len())?;
                expand(template, &found, &mut out)?;
                continue;
            }
            (_, Value::Table(table)) if !table.has_metatable() => table.raw_get(found.value(lua, 0)?)?,
            (_, Value::Table(table)) => callers.call(lua, (&callers.index, table, found.value(lua, 0)?))?,
            (_, function) => callers.call(lua, found.values(lua, [function.clone()], 1)?)?,
        };
        match as_string(lua, &value)? {
            Some(text) => out.push(text.as_bytes())?,
            None if !is_true(&value) => out.push(&subject[found.span])?,
            None => return Err(Fault::here(format!("invalid replacement value (a {})", type_name(&value)))),
        }
    }
    out.push(&subject[copied..])?;
    Ok((out.finish()?, count))
}

fn expand(mut template: &[u8], found: &Found, out: &mut Buffer) -> Fallible {
    while let Some(at) = memchr::memchr(b'%', template) {
        out.push(&template[..at])?;
        // Lua 5.1 takes the string's terminator for what follows a last `%`.
        match template.get(at + 1).copied().unwrap_or(0) {
            b'0' => out.push(&found.subject[found.span.clone()])?,
            digit @ b'1'..=b'9' => match found.capture(usize::from(digit - b'1'))? {
                Capture::Text(span) => out.push(&found.subject[span])?,
                Capture::Position(at) | Capture::Open(at) => out.push(itoa::Buffer::new().format(at + 1))?,
            },
            other => out.push([other])?,
        }
        template = template.get(at + 2..).unwrap_or_default();
    }
    out.push(template)
}
